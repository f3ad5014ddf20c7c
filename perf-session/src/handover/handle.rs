//! Steering a running session from another thread.

use crate::handover::causes::Evidence;
use crate::handover::command::Action;
use crate::handover::message::Message;
use crate::summary::Notice;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

/// A remote control for a [`Session`](crate::Session). No call waits, and once the session is over
/// none has an effect.
#[derive(Clone, Debug)]
pub struct Handle {
    pub(crate) coordinator: mpsc::Sender<Message>,
    pub(crate) gauges: Arc<Gauges>,
}

/// What the session's threads publish for a [`Handle`].
#[derive(Debug, Default)]
pub(crate) struct Gauges {
    pub(crate) samples: AtomicU64,
    pub(crate) bytes: AtomicU64,
    pub(crate) lost: AtomicU64,
    pub(crate) wakeups: AtomicU64,
    pub(crate) backlog_bytes: AtomicU64,
    /// Known once that thread has ended.
    pub(crate) output_cpu_nanoseconds: AtomicU64,
    pub(crate) finishing: AtomicBool,
    pub(crate) abandoned: AtomicBool,
    pub(crate) causes: Evidence,
    cpu_times: OnceLock<ReadCpuTimes>,
}

impl Gauges {
    pub(crate) fn cpu_times(&self) -> CpuTimes {
        self.cpu_times
            .get()
            .map_or_else(CpuTimes::default, |read| read.0())
    }
}

/// The CPU time that the recorded tasks have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTimes {
    /// In user space.
    pub user: Duration,
    /// In the kernel.
    pub kernel: Duration,
}

struct ReadCpuTimes(Box<dyn Fn() -> CpuTimes + Send + Sync>);

impl std::fmt::Debug for ReadCpuTimes {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("ReadCpuTimes")
    }
}

/// How far a recording has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The samples written.
    pub samples: u64,
    /// The bytes written.
    pub bytes: u64,
    /// The records known to be lost. The summary has the exact number.
    pub lost: u64,
    /// How often a draining thread woke up and found something.
    pub wakeups: u64,
    /// The bytes that wait in memory for the output.
    pub backlog_bytes: u64,
    /// Sampling is over, and the backlog is being written.
    pub finishing: bool,
}

impl Handle {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Message>) {
        let (coordinator, messages) = mpsc::channel();
        (
            Self {
                coordinator,
                gauges: Arc::default(),
            },
            messages,
        )
    }

    /// For events that leave the kernel out: each file ends with how much `read` has grown, so that
    /// a viewer can say what is missing. Only the first call counts.
    pub fn store_cpu_times(&self, read: impl Fn() -> CpuTimes + Send + Sync + 'static) {
        let _ = self.gauges.cpu_times.set(ReadCpuTimes(Box::new(read)));
    }

    /// Ends the recording, and sends the workload SIGTERM.
    pub fn stop(&self) {
        self.ask(Action::Stop);
    }

    /// Like [`stop`](Self::stop), but counts the backlog as lost instead of writing it.
    pub fn abandon(&self) {
        self.gauges.abandoned.store(true, Relaxed);
        self.stop();
    }

    /// Writes out what the overwrite rings hold and, with rotation, ends the file.
    pub fn snapshot(&self) {
        self.ask(Action::Snapshot);
    }

    /// Switches the named event on, or all of them.
    pub fn enable(&self, event: Option<&str>) {
        self.ask(Action::Enable(event.map(String::from)));
    }

    /// Switches the named event off, or all of them. Tasks and mappings are still followed.
    pub fn disable(&self, event: Option<&str>) {
        self.ask(Action::Disable(event.map(String::from)));
    }

    /// The running totals.
    pub fn progress(&self) -> Progress {
        Progress {
            samples: self.gauges.samples.load(Relaxed),
            bytes: self.gauges.bytes.load(Relaxed),
            lost: self.gauges.lost.load(Relaxed),
            wakeups: self.gauges.wakeups.load(Relaxed),
            backlog_bytes: self.gauges.backlog_bytes.load(Relaxed),
            finishing: self.gauges.finishing.load(Relaxed),
        }
    }

    fn ask(&self, action: Action) {
        self.tell(Message::Request(action, None));
    }

    pub(crate) fn warn(&self, text: String) {
        self.tell(Message::Notice(Notice::Warning(text)));
    }

    pub(crate) fn tell(&self, message: Message) {
        // A session that is over needs no news.
        let _ = self.coordinator.send(message);
    }
}
