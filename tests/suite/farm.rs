//! Misses on a real server of the Remote Execution API, `buildbox-casd`.

mod compilers;
mod faults;
mod inputs;
mod relay;
mod servers;
mod slots;

use crate::remote::servers::Server;
use crate::sandbox::{Sandbox, Step};
use std::cell::Cell;

const CASD: &str = "buildbox/buildstream/subprojects/buildbox/buildbox-casd";
const COMPILE: &str = "gcc -O1 -g -Wall -MD -Iearly -Ilate -c main.c -o main.o";

/// A project, and a farm that takes all of its compiles that can travel.
struct Project {
    sandbox: Sandbox,
    server: Server,
    edits: Cell<u32>,
}

/// Without the server's programs the test skips.
#[macro_export]
macro_rules! farm_project {
    () => {
        $crate::farm_project!(Sandbox::new(), "")
    };
    ($sandbox:expr, $server_flags:expr) => {{
        $crate::need!("bwrap");
        Project::new($sandbox, &$crate::need!(CASD), $server_flags)
    }};
}

impl Project {
    /// The server looks for its programs in the sandbox's `bin` first.
    fn new(sandbox: Sandbox, casd: &str, server_flags: &str) -> Self {
        let server = Server::buildbox(casd, &sandbox.root.join("bin"), server_flags);
        let mut project = Self { sandbox, server, edits: Cell::new(0) };
        project.use_port(project.server.port);
        project.set("SDFG_LAUNCH_FARM_LOCAL_JOBS", "0");
        project.set("SDFG_LAUNCH_PCH", "off");
        // Other tests load the machine.
        project.set("SDFG_LAUNCH_FARM_TIMEOUT", "60s");
        let log = project.home().join("log");
        project.set("SDFG_LAUNCH_LOG", log);
        project.write("late/value.h", "#define VALUE 1\n");
        project
    }

    fn use_port(&mut self, port: u16) {
        self.set("SDFG_LAUNCH_FARM", format!("grpc://127.0.0.1:{port}"));
    }

    /// Writes `text` and a function that no earlier version had.
    fn edit_to(&self, source: &str, text: &str) {
        self.edits.set(self.edits.get() + 1);
        self.write(source, format!("{text}\nint version(void) {{ return {}; }}\n", self.edits.get()));
    }

    fn edit(&self) {
        self.edit_to("main.c", "#include <value.h>\nint value(void) { int unused; return VALUE; }");
    }

    /// Edits `main.c` and compiles it, with the bare compiler's result.
    #[track_caller]
    fn next_miss(&self) -> Step {
        self.edit();
        let step = self.compile(COMPILE);
        step.miss();
        step
    }

    /// The first miss of a kind is audited here, and the second brings the toolchain to the farm.
    #[track_caller]
    fn warm_up(&self) {
        self.next_miss().stayed("it has to be traced");
        self.next_miss().travelled();
    }

    /// Does what `warm_up` does for another command, whose source holds `text`.
    #[track_caller]
    fn second_miss(&self, line: &str, source: &str, text: &str) -> Step {
        self.edit_to(source, "");
        self.run(&format!("sdfg-launch {line}"));
        self.edit_to(source, text);
        self.compile(line)
    }

    fn log(&self) -> String {
        self.read(self.home().join("log"))
    }
}

impl std::ops::Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl std::ops::DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Step {
    #[track_caller]
    fn travelled(&self) {
        assert!(self.0.ran_on_farm() && self.0.why_it_stayed().is_none(), "expected the farm: {:?}", self.0);
    }

    #[track_caller]
    fn stayed(&self, reason: &str) {
        let has_reason = self.0.why_it_stayed().is_some_and(|text| text.contains(reason));
        assert!(has_reason && !self.0.ran_on_farm(), "expected `{reason}`: {:?}", self.0);
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[test]
fn stats_why_and_the_report_show_what_ran_where() {
    let mut project = farm_project!();
    project.set("SDFG_LAUNCH_BUILD", "one");
    project.warm_up();
    project.compile(COMPILE).hit();
    project.run("sdfg-launch gcc -c late/value.h -o value.gch");
    project.last_step().stayed("it makes a precompiled header");

    let stats = project.stats();
    assert_eq!([&stats["on_farm"], &stats["hits"]], [1, 1]);
    assert_eq!(stats["farm"]["url"], project.env["SDFG_LAUNCH_FARM"].to_str().unwrap());
    assert_has(&project.run("sdfg-launch stats"), &["1  compiled there", "1  compiled here: it has to be traced"]);
    assert_has(&project.run("sdfg-launch why"), &["1 compiled on the farm", "without farm: it has to be traced"]);
    assert_has(&project.run("sdfg-launch why main.c"), &["made with: farm"]);
    project.run("sdfg-launch report -o report.html");
    assert_has(
        &project.read("report.html"),
        &["<b>1</b>compiled on the farm", "stayed here, since it has to be traced"],
    );

    project.set("SDFG_LAUNCH_WITHOUT", "farm");
    let step = project.compile(COMPILE);
    assert_eq!(step.miss(), sdfg_launch::journal::Cause::SwitchedOff("farm".into()));
    assert!(!step.0.ran_on_farm());
}

#[test]
fn a_project_cannot_choose_a_farm_and_a_bad_setting_fails_no_build() {
    let mut sandbox = Sandbox::new();
    sandbox.write("a.c", "int a;\n");
    for (name, value, complaint) in [
        ("farm", "http://127.0.0.1", "grpc:// or grpcs://"),
        ("farm", "grpc://127.0.0.1/main", "farm_instance"),
        ("farm", "grpc://127.0.0.1|ca=/ca.pem", "only for grpcs://"),
        ("farm", "grpc://127.0.0.1|layout=flat", "after `|` comes header="),
        ("farm", "'grpc://127.0.0.1:1 grpc://127.0.0.1:2'", "one server"),
        ("farm_platform", "linux", "NAME=VALUE"),
        ("farm_local_jobs", "many", "not a number"),
    ] {
        assert_has(&sandbox.fails(&format!("sdfg-launch config set {name} {value}")), &[complaint]);
    }
    assert_has(&sandbox.fails("sdfg-launch config set --project farm grpc://127.0.0.1:1"), &["project"]);

    sandbox.set("SDFG_LAUNCH_FARM", "ftp://user:hunter2@127.0.0.1");
    sandbox.compile("gcc -c a.c").stayed("bad value for `farm`");
    for command in ["stats", "why", "config", "doctor"] {
        let output = sandbox.output(&format!("sdfg-launch {command}"));
        assert!(!String::from_utf8_lossy(&output.stdout).contains("hunter2"), "{command}");
    }
}
