//! Entries in Bazel's action cache. bazel-remote by default accepts only an `ActionResult` message there,
//! and adds fields of its own to it. So an entry travels as the message's `stdout_raw`.

use crate::digest::Digest;
use prost::Message;

#[derive(Message)]
struct ActionResult {
    #[prost(bytes = "vec", tag = "5")]
    stdout_raw: Vec<u8>,
}

/// The server takes only names of 64 hexadecimal digits.
pub fn path(name: &str) -> String {
    format!("ac/{}", Digest::of(name.as_bytes()))
}

pub fn wrap(entry: &[u8]) -> Vec<u8> {
    ActionResult { stdout_raw: entry.into() }.encode_to_vec()
}

/// The entry in a message. If there is none it is empty, and then counts as damaged.
pub fn unwrap(message: &[u8]) -> Vec<u8> {
    ActionResult::decode(message).unwrap_or_default().stdout_raw
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_among_the_fields_that_a_server_adds() {
        let entry = [7; 300];
        let wrapped = wrap(&entry);
        assert_eq!(wrapped[..3], [0x2a, 0xac, 0x02]);
        let (exit_code, worker) = (b"\x20\x01", b"\x4a\x04\x0a\x02me");
        assert_eq!(unwrap(&[&exit_code[..], worker, &wrapped, worker].concat()), entry);
        assert!(unwrap(&wrapped[..200]).is_empty());
    }
}
