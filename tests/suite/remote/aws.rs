//! Where S3's keys come from. The services are mocks, which show the keys that a request was signed with.

use super::servers::Server;
use super::web::{Web, reply};
use super::*;
use crate::need;

/// Accepts only requests that carry the key `issued` and its token.
fn s3() -> Web {
    Web::new(|request| {
        let is_signed = request.query.contains("Credential=issued") && request.query.contains("Security-Token=hunter2");
        (!is_signed).then(|| reply("403 Forbidden", "<Code>AccessDenied</Code>"))
    })
}

fn project_with_profile(s3: &Web, profile: &str) -> Sandbox {
    let mut sandbox = project(&format!("s3://team?endpoint={}", s3.url));
    sandbox.set("XDG_RUNTIME_DIR", sandbox.home().to_owned());
    sandbox.write("../.aws/config", format!("[default]\n{profile}\n"));
    sandbox
}

#[test]
fn a_credential_process_runs_once_while_its_keys_last() {
    let server = s3();
    let mut sandbox = project_with_profile(&server, "");
    let program = sandbox.script("../my keys", "echo >>\"$HOME/runs\"; echo hunter2 >&2; cat \"$HOME/$1\"");
    sandbox.write("../.aws/config", format!("[default]\ncredential_process = \"{program}\" keys.json\n"));
    assert_refused(&mut sandbox, "my keys ended with exit status: 1");
    sandbox.write("../keys.json", r#"{"Version": "hunter2"}"#);
    assert_refused(&mut sandbox, "credential_process: it printed no JSON");
    for (expiration, is_kept) in [("2001-01-01T00:00:00Z", false), ("2999-01-01T00:00:00+02:00", true)] {
        let keys = serde_json::json!({
            "Version": 1, "AccessKeyId": "issued", "SecretAccessKey": SECRET, "SessionToken": SECRET, "Expiration": expiration,
        });
        sandbox.write("../keys.json", keys.to_string());
        sandbox.write("../runs", "");
        sandbox.set("SDFG_LAUNCH_REMOTE", format!("s3://team/{is_kept}?endpoint={}", server.url));
        assert_shared(&mut sandbox);
        assert_eq!(sandbox.read("../runs").len() == 1, is_kept);
    }
}

#[test]
fn a_web_identity_token_is_traded_for_keys() {
    let server = s3();
    let sts = Web::new(|request| {
        let form = String::from_utf8_lossy(&request.body).into_owned();
        let wanted = ["Action=AssumeRoleWithWebIdentity", "RoleArn=arn%3Aci", "WebIdentityToken=hunter2-good"];
        let keys = "<Credentials><AccessKeyId>issued</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey>\
                    <SessionToken>hunter2</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>";
        let is_valid = wanted.iter().all(|pair| form.split('&').any(|given| given == *pair));
        Some(if is_valid { reply("200 OK", keys) } else { reply("400 Bad", "<Code>InvalidIdentityToken</Code>") })
    });
    let mut sandbox = project_with_profile(&server, "");
    sandbox.set("AWS_ENDPOINT_URL_STS", &sts.url);
    sandbox.set("AWS_ROLE_ARN", "arn:ci");
    sandbox.set("AWS_WEB_IDENTITY_TOKEN_FILE", sandbox.write("../token", "hunter2-good\n"));
    assert_shared(&mut sandbox);
    assert_eq!(sts.requests("POST").len(), 1);
    sandbox.write("../token", "hunter2-of-another-job");
    assert_refused(&mut sandbox, "web identity: POST got 400 Bad Request (InvalidIdentityToken)");
}

#[test]
fn a_profile_that_cannot_be_used_says_so_and_sends_nothing() {
    let server = s3();
    for (profile, words) in [
        ("sso_session = corp", "needs sso_session"),
        ("role_arn = arn:ci\nsource_profile = base", "needs source_profile"),
        ("role_arn = arn:ci\ncredential_source = Environment", "needs credential_source"),
        ("role_arn = arn:ci", "needs role_arn without"),
        ("hunter2", "config:2: bad line"),
    ] {
        let sandbox = project_with_profile(&server, profile);
        miss(&sandbox, COMPILE);
        assert!(sandbox.run("sdfg-launch stats").contains(words), "{}", sandbox.stats());
        assert_no_secrets(&sandbox);
    }
    assert!(server.requests("GET").is_empty() && server.requests("PUT").is_empty());
    assert_refused(&mut project_with_profile(&server, "region = eu-west-1"), "the request was anonymous");
}

#[test]
fn aws_ca_bundle_names_the_authorities() {
    let server = Server::nginx(&need!("nginx"));
    let mut sandbox = project(&format!("s3://open?endpoint=https://127.0.0.1:{}", server.tls_port));
    sandbox.set("AWS_CA_BUNDLE", server.path("other.pem"));
    assert_refused(&mut sandbox, "UnknownIssuer");
    sandbox.set("AWS_CA_BUNDLE", server.path("ca.pem"));
    assert_shared(&mut sandbox);
}
