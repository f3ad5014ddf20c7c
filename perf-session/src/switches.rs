//! What happens to a thread, as far as it bears on the thread's waits.

use rustc_hash::FxHashSet;
use std::sync::{Arc, Mutex, PoisonError};

/// A call chain with its marks. Equal ones from one [`Stacks`] are the same allocation.
pub(crate) type Stack = Arc<[u64]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Thread {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

impl From<(u32, u32)> for Thread {
    fn from((pid, tid): (u32, u32)) -> Self {
        Self { pid, tid }
    }
}

/// Why a thread is off its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Blocked,
    /// It could run, and waits for a CPU.
    Preempted,
    /// It has been blocked since before sampling began, or since records were lost.
    Earlier,
}

/// Where a thread left its CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stop {
    pub(crate) cause: Cause,
    pub(crate) cpu: u32,
    pub(crate) stack: Option<Stack>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum What {
    Left(Stop),
    /// The stack for the thread's next `Left`, where that is in another chunk.
    Sampled(Stack),
    Resumed,
    /// A sample of another event shows it on a CPU.
    SeenRunning,
    /// `/proc` showed it asleep just after this time. Any record overrules that.
    FoundAsleep {
        cpu: u32,
    },
    /// `/proc` showed this stack just before this time.
    Located(Stack),
    Born,
    Exited,
    /// By an exec too.
    Renamed,
    /// Its process has mapped a binary, perhaps over another.
    Mapped,
    /// The rest concern no one thread.
    SamplingSwitched {
        on: bool,
    },
    /// Records may be missing from now on.
    Gap {
        until: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Happening {
    /// On the events' clock.
    pub(crate) time: u64,
    pub(crate) thread: Thread,
    pub(crate) what: What,
}

/// Keeps each distinct stack once, for as long as anyone holds it.
#[derive(Default)]
pub(crate) struct Stacks(Mutex<FxHashSet<Stack>>);

impl Stacks {
    pub(crate) fn share(&self, entries: &[u64]) -> Stack {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = all.get(entries) {
            return known.clone();
        }
        if all.len() == all.capacity() {
            all.retain(|stack| Arc::strong_count(stack) > 1);
            // So that the next sweep is as many insertions away as it will cost.
            let len = all.len();
            all.reserve(len);
        }
        let stack = Stack::from(entries);
        all.insert(stack.clone());
        stack
    }
}
