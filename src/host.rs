//! Facts about this machine.

use crate::digest::{Digest, Hasher};
use bstr::BString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

/// What `/proc/cpuinfo` says of the first processor, less its speed, which varies.
pub fn processor() -> Vec<BString> {
    let lines = std::fs::File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let first_processor = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    let steady = first_processor.filter(|line| !line.contains("MHz") && !line.to_lowercase().contains("bogomips"));
    steady.map(BString::from).collect()
}

/// A digest of what `processor` says.
pub fn processor_digest() -> Digest {
    Hasher::new("processor").add_all(processor()).finish()
}

/// A digest of the limits that `ulimit` has set.
pub fn limits() -> Digest {
    use rustix::process::{Resource::*, getrlimit};
    let limits = [As, Data, Stack, Fsize, Nofile, Nproc, Cpu].map(|limit| getrlimit(limit).current.unwrap_or(u64::MAX));
    Hasher::new("limits").add_all(limits.map(u64::to_le_bytes)).finish()
}

/// To read it is to change it for a moment, so that is done once, before any other thread makes a file.
pub fn umask() -> u32 {
    static UMASK: LazyLock<u32> = LazyLock::new(|| {
        let mask = rustix::process::umask(rustix::fs::Mode::empty());
        rustix::process::umask(mask);
        mask.bits() as _
    });
    *UMASK
}

/// Differs from one machine to the next and, where the system says, from one boot to the next.
pub fn boot() -> &'static [u8] {
    static BOOT: LazyLock<Vec<u8>> = LazyLock::new(|| {
        std::fs::read("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().into())
    });
    &BOOT
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes that programs can still take, by the kernel's estimate and within our control group's limit.
pub fn free_memory() -> Option<u64> {
    let report = std::fs::read_to_string("/proc/meminfo").ok()?;
    let available = report.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix(" kB"))?;
    Some((available.trim().parse::<u64>().ok()? << 10).min(free_in_control_group().unwrap_or(u64::MAX)))
}

fn free_in_control_group() -> Option<u64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let groups = read("/proc/self/cgroup")?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::"))?;
    let limit: u64 = read(&format!("/sys/fs/cgroup{group}/memory.max"))?.trim().parse().ok()?;
    let usage = read(&format!("/sys/fs/cgroup{group}/memory.stat"))?;
    Some(limit.saturating_sub(usage.lines().find_map(|line| line.strip_prefix("anon "))?.parse().ok()?))
}

/// Whether `path`, or the nearest folder above it that exists, is on a network file system.
pub fn is_on_network(path: &Path) -> bool {
    path.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok()).is_some_and(|status| is_network(&status))
}

/// Whether another machine may change the files. A FUSE file system does not say, so it counts as one.
#[cfg(target_os = "linux")]
pub fn is_network(status: &rustix::fs::StatFs) -> bool {
    #[rustfmt::skip]
    const NETWORK: [u32; 24] = [
        // NFS, three kinds of SMB, two kinds of AFS, Coda, 9P and FUSE.
        0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x5346_414f, 0x6b41_4653, 0x7375_7245, 0x0102_1997, 0x6573_5546,
        // Lustre, GPFS, BeeGFS, Ceph, PanFS, GFS2, OCFS2, OrangeFS, WekaFS and VirtualBox's shared folders.
        0x0bd0_0bd0, 0x4750_4653, 0x1983_0326, 0x00c3_6400, 0xaad7_aaea, 0x0116_1970, 0x7461_636f, 0x2003_0528,
        0x1803_1977, 0x786f_4256,
        // ACFS, VxFS, StorNext, and the shared folders of VMware and Parallels.
        0x6163_6673, 0xa501_fcf5, 0xbeef_dead, 0xbacb_acbc, 0x7c7c_6673,
    ];
    NETWORK.contains(&(status.f_type as u32))
}

#[cfg(not(target_os = "linux"))]
pub fn is_network(status: &rustix::fs::StatFs) -> bool {
    status.f_flags & libc::MNT_LOCAL as u32 == 0
}
