//! How gcc's and clang's compiles with a precompiled header can differ from those without.

/// How a compile with a PCH can differ from one without.
#[derive(Clone, Copy, Default)]
pub struct PchQuirks {
    pub build_flags: &'static [&'static str],
    /// Instantiates the headers' templates once, in the PCH. It can change the object.
    pub instantiation_flag: Option<&'static str>,
    /// With `-S`, these show the code of the witness text and the initialisers that it needs.
    pub witness_flags: &'static [&'static str],
    /// How diagnostics name the place that a forced header is included from.
    pub forced_include_place: &'static str,
    /// It refuses a PCH that ever saw the name of a macro that is defined only now. Otherwise it
    /// compiles the wrong code.
    pub checks_macros: bool,
    /// How it spells the folder of a source that is named without one.
    pub current_folder: &'static str,
    /// It acts on `#pragma clang`, and forgets some of those.
    pub has_clang_pragmas: bool,
    /// It acts on `#pragma GCC optimize` and `target`. Some of their effects outlast a pop, but not a PCH.
    pub has_option_pragmas: bool,
    /// A PCH remembers which warnings were on at each place in it.
    pub keeps_diagnostics: bool,
    pub forgets_pushed_macros: bool,
    /// It reads a header with a byte order mark again in spite of `#pragma once` (gcc's bug 56549).
    pub rereads_marked_files: bool,
    /// It preprocesses the whole source before it parses any, so `__has_builtin` sees no declarations.
    pub lexes_ahead: bool,
    /// It forgets which private fields have not been used.
    pub forgets_private_fields: bool,
    /// It loses what it has filed by address: a declaration's contract, and the priority of its initialiser.
    pub forgets_by_address: bool,
    /// It stores no record of sections, type tags, OpenMP's regions, undefined built-in macros, functions that have become
    /// immediate, and inline functions that wait to be emitted.
    pub leaves_out_tables: bool,
    /// The intermediate code of `-flto` is the same after a PCH.
    pub keeps_lto_code: bool,
    /// It loads no PCH under these flags. They change only a macro for a source that uses no module.
    pub module_flags: &'static [&'static str],
    /// It stores absolute paths, whichever way they were spelled.
    pub respells_paths: bool,
    /// Its warnings end with their count, so those of two runs cannot be joined.
    pub counts_warnings: bool,
    /// It prints an include chain from the source on. gcc goes the other way, and prints each line only once.
    pub prints_whole_chains: bool,
    /// In coloured messages it highlights the code that it quotes, but not after a PCH.
    pub highlights_code: bool,
    /// It numbers some lambdas anew, so that they get other symbols, or two get one.
    pub renumbers_lambdas: bool,
    /// Its declarations get other numbers, which debug information can depend on.
    pub renumbers_declarations: bool,
    /// It takes a member's first specialization inside a class template for the others too (LLVM's issue 180527).
    pub confuses_specializations: bool,
    /// Its debug information comes in another order, and lacks the PCH's `using` declarations and namespace aliases.
    pub reorders_debug_info: bool,
    /// How the flags start under which the code after a PCH differs, beyond those that no list allows.
    pub unsafe_flags: &'static [&'static str],
}

pub const GCC: PchQuirks = PchQuirks {
    build_flags: &[],
    forced_include_place: "<command-line>",
    checks_macros: true,
    instantiation_flag: None,
    witness_flags: &[],
    current_folder: "",
    has_clang_pragmas: false,
    has_option_pragmas: true,
    keeps_diagnostics: false,
    forgets_pushed_macros: false,
    rereads_marked_files: true,
    lexes_ahead: true,
    forgets_private_fields: false,
    forgets_by_address: true,
    leaves_out_tables: false,
    keeps_lto_code: false,
    module_flags: &["-fmodules-ts", "-fmodules"],
    respells_paths: false,
    counts_warnings: false,
    prints_whole_chains: false,
    highlights_code: false,
    renumbers_lambdas: false,
    renumbers_declarations: true,
    confuses_specializations: false,
    reorders_debug_info: false,
    // Under an older ABI, `-Wabi` warns of classes from another table that is lost.
    unsafe_flags: &["-fabi-"],
};

pub const CLANG: PchQuirks = PchQuirks {
    // Our own facts judge its inputs, by content.
    build_flags: &["-Xclang", "-fno-pch-timestamp"],
    forced_include_place: "<built-in>:1",
    checks_macros: false,
    instantiation_flag: Some("-fpch-instantiate-templates"),
    witness_flags: &[
        "-emit-llvm",
        "-Xclang",
        "-disable-llvm-passes",
        "-Wglobal-constructors",
        "-Wno-error=global-constructors",
    ],
    current_folder: ".",
    has_clang_pragmas: true,
    has_option_pragmas: false,
    keeps_diagnostics: true,
    forgets_pushed_macros: true,
    rereads_marked_files: false,
    lexes_ahead: false,
    forgets_private_fields: true,
    forgets_by_address: false,
    leaves_out_tables: true,
    keeps_lto_code: true,
    module_flags: &[],
    respells_paths: true,
    counts_warnings: true,
    prints_whole_chains: true,
    highlights_code: true,
    renumbers_lambdas: true,
    renumbers_declarations: false,
    confuses_specializations: true,
    reorders_debug_info: true,
    // With a floating-point environment, it leaves calls to `always_inline` members undefined (LLVM's issue 59603).
    unsafe_flags: &[
        "-frounding-math",
        "-ftrapping-math",
        "-ffp-model=strict",
        "-ffp-exception-behavior=maytrap",
        "-ffp-exception-behavior=strict",
    ],
};
