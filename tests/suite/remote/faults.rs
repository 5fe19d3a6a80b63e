//! Dead, slow and lying servers, damaged entries and bad URLs: the compile is right, and `stats` says why.

use super::mock::Mock;
use super::*;
use crate::sandbox::{files_below, wait_until};
use std::fs;
use std::time::{Duration, SystemTime};

/// Uploads wait far longer than a test should.
fn reader_of(scheme: &str, port: u16) -> Sandbox {
    let mut sandbox = project(&format!("{scheme}://ci:{SECRET}@127.0.0.1:{port}"));
    sandbox.set("SDFG_LAUNCH_REMOTE_READ_ONLY", "true");
    sandbox.set("SDFG_LAUNCH_REMOTE_TIMEOUT", "20s");
    sandbox
}

#[test]
fn a_dead_server_is_skipped() {
    let mut sandbox = project("");
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("redis+unix://{}/nobody.sock", sandbox.home().display()));
    assert_refused(&mut sandbox, "cannot connect");
    let stats = sandbox.run("sdfg-launch stats");
    assert!(stats.contains("fetches are skipped for another") && stats.contains("uploads are skipped"), "{stats}");
}

#[test]
fn a_silent_or_trickling_server_costs_one_wait_and_is_tried_again_later() {
    for (scheme, server) in [
        ("redis", Mock::answering("", b"", 0)),
        ("https", Mock::answering("", b"", 0)),
        ("redis", Mock::answering("+OK\r\n$100000\r\n", b"x", 20)),
        ("http", Mock::answering("HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n", b"x", 20)),
    ] {
        let mut sandbox = reader_of(scheme, server.port);
        sandbox.set("SDFG_LAUNCH_REMOTE_TIMEOUT", "400ms");
        assert_refused(&mut sandbox, "no full answer within");
        miss(&sandbox, "gcc -O2 -c main.c");
        wait_until("the connection", || server.connections() > 0);
        assert_eq!(server.connections(), 1);

        for mark in files_below(&sandbox.store().folder.local().join("pauses")).keys() {
            fs::File::open(mark).unwrap().set_modified(SystemTime::now() - Duration::from_secs(61)).unwrap();
        }
        assert_eq!(skipped(&sandbox, "fetches"), "");
        miss(&sandbox, "gcc -O3 -c main.c");
        wait_until("another try", || server.connections() == 2);
    }
}

#[test]
fn a_cache_folder_that_cannot_be_written_asks_no_server() {
    use std::os::unix::process::CommandExt;
    let server = Mock::answering("", b"", 0);
    let mut sandbox = project("");
    miss(&sandbox, COMPILE);
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("redis://127.0.0.1:{}", server.port));
    sandbox.run(&format!("install {} .", crate::sandbox::LAUNCHER));
    sandbox.run("chmod -R a+rwX .");
    sandbox.run("chmod a+rx ..");
    sandbox.run("chmod -R a=rX ../cache");
    let mut compile = sandbox.command("./sdfg-launch gcc -O2 -c main.c -o new.o");
    // Permissions do not bind root.
    if rustix::process::geteuid().is_root() {
        compile.uid(65534);
    }
    assert!(compile.status().unwrap().success());
    sandbox.run("chmod -R u+w ../cache");
    assert_eq!(server.connections(), 0);
}

#[test]
fn doctor_and_the_cmake_shim_show_no_credentials() {
    let server = Mock::answering("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n", b"", 0);
    let mut sandbox = reader_of("http", server.port);
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(p main.c)\n");
    for build in ["one", "two"] {
        for name in ["SDFG_LAUNCH_REMOTE_TOKEN", "AWS_SECRET_ACCESS_KEY"] {
            sandbox.set(name, format!("{SECRET}-{build}"));
        }
        sandbox.run(&format!("sdfg-launch run -- cmake -GNinja -B {build}"));
        sandbox.run(&format!("sdfg-launch run -- cmake --build {build}"));
    }
    let report = String::from_utf8(sandbox.output("sdfg-launch doctor").stdout).unwrap();
    assert!(report.contains("GET got 401") && !report.contains(SECRET), "{report}");
    assert_no_secrets(&sandbox);
}

#[test]
fn a_lying_server_is_skipped() {
    let elsewhere = Mock::answering("", b"", 0);
    let redirect = format!("HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:{}/\r\n", elsewhere.port);
    let flood = [b'x'; 1 << 16];
    let cases: [(&str, &str, &[u8], &str); 11] = [
        ("http", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", b"", "is damaged"),
        ("http", "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", b"", "larger than 64.0 MiB"),
        ("http", "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", &flood, "larger than 64.0 MiB"),
        ("http", "HTTP/1.1 500 Oops\r\nConnection: close\r\nContent-Length: 7\r\n\r\nhunter2", b"", "GET got 500"),
        ("http", &format!("{redirect}Content-Length: 0\r\n\r\n"), b"", "GET got 302"),
        ("redis", "+OK\r\n$5\r\nhello\r\n", b"", "is damaged"),
        ("redis", "+OK\r\n$99999999999\r\n", &flood, "larger than 64.0 MiB"),
        ("redis", "+OK\r\n:1\r\n", b"", "no string"),
        ("redis", "+OK\r\n", b"*1\r\n", "protocol"),
        ("redis", "-ERR unknown command 'AUTH', with args beginning with: 'ci' 'hunter2'\r\n", b"", "refused"),
        ("redis", "HTTP/1.1 400 Bad Request\r\n\r\n", b"", "protocol"),
    ];
    for (scheme, head, filler, reason) in cases {
        assert_refused(&mut reader_of(scheme, Mock::answering(head, filler, 0).port), reason);
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn damaged_entries_are_refused_and_mended() {
    let (mut sandbox, folder) = project_with_folder();
    // That leaves only the entries that a hit needs.
    sandbox.set("SDFG_LAUNCH_WITHOUT", "comments,unused_defines,same_tokens");
    sandbox.write("main.c", sandbox.read("main.c") + &large_table());
    miss(&sandbox, "gcc -O3 -c main.c");
    let others = files_below(&folder);
    miss(&sandbox, COMPILE);
    for entry in files_below(&folder).keys().filter(|entry| !others.contains_key(*entry)) {
        let good = fs::read(entry).unwrap();
        let mut flipped = good.clone();
        flipped[good.len() / 2] ^= 1;
        let kind = |path: &std::path::Path| path.to_str().unwrap().ends_with(".bundle.v1");
        let valid_under_another_name = fs::read(others.keys().find(|other| kind(other) == kind(entry)).unwrap());
        for bytes in [flipped, good[..good.len() - 1].to_vec(), Vec::new(), valid_under_another_name.unwrap()] {
            fs::write(entry, bytes).unwrap();
            assert_refused(&mut sandbox, "is damaged");
            next_machine(&mut sandbox);
            remote_hit(&sandbox, COMPILE);
        }
    }
}

#[test]
fn a_result_that_the_server_evicted_is_a_plain_miss() {
    let (mut sandbox, folder) = project_with_folder();
    miss(&sandbox, COMPILE);
    let bundle = files_below(&folder).into_keys().find(|path| path.to_str().unwrap().ends_with(".bundle.v1"));
    fs::remove_file(bundle.unwrap()).unwrap();
    assert_shared(&mut sandbox);
}

#[test]
fn an_upload_does_not_hold_up_the_build() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let server = Mock::serving(move |mut socket| {
        use std::io::{Read, Write};
        let mut request = [0; 4096];
        while socket.read(&mut request)? > 0 && request.starts_with(b"GET") {
            socket.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")?;
        }
        if request.starts_with(b"PUT") {
            let _ = released.lock().unwrap().recv();
        }
        Ok(())
    });
    let sandbox = project(&format!("http://127.0.0.1:{}", server.port));
    // This returns only once nothing holds the compile's stdout and stderr.
    sandbox.compile(COMPILE).miss();
    wait_until("the upload", || server.connections() == 2);
    assert_eq!(skipped(&sandbox, "uploads"), "");
    let mut waiting = sandbox.command("sdfg-launch stats --wait").stdout(std::process::Stdio::null()).spawn().unwrap();
    std::thread::sleep(Duration::from_millis(300));
    assert!(waiting.try_wait().unwrap().is_none());
    drop(release);
    assert!(waiting.wait().unwrap().success());
    assert_ne!(skipped(&sandbox, "uploads"), "");
}

#[test]
fn a_bad_url_is_explained_without_its_password() {
    let mut sandbox = project("");
    for (url, problem) in [
        ("localhost/cache", "must start with"),
        ("ftp://ci:hunter2@localhost", "must start with"),
        ("ci:hunter2@localhost", "must start with"),
        ("redis://ci:hunter2/x@localhost", "%2F"),
        ("redis://localhost:1/hunter2@localhost", "%2F"),
        ("http://localhost:1?hunter2@localhost", "%3F"),
        ("redis://localhost:1/first", "number"),
        ("redis://localhost:1?password=hunter2", "only db"),
        ("http://localhost:1|token=hunter2", "after `|` comes"),
        ("redis://ci:hunter2|x@localhost", "%7C"),
        ("redis://localhost:1|layout=bazel", "only for http"),
        ("http://localhost:1|header=hunter2", "NAME=VALUE"),
        ("rediss://localhost:1|cert=hunter2.pem", "absolute path"),
        ("file://cache/folder", "three slashes"),
        ("s3://ci:hunter2@team?endpoint=http://localhost:1", "AWS variables"),
        ("s3://team?endpoint=localhost", "http://"),
    ] {
        next_machine(&mut sandbox);
        sandbox.set("SDFG_LAUNCH_REMOTE", url);
        miss(&sandbox, COMPILE);
        let stats = sandbox.run("sdfg-launch stats");
        assert!(stats.contains("skipped: bad value for `remote`") && stats.contains(problem), "{url}\n{stats}");
        assert_no_secrets(&sandbox);
    }
}
