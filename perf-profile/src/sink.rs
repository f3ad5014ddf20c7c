//! What a reading hands on: each sample, with its time, CPU, thread and stack.

/// One of the stacks of a reading. [`Profile::frames`](crate::Profile::frames) names it.
///
/// Each sink has its own numbers, so equal stacks can have several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId {
    pub(crate) tree: u32,
    pub(crate) leaf: u32,
}

/// A thread, under the name that it had at some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The number of its [name](crate::Profile::thread_name).
    pub(crate) name: u32,
    /// That of its process's.
    pub(crate) process_name: u32,
    /// Its process.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
}

/// When a sample's time was waited, within the chosen span. A sum of short waits fills only a part of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// On the recording's clock.
    pub start: u64,
    /// The same.
    pub end: u64,
    /// The thread's next sample of a wait is of the same one, if it has any.
    pub goes_on: bool,
    /// One wait of this thread covers nine tenths of the recording.
    pub is_idle: bool,
}

/// A sample that the options chose.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// Which of the recordings it is from. Each has its own clock and its own ids.
    pub recording: usize,
    /// Its place in [`Profile::events`](crate::Profile::events).
    pub event: u32,
    /// In nanoseconds on the recording's clock, if it was recorded.
    pub time: Option<u64>,
    /// If it was recorded.
    pub cpu: Option<u32>,
    /// Who ran.
    pub thread: Thread,
    /// Its period. Of a wait, the part that is in the chosen span of time.
    pub weight: u64,
    /// If it is one, and its time is known.
    pub wait: Option<Wait>,
    /// Where it ran.
    pub stack: StackId,
}

/// Takes the samples of [`Profile::stream`](crate::Profile::stream).
///
/// Each thread that reads has its own, and samples come in no particular order. Running time
/// that only context switches tell has no samples, and reaches no sink.
pub trait Sink: Send {
    /// Takes one.
    fn take(&mut self, sample: &Sample);
}

/// Wants none.
impl Sink for () {
    fn take(&mut self, _: &Sample) {}
}

/// Keeps all.
impl Sink for Vec<Sample> {
    fn take(&mut self, sample: &Sample) {
        self.push(*sample);
    }
}

impl<A: Sink, B: Sink> Sink for (A, B) {
    #[inline]
    fn take(&mut self, sample: &Sample) {
        self.0.take(sample);
        self.1.take(sample);
    }
}
