//! The launcher on a worker. It gives a command what the protocol has no words for: the input root as `/` on any server,
//! its own `argv[0]` and environment, its links, the times of its files, and a terminal.

use super::order::{ORDER, OWN_FOLDER, Order, OwnFile, REPORT, Report, TMP};
use crate::bytes::as_path;
use crate::inputs::Stamp;
use crate::process::{Command, Stderr};
use anyhow::{Context, Result};
use bstr::BString;
use rustix::fs::{Mode, OFlags, inotify};
use rustix::{pty, termios};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// A shell's status for a program that cannot be started.
const NOT_STARTED: i32 = 127 << 8;

/// `words` are the command's, from `argv[0]` on. A command that fails is no failure of the worker.
pub fn main(words: &[BString]) -> u8 {
    // The command may get a terminal in the place of our stderr.
    let Ok(mut stderr) = io::stderr().as_fd().try_clone_to_owned().map(File::from) else { return 1 };
    let Err(error) = work(words) else { return 0 };
    let _ = writeln!(stderr, "{error:#}");
    1
}

fn work(words: &[BString]) -> Result<()> {
    let order = fs::read(Path::new(OWN_FOLDER).join(ORDER)).context("it finds no order in its working directory")?;
    let order: Order = postcard::from_bytes(&order)?;
    let needed_namespace = Stamp::identity_of(b".") != Stamp::identity_of(b"/");
    if needed_namespace {
        enter_input_root().context("the input root is not `/`, and it may not make a user namespace for that")?;
    }
    let own_folder = Path::new("/").join(OWN_FOLDER);
    move_contents(&own_folder.join(TMP), Path::new("/tmp")).context("it cannot fill /tmp")?;
    let linked = order.links.iter().try_for_each(make_link);
    linked.and_then(|()| order.own_files.iter().try_for_each(make_own)).context("it cannot write to the input root")?;
    std::env::set_current_dir(as_path(&order.folder))?;
    let report = Report { needed_namespace, ..run(order, words, &own_folder)? };
    Ok(fs::write(Path::new("/").join(REPORT), report.encode()?)?)
}

fn run(order: Order, words: &[BString], own_folder: &Path) -> Result<Report> {
    let (Some(program), [name, args @ ..]) = (order.program, words) else { return Ok(Report::default()) };
    let (name, args, environment) = (Some(name.clone()), args.to_vec(), order.environment);
    let mut command = Command { program, name, args, environment, ..Command::default() };
    let mut zone_watch = None;
    if order.watches_time_zone {
        let zone = own_folder.join("zone");
        zone_watch = Some(watch_new_file(&zone).context("it cannot watch a file")?);
        command.environment.set("TZ", format!(":{}", zone.display()));
    }
    let terminals = set_up_terminals(order.terminals);
    let finished = match command.capture(Stderr::LikeOurs) {
        Ok(finished) => finished,
        Err(error) => {
            let stderr = format!("cannot run {}: {error}", command.program).into();
            return Ok(Report { status: NOT_STARTED, stderr, ..Report::default() });
        }
    };
    let mut outputs = Vec::new();
    for path in &order.outputs {
        outputs.push(match fs::read(as_path(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            contents => Some(contents?.into()),
        });
    }
    Ok(Report {
        outputs,
        status: finished.status.into_raw(),
        stdout: finished.stdout.into(),
        stderr: finished.stderr.into(),
        cpu: finished.cpu,
        loaded_time_zone: zone_watch.is_some_and(|watch| rustix::io::ioctl_fionread(watch) != Ok(0)),
        lacked_terminal: terminals.is_err(),
        needed_namespace: false,
    })
}

/// The mounts are private to this process, so the server removes the folder as it always does.
fn enter_input_root() -> io::Result<()> {
    let check = |result: libc::c_int| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // SAFETY: unshare touches no memory, and no other thread runs yet.
    let unshare = |flags| check(unsafe { libc::unshare(flags) });
    if unshare(libc::CLONE_NEWNS).is_err() {
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    for (source, target, flag) in
        [(c"none", c"/", libc::MS_PRIVATE), (c"/dev", c"dev", libc::MS_BIND), (c"/proc", c"proc", libc::MS_BIND)]
    {
        let (no_type, no_data) = (std::ptr::null(), std::ptr::null());
        // SAFETY: the strings are constant, and these kinds of mount take no type and no data.
        check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), no_type, flag | libc::MS_REC, no_data) })?;
    }
    std::os::unix::fs::chroot(".")
}

/// It copies where `to` is another file system.
fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from).into_iter().flatten() {
        let entry = entry?;
        let (source, target, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if fs::rename(&source, &target).is_ok() {
            continue;
        } else if kind.is_dir() {
            fs::create_dir_all(&target)?;
            move_contents(&source, &target)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(source.read_link()?, target)?;
        } else {
            fs::copy(source, target)?;
        }
    }
    Ok(())
}

fn make_link([path, target]: &[BString; 2]) -> io::Result<()> {
    if path == "/tmp" {
        fs::remove_dir("/tmp")?;
    }
    std::os::unix::fs::symlink(as_path(target), as_path(path))
}

/// The file that is there may be a hard link into the server's store, which must not be changed.
fn make_own(OwnFile { paths, modified_seconds }: &OwnFile) -> io::Result<()> {
    let [first, others @ ..] = &Vec::from_iter(paths.iter().map(|path| as_path(path)))[..] else { return Ok(()) };
    let mut shared = File::open(first)?;
    fs::remove_file(first)?;
    let mut own = File::create_new(first)?;
    io::copy(&mut shared, &mut own)?;
    own.set_permissions(shared.metadata()?.permissions())?;
    let span = Duration::from_secs(modified_seconds.unsigned_abs());
    own.set_modified(if *modified_seconds < 0 { UNIX_EPOCH - span } else { UNIX_EPOCH + span })?;
    others.iter().try_for_each(|other| fs::remove_file(other).and_then(|()| fs::hard_link(first, other)))
}

/// There is something to read from the result once the file has been opened. That needs no `/proc`, which a worker
/// may lack, and no access times.
fn watch_new_file(path: &Path) -> io::Result<OwnedFd> {
    fs::write(path, "")?;
    let watch = inotify::init(inotify::CreateFlags::CLOEXEC)?;
    inotify::add_watch(&watch, path, inotify::WatchFlags::OPEN)?;
    Ok(watch)
}

/// Makes our stdin and stderr what they are at home, since a command's are made after ours. The terminals last as long
/// as the result.
fn set_up_terminals([stdin, stderr]: [Option<u16>; 2]) -> io::Result<Vec<OwnedFd>> {
    let mut masters = Vec::new();
    let mut open = |columns: u16| {
        let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC)?;
        pty::unlockpt(&master)?;
        let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?;
        termios::tcsetwinsize(&slave, termios::Winsize { ws_col: columns, ws_row: 24, ws_xpixel: 0, ws_ypixel: 0 })?;
        masters.push(master);
        Ok::<_, io::Error>(slave)
    };
    if let Some(columns) = stdin {
        rustix::stdio::dup2_stdin(open(columns)?)?;
    }
    if let Some(columns) = stderr {
        rustix::stdio::dup2_stderr(open(columns)?)?;
    }
    Ok(masters)
}
