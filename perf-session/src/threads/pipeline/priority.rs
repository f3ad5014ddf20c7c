//! The priorities of lanes and of the output. Each applies to one thread alone, which is why musl refuses these calls
//! and they are made directly.
#![allow(unsafe_code)]

use crate::Error;
use crate::durations::{PRIORITY_REVIEW, SHORTEST_TIME_SLICE};
use rustix::process::{Pid, getpriority_process};
use rustix::time::{ClockId, clock_gettime};
use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const LEAST_NICE: i32 = -20;

pub(super) enum Priority {
    /// The user chose it, or we may not change it.
    Fixed,
    /// Real-time, because a lane that waits its turn behind busy threads loses samples; but only
    /// while it uses less than half a CPU, so that it cannot starve the machine.
    Borrowed {
        since: Instant,
        cpu_time: Duration,
        realtime: bool,
    },
}

impl Priority {
    pub(super) fn raise(chosen: Option<u8>) -> Result<Self, Error> {
        if let Some(priority) = chosen {
            let action = format!(
                "run at real-time priority {priority}, which needs CAP_SYS_NICE or `ulimit -r {priority}`"
            );
            return set_realtime(priority)
                .map(|()| Self::Fixed)
                .map_err(Error::system(action));
        }
        let ordinary = is_ordinary();
        if ordinary && set_realtime(1).is_ok() {
            return Ok(Self::Borrowed {
                since: Instant::now(),
                cpu_time: thread_cpu_time(),
                realtime: true,
            });
        }
        if ordinary {
            shorten_turns();
        }
        Ok(Self::Fixed)
    }

    pub(super) fn review(&mut self) {
        let Self::Borrowed {
            since,
            cpu_time,
            realtime,
        } = self
        else {
            return;
        };
        let elapsed = since.elapsed();
        if elapsed < PRIORITY_REVIEW {
            return;
        }
        let used = thread_cpu_time() - *cpu_time;
        let deserved = used < elapsed / if *realtime { 2 } else { 4 };
        if deserved != *realtime && set_realtime(deserved.into()).is_ok() {
            *realtime = deserved;
        }
        (*since, *cpu_time) = (*since + elapsed, *cpu_time + used);
    }
}

/// The output's priority. Among hundreds of busy threads, its fair share of a CPU is too little even
/// to hand batches to a disk. So the lanes, which do get a CPU, raise it while the pool fills.
#[derive(Default)]
pub(super) struct Urgency(Mutex<Option<Raisable>>);

struct Raisable {
    thread: Pid,
    usual_nice: i32,
    is_raised: bool,
}

impl Urgency {
    /// Lets the calling thread be raised while it does `work`.
    pub(super) fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let set = |to| *self.0.lock().unwrap_or_else(PoisonError::into_inner) = to;
        let nice = getpriority_process(None).ok().filter(|_| is_ordinary());
        set(nice.map(|usual_nice| Raisable {
            thread: rustix::thread::gettid(),
            usual_nice,
            is_raised: false,
        }));
        let result = work();
        set(None);
        result
    }

    pub(super) fn review(&self, used_bytes: usize, cap_bytes: usize) {
        let Ok(mut state) = self.0.try_lock() else {
            return;
        };
        // Without the privilege, there is no use in trying again.
        state.take_if(|it| {
            let is_urgent = used_bytes > cap_bytes / if it.is_raised { 32 } else { 8 };
            let nice = if is_urgent { LEAST_NICE } else { it.usual_nice };
            // The workers that it starts must not inherit that.
            let flags = libc::SCHED_FLAG_RESET_ON_FORK;
            std::mem::replace(&mut it.is_raised, is_urgent) != is_urgent
                && set_turns(Some(it.thread), nice, Duration::ZERO, flags).is_err()
        });
    }
}

fn is_ordinary() -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) == libc::SCHED_OTHER.into() }
}

/// Priority 0 is the ordinary scheduler.
fn set_realtime(priority: u8) -> io::Result<()> {
    let policy = if priority == 0 {
        libc::SCHED_OTHER
    } else {
        libc::SCHED_FIFO
    };
    let parameter = libc::c_int::from(priority);
    // SAFETY: the kernel's `sched_param` is one int, which outlives the call.
    match unsafe {
        libc::syscall(
            libc::SYS_sched_setscheduler,
            0,
            policy,
            &raw const parameter,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Anyone may ask for shorter turns on the CPU, which since Linux 6.12 come sooner after a
/// wake-up. The thread's share stays the same, and older kernels ignore the wish.
fn shorten_turns() {
    if let Ok(nice) = getpriority_process(None) {
        let _ = set_turns(None, nice, SHORTEST_TIME_SLICE, 0);
    }
}

/// A `turn` of zero is the kernel's default.
fn set_turns(thread: Option<Pid>, nice: i32, turn: Duration, flags: libc::c_int) -> io::Result<()> {
    let wish = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: flags as u64,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: turn.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel reads `size` bytes of `wish`, which outlives the call.
    match unsafe {
        libc::syscall(
            libc::SYS_sched_setattr,
            Pid::as_raw(thread),
            &raw const wish,
            0,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub(super) fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_has_priority_only_while_the_pool_fills_and_keeps_it_to_itself() {
        let nice = || getpriority_process(None).unwrap();
        let (usual, urgency) = (nice(), Urgency::default());
        let after = |used| {
            std::thread::scope(|scope| drop(scope.spawn(|| urgency.review(used, 256))));
            nice()
        };
        urgency.during(|| {
            assert_eq!(after(10), usual);
            if after(64) == usual && !testkit::Need::Root.check() {
                return;
            }
            assert_eq!(
                (after(10), std::thread::spawn(nice).join().unwrap()),
                (LEAST_NICE, 0)
            );
            assert_eq!(after(2), usual);
        });
        assert_eq!(after(64), usual);
    }
}
