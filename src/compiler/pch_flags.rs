//! The flags under which a precompiled header is known to leave a compile's results as they are.
//!
//! This is an allow list. `scripts/bench/differential.py --groups flags` is the run that admits a flag.

use super::{Arg, Role};
use bstr::ByteSlice;

// In each list, a name that ends in `*` stands for every name that starts so.

/// Each is decided where the code stands, or from declarations that a PCH stores. Not among them are
/// `mismatched-tags`, `redundant-tags`, `unused-macros` and `everything`, whose state a PCH loses.
/// `unused-private-field` loses its state too, and `warns_of_private_fields` deals with it.
const WARNINGS: &str = "\
    all extra most pedantic fatal-errors abi address* aggregate-return alloc* arith-conversion array-* assign-enum \
    attributes bad-function-cast bitfield-* bool-* braced-scalar-init builtin-* c++* c99-* cast-* catch-value* \
    char-subscripts class-* comma comment* conditional-uninitialized conditionally-supported constant-conversion \
    conversion* covered-switch-default ctad-maybe-unsupported ctor-dtor-privacy dangling* date-time \
    declaration-after-statement delete-* deprecated* disabled-optimization div-by-zero double-promotion duplicate* \
    effc++ empty-* endif-labels enum-* exit-time-destructors expansion-to-defined extra-semi* float-* for-loop-analysis \
    format* frame-larger-than* global-constructors gnu* header-hygiene ignored-* implicit* incompatible-* \
    inconsistent-missing-* infinite-recursion init-self int-* invalid-constexpr invalid-offsetof invalid-pch \
    literal-* logical-* long-long loop-analysis main maybe-uninitialized misleading-indentation missing-braces \
    missing-declarations missing-field-initializers missing-format-attribute missing-include-dirs missing-noreturn \
    missing-prototypes missing-variable-declarations move multichar multistatement-macros narrowing newline-eof \
    noexcept-type non-virtual-dtor nonnull* null* odr old-style-* overflow overlength-strings overloaded-virtual* \
    packed parentheses* pessimizing-move placement-new* pointer-* psabi range-loop-* redundant-decls redundant-move \
    register reorder* restrict return-* self-* sequence-point shadow* shift-* shorten-64-to-32 sign-* sizeof-* \
    sometimes-uninitialized stack-protector strict-* string* suggest-destructor-override suggest-override switch* \
    tautological-* thread-safety* trampolines trigraphs type-limits undef undefined-* unguarded-availability* \
    uninitialized unknown-* unreachable-code* unused unused-but-set-* unused-comparison unused-const-variable* \
    unused-function unused-label unused-lambda-capture unused-local-typedef* unused-parameter unused-private-field \
    unused-result unused-value unused-variable use-after-free* useless-cast varargs variadic-macros vector-conversion \
    vexing-parse virtual-move-assign vla* volatile* write-strings zero-as-null-pointer-constant";

/// `-fNAME` and `-fno-NAME`. They choose the language, the code or the look of messages.
const FEATURES: &str = "\
    PIC PIE pic pie abi-version=* access-control addrsig align* ansi-escape-codes associative-math \
    asynchronous-unwind-tables blocks bracket-depth=* builtin* canon-prefix-map canonical-system-headers \
    caret-diagnostics cf-protection* char8_t check-new color-diagnostics common concepts* constexpr-* coroutines \
    crash-diagnostics* cx-* cxx-exceptions data-sections debug-compilation-dir* debug-default-version=* \
    debug-info-for-profiling debug-macro debug-types-section declspec delete-null-pointer-checks devirtualize* \
    diagnostics-color* diagnostics-show-* diagnostics-urls=* direct-access-external-data dollars-in-identifiers elide-* \
    eliminate-unused-debug-* emulated-tls error-limit=* exceptions excess-precision=* exec-charset=UTF-8 \
    expensive-optimizations experimental-library ext-numeric-literals fast-math file-compilation-dir=* finite-* \
    float-store fp-* freestanding function-sections gcse* gnu* hardened hosted ident if-conversion* inline* \
    input-charset=UTF-8 integrated-as ipa-* jump-tables keep-inline-dllexport lax-vector-conversions* lifetime-dse* \
    limit-debug-info macro-backtrace-limit=* math-errno max-errors=* merge-* message-length=* ms-extensions \
    new-alignment=* non-call-exceptions omit-frame-pointer openmp openmp=* openmp-simd operator-names \
    opt-info-vec-optimized optimize-sibling-calls patchable-function-entry=* pch-preprocess peel-loops permissive plt \
    prefetch-loop-arrays profile-arcs profile-update=* random-seed=* reciprocal-math reflection reorder-* \
    rounding-math rtti sanitize-address-use-after-* sanitize-recover* sanitize-trap* schedule-insns* \
    semantic-interposition short-* show-* signaling-nans signed-* sized-deallocation slp-vectorize spell-checking \
    stack-check* stack-clash-protection stack-protector* standalone-debug strict-* template-* test-coverage \
    threadsafe-statics tls-model=* trapping-math trapv tree-* trivial-auto-var-init=* unroll* unsafe-math-optimizations \
    unsigned-* unwind-tables use-cxa-atexit use-init-array use-ld=* var-tracking* vect-cost-model* vectorize \
    visibility* wrapv* zero-*";

const SANITIZERS: &str = "\
    address leak thread undefined alignment bool bounds* builtin enum float-* integer-divide-by-zero nonnull-attribute \
    null object-size pointer-* return returns-nonnull-attribute shift* signed-integer-overflow unreachable vla-bound vptr";

/// The assembler and the linker come after the compiler, so their flags cannot matter.
const OTHERS: &str = "\
    -O* -std=* --std* -ansi -pedantic* --pedantic* -w -pthread -pipe -undef -trigraphs -pg -p --param* --coverage \
    -coverage -g* -Qunused-arguments --start-no-unused-arguments --end-no-unused-arguments --no-default-config \
    -integrated-as -Rpass=loop-vectorize --offload-jobs=* -Wa,* -Xassembler -Wl,* -Xlinker -L* -l* -z -u -s -shared* \
    -static* -rdynamic -pie -no-pie -nostdlib* -nolibc -nostartfiles -nodefaultlibs -rtlib=* --rtlib=* --unwindlib=* \
    --ld-path=*";

/// With gcc a PCH changes the intermediate code in the object.
const LINK_TIME_OPTIMIZATION: &str = "-flto -flto=* -ffat-lto-objects";

fn is_listed(list: &str, name: &[u8]) -> bool {
    list.split(' ').any(|entry| match entry.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == entry.as_bytes(),
    })
}

/// What a `-W` flag switches on: `-Wshadow` and `-Werror=shadow` both give `shadow`.
pub fn enabled_warning(word: &[u8]) -> Option<&[u8]> {
    let name = word.strip_prefix(b"-W").filter(|name| !name.starts_with(b"no-") && *name != b"error")?;
    Some(name.strip_prefix(b"error=").unwrap_or(name))
}

pub fn is_safe_warning(name: &[u8]) -> bool {
    name.is_empty() || is_listed(WARNINGS, name)
}

/// Whether this warning or group has clang look for unused private fields.
pub fn covers_private_fields(name: &[u8]) -> bool {
    is_listed("all most unused unused-private-field", name)
}

pub(super) fn is_safe(arg: &Arg, keeps_lto_code: bool) -> bool {
    match arg.role {
        Role::Source | Role::Output | Role::Language | Role::Dep(_) | Role::Define | Role::Undefine => true,
        Role::Search(_) | Role::Target | Role::TargetPath | Role::PrefixMap(_) => true,
        // Assembly numbers its labels and quotes its paths.
        Role::Action(extension) => extension == "o",
        Role::Force => {
            arg.words.first().is_some_and(|word| word.starts_with(b"-include") || word.starts_with(b"--include"))
        }
        Role::RecordsCommand => false,
        _ => match &arg.words[..] {
            [] => true,
            [first, flag] if first == "-Xarch_host" => is_safe_word(flag, keeps_lto_code),
            [word, ..] => is_safe_word(word, keeps_lto_code),
        },
    }
}

fn is_safe_word(word: &[u8], keeps_lto_code: bool) -> bool {
    if is_listed(OTHERS, word) {
        word != b"-gmodules" && !word.starts_with(b"-gen")
    } else if is_listed(LINK_TIME_OPTIMIZATION, word) {
        keeps_lto_code
    } else if let Some(flags) = word.strip_prefix(b"-Wp,") {
        flags.split_str(",").all(|flag| is_listed("-D* -U*", flag))
    } else if word.starts_with(b"-W") {
        enabled_warning(word).is_none_or(is_safe_warning)
    } else if let Some(names) = word.strip_prefix(b"-fsanitize=") {
        names.split_str(",").all(|name| is_listed(SANITIZERS, name))
    } else if let Some(feature) = word.strip_prefix(b"-fno-") {
        is_listed(FEATURES, feature) || is_listed("lto fat-lto-objects sanitize=*", feature)
    } else {
        word.strip_prefix(b"-f").is_some_and(|feature| is_listed(FEATURES, feature))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bstr::BString;

    fn unsafe_flags(line: &str, is_clang: bool) -> Vec<BString> {
        let words: Vec<BString> = line.split(' ').map(BString::from).collect();
        let args = crate::compiler::gnu_flags::split(&[], &words);
        args.iter().filter(|arg| !is_safe(arg, is_clang)).map(Arg::text).collect()
    }

    #[test]
    fn the_flags_of_everyday_builds_are_safe() {
        for line in [
            "-c a.cpp -o a.o -MD -MF a.d -Iinc -isystem sys -DX=1 -include config.h -std=c++20 -O2 -g -fPIC",
            "-Wall -Wextra -Werror -Werror=format-security -Wno-anything -Wshadow=local -pedantic-errors",
            "-fsanitize=address,undefined -fno-sanitize=vptr -fno-omit-frame-pointer -gsplit-dwarf --coverage",
            "-Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3 -fstack-protector-strong -fcf-protection -frandom-seed=a.o",
        ] {
            assert_eq!(unsafe_flags(line, false), [""; 0], "{line}");
        }
    }

    #[test]
    fn whatever_is_unknown_or_loses_state_is_not() {
        let flags = "-Wmismatched-tags -Werror=unused-macros -Weverything -Wnext-year -fnext-year -fno-next-year \
                     -fsanitize=address,memory -fcoverage-mapping -S -frecord-gcc-switches -Wp,-C -imacrosm.h";
        assert_eq!(unsafe_flags(flags, true), Vec::from_iter(flags.split(' ')));
    }

    #[test]
    fn link_time_optimization_is_safe_with_clang_only() {
        assert_eq!(unsafe_flags("-flto=thin", true).len(), 0);
        assert_eq!(unsafe_flags("-flto=auto", false).len(), 1);
    }
}
