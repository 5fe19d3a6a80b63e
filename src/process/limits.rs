//! Limits set with `ulimit`. Whatever the compiler can do under them, it must be able to do behind us.

use rustix::process::{Resource, getrlimit};
use std::sync::LazyLock;

/// With less than this, an allocation, a thread or a file of ours might fail where the compiler's would not.
const NEEDED: [(Resource, u64, &str); 6] = [
    (Resource::As, 1 << 30, "ulimit -v"),
    (Resource::Data, 512 << 20, "ulimit -d"),
    (Resource::Stack, 1 << 20, "ulimit -s"),
    (Resource::Fsize, 32 << 20, "ulimit -f"),
    (Resource::Nofile, 64, "ulimit -n"),
    (Resource::Cpu, 10, "ulimit -t"),
];

/// The limit, if any, under which the compiler had better run in our place.
pub fn tight_limit() -> Option<&'static str> {
    NEEDED.iter().find(|(resource, needed, _)| is_below(*resource, *needed)).map(|(.., name)| *name)
}

/// Whether a compile may have failed for the processes that we add, or because its messages went to a file.
pub fn may_fail_for_our_limits() -> bool {
    is_below(Resource::Nproc, 1024) || is_below(Resource::Fsize, u64::MAX)
}

/// Linux refuses memory only under a limit, or if it is set never to overcommit. Otherwise it kills a process.
pub fn may_refuse_memory() -> bool {
    static MAY_REFUSE: LazyLock<bool> = LazyLock::new(|| {
        let overcommits = std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| !mode.starts_with(b"2"));
        !overcommits || is_below(Resource::As, u64::MAX) || is_below(Resource::Data, u64::MAX)
    });
    *MAY_REFUSE
}

fn is_below(resource: Resource, amount: u64) -> bool {
    getrlimit(resource).current.is_some_and(|limit| limit < amount)
}
