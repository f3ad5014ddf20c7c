//! What a session tells its caller, while it runs and at its end.

use crate::{Error, MemoryLimit, StackQuality};
use std::path::PathBuf;
use std::time::Duration;

/// Something that happened during a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The recording goes on, but not quite as it was asked for.
    Warning(String),
    /// A choice that was made, for those who want to know.
    Detail(String),
    /// This user may not sample the kernel, so the time spent there will be missing.
    KernelLeftOut,
    /// The events are open, the workload runs, and the recording is in its place.
    Started,
    /// The named event, or every event, was switched on.
    Enabled(Option<String>),
    /// The named event, or every event, was switched off.
    Disabled(Option<String>),
    /// The list of events that a controller asked for.
    EventList(String),
    /// A file of a rotation is complete, and has its final name.
    Rotated(PathBuf),
    /// Sampling is over, and what is still in memory is being written.
    Finishing,
}

/// What ended a recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The workload, or the last recorded task, exited.
    #[default]
    TargetExited,
    /// A [`Handle`](crate::Handle) or a controller asked for it.
    Stopped,
    /// The file reached its greatest size.
    SizeLimit,
    /// Something failed; see [`Summary::failure`].
    Failed,
}

/// The samples that one event lost, in the kernel or for want of buffer space.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The event's name.
    pub event: String,
    /// How many of its samples are missing.
    pub samples: u64,
}

/// The lost samples by cause. They add up to [`Summary::lost`](crate::Summary::lost).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LossCauses {
    /// A ring filled before it was drained.
    pub full_ring: u64,
    /// An overwrite ring was paused for a snapshot.
    pub paused_ring: u64,
    /// The kernel or the hardware gave them up although the ring had room.
    pub kernel: u64,
    /// [`Config::buffer_bytes`](crate::Config::buffer_bytes) of samples were waiting for the output.
    pub full_buffer: u64,
    /// The output was behind, and [no more memory](crate::Summary::memory_limit) could be spared.
    pub short_of_memory: u64,
    /// They were [given up](crate::Handle::abandon).
    pub abandoned: u64,
}

/// The bytes that went through the compressor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compression {
    /// The bytes that went in.
    pub original: u64,
    /// The bytes that came out.
    pub compressed: u64,
}

impl Compression {
    pub(crate) fn add(&mut self, original: usize, compressed: usize) {
        self.original += original as u64;
        self.compressed += compressed as u64;
    }

    /// How many times smaller they became, or 1 if there were none.
    pub fn ratio(self) -> f64 {
        self.original.max(1) as f64 / self.compressed.max(1) as f64
    }
}

/// The totals of a recording, over all of its files.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// What ended it.
    pub ending: Ending,
    /// What failed after the start. All that was written before is still readable, but the counts
    /// here may then include samples that did not reach the file.
    pub failure: Option<Error>,
    /// The last file.
    pub path: PathBuf,
    /// How many files there were.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The samples in them.
    pub samples: u64,
    /// The events that lost samples.
    pub losses: Vec<Loss>,
    /// How many records about tasks and mappings were lost.
    pub side_band_lost: u64,
    /// Why the samples in `losses` are missing.
    pub causes: LossCauses,
    /// The limit that kept the buffer smaller than it was asked to be, if one did.
    pub memory_limit: Option<MemoryLimit>,
    /// How often the kernel held samples back because they came too fast.
    pub throttles: u64,
    /// With [`Config::off_cpu`](crate::Config::off_cpu), what it found.
    pub off_cpu: Option<perf_offcpu::Totals>,
    /// With compression, its effect.
    pub compression: Option<Compression>,
    /// How long the recording ran.
    pub duration: Duration,
    /// If the launched command was the target, the CPU time of its tasks that were followed.
    pub cpu_time: Option<Duration>,
    /// The most memory that batches took.
    pub peak_buffer_bytes: usize,
    /// Files that someone deleted or replaced while they were being written. They count in no other field.
    pub deleted: Deleted,
    /// How good the call stacks are.
    pub stacks: StackSummary,
    /// What the recording asked of the recorder.
    pub effort: Effort,
}

/// Files that someone deleted or replaced while they were being written. They count in no other field.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Deleted {
    /// Their samples.
    pub samples: u64,
    /// Whether the last file is among them, so that [`Summary::path`] is an earlier file's, or empty.
    pub includes_last: bool,
}

/// How good the call stacks are.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct StackSummary {
    /// How many samples hold a copy of the user stack.
    pub copies: u64,
    /// How many of those copies are full and show no end of the stack. Beyond the first 16 of a
    /// draining thread, it is an estimate.
    pub cut_short: u64,
    /// The most bytes of a stack that the kernel was asked to copy.
    pub copy_len: u32,
    /// How many samples have user frames in their call chain. Beyond 4,096 it is an estimate.
    pub user_chains: u64,
    /// How many of those have only one or two, as when code keeps no frame pointers.
    pub short_user_chains: u64,
    /// With unwinding, how far it got.
    pub quality: Option<StackQuality>,
    /// How many of the stored stacks are whole, as a reader of the recording counts them.
    pub reaches: perf_data::Reaches,
}

/// What the recording asked of the recorder.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Effort {
    /// How often a draining thread woke up and found something.
    pub wakeups: u64,
    /// The longest that a writer took to accept a batch.
    pub slowest_submit: Duration,
}

impl Summary {
    /// The samples that all events lost.
    pub fn lost(&self) -> u64 {
        self.losses.iter().map(|loss| loss.samples).sum()
    }
}
