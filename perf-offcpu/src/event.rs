//! What happens to a thread, as far as it bears on the thread's waits.

use rustc_hash::FxHashSet;
use std::sync::{Arc, Mutex, PoisonError};

/// A call chain with its marks. Equal ones from one [`Stacks`] are the same allocation.
pub type Stack = Arc<[u64]>;

/// A thread, by its ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    /// Its process.
    pub pid: u32,
    /// Itself.
    pub tid: u32,
}

impl Thread {
    /// All that can be in its process.
    pub(crate) fn siblings(self) -> std::ops::RangeInclusive<Self> {
        Self { tid: 0, ..self }..=Self {
            tid: u32::MAX,
            ..self
        }
    }
}

impl From<(u32, u32)> for Thread {
    fn from((pid, tid): (u32, u32)) -> Self {
        Self { pid, tid }
    }
}

/// Why a thread is off its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// It waits for something other than a CPU.
    Blocked,
    /// It could run, and waits for a CPU.
    Preempted,
    /// It has been woken, and waits for a CPU.
    Runnable,
    /// It has been blocked since before sampling began, or since records were lost.
    Earlier,
}

/// Where a thread left its CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    /// Why.
    pub cause: Cause,
    /// Which CPU.
    pub cpu: u32,
    /// At which stack, if the kernel gave one.
    pub stack: Option<Stack>,
}

/// In whose name a wake-up was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WakerKind {
    /// A recorded thread's.
    Recorded,
    /// Another thread's. It has only a kernel stack.
    Outside,
    /// Nobody's. It has no thread, and only a kernel stack, whose outer part is a bystander's.
    Interrupt,
}

/// Who has ended a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waker {
    /// What it is.
    pub kind: WakerKind,
    /// Which thread.
    pub thread: Thread,
    /// Where that was.
    pub stack: Stack,
}

/// What happened to a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// It left its CPU.
    Left(Stop),
    /// The stack for the thread's next `Left`, where that is in another chunk.
    Sampled(Stack),
    /// Its id in the machine's first pid namespace, before a `Left` in another namespace.
    KnownAs(u32),
    /// It was woken. The event has no process, and the thread's id in that first namespace.
    Woken(Arc<Waker>),
    /// It has a CPU again.
    Resumed,
    /// A sample of another event shows it on a CPU.
    SeenRunning,
    /// `/proc` showed it asleep just after this time. Any record overrules that.
    FoundAsleep {
        /// Where it last ran.
        cpu: u32,
    },
    /// `/proc` showed this stack just before this time.
    Located(Stack),
    /// All that the [last look](crate::WaitTracker::take_look) has found came before this.
    LookEnded,
    /// It was created.
    Born,
    /// It ended.
    Exited,
    /// It has another name.
    Renamed,
    /// Some thread of its process has begun another program, and goes on as the first thread.
    Executed,
    /// Its process has mapped a binary, perhaps over another.
    Mapped,
    /// Sampling was switched on or off. This and the next concern no one thread.
    SamplingSwitched {
        /// Whether time counts from now on.
        on: bool,
    },
    /// Records may be missing from now on.
    Gap {
        /// Up to this time.
        until: u64,
    },
}

/// A change, with its thread and its time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadEvent {
    /// On the events' clock.
    pub time: u64,
    /// Whom it concerns.
    pub thread: Thread,
    /// What happened.
    pub change: Change,
}

impl ThreadEvent {
    /// One that concerns no one thread.
    pub fn for_all(time: u64, change: Change) -> Self {
        let thread = Thread::default();
        Self {
            time,
            thread,
            change,
        }
    }
}

/// Keeps each distinct stack once, for as long as anyone holds it.
#[derive(Default)]
pub struct Stacks(Mutex<FxHashSet<Stack>>);

impl Stacks {
    /// The one allocation for these entries.
    pub fn share(&self, entries: &[u64]) -> Stack {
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
