//! Small stand-ins for the standard headers, of which NVRTC has none. They are found after every `-I`.
//!
//! libcu++ puts the C types and limits in the global namespace too, so these use its types, and its
//! macros where it can be found.

const STAND_INS: &[(&[&str], &str)] = &[
    (&["algorithm"], include_str!("algorithm.h")),
    (&["cfloat", "float.h"], include_str!("float.h")),
    (&["climits", "limits.h"], include_str!("limits.h")),
    (&["cmath", "math.h"], include_str!("math.h")),
    (&["cstddef", "stddef.h"], include_str!("stddef.h")),
    (&["cstdint", "stdint.h"], include_str!("stdint.h")),
    (&["cstdio", "stdio.h", "cstdlib", "stdlib.h", "cstring", "string.h"], include_str!("stdlib.h")),
    (&["cuda.h"], "#ifndef CUDA_VERSION\n#define CUDA_VERSION CUDART_VERSION\n#endif\n"),
    (&["limits"], include_str!("numeric_limits.h")),
    (&["type_traits"], include_str!("type_traits.h")),
    (&["utility"], include_str!("utility.h")),
    (
        &["cassert", "assert.h", "cstdarg", "stdarg.h", "initializer_list", "new", "cuda_runtime.h", "vector_types.h"],
        "// NVRTC has this built in.\n",
    ),
];

pub fn find(name: &[u8]) -> Option<&'static str> {
    let entry = STAND_INS.iter().find(|(names, _)| names.iter().any(|known| known.as_bytes() == name));
    entry.map(|(_, text)| *text)
}
