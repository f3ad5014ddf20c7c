//! What a child process cost, apart from its own children.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::time::{ClockId, Timespec, clock_gettime};

const TIME_LIMIT: Timespec = Timespec {
    tv_sec: 180,
    tv_nsec: 0,
};

/// How a process ended, and what it had used.
pub(crate) struct Usage {
    pub(crate) status: ExitStatus,
    /// On the clock of [`now`].
    pub(crate) exited_at: f64,
    /// User and system seconds of all its threads.
    pub(crate) cpu: f64,
    /// The largest resident set, in bytes, of it or any child. The workloads are far smaller than a recorder.
    pub(crate) peak_memory: f64,
}

/// Seconds of `CLOCK_MONOTONIC`, which the workload reports too.
pub(crate) fn now() -> f64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// A child starts with its parent's peak resident set as its own, so lower ours before a launch.
pub(crate) fn forget_own_peak() -> io::Result<()> {
    std::fs::write("/proc/self/clear_refs", "5")
}

/// Waits for `child`, and kills it if it hangs.
pub(crate) fn wait(mut child: Child) -> Result<Usage> {
    let pid = Pid::from_child(&child);
    let exit = pidfd_open(pid, PidfdFlags::empty())?;
    let exited = poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&TIME_LIMIT))? > 0;
    let exited_at = now();
    if !exited {
        child.kill()?;
    }
    // A zombie's CPU clock covers its own threads alone, whereas wait4 would add the workload's.
    let cpu = cpu_seconds(pid);
    let (status, peak_memory) = reap(pid)?;
    ensure!(exited, "killed after {} s", TIME_LIMIT.tv_sec);
    Ok(Usage {
        status,
        exited_at,
        cpu: cpu?,
        peak_memory,
    })
}

fn cpu_seconds(pid: Pid) -> io::Result<f64> {
    let mut clock = 0;
    // SAFETY: `clock` is valid for the write.
    let error = unsafe { libc::clock_getcpuclockid(pid.as_raw_pid(), &mut clock) };
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error));
    }
    let mut time = libc::timespec::default();
    // SAFETY: `time` is valid for the write.
    if unsafe { libc::clock_gettime(clock, &mut time) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

fn reap(pid: Pid) -> io::Result<(ExitStatus, f64)> {
    let (mut status, mut usage) = (0, libc::rusage::default());
    // SAFETY: both are valid for the writes.
    if unsafe { libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((
        ExitStatus::from_raw(status),
        usage.ru_maxrss as f64 * 1024.0,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_covers_finished_threads_but_not_children() {
        testkit::require!(Cc);
        let cpu = |words| wait(testkit::workload(words).spawn().unwrap()).unwrap().cpu;
        let (threads, children) = (cpu("deep-work 2 100"), cpu("grandchild deep-work 2 100"));
        assert!(
            children > 0.0 && threads > 5.0 * children,
            "{threads} and {children}"
        );
    }
}
