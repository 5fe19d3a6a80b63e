//! Each kind of remote, against the real server.

use super::mock::Mock;
use super::servers::Server;
use super::*;
use crate::need;
use crate::sandbox::files_below;
use sdfg_launch::config::Config;
use sdfg_launch::store::Remote;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::SeqCst;

/// The servers' password, as a URL spells it.
const PASSWORD: &str = "hunter2%2F%40";

#[test]
fn a_folder_shares_with_the_permissions_of_its_top() {
    let (mut sandbox, folder) = project_with_folder();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o2770)).unwrap();
    assert_shared(&mut sandbox);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o7777;
    let modes: Vec<_> = files_below(&folder).keys().map(|file| (mode(file.parent().unwrap()), mode(file))).collect();
    assert_eq!(modes, [(0o2770, 0o660); 3]);

    fs::remove_dir_all(&folder).unwrap();
    assert_refused(&mut sandbox, "team cache: No such file");
    assert!(!folder.exists());
}

#[test]
fn redis_shares_over_tcp_and_a_socket() {
    let server = Server::redis(&need!("redis-server"));
    let (port, socket) = (server.port, server.path("redis.sock"));
    // Each database starts empty, so each story starts with a miss.
    let mut sandbox = project("");
    for url in [
        format!("redis://:{PASSWORD}@127.0.0.1:{port}"),
        format!("redis://{PASSWORD}@localhost:{port}/1"),
        format!("redis+unix://default:{PASSWORD}@localhost{}?db=2", socket.display()),
    ] {
        sandbox.set("SDFG_LAUNCH_REMOTE", url);
        assert_shared(&mut sandbox);
    }
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("redis+unix://{}?db=3", socket.display()));
    assert_refused(&mut sandbox, "NOAUTH");
    sandbox.set("SDFG_LAUNCH_REMOTE_TOKEN", format!("{SECRET} is wrong"));
    assert_refused(&mut sandbox, "WRONGPASS");
    sandbox.set("SDFG_LAUNCH_REMOTE_TOKEN", format!("{SECRET}/@"));
    assert_shared(&mut sandbox);
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("redis://127.0.0.1:{port}/99"));
    assert_refused(&mut sandbox, "refused the login or the database");
}

#[test]
fn http_shares_with_each_kind_of_login() {
    let server = Server::nginx(&need!("nginx"));
    let place = format!("127.0.0.1:{}", server.port);
    let mut sandbox = project(&format!("http://{place}/open"));
    assert_shared(&mut sandbox);
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("http://ci:{PASSWORD}@{place}/basic/"));
    assert_shared(&mut sandbox);
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("http://ci:{SECRET}@{place}/basic/"));
    assert_refused(&mut sandbox, "401");
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("http://{place}/bearer"));
    assert_refused(&mut sandbox, "401");
    sandbox.set("SDFG_LAUNCH_REMOTE_TOKEN", SECRET);
    assert_shared(&mut sandbox);
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("http://ci@{place}/guarded"));
    sandbox.set("SDFG_LAUNCH_REMOTE_TOKEN", format!("{SECRET}/@"));
    assert_shared(&mut sandbox);
}

#[test]
fn tls_is_verified() {
    let (redis, nginx) = (Server::redis(&need!("redis-server")), Server::nginx(&need!("nginx")));
    for (server, url) in [(redis, format!("rediss://:{PASSWORD}@PLACE")), (nginx, "https://PLACE/open".to_owned())] {
        let at = |host: &str| url.replace("PLACE", &format!("{host}:{}", server.tls_port));
        let mut sandbox = project(&at("127.0.0.1"));
        assert_refused(&mut sandbox, "UnknownIssuer");
        sandbox.set("SSL_CERT_FILE", server.path("other.pem"));
        assert_refused(&mut sandbox, "UnknownIssuer");
        sandbox.set("SSL_CERT_FILE", server.path("ca.pem"));
        assert_shared(&mut sandbox);
        sandbox.set("SDFG_LAUNCH_REMOTE", at("localhost"));
        assert_refused(&mut sandbox, "not valid for name");
    }
}

#[test]
fn s3_shares_with_keys_from_variables_or_a_profile() {
    let server = Server::seaweedfs(&need!("peers/bin/weed"));
    let endpoint = format!("http://127.0.0.1:{}", server.port);
    let mut sandbox = project(&format!("s3://team/first?endpoint={endpoint}"));
    assert_refused(&mut sandbox, "403");
    sandbox.set("AWS_ACCESS_KEY_ID", "ci");
    sandbox.set("AWS_SECRET_ACCESS_KEY", format!("{SECRET} is wrong"));
    assert_refused(&mut sandbox, "SignatureDoesNotMatch");
    sandbox.set("AWS_SECRET_ACCESS_KEY", SECRET);
    assert_refused(&mut sandbox, "NoSuchBucket");
    // That compile's upload has made the bucket.
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("s3://team/a%20b/c?endpoint={endpoint}"));
    assert_shared(&mut sandbox);

    sandbox.env.retain(|name, _| !name.starts_with("AWS_"));
    let aws = sandbox.home().join(".aws");
    sandbox.write(aws.join("config"), "[profile builds]\nregion = eu-west-1\n");
    let keys = format!("\u{feff}[builds]\r\naws_access_key_id = ci\r\naws_secret_access_key = {SECRET}\r\n");
    sandbox.write(aws.join("credentials"), keys);
    sandbox.set("AWS_PROFILE", "builds");
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("s3://team?endpoint={endpoint}"));
    assert_shared(&mut sandbox);
}

#[test]
fn a_hit_takes_two_round_trips_on_one_connection() {
    let (redis, nginx) = (Server::redis(&need!("redis-server")), Server::nginx(&need!("nginx")));
    for (server, url) in [(redis, "redis://:LOGIN/5"), (nginx, "http://ci:LOGIN/basic")] {
        let (relay, round_trips) = Mock::relay(server.port);
        let mut sandbox = project(&url.replace("LOGIN", &format!("{PASSWORD}@127.0.0.1:{}", relay.port)));
        miss(&sandbox, COMPILE);
        next_machine(&mut sandbox);
        let before = (relay.connections(), round_trips.load(SeqCst));
        remote_hit(&sandbox, COMPILE);
        sandbox.compile(COMPILE).hit();
        assert_eq!((relay.connections(), round_trips.load(SeqCst)), (before.0 + 1, before.1 + 2), "{url}");
    }
}

#[test]
fn a_small_result_comes_from_a_far_remote_with_its_manifests() {
    let server = super::web::Web::new(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        None
    });
    let mut sandbox = project(&server.url);
    let (first, large) = ("gcc -c main.c", "gcc -c large.c");
    sandbox.write("large.c", large_table());
    [first, COMPILE, large].iter().for_each(|line| miss(&sandbox, line));
    for flags in ["", "-DCOMMIT=2"] {
        next_machine(&mut sandbox);
        // This shows how far it is.
        remote_hit(&sandbox, first);
        let bundles = || server.requests("GET").iter().filter(|it| it.path.ends_with(".bundle.v1")).count();
        let before = bundles();
        remote_hit(&sandbox, &format!("{COMPILE} {flags}"));
        assert_eq!(bundles(), before);
        remote_hit(&sandbox, &format!("{large} {flags}"));
        assert_eq!(bundles(), before + 1);
    }
}

#[test]
fn a_refused_upload_does_not_stop_hits() {
    let (redis, nginx) = (Server::redis(&need!("redis-server")), Server::nginx(&need!("nginx")));
    let (redis_at, nginx_at) = (format!("127.0.0.1:{}", redis.port), format!("127.0.0.1:{}", nginx.port));
    for (writer, reader, reason) in [
        (format!("redis://:{PASSWORD}@{redis_at}"), format!("redis://reader:{SECRET}@{redis_at}"), "NOPERM"),
        (format!("http://ci:{PASSWORD}@{nginx_at}/guarded"), format!("http://{nginx_at}/guarded"), "401"),
    ] {
        let mut sandbox = project(&writer);
        miss(&sandbox, COMPILE);
        next_machine(&mut sandbox);
        sandbox.set("SDFG_LAUNCH_REMOTE", reader);
        miss(&sandbox, "gcc -O2 -c main.c");
        assert!(skipped(&sandbox, "uploads").contains(reason), "{}", sandbox.stats());
        assert!(sandbox.run("sdfg-launch stats").contains("uploads are skipped for another"));
        remote_hit(&sandbox, COMPILE);
    }
}

#[test]
fn an_entry_too_large_for_the_server_does_not_stop_other_uploads() {
    let server = Server::nginx(&need!("nginx"));
    let mut sandbox = project(&format!("http://127.0.0.1:{}/small", server.port));
    let numbers: String = (0..4000u32).map(|index| format!("{}u,", index.wrapping_mul(2_654_435_761))).collect();
    sandbox.write("table.c", format!("unsigned table[] = {{{numbers}}};\n"));
    miss(&sandbox, "gcc -c table.c");
    assert!(server.read("access.log").contains(" 413 "));
    assert!(files_below(&server.path("data")).is_empty(), "manifests went up without their result");
    assert_shared(&mut sandbox);
}

#[test]
fn a_check_tells_reading_from_writing() {
    let server = Server::nginx(&need!("nginx"));
    let folder = Sandbox::new();
    let check = |path: &str, remote_read_only| {
        let remote = Some(format!("http://127.0.0.1:{}/{path}", server.port));
        let config = Config { remote, remote_read_only, ..Config::default() };
        let checked = Remote::open_all(&config, &folder.store().folder)[0].check();
        checked.map(drop).map_err(|error| format!("{error:#}"))
    };
    assert_eq!(check("open", false), Ok(()));
    assert_eq!(check("guarded", true), Ok(()));
    assert!(check("guarded", false).unwrap_err().contains("uploading does not: PUT got 401"));
    assert!(check("basic", false).unwrap_err().contains("cannot fetch: GET got 401"));
}

#[test]
fn a_client_certificate_is_shown() {
    let redis = Server::redis_with(&need!("redis-server"), "tls-ca-cert-file ca.pem");
    let nginx = Server::nginx(&need!("nginx"));
    for (server, start, path) in
        [(redis, format!("rediss://:{PASSWORD}@"), ""), (nginx, "https://".into(), "/certified")]
    {
        let file = |name| server.path(name).display().to_string();
        let url = format!("{start}127.0.0.1:{}{path}|ca={}", server.tls_port, file("ca.pem"));
        let mut sandbox = project(&url);
        assert_refused(&mut sandbox, "");
        assert_ne!(skipped(&sandbox, "fetches"), "");
        sandbox.set("SDFG_LAUNCH_REMOTE", format!("{url}|cert={}|key={}", file("client.pem"), file("other.key")));
        assert_refused(&mut sandbox, "other.key does not fit the certificate");
        let both = format!("\u{feff}{}{}", server.read("client.pem"), server.read("client.key")).replace('\n', "\r\n");
        let both = sandbox.write("../both.pem", both);
        sandbox.set("SDFG_LAUNCH_REMOTE", format!("{url}|cert={}", both.display()));
        assert_shared(&mut sandbox);
    }
}

#[test]
fn http_takes_headers_and_a_layout() {
    let server = Server::nginx(&need!("nginx"));
    let url = format!("http://127.0.0.1:{}/team|layout=subdirs", server.port);
    let mut sandbox = project(&url);
    assert_refused(&mut sandbox, "403");
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("{url}|header=X-Team=a {SECRET}"));
    assert_shared(&mut sandbox);
    let top = server.path("data/team");
    assert!(files_below(&top).keys().all(|file| file.parent().unwrap().parent().unwrap() == top));
}

/// The mock has bazel-remote's rules for names, and adds a field to each message as that does.
#[test]
fn a_server_for_bazel_shares() {
    let server = super::web::Web::new(|request| {
        let name = request.path.strip_prefix("/team/ac/").unwrap_or_default();
        if name.len() != 64 || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Some(super::web::reply("400 Bad Request", ""));
        }
        request.body.extend(b"\x4a\x04\x0a\x02me");
        None
    });
    assert_shared(&mut project(&format!("{}/team @layout=bazel", server.url)));
}
