//! Signals: blocked in every thread and read from a descriptor, so that no handler and no changed
//! disposition can reach the workload.
#![allow(unsafe_code)]

use libc::{c_int, sigset_t};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

/// With the real-time ones, the signals that would end us. Blocking those of a fault changes nothing
/// for a real fault. SIGSEGV, SIGBUS and SIGPIPE are left to Rust's runtime.
const FATAL: [c_int; 15] = [
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGABRT,
    libc::SIGFPE,
    libc::SIGUSR1,
    libc::SIGALRM,
    libc::SIGSTKFLT,
    libc::SIGXCPU,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGIO,
    libc::SIGPWR,
    libc::SIGSYS,
];

/// The signals that wait for us. It is readable when there is one.
pub(crate) struct Signals(OwnedFd);

impl Signals {
    /// Call it after the workload is forked, and before any thread is started. With `job_control`,
    /// Ctrl-Z and a resize come here too.
    pub(crate) fn take(job_control: bool) -> io::Result<Self> {
        let of_terminal = [libc::SIGTSTP, libc::SIGWINCH];
        let taken: Vec<_> = FATAL
            .into_iter()
            .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
            .chain(of_terminal.into_iter().filter(|_| job_control))
            // One that is ignored, as under nohup, or that has a handler is not meant for us.
            .filter(|&signal| has_default_action(signal))
            .chain([libc::SIGINT, libc::SIGTERM, libc::SIGUSR2])
            .collect();
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is initialised.
        let fd = unsafe { libc::signalfd(-1, &set_of(&taken), flags) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        mask(libc::SIG_BLOCK, &taken);
        survive_file_size_limit();
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// The next signal, if one has come.
    pub(crate) fn next(&self) -> Option<c_int> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        info.first_chunk().copied().map(c_int::from_ne_bytes)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Makes a write past RLIMIT_FSIZE fail with EFBIG, here and in threads started later.
pub(crate) fn survive_file_size_limit() {
    mask(libc::SIG_BLOCK, &[libc::SIGXFSZ]);
}

/// Lets the signals by which people end a program do that again, once the recording is safe.
pub(crate) fn release() {
    mask(
        libc::SIG_UNBLOCK,
        &[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT],
    );
}

/// Does what Ctrl-Z would have done, and returns when we are continued.
pub(crate) fn suspend() {
    // SAFETY: the call takes no pointers.
    unsafe { libc::raise(libc::SIGTSTP) };
    mask(libc::SIG_UNBLOCK, &[libc::SIGTSTP]);
    mask(libc::SIG_BLOCK, &[libc::SIGTSTP]);
}

/// Ends this process by `signal`, so that its parent sees what a workload's parent would have.
pub(crate) fn die_of(signal: c_int) -> ! {
    // Our own core dump would only replace the workload's.
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: this installs no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    mask(libc::SIG_UNBLOCK, &[signal]);
    // SAFETY: neither call takes pointers. Process 1 of a container survives the first.
    unsafe {
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&raw mut set);
        for &signal in signals {
            libc::sigaddset(&raw mut set, signal);
        }
        set
    }
}

fn mask(how: c_int, signals: &[c_int]) {
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(how, &set_of(signals), ptr::null_mut()) };
}

fn has_default_action(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and a null new action only reads the present one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_DFL
    }
}
