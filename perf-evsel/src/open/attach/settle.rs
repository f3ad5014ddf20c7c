//! Evidence that a thread is not in the middle of a `clone`.
//!
//! `clone` copies the parent's events near its start and shows the child near its end. A parent
//! that was preempted in between would give birth, later, to a thread that has none of them.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::event::names;
use crate::host::{Host, Thread};
use crate::plan::tracking;
use crate::sys::Site;

/// Several times the CPU time that starting a thread takes, in nanoseconds.
const LONGER_THAN_CLONE: u64 = 300_000;
/// How long to wait for threads that get no CPU, or that are stuck on a disk.
const PATIENCE: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_micros(100);
/// Each pass misses a given thread only if that is in `clone` just then.
const MOST_PASSES: usize = 10;

/// A thread that might be inside `clone`.
pub(super) struct Busy {
    pub(super) thread: Thread,
    /// Counts the CPU time that it has used since.
    stopwatch: Option<OwnedFd>,
}

/// Inside `clone`, a thread is runnable or sleeps uninterruptibly.
fn may_be_cloning(thread: Thread, host: &Host) -> bool {
    matches!(host.state_of(thread), Some('R' | 'D'))
}

impl Busy {
    pub(super) fn check(thread: Thread, host: &Host) -> Option<Self> {
        may_be_cloning(thread, host).then(|| {
            let mut attr = tracking::dummy();
            attr.config = names::TASK_CLOCK;
            let site = Site {
                tid: Some(thread.tid),
                ..Site::default()
            };
            Self {
                thread,
                stopwatch: (host.open_event)(&attr, site).ok(),
            }
        })
    }

    fn has_moved_on(&self, host: &Host) -> bool {
        let mut used = [0; 8];
        let is_read = self
            .stopwatch
            .as_ref()
            .is_some_and(|fd| rustix::io::read(fd, &mut used).is_ok());
        is_read && u64::from_ne_bytes(used) > LONGER_THAN_CLONE
            || !may_be_cloning(self.thread, host)
    }
}

/// Calls `settled` with each thread's id, as soon as there is evidence or patience has run out.
pub(super) fn wait_for(mut busy: Vec<Busy>, host: &Host, mut settled: impl FnMut(u32)) {
    let deadline = Instant::now() + PATIENCE;
    while !busy.is_empty() {
        std::thread::sleep(PAUSE);
        let is_late = Instant::now() > deadline;
        for done in busy.extract_if(.., |busy| is_late || busy.has_moved_on(host)) {
            settled(done.thread.tid);
        }
    }
}

/// Makes a pass and lets each `clone` that overlapped it end, until no thread came or went meanwhile.
pub(crate) fn repeat_while_threads_change(
    processes: &[u32],
    host: &Host,
    pass: impl Fn() -> Result<()>,
) -> Result<()> {
    let list = || Vec::from_iter(processes.iter().flat_map(|&pid| host.threads_of(pid)));
    let (mut before, deadline) = (list(), Instant::now() + 5 * PATIENCE);
    for _ in 0..MOST_PASSES {
        pass()?;
        let busy = list()
            .into_iter()
            .filter_map(|thread| Busy::check(thread, host));
        wait_for(busy.collect(), host, |_| ());
        let after = list();
        if after == before || Instant::now() > deadline {
            break;
        }
        before = after;
    }
    Ok(())
}
