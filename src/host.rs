//! Facts about this machine.

use bstr::BString;
use std::io::{BufRead, BufReader};

/// What `/proc/cpuinfo` says of the first processor, less its speed, which varies.
pub fn processor() -> Vec<BString> {
    let lines = std::fs::File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let first_processor = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    let steady = first_processor.filter(|line| !line.contains("MHz") && !line.to_lowercase().contains("bogomips"));
    steady.map(BString::from).collect()
}

/// Differs from one machine to the next and, where the system says, from one boot to the next.
pub fn boot() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().into())
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes that programs can still take, by the kernel's estimate and within our control group's limit.
pub fn free_memory() -> Option<u64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let report = read("/proc/meminfo")?;
    let available = report.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix(" kB"))?;
    let in_group = || {
        let groups = read("/proc/self/cgroup")?;
        let group = groups.lines().find_map(|line| line.strip_prefix("0::"))?;
        let limit: u64 = read(&format!("/sys/fs/cgroup{group}/memory.max"))?.trim().parse().ok()?;
        let usage = read(&format!("/sys/fs/cgroup{group}/memory.stat"))?;
        Some(limit.saturating_sub(usage.lines().find_map(|line| line.strip_prefix("anon "))?.parse().ok()?))
    };
    Some((available.trim().parse::<u64>().ok()? << 10).min(in_group().unwrap_or(u64::MAX)))
}
