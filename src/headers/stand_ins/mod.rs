//! Stand-ins for the standard headers, of which NVRTC has none. They are found after every `-I`.
//!
//! Those in `libcudacxx/` give libcu++'s types and functions their standard names. They list the names, because a
//! using-directive would make `sqrt`, `move` and `numeric_limits` ambiguous in a kernel that says `using namespace std`.
//!
//! The others are small and need no toolkit. libcu++ also defines the C types and limits globally, so they use the
//! same types as it does, and its macros where it can be found and accepts the language standard.

/// The oldest libcu++ that has every name that `libcudacxx/` imports. CUDA 12.6 ships it.
pub const OLDEST_LIBCUDACXX: u32 = 2_005_000;

macro_rules! named_files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("libcudacxx/", $name, ".h")))),*] };
}

const LIBCUDACXX: &[(&str, &str)] = named_files!(
    "algorithm" "array" "atomic" "bit" "complex" "concepts" "functional" "iterator" "memory" "numeric" "optional"
    "ratio" "span" "tuple" "type_traits" "utility" "variant"
);

const SMALL: &[(&str, &str)] = &[
    ("algorithm", include_str!("algorithm.h")),
    ("cfloat float.h", include_str!("float.h")),
    ("climits limits.h", include_str!("limits.h")),
    ("cmath math.h", include_str!("math.h")),
    ("cstddef stddef.h", include_str!("stddef.h")),
    ("cstdint stdint.h", include_str!("stdint.h")),
    ("cstdio stdio.h cstdlib stdlib.h cstring string.h", include_str!("stdlib.h")),
    ("cuda.h", "#ifndef CUDA_VERSION\n#define CUDA_VERSION CUDART_VERSION\n#endif\n"),
    ("functional", include_str!("functional.h")),
    ("__hash", include_str!("hash.h")),
    ("exception iosfwd iostream istream ostream sstream stdexcept string vector", include_str!("host_only.h")),
    ("limits", include_str!("numeric_limits.h")),
    ("new", include_str!("new.h")),
    ("type_traits", include_str!("type_traits.h")),
    ("utility", include_str!("utility.h")),
    (
        "cassert assert.h cstdarg stdarg.h initializer_list cuda_runtime.h vector_types.h",
        "// NVRTC has this built in.\n",
    ),
    ("cerrno errno.h ctime time.h version", "// Libraries include this, and a kernel needs nothing from it.\n"),
];

/// The stand-in that is made of libcu++.
pub fn with_libcudacxx(name: &[u8]) -> Option<&'static str> {
    look_up(LIBCUDACXX, name)
}

/// The stand-in that needs no toolkit.
pub fn small(name: &[u8]) -> Option<&'static str> {
    look_up(SMALL, name)
}

fn look_up(table: &[(&str, &'static str)], name: &[u8]) -> Option<&'static str> {
    let row = table.iter().find(|(names, _)| names.split(' ').any(|known| known.as_bytes() == name));
    row.map(|(_, text)| *text)
}
