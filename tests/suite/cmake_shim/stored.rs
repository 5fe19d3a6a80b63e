//! What the cache holds may have come from anywhere. It chooses no path to write and no command to run.

use crate::need;
use crate::sandbox::{Sandbox, files_below};
use bstr::ByteSlice;
use sdfg_launch::store::Kind;

/// Replaces text of the same length in every note and manifest, which stays well-formed. Returns how many had it.
fn edit_records(sandbox: &Sandbox, old: &str, new: &str) -> usize {
    /// A record's bytes, whatever its type.
    struct Raw(Vec<u8>);
    impl serde::Serialize for Raw {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeTuple;
            let mut tuple = serializer.serialize_tuple(self.0.len())?;
            self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
            tuple.end()
        }
    }
    assert_eq!(old.len(), new.len());
    let store = sandbox.store();
    let records = Vec::from_iter(store.entries().filter(|entry| matches!(entry.kind, Kind::Note | Kind::Manifests)));
    let edit = |entry| {
        let file = std::fs::read(store.path(entry)).unwrap();
        let bytes = zstd::decode_all(&file[file.find(b"\x28\xb5\x2f\xfd")?..]).ok()?;
        bytes.contains_str(old).then(|| store.write(entry, &Raw(bytes.replace(old, new))).unwrap())
    };
    records.into_iter().filter_map(edit).count()
}

#[test]
fn a_recording_cannot_write_outside_its_folder() {
    need!("cmake");
    if super::can_record() {
        let sandbox = Sandbox::with_lists("project(p C)");
        sandbox.run("sdfg-launch cmake -S src -B first");
        assert!(edit_records(&sandbox, "\x05a.out", "\x05../zz") > 0);
        sandbox.configure("");
        sandbox.expect_sentence("damaged");
        assert!(!files_below(&sandbox.root).keys().any(|path| path.ends_with("zz")));
    }
}

#[test]
fn a_stored_command_runs_only_if_this_user_stored_it() {
    need!("cmake");
    let sandbox =
        Sandbox::with_lists("project(p C)\nadd_executable(${NAME} ${SOURCES}/${NAME}.c)\nadd_definitions(-DFLAG_AAAA)");
    let build = |name: &str| {
        sandbox.write(format!("{name}/{name}.c"), "#ifdef FLAG_BBBB\n#error\n#endif\nint main(void) { return 0; }\n");
        sandbox.run(&format!("sdfg-launch cmake -S src -B {name}/build -DNAME={name} -DSOURCES=$W/{name}"));
        sandbox.run(&format!("sdfg-launch cmake --build {name}/build"));
    };
    ["first", "second"].into_iter().for_each(build);
    assert!(edit_records(&sandbox, "FLAG_AAAA", "FLAG_BBBB") > 0);
    build("third");
    assert_eq!(sandbox.events().iter().filter(|event| event.source.ends_with("third.c")).count(), 1);
}
