//! Several remotes, in order.

use super::web::{Web, reply};
use super::*;

#[test]
fn remotes_are_asked_in_order_and_each_writable_one_gets_the_result() {
    let [near, far, public] = [(); 3].map(|()| Web::new(|_| None));
    let broken = Web::new(|_| Some(reply("401 No", "")));
    let mut sandbox = project(&far.url);
    miss(&sandbox, "gcc -O3 -c main.c");

    next_machine(&mut sandbox);
    sandbox.env.remove("SDFG_LAUNCH_REMOTE");
    let list = [
        &format!("{}|bearer-token={SECRET}", broken.url),
        "ftp://typo",
        &near.url,
        &format!("{}|read-only", public.url),
        &far.url,
    ];
    sandbox.write("../.config/sdfg-launch/config.toml", format!("remote = {list:?}\n"));
    remote_hit(&sandbox, "gcc -O3 -c main.c");
    miss(&sandbox, COMPILE);
    assert_eq!([&near, &public, &far].map(Web::names_put), [3, 0, 6]);
    let states = &sandbox.stats()["remotes"];
    assert!(states[0]["fetches_skipped"].is_object() && states[1]["error"].is_string(), "{states}");
    assert_no_secrets(&sandbox);

    next_machine(&mut sandbox);
    let before = far.requests("GET").len();
    remote_hit(&sandbox, COMPILE);
    assert_eq!(far.requests("GET").len(), before);
    let report = sandbox.observe("sdfg-launch doctor").stdout;
    assert_eq!(["the remote answers", "the remote does not work"].map(|text| report.matches(text).count()), [3, 2]);
}

#[test]
fn the_token_goes_to_the_first_server_only() {
    let server = super::servers::Server::nginx(&crate::need!("nginx"));
    let (mut sandbox, _) = project_with_folder();
    let folder = sandbox.env["SDFG_LAUNCH_REMOTE"].display().to_string();
    let url = format!("http://127.0.0.1:{}/bearer", server.port);
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("{folder} {url}/first {url}/second"));
    sandbox.set("SDFG_LAUNCH_REMOTE_TOKEN", SECRET);
    miss(&sandbox, COMPILE);
    let states = &sandbox.stats()["remotes"];
    assert_eq!([0, 1, 2].map(|index| states[index]["fetches_skipped"].is_null()), [true, true, false]);
}
