//! Every wait and period that no option sets.

use std::time::Duration;

// The lanes

/// A lane sleeps for a tick at most, which is a part of the time between checkpoints.
pub(crate) const SHORTEST_TICK: Duration = Duration::from_millis(15);
pub(crate) const USUAL_TICK: Duration = Duration::from_millis(250);
/// A pipe's reader needs two more ticks to deliver a record.
pub(crate) const PIPE_TICK: Duration = Duration::from_millis(100);
/// The least time between two passes that find little. Without it, rings that wake us for every
/// sample would keep us busy with the events that our own waking causes.
pub(crate) const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
/// The kernel wakes nobody for an MMAP record, and its file may soon be deleted. So the rings are
/// drained this often at the start and while binaries are being mapped, and for a while after.
pub(crate) const LIVELY_SLEEP: Duration = Duration::from_millis(30);
pub(crate) const LIVELY_FOR: Duration = Duration::from_secs(5);
/// When the pool is empty, records stay in a ring that has room for this long, since the output may
/// only need a moment. Not for longer, because the side band among them waits too.
pub(crate) const LONGEST_HOLD: Duration = Duration::from_millis(100);
/// The kernel stamps a record before it publishes it, and a virtual CPU can stall in between.
pub(crate) const PUBLISHING_DELAY: Duration = Duration::from_millis(10);
/// How often threads that have exited are looked for. By the next look, their samples are drained.
pub(crate) const SWEEP_PERIOD: Duration = Duration::from_secs(10);
/// How long a lane may keep a CPU from others before it is looked at.
pub(crate) const PRIORITY_REVIEW: Duration = Duration::from_millis(100);
/// The least that the kernel grants.
pub(crate) const SHORTEST_TIME_SLICE: Duration = Duration::from_micros(100);

// The sequencer, the output and the writers

/// The least time between extra passes that could chase one another: each can bring a chunk that
/// asks for the next, and with a tracepoint the recorder would record its own wake-ups.
pub(crate) const EXTRA_PASS_PACE: Duration = Duration::from_millis(20);
/// How long a job waits for its names to come by themselves, unless it holds something up.
pub(crate) const PATIENCE_WITH_NAMES: Duration = Duration::from_millis(50);
/// How much before its time a delivery brings about a checkpoint.
pub(crate) const CHECKPOINT_LEEWAY: Duration = Duration::from_millis(5);
/// If the end of a file has to wait longer than this for build ids, a checkpoint comes first.
pub(crate) const PATIENCE_WITH_BUILD_IDS: Duration = Duration::from_millis(100);
/// How long the output lets the deliveries of many lanes gather.
pub(crate) const LONGEST_GATHERING: Duration = Duration::from_millis(30);
/// What the writers have can no longer be given up, so it should take them no longer than this.
pub(crate) const LONGEST_WRITER_QUEUE: Duration = Duration::from_millis(250);
/// How often the model of the tasks is tidied. The dead are kept for one more step, because a task can be
/// sampled for a moment after its EXIT record.
pub(crate) const EXIT_STEP: Duration = Duration::from_millis(100);
/// How often `/proc` is asked about tasks whose EXIT record may have been lost.
pub(crate) const ROLL_CALL: Duration = Duration::from_secs(10);
/// How often the sums of waits are written where there are no checkpoints.
pub(crate) const USUAL_WAIT_INTERVAL: Duration = Duration::from_millis(500);

// Beside the stages

/// How long the exit waits for large binaries that a hard link can keep instead.
pub(crate) const PATIENCE_AT_EXIT: Duration = Duration::from_millis(250);
/// The least and the most time between looks at the limits on memory.
pub(crate) const MEMORY_REVIEW: (Duration, Duration) =
    (Duration::from_millis(5), Duration::from_secs(1));
/// A batch that is not needed for this long, or at most twice that, goes back to the kernel.
pub(crate) const IDLE_PERIOD: Duration = Duration::from_secs(2);
/// How often a workload that no thread waits for is looked at.
pub(crate) const WORKLOAD_POLL: Duration = Duration::from_millis(20);
/// How long a CPU that comes back online can go unrecorded.
pub(crate) const CPU_POLL: Duration = Duration::from_millis(250);
/// The pause after a read that was full or held no command, so that a flood cannot keep us busy.
pub(crate) const CONTROL_BACK_OFF: Duration = Duration::from_millis(50);
/// The pause after each command of a full read. A controller that awaits replies never fills one.
pub(crate) const PAUSE_PER_COMMAND: Duration = Duration::from_millis(5);
