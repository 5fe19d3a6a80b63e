//! What must hold of each parser for any input. `scripts/fuzz` searches for an input that breaks it.
//! The tests replay `testdata/fuzz/<target>/`, which holds samples and what was found, and splices of those.

use crate::{action, cmake, compiler, config, depfile, explain, headers, pch, store};

type Check = fn(&[u8]);

const TARGETS: &[(&str, Check)] = &[
    ("cmake-line", cmake::fuzz::command_line),
    ("command-line", compiler::fuzz::command_line),
    ("config", config::fuzz::file),
    ("depfile", depfile_reads_back),
    ("directives", headers::fuzz::scanner_misses_no_include),
    ("journal", explain::fuzz::journal),
    ("makefile", cmake::fuzz::makefile),
    ("manifest", action::fuzz::manifest),
    ("nvrtc-source", headers::fuzz::source),
    ("preprocessed", pch::fuzz::preprocessed),
    ("response-file", compiler::fuzz::response_file),
    ("stored-entry", store::fuzz::entry),
];

fn depfile_reads_back(input: &[u8]) {
    let Some(names) = depfile::parse(input) else { return };
    assert!(names.iter().all(|name| !name.is_empty()));
    // Make has no way to write these.
    if names.iter().any(|name| name.ends_with(b"\\") || name.ends_with(b"\r")) {
        return;
    }
    for layout in [depfile::Layout::Gcc, depfile::Layout::Clang] {
        assert_eq!(depfile::parse(&depfile::render(&["a.o".into()], &names, Some(0), layout)).unwrap(), names);
    }
}

#[cfg(fuzzing)]
static CHOSEN: std::sync::LazyLock<Check> = std::sync::LazyLock::new(|| {
    let chosen = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    TARGETS.iter().find(|(name, _)| *name == chosen).expect("FUZZ_TARGET names a target").1
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| CHOSEN(input));

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    #[test]
    fn every_parser_takes_its_samples_and_their_splices() {
        for (name, check) in super::TARGETS {
            let folder = format!("{}/testdata/fuzz/{name}", env!("CARGO_MANIFEST_DIR"));
            let read = |path: &bstr::BString| std::fs::read(crate::bytes::as_path(path)).unwrap();
            let samples: Vec<_> = crate::bytes::paths_in(folder.as_bytes()).iter().map(read).collect();
            samples.iter().for_each(|sample| check(sample));
            let splices = (select(samples.clone()), select(samples), any::<[Index; 2]>()).prop_map(
                |(head, tail, [end, start])| {
                    [&head[..end.index(head.len())], &tail[start.index(tail.len())..]].concat()
                },
            );
            proptest!(crate::seeded(256), |(input in splices)| check(&input));
        }
    }
}
