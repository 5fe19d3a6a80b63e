//! Waiting for a command while standing in for it: signals meant for us are meant for it.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

const RELAYED: [libc::c_int; 7] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

static CHILD: AtomicI32 = AtomicI32::new(0);

extern "C" fn relay(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid siginfo, and kill is async-signal-safe.
    unsafe {
        // The terminal sends these to the whole group, and a second Ctrl-C means more than one.
        let from_keyboard = matches!(signal, libc::SIGINT | libc::SIGQUIT) && (*info).si_pid() == 0;
        let child = CHILD.load(Ordering::SeqCst);
        if child != 0 && !from_keyboard {
            libc::kill(child, signal);
        }
    }
}

/// An error means that the command did not start.
pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    // SAFETY: no handler is involved. With SIGCHLD ignored, there would be no status to wait for.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // SAFETY: prctl is async-signal-safe. SIGKILL cannot be relayed, so the kernel is asked to.
    #[cfg(target_os = "linux")]
    unsafe {
        let follow = || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?);
        std::os::unix::process::CommandExt::pre_exec(&mut command, follow);
    }
    // It starts first, so that it inherits the signals that we were told to ignore.
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, Ordering::SeqCst);
    for signal in RELAYED {
        // SAFETY: the struct is plain data, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = relay as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    let status = child.wait().expect("a child of ours can be waited for");
    CHILD.store(0, Ordering::SeqCst);
    Ok(status)
}
