//! How gcc's and clang's compiles with a precompiled header can differ from those without.

/// How a compile with a PCH can differ from one without.
#[derive(Clone, Copy, Default)]
pub struct PchQuirks {
    pub build_flags: &'static [&'static str],
    /// How diagnostics name the place that a forced header is included from.
    pub forced_include_place: &'static str,
    /// It refuses a PCH that ever saw the name of a macro that is defined only now. Otherwise it
    /// compiles the wrong code.
    pub checks_macros: bool,
    /// It forgets `#pragma GCC diagnostic`, even between a push and its pop.
    pub forgets_diagnostic_pragmas: bool,
    /// Pragmas that it forgets and that preprocessed text does not show.
    pub lost_pragmas: &'static [&'static str],
    /// It stores absolute paths, whichever way they were spelled.
    pub respells_paths: bool,
    /// It emits what a PCH defines in the order stored, which can reorder static initialisers.
    pub reorders_code: bool,
    /// Its warnings end with their count, so those of two runs cannot be joined.
    pub counts_warnings: bool,
}

pub const GCC: PchQuirks = PchQuirks {
    build_flags: &[],
    forced_include_place: "<command-line>",
    checks_macros: true,
    forgets_diagnostic_pragmas: true,
    lost_pragmas: &[],
    respells_paths: false,
    reorders_code: false,
    counts_warnings: false,
};

pub const CLANG: PchQuirks = PchQuirks {
    // Our own facts judge its inputs, by content.
    build_flags: &["-Xclang", "-fno-pch-timestamp"],
    forced_include_place: "<built-in>:1",
    checks_macros: false,
    forgets_diagnostic_pragmas: false,
    lost_pragmas: &["clang deprecated(", "clang restrict_expansion(", "clang final("],
    respells_paths: true,
    reorders_code: true,
    counts_warnings: true,
};
