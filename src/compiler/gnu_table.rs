//! The flags that gcc and clang share. The longest spelling that fits wins, and of two alike the earlier.
//!
//! `flags::Effects` explains the columns. A flag gets `Safe` after a run of
//! `scripts/bench/differential.py --groups flags`. `-fno-NAME` and `-Werror=NAME` need no row of their own, and
//! `token_flags.txt` has those flags of which less is known.

use super::flags::{Dep, Flag, Maps, Role, Search, UNKNOWN, table};
use crate::reason::Reason;
use Role::*;

#[rustfmt::skip]
pub const FLAGS: &[Flag] = table! {
    // Takes Role                            Files  Pch    Sees     Paths      Spellings
    Nothing  Action("o"),                    Known  Safe   Tokens   Hidden  => "-c" "--compile";
    // Assembly numbers its labels, and quotes paths in its comments.
    Nothing  Action("s"),                    Known  Unsafe Comments Any     => "-S";
    Either   Output,                         Known  Safe   Tokens   Hidden  => "-o";
    Equals   Output,                         Known  Safe   Tokens   Hidden  => "--output";
    Either   Language,                       Known  Safe   Tokens   Hidden  => "-x";
    Nothing  Decline(Reason::Preprocess)     => "-E" "-M" "-MM" "-fsyntax-only";
    Nothing  Decline(Reason::Query)          => "--version" "-v" "--verbose" "-###" "-dumpversion" "-dumpfullversion"
        "-dumpmachine";
    Joined   Decline(Reason::Query)          => "--help" "-print-" "--print-";

    // Depfiles.
    Nothing  Role::Dep(Dep::All),            Known  Safe   Tokens   Hidden  => "-MD";
    Joined   Role::Dep(Dep::All),            Known  Safe   Tokens   Hidden  => "-Wp,-MD,";
    Nothing  Role::Dep(Dep::UserHeaders),    Known  Safe   Tokens   Hidden  => "-MMD";
    Joined   Role::Dep(Dep::UserHeaders),    Known  Safe   Tokens   Hidden  => "-Wp,-MMD,";
    Either   Role::Dep(Dep::File),           Known  Safe   Tokens   Hidden  => "-MF";
    Nothing  Role::Dep(Dep::Phony),          Known  Safe   Tokens   Hidden  => "-MP";
    Either   Role::Dep(Dep::Target),         Known  Safe   Tokens   Hidden  => "-MT";
    Either   Role::Dep(Dep::QuotedTarget),   Known  Safe   Tokens   Hidden  => "-MQ";

    // The preprocessor.
    Either   Define,                         Known  Safe   Tokens   Hidden  => "-D";
    Either   Undefine,                       Known  Safe   Tokens   Hidden  => "-U";
    Either   Role::Search(Search::Angle),    Known  Safe   Tokens   Hidden  => "-I";
    Either   Role::Search(Search::Quote),    Known  Safe   Tokens   Hidden  => "-iquote";
    Either   Role::Search(Search::System),   Known  Safe   Tokens   Hidden  => "-isystem";
    Either   Role::Search(Search::After),    Known  Safe   Tokens   Hidden  => "-idirafter";
    Either   Force,                          Known  Safe   Tokens   Hidden  => "-include";
    Equals   Force,                          Known  Safe   Tokens   Hidden  => "--include";
    Either   Force,                          Known  Unsafe Comments Hidden  => "-imacros";
    Nothing  ChecksFolders,                  Known  Safe   Tokens   Hidden  => "-Wmissing-include-dirs"
        "-Werror=missing-include-dirs";
    Joined   Plain,                          Known  Safe   Tokens   Any     => "-finput-charset=UTF-8";
    Joined   Plain,                          Known  Unsafe Comments Any     => "-finput-charset=";

    // The target and the toolchain.
    Joined   Target,                         Known  Safe   Tokens   Hidden  => "-m" "-nostdinc" "-stdlib="
        "--driver-mode=";
    Nothing  Target,                         Known  Safe   Tokens   Hidden  => "-nostdlibinc" "-nobuiltininc"
        "-ffreestanding" "-fno-integrated-as" "-no-integrated-as" "-no-canonical-prefixes";
    Separate Target,                         Known  Safe   Tokens   Hidden  => "-target" "-arch";
    Equals   Target,                         Known  Safe   Tokens   Hidden  => "--target";
    Equals   TargetPath,                     Known  Safe   Tokens   Hidden  => "--sysroot" "-specs" "--specs"
        "-resource-dir";
    Either   TargetPath,                     Known  Safe   Tokens   Hidden  => "-isysroot" "-B";
    Joined   TargetPath,                     Known  Safe   Tokens   Hidden  => "--gcc-toolchain=" "--gcc-install-dir=";
    Separate TargetPath,                     Known  Safe   Tokens   Hidden  => "-gcc-toolchain";

    // The language and the driver.
    Joined   Plain,                          Known  Safe   Tokens   Hidden  => "-O" "-std=" "-pedantic" "--pedantic"
        "-frandom-seed=";
    Equals   Plain,                          Known  Safe   Tokens   Hidden  => "--std" "--param";
    Nothing  Plain,                          Known  Safe   Tokens   Hidden  => "-pthread" "-pipe" "-undef" "-trigraphs"
        "-pg" "-p" "-integrated-as" "-Qunused-arguments" "-Rpass=loop-vectorize" "-ansi";
    Joined   Plain,                          Known  Unsafe Comments Hidden  => "-R";

    // Lists for other programs, whose items `refine` judges.
    Joined   Forwards,                       Known  Safe   Tokens   Hidden  => "-Wp," "-Wa,";
    Separate Forwards,                       Known  Safe   Tokens   Hidden  => "-Xassembler";

    // For the linker: ignored, or warned about.
    Either   Plain,                          Known  Safe   Tokens   Hidden  => "-L" "-l" "-z";
    Joined   Plain,                          Known  Safe   Tokens   Hidden  => "-Wl," "-shared" "-static" "-nostdlib"
        "-fuse-ld=" "-rtlib=" "--rtlib=";
    Nothing  Plain,                          Known  Safe   Tokens   Hidden  => "-rdynamic" "-pie" "-no-pie" "-s"
        "-nostartfiles" "-nodefaultlibs" "-nolibc";
    Separate Plain,                          Known  Safe   Tokens   Hidden  => "-Xlinker" "-u";
    Separate Plain,                          Known  Unsafe Comments Hidden  => "-framework";

    // Debug information. A prefix map rewrites its paths, so they count as hidden here.
    Nothing  Debug,                          Known  Safe   Tokens   Hidden  => "-g" "-g0" "-g1" "-g2" "-ggdb" "-ggdb0"
        "-ggdb1" "-ggdb2";
    Joined   Debug,                          Known  Safe   Tokens   Hidden  => "-gdwarf" "-gz" "-gno-" "-gline-"
        "-gmlt" "-gcolumn-info" "-gstrict-dwarf" "-gpubnames" "-ggnu-pubnames" "-glldb" "-gstatement-frontiers"
        "-gvariable-location-views" "-ginline-points" "-gsimple-template-names" "-gbtf" "-grecord-gcc-switches";
    Nothing  Debug,                          Known  Unsafe Macros   Hidden  => "-g3" "-ggdb3" "-fdebug-macro";
    Joined   Debug,                          Traced Unsafe Comments Any     => "-g";
    Joined   PrefixMap(Maps::Everything),    Known  Safe   Tokens   Hidden  => "-ffile-prefix-map=";
    Joined   PrefixMap(Maps::DebugInfo),     Known  Safe   Tokens   Hidden  => "-fdebug-prefix-map=";
    Joined   PrefixMap(Maps::Macros),        Known  Safe   Tokens   Hidden  => "-fmacro-prefix-map=";
    Equals   Plain,                          Known  Safe   Tokens   Any     => "-fdebug-compilation-dir";
    Joined   Plain,                          Known  Safe   Tokens   Any     => "-ffile-compilation-dir=";
    // gcc before release 11 lists every flag in verbose assembly.
    Joined   RecordsCommand,                 Known  Unsafe Comments Any     => "-frecord-gcc-switches"
        "-frecord-command-line" "-fembed-bitcode" "-gcodeview" "-fverbose-asm";

    // Side files, profiles, sanitizers and link-time optimisation.
    Joined   Side("dwo"),                    Known  Safe   Tokens   Spelled => "-gsplit-dwarf";
    Nothing  Side("gcno"),                   Known  Safe   Tokens   Any     => "--coverage" "-coverage"
        "-ftest-coverage";
    Nothing  Side("su"),                     Known  Unsafe Comments Any     => "-fstack-usage";
    Joined   Side("ci"),                     Known  Unsafe Comments Any     => "-fcallgraph-info";
    Joined   Profile,                        Known  Unsafe Comments Any     => "-fprofile-use" "-fprofile-instr-use"
        "-fprofile-dir=";
    Nothing  Profile,                        Known  Unsafe Comments Any     => "-fbranch-probabilities";
    Joined   Plain,                          Known  Unsafe Comments Any     => "-fprofile-generate"
        "-fcs-profile-generate" "-fprofile-prefix-" "-fcoverage-prefix-map=" "-fcoverage-compilation-dir=";
    Joined   Plain,                          Known  Unsafe Comments Spelled => "-fprofile-instr-generate"
        "-fcoverage-mapping" "-fwhole-program-vtables";
    Joined   Reads,                          Known  Unsafe Comments Any     => "-fprofile-sample-use="
        "-fauto-profile=" "-fprofile-list=" "-fprofile-remapping-file=";
    Joined   Reads,                          Traced Unsafe Comments Any     => "-fplugin=" "-fpass-plugin=";
    Joined   Plain,                          Known  Safe   Tokens   Spelled => "-fsanitize=";
    Setting  MayRead,                        Known  Safe   Tokens   Spelled => "-fsanitize-address-use-after-"
        "-fsanitize-recover" "-fsanitize-trap";
    Setting  MayRead,                        Known  Unsafe Comments Spelled => "-fsanitize-";
    Joined   Reads,                          Known  Unsafe Comments Spelled => "-fsanitize-ignorelist="
        "-fsanitize-blacklist=" "-fsanitize-coverage-allowlist=" "-fsanitize-coverage-ignorelist=";
    // A PCH changes gcc's intermediate code, and the offsets that clang's has for inline assembly.
    Nothing  Plain,                          Known  Unsafe Tokens   Spelled => "-flto" "-ffat-lto-objects";
    Setting  MayRead,                        Known  Unsafe Tokens   Spelled => "-flto=";
    Setting  MayRead,                        Traced Unsafe Comments Spelled => "-flto-";

    // Warnings. Those that are safe with a PCH are decided where the code stands, or from declarations that a PCH
    // stores. It loses the state of `mismatched-tags`, `redundant-tags` and `unused-macros`. It loses that of
    // `unused-private-field` too, which `warns_of_private_fields` deals with.
    Nothing  Plain,                          Known  Safe   Tokens   Hidden  => "-w" "-W" "-Werror" "-Wall" "-Wextra"
        "-Wmost" "-Wpedantic" "-Wfatal-errors" "-Wabi" "-Waggregate-return" "-Warith-conversion" "-Wassign-enum"
        "-Wattributes" "-Wbad-function-cast" "-Wbraced-scalar-init" "-Wchar-subscripts" "-Wcomma"
        "-Wconditional-uninitialized" "-Wconditionally-supported" "-Wconstant-conversion" "-Wcovered-switch-default"
        "-Wctad-maybe-unsupported" "-Wctor-dtor-privacy" "-Wdate-time" "-Wdeclaration-after-statement"
        "-Wdisabled-optimization" "-Wdiv-by-zero" "-Wdouble-promotion" "-Weffc++" "-Wendif-labels"
        "-Wexit-time-destructors" "-Wexpansion-to-defined" "-Wfor-loop-analysis" "-Wglobal-constructors"
        "-Wheader-hygiene" "-Winfinite-recursion" "-Winit-self" "-Winvalid-constexpr" "-Winvalid-offsetof"
        "-Winvalid-pch" "-Wlong-long" "-Wloop-analysis" "-Wmain" "-Wmaybe-uninitialized" "-Wmisleading-indentation"
        "-Wmissing-braces" "-Wmissing-declarations" "-Wmissing-field-initializers" "-Wmissing-format-attribute"
        "-Wmissing-noreturn" "-Wmissing-prototypes" "-Wmissing-variable-declarations" "-Wmove" "-Wmultichar"
        "-Wmultistatement-macros" "-Wnarrowing" "-Wnewline-eof" "-Wnoexcept-type" "-Wnon-virtual-dtor" "-Wodr"
        "-Woverflow" "-Woverlength-strings" "-Wpacked" "-Wpessimizing-move" "-Wpsabi" "-Wredundant-decls"
        "-Wredundant-move" "-Wregister" "-Wrestrict" "-Wsequence-point" "-Wshorten-64-to-32"
        "-Wsometimes-uninitialized" "-Wstack-protector" "-Wsuggest-destructor-override" "-Wsuggest-override"
        "-Wtrampolines" "-Wtrigraphs" "-Wtype-limits" "-Wundef" "-Wuninitialized" "-Wunused" "-Wunused-comparison"
        "-Wunused-function" "-Wunused-label" "-Wunused-lambda-capture" "-Wunused-parameter" "-Wunused-private-field"
        "-Wunused-result" "-Wunused-value" "-Wunused-variable" "-Wuseless-cast" "-Wvarargs" "-Wvariadic-macros"
        "-Wvector-conversion" "-Wvexing-parse" "-Wvirtual-move-assign" "-Wwrite-strings"
        "-Wzero-as-null-pointer-constant";
    Joined   Plain,                          Known  Safe   Tokens   Hidden  => "-Wno-" "-Waddress" "-Walloc" "-Warray-"
        "-Wbitfield-" "-Wbool-" "-Wbuiltin-" "-Wc++" "-Wc99-" "-Wcast-" "-Wcatch-value" "-Wclass-" "-Wcomment"
        "-Wconversion" "-Wdangling" "-Wdelete-" "-Wdeprecated" "-Wduplicate" "-Wempty-" "-Wenum-" "-Wextra-semi"
        "-Wfloat-" "-Wformat" "-Wframe-larger-than" "-Wgnu" "-Wignored-" "-Wimplicit" "-Wincompatible-"
        "-Winconsistent-missing-" "-Wint-" "-Wliteral-" "-Wlogical-" "-Wnonnull" "-Wnull" "-Wold-style-"
        "-Woverloaded-virtual" "-Wparentheses" "-Wplacement-new" "-Wpointer-" "-Wrange-loop-" "-Wreorder" "-Wreturn-"
        "-Wself-" "-Wshadow" "-Wshift-" "-Wsign-" "-Wsizeof-" "-Wstrict-" "-Wstring" "-Wswitch" "-Wtautological-"
        "-Wthread-safety" "-Wundefined-" "-Wunguarded-availability" "-Wunknown-" "-Wunreachable-code"
        "-Wunused-but-set-" "-Wunused-const-variable" "-Wunused-local-typedef" "-Wuse-after-free" "-Wvla" "-Wvolatile";
    Nothing  Plain,                          Known  Safe   Comments Hidden  => "-Wimplicit-fallthrough=1";
    Joined   Plain,                          Known  Unsafe Tokens   Hidden  => "-Wanalyzer-" "-Wlifetime-safety";
    // clang looks on for other headers of the same name, and warns of them.
    Nothing  Plain,                          Traced Unsafe Comments Hidden  => "-Wshadow-header" "-Werror=shadow-header";
    Joined   Plain,                          Known  Unsafe Comments Hidden  => "-W" "-Werror=";

    // Features that choose the language, the code or the look of messages.
    Nothing  Plain,                          Known  Safe   Tokens   Hidden  => "-fPIC" "-fPIE" "-fpic" "-fpie"
        "-faddrsig" "-fansi-escape-codes" "-fassociative-math" "-fasynchronous-unwind-tables" "-fcaret-diagnostics"
        "-fchar8_t" "-fcolor-diagnostics" "-fcommon" "-fcoroutines" "-fcxx-exceptions" "-fdata-sections"
        "-fdebug-types-section" "-fdeclspec" "-fdelete-null-pointer-checks" "-fexceptions" "-fexpensive-optimizations"
        "-fext-numeric-literals" "-ffast-math" "-ffinite-math-only" "-ffloat-store" "-ffunction-sections" "-fident"
        "-flimit-debug-info" "-fmath-errno" "-fms-extensions" "-fnon-call-exceptions" "-fomit-frame-pointer" "-fopenmp"
        "-fopenmp-simd" "-fopt-info-vec-optimized" "-foptimize-sibling-calls" "-fpeel-loops" "-fpermissive" "-fplt"
        "-fprefetch-loop-arrays" "-freciprocal-math" "-frtti" "-fsemantic-interposition" "-fsignaling-nans"
        "-fsized-deallocation" "-fslp-vectorize" "-fstack-clash-protection" "-fstandalone-debug" "-fthreadsafe-statics"
        "-ftrapv" "-funsafe-math-optimizations" "-funwind-tables" "-fuse-cxa-atexit" "-fvectorize" "-fno-lto"
        "-fno-fat-lto-objects" "-fno-rounding-math" "-fno-trapping-math";
    Setting  Plain,                          Known  Safe   Tokens   Hidden  => "-fabi-version" "-falign"
        "-fbracket-depth" "-fbuiltin" "-fcf-protection" "-fconcepts" "-fconstexpr-" "-fcx-" "-fdevirtualize"
        "-fdiagnostics-color" "-fdiagnostics-show-" "-fdiagnostics-urls" "-felide-" "-ferror-limit"
        "-fexcess-precision" "-ffp-" "-fgcse" "-fgnu" "-finline" "-fipa-" "-fmacro-backtrace-limit" "-fmax-errors"
        "-fmerge-" "-fmessage-length" "-fopenmp=" "-fshort-" "-fshow-" "-fsigned-" "-fstack-check" "-fstack-protector"
        "-fstrict-" "-ftemplate-" "-ftls-model" "-ftree-" "-ftrivial-auto-var-init=" "-funroll" "-funsigned-"
        "-fvar-tracking" "-fvect-cost-model" "-fvisibility" "-fwrapv" "-fzero-" "-fno-sanitize=";
    // With a floating-point environment, clang stops inlining some `always_inline` members after a PCH.
    Nothing  Plain,                          Known  Gcc    Tokens   Hidden  => "-frounding-math" "-ftrapping-math"
        "-ffp-model=strict" "-ffp-exception-behavior=maytrap" "-ffp-exception-behavior=strict";
    Setting  Plain,                          Known  Unsafe Comments Hidden  => "-fdiagnostics-column-"
        "-fdiagnostics-escape-format" "-fdiagnostics-fixit-info" "-fdiagnostics-format" "-fdiagnostics-minimum-margin"
        "-fdiagnostics-parseable-fixits" "-fdiagnostics-path-format" "-fdiagnostics-plain-output"
        "-fdiagnostics-print-source-range-info" "-fdiagnostics-text-art" "-fopenmp-" "-fopt-info" "-ftrapv-"
        "-ftrivial-auto-var-init-" "-fcaret-diagnostics-max-lines=" "-fcoroutines-ts" "-frtti-data";
    // These are not known to hide paths.
    Nothing  Plain,                          Known  Safe   Tokens   Any     => "-faccess-control" "-fblocks"
        "-fcanon-prefix-map" "-fcanonical-system-headers" "-fcheck-new" "-fdebug-info-for-profiling"
        "-fdirect-access-external-data" "-fdollars-in-identifiers" "-femulated-tls" "-fexperimental-library"
        "-fhardened" "-fhosted" "-fintegrated-as" "-fjump-tables" "-fkeep-inline-dllexport" "-foperator-names"
        "-fpch-preprocess" "-fprofile-arcs" "-freflection" "-fspell-checking" "-fuse-init-array";
    Setting  MayRead,                        Known  Safe   Tokens   Any     => "-fcrash-diagnostics"
        "-fdebug-default-version=" "-feliminate-unused-debug-" "-fexec-charset=UTF-8" "-ffinite-" "-fif-conversion"
        "-flax-vector-conversions" "-flifetime-dse" "-fnew-alignment=" "-fpatchable-function-entry="
        "-fprofile-update=" "-freorder-" "-fschedule-insns";
    Setting  MayRead,                        Known  Unsafe Tokens   Any     => "-fconserve-stack"
        "-fdiagnostics-absolute-paths" "-fforce-" "-fgraphite" "-fmin-function-alignment" "-fprofile-abs-path"
        "-fsplit-" "-funique-" "-fwhole-program" "-freg-struct-return" "-fpcc-struct-return" "-ffixed-" "-fcall-";
    Joined   Plain,                          Known  Unsafe Comments Hidden  => "-fno-";
    Setting  MayRead,                        Traced Unsafe Comments Any     => "-f";

    // The answers of the first two rows count once gcc's `adjust` has found that a source uses no module.
    Nothing  Decline(Reason::Modules),       Known  Unsafe Tokens   Hidden  => "-fmodules-ts";
    Joined   Decline(Reason::Modules),       Known  Unsafe Tokens   Hidden  => "-fmodule-mapper=" "-fdeps-format=";
    Joined   Decline(Reason::Modules)        => "-fmodule" "-fprebuilt-" "-fdeps-" "-fimplicit-module";
    Nothing  Decline(Reason::Modules)        => "-gmodules" "-fcxx-modules" "--precompile";
    Joined   Decline(Reason::Timing)         => "-ftime-" "-fmem-report" "-fproc-stat-report" "-time";

    // These read or write files that only a trace can follow.
    Nothing  UNKNOWN                         => "-I-" "-fauto-profile" "-fprofile-sample-use" "-fpch-deps"
        "-fpreprocessed" "-fdirectives-only" "-frepo" "-fms-compatibility";
    Joined   UNKNOWN                         => "-I=" "-isystem-after" "-gen-" "-fdump-" "-fsave-optimization-record"
        "-foptimization-record-" "-fcompare-debug" "-fprofile-note=" "-fplugin-arg-" "-fthin-link-bitcode"
        "-fthinlto-index" "-fdiagnostics-add-output" "-fdiagnostics-set-output" "-fopenmp-targets" "-fsycl";
    Either   UNKNOWN                         => "-T" "-J";
    Separate UNKNOWN                         => "-e" "-aux-info" "-dumpdir" "-dumpbase" "-wrapper"
        "-fintrinsic-modules-path";
};
