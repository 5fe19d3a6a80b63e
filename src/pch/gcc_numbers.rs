//! gcc numbers its declarations differently after a PCH, which loses its caches of types and concepts. How far the numbers
//! shift depends on the code after the PCH, so no trial can rule it out. The code never depends on them, but this does.

use crate::inputs::text::occurrences;
use bstr::ByteSlice;
use object::{Object, ObjectSection};

/// Whether an output with debug information may depend on the numbers. Location lists do, which a pragma can bring into an
/// unoptimised build, and so do the fields of a coroutine's frame, which some releases name `D.1234`.
pub fn shows_in_debug_info(bytes: &[u8]) -> bool {
    let Ok(object) = object::File::parse(bytes) else { return false };
    object.sections().any(|section| {
        let name = section.name().unwrap_or_default();
        let is_packed = section.compressed_file_range().is_ok_and(|it| it.format != object::CompressionFormat::None);
        if name.contains("debug_loc") {
            true
        } else if !name.contains("debug_str") {
            false
        } else if is_packed {
            bytes.contains_str("rame.actor")
        } else {
            section.data().map_or(true, |strings| strings.split_str("\0").any(starts_with_number))
        }
    })
}

/// Whether a message names a temporary by its number.
pub fn shows_in_messages(messages: &[u8]) -> bool {
    messages.find_iter("D.").any(|at| starts_with_number(&messages[at..]))
}

/// Whether preprocessed code may lead to debug information that `shows_in_debug_info`.
pub fn may_show_for(code: &[u8]) -> bool {
    let words = ["co_await", "co_yield", "co_return", "optimize", "__optimize__"];
    words.iter().any(|word| occurrences(code, word.as_bytes()).next().is_some())
}

fn starts_with_number(name: &[u8]) -> bool {
    let rest = ["D.", "_D", "D"].iter().find_map(|start| name.strip_prefix(start.as_bytes())).unwrap_or_default();
    rest.iter().take_while(|byte| byte.is_ascii_digit()).count() >= 4
}
