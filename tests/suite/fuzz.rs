//! The parsers take any input without a panic. `PROPTEST_CASES=1000000` makes this a long fuzz run.

use bstr::BString;
use proptest::prelude::*;
use sdfg_launch::compiler::{Driver, Family, Invocation, Toolchain};
use sdfg_launch::config::Config;
use sdfg_launch::digest::Digest;
use sdfg_launch::inputs::{Fact, directives};
use sdfg_launch::process::Command;
use sdfg_launch::store::{Entry, Kind, Part, Store};

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Pieces of real input with noise between them, which gets further into a parser than noise alone.
fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        12 => prop::sample::select(pieces).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    prop::collection::vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "-", "-o", "-x", "c++", "cu", "-D", "-U", "-I", "-isystem", "-include", "-MD", "-MMD", "-MF", "-MT", "-MQ", "-MP", "-Wp,", "-Wa,",
    "-f", "profile-use", "file-prefix-map", "-g", "split-dwarf", "-Xclang", "-Xcompiler", "-include-pch", "-mllvm", "-Werror", "-O",
    "=", ",", "/", ".", "\\", "\"", "'", "$", " ", "a",
];

#[rustfmt::skip]
const TEXT: &[&str] = &[
    "#", "%:", "??=", "??/", "include", "include_next", "define", "pragma", "once", "__has_include", "X", ".inc", "bin", ".include",
    "(", ")", "<", ">", "\"", "/*", "*/", "//", "\\", "\n", "\r", " ", ":", "$", "\u{feff}",
];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn command_lines(
        words in prop::collection::vec(soup(FLAGS, 4), 0..6),
        family in prop::sample::select(&[Family::Gcc, Family::Clang, Family::Nvcc][..]),
    ) {
        let command = Command::new("cc").args(["-c", "a.cpp"]).args(&words);
        let Ok(mut invocation) = Invocation::parse(Driver { family, is_wrapper: false }, command.clone()) else { return Ok(()) };
        // No word is lost, or the compiler would be probed and preprocessed with other flags than it compiles with.
        prop_assert_eq!(invocation.command_with(|_| true), command);
        if invocation.adjust(&Config::default()).and_then(|()| invocation.check()).is_ok() {
            let _ = (invocation.key_args(|path| path.into()), invocation.named_inputs(b"/"), invocation.side_outputs());
            let _ = (invocation.reading(&Toolchain::default()), invocation.steps(&Config::default(), b"d"));
            let _ = (invocation.prefix_maps().count(), invocation.macro_flags().iter().all(|flag| flag.body().is_empty()));
        }
    }

    #[test]
    fn depfiles_and_directives(text in soup(TEXT, 24)) {
        let listed = sdfg_launch::depfile::parse(&text).unwrap_or_default();
        prop_assert!(listed.iter().all(|path| !path.is_empty()));
        let text = directives::normalize(text);
        prop_assert!(!text.contains(&b'\r'));
        let _ = (directives::scan(&text), directives::has_assembler_input(&text));
        let _ = (directives::probes(&text, b"__has_include"), directives::definitions(&text, b"X"));
    }

    #[test]
    fn stored_entries(payload in soup(TEXT, 24), at: prop::sample::Index, flip in 1..=255u8, cut: bool) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().into(), 0, false).unwrap();
        let record = Entry { kind: Kind::Note, key: Digest::of(&payload) };
        store.write(record, &BString::from(payload.clone())).unwrap();
        prop_assert_eq!(store.read::<BString>(record).unwrap(), &payload[..]);
        // A well-sealed record of another shape, as another version might write.
        let _ = store.read::<Vec<Fact>>(record);
        let bundle = Entry { kind: Kind::Bundle, key: store.write_bundle(&[Part::Bytes(&payload)]).unwrap() };
        for path in [record, bundle].map(|entry| store.path(entry)) {
            let mut bytes = std::fs::read(&path).unwrap();
            let at = at.index(bytes.len());
            if cut { bytes.truncate(at) } else { bytes[at] ^= flip }
            std::fs::write(path, bytes).unwrap();
        }
        prop_assert!(store.read::<BString>(record).is_none() && store.open_bundle(bundle.key).is_err());
    }
}
