//! Everything that a user can choose about a recording, other than where it goes.

use crate::Error;
use perf_evsel::{CallGraph, Request};
use perf_synth::ThreadSpec;
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// Two batches, each of twice the largest record.
const SMALLEST_BUFFER: usize = 256 << 10;

/// The choices of a [`Session`](crate::Session). The default is that of `perf-record` with no flags.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The events, the target and the contents of samples.
    pub request: Request,
    /// How to split the rings among draining threads. `None` is one thread.
    pub threads: Option<ThreadSpec>,
    /// Where a draining thread moves to read each ring.
    pub affinity: Option<Affinity>,
    /// A fixed SCHED_FIFO priority for the draining threads. Without one they take the lowest
    /// where they may, and give it up while they use more than half a CPU.
    pub realtime: Option<u8>,
    /// The most memory for samples that wait for the output. Beyond it they are counted as lost.
    /// The session takes less when its cgroup or the machine cannot spare that much.
    pub buffer_bytes: usize,
    /// Leave a ring alone until it holds this many bytes, or a checkpoint needs them.
    /// At most a quarter of the ring counts.
    pub flush_bytes: usize,
    /// Cut the stale bytes off copies of the user stack.
    pub trim_stacks: bool,
    /// Unwind copies of the user stack while recording, and store only call chains. Unless the
    /// request has a `CallGraph::Dwarf`, 32 KiB are copied.
    pub unwind: bool,
    /// Also record where threads wait, as the event `offcpu-time`. Unless the request has a
    /// `CallGraph::FramePointer`, this sets `unwind`. The clock is the monotonic one by default.
    pub off_cpu: Option<OffCpu>,
    /// How often the file is made readable up to its end.
    pub checkpoint: Option<Duration>,
    /// Record into a series of files. Each snapshot then also ends a file.
    pub rotation: Option<Rotation>,
    /// End the recording before a file passes this size.
    pub max_bytes: Option<u64>,
    /// When to sample, if not from start to end.
    pub delay: Option<Delay>,
    /// What to tell readers about the tasks that were there before.
    pub synthesis: Synthesis,
    /// How to collect build ids, if at all. A pipe has no place for them.
    pub build_ids: Option<BuildIdConfig>,
    /// The command line that the file shows.
    pub command_line: Vec<OsString>,
}

impl Config {
    /// Whether an unwound sample keeps its registers.
    pub(crate) fn keeps_registers(&self) -> bool {
        self.request.sampling.fields.user_regs.is_some()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            request: Request::default(),
            threads: None,
            affinity: None,
            realtime: None,
            buffer_bytes: 256 << 20,
            flush_bytes: 1,
            trim_stacks: true,
            unwind: false,
            off_cpu: None,
            checkpoint: Some(Duration::from_millis(500)),
            rotation: None,
            max_bytes: None,
            delay: None,
            synthesis: Synthesis::default(),
            build_ids: Some(BuildIdConfig::default()),
            command_line: std::env::args_os().collect(),
        }
    }
}

/// How waits are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OffCpu {
    /// A longer wait gets a sample of its own.
    pub threshold: Duration,
    /// Whether shorter ones do too while they are few, and are otherwise summed over short slices of time.
    /// If not, they are summed by thread and stack until the next checkpoint.
    pub times_short_waits: bool,
    /// Whether to record who ends each wait.
    pub wakers: bool,
}

impl Default for OffCpu {
    fn default() -> Self {
        Self {
            threshold: Duration::from_millis(10),
            times_short_waits: true,
            wakers: false,
        }
    }
}

/// Where a draining thread runs while it reads a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// On the ring's NUMA node.
    Node,
    /// On the ring's CPU.
    Cpu,
}

/// What ends a file, besides a [snapshot](crate::Handle::snapshot) or a trigger event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rotation {
    /// The file has reached this size.
    pub bytes: Option<u64>,
    /// This much time has passed.
    pub period: Option<Duration>,
}

/// When events are on, counted from the start of the recording.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delay {
    /// From this time on.
    Until(Duration),
    /// Only once [enabled](crate::Handle::enable).
    UntilEnabled,
    /// During these ranges, which are in order.
    Ranges(Vec<Range<Duration>>),
}

/// Which records to make up for what existed before the recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Synthesis {
    /// Threads and their names.
    pub tasks: bool,
    /// The tasks' mappings.
    pub maps: bool,
    /// Cgroups, where samples hold them.
    pub cgroups: bool,
    /// Put the tasks at the end of each file instead of its start.
    pub at_end: bool,
    /// How long to read one process's mappings.
    pub timeout: Duration,
    /// How many threads read `/proc`.
    pub threads: usize,
}

impl Default for Synthesis {
    fn default() -> Self {
        Self {
            tasks: true,
            maps: true,
            cgroups: true,
            at_end: false,
            timeout: Duration::from_millis(500),
            threads: 1,
        }
    }
}

/// How build ids are collected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildIdConfig {
    /// List the binaries of processes that were never sampled too.
    pub all: bool,
    /// Where to keep the binaries. The default is `$PERF_BUILDID_DIR`, or `~/.debug`.
    pub cache: Option<PathBuf>,
    /// The running kernel's image.
    pub vmlinux: Option<PathBuf>,
    /// For runtimes that are to name their code.
    pub jit_naming: Option<perf_binaries::JitNaming>,
}

impl Default for BuildIdConfig {
    fn default() -> Self {
        Self {
            all: false,
            cache: perf_synth::BuildIds::default_cache(),
            vmlinux: None,
            jit_naming: None,
        }
    }
}

pub(crate) fn check_sizes(config: &Config) -> Result<(), Error> {
    if config.buffer_bytes < SMALLEST_BUFFER {
        return Err(Error::Config(format!(
            "the buffer size must be at least {}K",
            SMALLEST_BUFFER >> 10
        )));
    }
    if config
        .rotation
        .is_some_and(|rotation| rotation.period.is_some_and(|period| period.is_zero()))
    {
        return Err(Error::Config(
            "the time between rotations must be more than zero".into(),
        ));
    }
    Ok(())
}

/// Asks for the samples that unwinding needs.
pub(crate) fn prepare_unwinding(config: &mut Config) -> Result<(), Error> {
    let sampling = &mut config.request.sampling;
    let conflict = match sampling.call_graph {
        Some(CallGraph::Lbr | CallGraph::Off) => Some("a call graph other than dwarf or fp"),
        Some(CallGraph::FramePointer {
            max_frames: Some(_),
        }) => Some("a limit on frames"),
        Some(CallGraph::Deferred { .. }) => Some("--call-graph fp,defer"),
        _ if !config.trim_stacks => Some("--no-trim-stacks"),
        _ if sampling.stacks.kernel_callchains => Some("--kernel-callchains"),
        // A sample's time says which mappings it was taken under.
        _ if sampling.fields.timestamps == Some(false) => Some("--no-timestamp"),
        _ => None,
    };
    if let Some(conflict) = conflict {
        return Err(Error::Config(format!(
            "--unwind does not work with {conflict}; leave out one of them"
        )));
    }
    sampling.stacks.unwind = true;
    sampling.stacks.grows_copies = !matches!(sampling.call_graph, Some(CallGraph::Dwarf { .. }));
    sampling.call_graph = Some(match sampling.call_graph {
        _ if perf_unwind::Arch::CURRENT.is_none() => CallGraph::FRAME_POINTER,
        Some(sized @ CallGraph::Dwarf { .. }) => sized,
        _ => CallGraph::Dwarf {
            stack_bytes: 32 << 10,
        },
    });
    Ok(())
}
