//! From fork to exec. `std::process::Command` will not do: it returns only after the exec, and it
//! resets signal state that the command should inherit.
#![allow(unsafe_code)]

use libc::{c_char, c_int};
use rustix::process::Pid;
use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, mem, ptr};

// Before `main`, Rust ignores SIGPIPE and opens /dev/null on closed standard descriptors. The
// command should see neither, so this notes how they were found, earlier still.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STDIO_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED_STATE: extern "C" fn() = {
    extern "C" fn note() {
        SIGPIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Relaxed);
        for (fd, was_closed) in (0..).zip(&STDIO_WAS_CLOSED) {
            // SAFETY: F_GETFD takes no pointers and changes nothing.
            was_closed.store(unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0, Relaxed);
        }
    }
    note
};

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and a null new action only reads the present one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Forks a child that waits on `childs_end`, the peer of `gate`, and then runs `words`.
pub(super) fn fork(
    words: &[CString],
    environment: Option<&[CString]>,
    gate: &UnixStream,
    childs_end: UnixStream,
    stdout_on_stderr: bool,
) -> io::Result<Pid> {
    let pointers = |texts: &[CString]| {
        Vec::from_iter(texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]))
    };
    let (arguments, environment) = (pointers(words), environment.map(pointers));
    // SAFETY: the child neither allocates nor locks, so other threads' state cannot hurt it, and
    // both lists end in null and point into what the caller holds.
    let pid = unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                libc::close(gate.as_raw_fd());
                wait_and_exec(
                    &arguments,
                    environment.as_deref(),
                    childs_end.as_raw_fd(),
                    stdout_on_stderr,
                )
            }
            pid => pid,
        }
    };
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: this installs no handler. Left ignored, it would make the child's status vanish.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
    Pid::from_raw(pid).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// # Safety
/// Only for a forked child. `arguments` must be C strings, at least one, followed by null; and so must `environment`.
unsafe fn wait_and_exec(
    arguments: &[*const c_char],
    environment: Option<&[*const c_char]>,
    gate: c_int,
    stdout_on_stderr: bool,
) -> ! {
    let errno = || io::Error::last_os_error().raw_os_error().unwrap_or(0);
    // SAFETY: the buffers outlive the calls, and the caller vouches for `arguments`.
    unsafe {
        if stdout_on_stderr {
            libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        }
        for (fd, was_closed) in (0..).zip(&STDIO_WAS_CLOSED) {
            if was_closed.load(Relaxed) {
                libc::close(fd);
            }
        }
        if !SIGPIPE_WAS_IGNORED.load(Relaxed) {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        }
        let mut byte = 0u8;
        loop {
            match libc::read(gate, (&raw mut byte).cast(), 1) {
                1 => break,
                -1 if errno() == libc::EINTR => {}
                _ => libc::_exit(127),
            }
        }
        match environment {
            None => libc::execvp(arguments[0], arguments.as_ptr()),
            Some(environment) => {
                libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr())
            }
        };
        let failure = errno();
        libc::write(gate, (&raw const failure).cast(), size_of::<c_int>());
        libc::_exit(127)
    }
}
