//! Signals: blocked in every thread and taken by one, so that no handler and no changed
//! disposition can reach the workload.
#![allow(unsafe_code)]

use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGXFSZ, c_int, sigset_t};
use perf_session::Handle;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

/// `timeout` and `sudo` pass a signal on that we also got from the terminal or as a member of
/// their group. A repeat this soon is that, and not impatience.
const ECHO: Duration = Duration::from_millis(100);

/// How long an abandoned recording gets to close its files.
const LAST_CHANCE: Duration = Duration::from_millis(300);

/// The signal that stopped the recording, if one did.
pub(crate) type StopSignal = Arc<OnceLock<c_int>>;

/// Call it after the workload is forked, and before any thread is started.
pub(crate) fn listen(handle: Handle, snapshots: bool) -> io::Result<StopSignal> {
    let mut taken = vec![SIGINT, SIGTERM, SIGUSR2];
    // Under nohup, a hang-up is not meant for us.
    taken.extend(Some(SIGHUP).filter(|&signal| !is_ignored(signal)));
    mask(libc::SIG_BLOCK, &taken);
    survive_file_size_limit();
    let stop_signal = StopSignal::default();
    let first = stop_signal.clone();
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            let mut stopped_at: Option<Instant> = None;
            loop {
                match (wait(&taken), stopped_at) {
                    (SIGUSR2, _) if snapshots => handle.snapshot(),
                    (SIGUSR2, _) => {}
                    (signal, None) => {
                        first.get_or_init(|| signal);
                        stopped_at = Some(Instant::now());
                        handle.stop();
                    }
                    // A closing terminal sends several, and nobody is there to be impatient.
                    (SIGHUP, _) => {}
                    (_, Some(at)) if at.elapsed() < ECHO => {}
                    (signal, Some(_)) => {
                        handle.abandon();
                        thread::sleep(LAST_CHANCE);
                        die_of(signal);
                    }
                }
            }
        })?;
    Ok(stop_signal)
}

/// Makes a write past RLIMIT_FSIZE fail with EFBIG, here and in threads started later.
pub(crate) fn survive_file_size_limit() {
    mask(libc::SIG_BLOCK, &[SIGXFSZ]);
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

fn wait(signals: &[c_int]) -> c_int {
    let mut signal = 0;
    // SAFETY: both pointers are valid during the call, which only fails for a bad set.
    unsafe { libc::sigwait(&set_of(signals), &raw mut signal) };
    signal
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and a null new action only reads the present one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
