//! Servers differ in how they start an action, in their limits, and in how they let a client in.

use super::relay::{Fault, Relay};
use super::*;
use crate::farm_project;
use crate::need;
use crate::remote::SECRET;

/// With this in the place of `bwrap`, the server only changes into the input root, as most do. `user` starts the action.
fn only_changing_folder(user: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(
        "while [ $# -gt 0 ]; do case $1 in --bind) cd \"$2\";; .sdfg-launch/*) exec {user} \"$@\";; esac; shift; done"
    );
    sandbox.script("bin/bwrap", &script);
    sandbox
}

fn doctor(project: &Project) -> String {
    String::from_utf8(project.output("sdfg-launch doctor").stdout).unwrap()
}

#[test]
fn a_server_that_only_changes_into_the_input_root_works_without_privileges() {
    let project = farm_project!(only_changing_folder("unshare --map-user=1000 --map-group=1000"), "");
    assert_has(&doctor(&project), &["with the input root entered through a namespace"]);
    project.warm_up();
    project.write("early/value.h", "#include <stdio.h>\n#define VALUE EOF\n");
    project.next_miss().travelled();
}

/// A user who has no id in a namespace may not make another.
#[test]
fn doctor_says_why_a_worker_cannot_enter_the_input_root() {
    let project = farm_project!(only_changing_folder("unshare --user"), "");
    let why = "the input root is not `/`, and it may not make a user namespace";
    assert_has(&doctor(&project), &["problem  the farm does not work, so compiles stay here", why]);
    project.next_miss();
    project.next_miss().stayed(why);
}

#[test]
fn tls_a_client_certificate_a_token_and_a_header_let_us_in() {
    let (nginx, mut project) = (need!("nginx"), farm_project!(Sandbox::new(), "--local-server-instance=team/main"));
    let proxy = Server::grpc_proxy(&nginx, project.server.port);
    let url = |authority: &str| {
        let [ca, cert, key] =
            [authority, "client.pem", "client.key"].map(|name| proxy.path(name).display().to_string());
        format!("grpcs://127.0.0.1:{}|ca={ca}|cert={cert}|key={key}|header=x-team=blue", proxy.port)
    };
    project.set("SDFG_LAUNCH_FARM", url("other.pem"));
    assert_has(&doctor(&project), &["cannot connect: invalid peer certificate"]);
    project.set("SDFG_LAUNCH_FARM", url("ca.pem"));
    assert_has(&doctor(&project), &["UNAUTHENTICATED: HTTP 401"]);
    project.set("SDFG_LAUNCH_FARM_TOKEN", SECRET);
    project.set("SDFG_LAUNCH_FARM_INSTANCE", "none");
    assert_has(&doctor(&project), &["the farm does not work"]);
    project.set("SDFG_LAUNCH_FARM_INSTANCE", "team/main");
    assert_has(&doctor(&project), &["with the input root made `/` by the server"]);
    project.warm_up();
    assert!(!project.log().contains(SECRET) && !project.run("sdfg-launch config").contains(SECRET));
}

#[test]
fn uploads_keep_to_the_limits_that_a_server_states() {
    /// It has SHA-256, batches of 4,096 bytes, blobs of 65,536 bytes, and execution.
    const SMALL: &[u8] = b"\x0a\x09\x08\x01\x20\x80\x20\x40\x80\x80\x04\x12\x02\x10\x01";
    let mut project = farm_project!();
    project.warm_up();
    let relay = Relay::before(project.server.port);
    project.use_port(relay.port);
    relay.spoil("GetCapabilities", Fault::Answer(SMALL), usize::MAX);
    let header = |lines| "#define VALUE 1\n".repeat(lines);

    project.write("late/value.h", header(1000));
    project.next_miss().travelled();
    let batches = relay.requests("BatchUpdateBlobs");
    assert!(batches.len() > 2 && batches.iter().all(|batch| batch.len() <= 4096));
    assert!(relay.requests("Write").iter().any(|stream| stream.len() > 16_000));

    project.write("late/value.h", header(5000));
    project.next_miss().stayed("larger than the server's limit of 64.0 KiB");
    project.write("late/value.h", header(1));
    project.next_miss().travelled();
}
