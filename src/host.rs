//! Facts about this machine.

use bstr::{BString, ByteSlice};
use std::io::{BufRead, BufReader};

/// The lines of `/proc/cpuinfo` that say what `-march=native` can see: the model, its caches and its instructions.
pub fn processor() -> Vec<BString> {
    #[rustfmt::skip]
    const FIELDS: [&str; 12] = [
        "vendor_id", "cpu family", "model", "stepping", "cache size", "flags",
        "CPU implementer", "CPU variant", "CPU part", "Features", "cpu", "revision",
    ];
    let lines = std::fs::File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    let first_processor = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    let names_a_field = |line: &Vec<u8>| {
        let name = line.split_str(":").next().unwrap_or_default().trim_ascii();
        FIELDS.iter().any(|field| name == field.as_bytes())
    };
    first_processor.filter(names_a_field).map(BString::from).collect()
}

/// Differs from one machine to the next and, where the system says, from one boot to the next.
pub fn boot() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().into())
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
