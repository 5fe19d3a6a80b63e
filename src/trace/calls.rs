//! The system calls that a trace watches, and what each one means.

use super::log::{Gap, Use};
use super::tracee::{ARCHITECTURE, Registers, Tracee};
use crate::bytes::{as_bytes, join};
use crate::inputs::Access;
use bstr::BString;
use std::io;

#[derive(Clone, Copy)]
enum Meaning {
    Fixed(Use),
    /// As `Fixed`, and the process goes into that folder or program.
    Moves(Use),
    /// The flags of `open` follow the path.
    Open,
    /// They are the first field of the structure that follows the path.
    OpenHow,
    /// This argument holds the `AT_` flags.
    Stat(usize),
    /// Two paths, both changed.
    Rename,
    Connect,
    /// The argument is the descriptor of a folder.
    List,
    /// It names no path, but the trace cannot be trusted after it.
    Opaque(fn() -> Gap),
}

/// A call, the position of its path, and whether a folder's descriptor comes just before that.
struct Call(i64, usize, bool, Meaning);

const LOOK: Meaning = Meaning::Fixed(Use::Input(Access::Look));
const LINK: Meaning = Meaning::Fixed(Use::Input(Access::LookAtLink));
const RUN: Meaning = Meaning::Moves(Use::Input(Access::Read));
const WRITE: Meaning = Meaning::Fixed(Use::Write);
const CREATE: Meaning = Meaning::Fixed(Use::Create);
const CONTAINER: Meaning = Meaning::Opaque(|| Gap::Container);

/// These calls take a descriptor first. They are watched only on stdout and stderr, and only to keep their order.
pub const PRINTING: [i64; 2] = [libc::SYS_write, libc::SYS_writev];

/// These calls start a process or a thread.
const FORKING: &[i64] = &[
    libc::SYS_clone,
    libc::SYS_clone3,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_vfork,
];

const CALLS: &[Call] = &[
    Call(libc::SYS_openat, 1, true, Meaning::Open),
    Call(libc::SYS_openat2, 1, true, Meaning::OpenHow),
    Call(libc::SYS_newfstatat, 1, true, Meaning::Stat(3)),
    Call(libc::SYS_statx, 1, true, Meaning::Stat(2)),
    Call(libc::SYS_faccessat, 1, true, LOOK),
    Call(libc::SYS_faccessat2, 1, true, LOOK),
    Call(libc::SYS_chdir, 0, false, Meaning::Moves(Use::Input(Access::Look))),
    Call(libc::SYS_readlinkat, 1, true, LINK),
    Call(libc::SYS_execve, 0, false, RUN),
    Call(libc::SYS_execveat, 1, true, RUN),
    Call(libc::SYS_mkdirat, 1, true, CREATE),
    Call(libc::SYS_mknodat, 1, true, WRITE),
    Call(libc::SYS_unlinkat, 1, true, WRITE),
    Call(libc::SYS_symlinkat, 2, true, WRITE),
    Call(libc::SYS_fchmodat, 1, true, WRITE),
    Call(libc::SYS_getdents64, 0, false, Meaning::List),
    Call(libc::SYS_truncate, 0, false, WRITE),
    Call(libc::SYS_linkat, 1, true, Meaning::Rename),
    Call(libc::SYS_renameat2, 1, true, Meaning::Rename),
    Call(libc::SYS_connect, 1, false, Meaning::Connect),
    Call(libc::SYS_ptrace, 0, false, Meaning::Opaque(|| Gap::Tracer)),
    Call(libc::SYS_chroot, 0, false, CONTAINER),
    Call(libc::SYS_pivot_root, 0, false, CONTAINER),
    Call(libc::SYS_mount, 0, false, CONTAINER),
    Call(libc::SYS_setns, 0, false, CONTAINER),
    Call(libc::SYS_unshare, 0, false, CONTAINER),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[Call] = &[
    Call(libc::SYS_open, 0, false, Meaning::Open),
    Call(libc::SYS_stat, 0, false, LOOK),
    Call(libc::SYS_access, 0, false, LOOK),
    Call(libc::SYS_lstat, 0, false, LINK),
    Call(libc::SYS_readlink, 0, false, LINK),
    Call(libc::SYS_getdents, 0, false, Meaning::List),
    Call(libc::SYS_chmod, 0, false, WRITE),
    Call(libc::SYS_creat, 0, false, WRITE),
    Call(libc::SYS_mkdir, 0, false, CREATE),
    Call(libc::SYS_mknod, 0, false, WRITE),
    Call(libc::SYS_rmdir, 0, false, WRITE),
    Call(libc::SYS_unlink, 0, false, WRITE),
    Call(libc::SYS_symlink, 1, false, WRITE),
    Call(libc::SYS_link, 0, false, Meaning::Rename),
    Call(libc::SYS_rename, 0, false, Meaning::Rename),
    Call(libc::SYS_renameat, 1, true, Meaning::Rename),
];
/// `renameat`, which libc names on some targets only.
#[cfg(target_arch = "aarch64")]
const OLDER_CALLS: &[Call] = &[Call(38, 1, true, Meaning::Rename)];

/// These calls end a process's memory, or change what its relative paths mean.
pub const OUTDATING: [i64; 3] = [libc::SYS_exit, libc::SYS_exit_group, libc::SYS_fchdir];

/// These calls name no path, and are made so often that a process logs their failures by itself.
const FREQUENT: [i64; 7] = [
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_readv,
    libc::SYS_write,
    libc::SYS_pwrite64,
    libc::SYS_writev,
    libc::SYS_close,
];

/// What a trace shows besides paths.
#[derive(Clone, Copy, Default)]
pub struct Watched {
    /// Each write to stdout or stderr.
    pub printing: bool,
    /// The result of every call that can fail for lack of resources.
    pub results: bool,
}

impl Watched {
    pub fn stops_to_print(self, registers: &Registers) -> bool {
        self.printing && PRINTING.contains(&(registers.call as i64)) && registers.args[0] as u32 <= 2
    }
}

/// The calls that every trace stops at, unless they are logged.
pub fn with_paths() -> impl Iterator<Item = i64> {
    CALLS.iter().chain(OLDER_CALLS).map(|row| row.0)
}

/// The kinds of stat that take `AT_` flags, each with the position of those.
pub fn stats() -> impl Iterator<Item = (i64, usize)> {
    CALLS.iter().filter_map(|row| if let Meaning::Stat(flags) = row.3 { Some((row.0, flags)) } else { None })
}

/// How a process can log a call by itself. It cannot log one that changes a file, as the tracer must look first.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub enum Loggable {
    Path { has_folder: bool, has_open_flags: bool },
    Result { stops_to_print: bool },
}

pub fn loggable(watched: Watched) -> impl Iterator<Item = (i64, Loggable)> {
    let by_path = CALLS.iter().chain(OLDER_CALLS).filter_map(|&Call(number, _, has_folder, meaning)| match meaning {
        Meaning::Open => Some((number, Loggable::Path { has_folder, has_open_flags: true })),
        Meaning::Stat(_) | Meaning::Fixed(Use::Input(_)) => {
            Some((number, Loggable::Path { has_folder, has_open_flags: false }))
        }
        _ => None,
    });
    let by_result = FREQUENT.into_iter().filter(move |_| watched.results).map(move |number| {
        (number, Loggable::Result { stops_to_print: watched.printing && PRINTING.contains(&number) })
    });
    by_path.chain(by_result)
}

pub fn is_loggable(call: u64, watched: Watched) -> bool {
    loggable(watched).any(|(number, _)| number as u64 == call)
}

pub fn is_exec(call: u64) -> bool {
    [libc::SYS_execve, libc::SYS_execveat].contains(&(call as i64))
}

pub fn is_readlink(call: u64) -> bool {
    matches!(row_of(call), Some(Call(.., Meaning::Fixed(Use::Input(Access::LookAtLink)))))
}

/// The error's number, if a call with this result has failed.
pub fn error_in(result: i64) -> Option<i32> {
    if (-4095..0).contains(&result) { Some(-result as i32) } else { None }
}

pub fn is_lack_of_resources(call: u64, error: i32) -> bool {
    use libc::{EAGAIN, EDQUOT, EFBIG, EIO, EMFILE, ENFILE, ENOMEM, ENOSPC, ETXTBSY};
    // From any other call, EAGAIN only means that there is nothing to read or to wait for.
    matches!(error, ENOSPC | EDQUOT | EFBIG | ENOMEM | EMFILE | ENFILE | EIO | ETXTBSY)
        || error == EAGAIN && FORKING.contains(&(call as i64))
}

/// Tools meet these errors in every run, as they search for files or try out the kernel.
pub fn is_usual_error(error: i32) -> bool {
    use libc::{EBADF, EEXIST, EINVAL, EISDIR, ENOENT, ENOSYS, ENOTDIR};
    matches!(error, ENOENT | ENOTDIR | EISDIR | EEXIST | EINVAL | EBADF | ENOSYS)
}

/// A call that a process has made and logged. Its `instruction` is the site in the program's own code.
pub struct Logged {
    pub registers: Registers,
    pub path: BString,
    pub result: i64,
}

impl Logged {
    /// `folder` keeps the tracee's working directory, for its other calls in the same log.
    pub fn path_used(&self, tracee: Tracee, home: &[u8], folder: &mut Option<BString>) -> io::Result<Option<Named>> {
        let Some(&Call(_, at, _, meaning)) = row_of(self.registers.call) else { return Ok(None) };
        let Some(usage) = meaning.usage(&self.registers.args, at) else { return Ok(None) };
        let path = match relative_part(&self.path) {
            None => self.path.clone(),
            Some(relative) => match folder {
                Some(folder) => join(folder, relative),
                None => join(folder.insert(working_directory(tracee, home)?), relative),
            },
        };
        Ok(Some(Named { path, usage, address: self.registers.args[at] }))
    }
}

fn row_of(call: u64) -> Option<&'static Call> {
    CALLS.iter().chain(OLDER_CALLS).find(|row| row.0 as u64 == call)
}

/// The path as seen from the working directory, unless it is absolute.
fn relative_part(path: &[u8]) -> Option<&[u8]> {
    if path.starts_with(b"/") { path.strip_prefix(b"/proc/self/cwd/") } else { Some(path) }
}

/// It is empty if it is `home`.
fn working_directory(tracee: Tracee, home: &[u8]) -> io::Result<BString> {
    tracee.link("cwd").map(|folder| if folder == home { BString::default() } else { folder })
}

impl Meaning {
    /// What the call does with the path in argument `at`, where its arguments alone tell.
    fn usage(self, args: &[u64; 6], at: usize) -> Option<Use> {
        match self {
            Self::Fixed(usage) | Self::Moves(usage) => Some(usage),
            Self::Open => Some(opened_with(args[at + 1] as i32)),
            Self::Stat(flags) if args[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW != 0 => {
                Some(Use::Input(Access::LookAtLink))
            }
            Self::Stat(_) => Some(Use::Input(Access::Look)),
            _ => None,
        }
    }
}

/// A path that a call names. It is absolute, or relative to the folder where the trace started.
pub struct Named {
    pub path: BString,
    pub usage: Use,
    /// Where the path lies in the caller's memory.
    pub address: u64,
}

/// The paths that the call at hand names, or the reason why its effect cannot be told.
pub fn paths_used(tracee: Tracee, registers: &Registers, home: &[u8]) -> Result<Vec<Named>, Gap> {
    if registers.architecture != ARCHITECTURE {
        return Err(Gap::OtherProcessor);
    }
    let Some(&Call(_, at, has_folder, meaning)) = row_of(registers.call) else { return Ok(Vec::new()) };
    let args = registers.args;
    let absolute = |path: BString, at: usize| {
        let Some(relative) = relative_part(&path) else { return Ok(path) };
        let folder = match if has_folder && relative == path { args[at - 1] as i32 } else { libc::AT_FDCWD } {
            libc::AT_FDCWD => working_directory(tracee, home),
            descriptor => tracee.link(&format!("fd/{descriptor}")),
        };
        folder.map(|folder| join(&folder, relative))
    };
    let path = |at: usize| absolute(tracee.read_string(args[at])?, at);
    let named = |path, usage| Named { path, usage, address: args[at] };
    let usage = match meaning {
        Meaning::Opaque(gap) => return Err(gap()),
        Meaning::List => return Ok(vec![named(as_bytes(&tracee.file(&format!("fd/{}", args[at]))).into(), Use::List)]),
        // Rust's standard library tests for `statx` with a null path.
        _ if args[at] == 0 => return Ok(Vec::new()),
        Meaning::Fixed(_) | Meaning::Moves(_) | Meaning::Open | Meaning::Stat(_) => meaning.usage(&args, at),
        Meaning::OpenHow => {
            let mut flags = [0; 8];
            tracee.read(args[at + 1], &mut flags)?;
            Some(opened_with(u64::from_ne_bytes(flags) as i32))
        }
        Meaning::Rename => {
            return Ok(vec![named(path(at)?, Use::Write), named(path(at + 1 + usize::from(has_folder))?, Use::Write)]);
        }
        Meaning::Connect => {
            let mut family = [0; 2];
            tracee.read(args[at], &mut family)?;
            let socket = tracee.read_string(args[at] + 2)?;
            if i32::from(u16::from_ne_bytes(family)) != libc::AF_UNIX || socket.is_empty() {
                return Err(Gap::Server);
            }
            return Ok(vec![named(absolute(socket, at)?, Use::Input(Access::Read))]);
        }
    };
    let path = path(at)?;
    Ok(Vec::from_iter(usage.map(|usage| named(path, usage))))
}

fn opened_with(flags: i32) -> Use {
    let has = |wanted| flags & wanted == wanted;
    if has(libc::O_PATH) || has(libc::O_TMPFILE) {
        Use::Input(Access::Look)
    } else if has(libc::O_CREAT | libc::O_EXCL) {
        Use::Create
    } else if has(libc::O_TRUNC) {
        Use::Write
    } else if flags & (libc::O_ACCMODE | libc::O_CREAT) == libc::O_RDONLY {
        Use::Input(Access::Read)
    } else {
        Use::Update
    }
}
