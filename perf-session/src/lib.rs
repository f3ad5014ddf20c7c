#![doc = include_str!("../README.md")]

// The stages, in the order in which bytes pass them.
mod lane;

mod sequencer;

mod unwinding;
mod worker;

mod off_cpu;
mod output;

mod writer;

// What they hand one another.
mod chunk;
mod delivery;
mod item;
mod message;
mod orders;
mod switches;

// What joins them, and runs beside them.
mod backlog;
mod binaries;
mod coordinator;
mod handoff;
mod memory;
mod pipeline;
mod relay;
mod shared;

mod affinity;
mod backend;
mod causes;
mod clone3;
mod command;
mod config;
mod control;
mod convert;
mod error;
mod handle;
mod limits;
mod panics;
mod prelude;
#[cfg(feature = "replay")]
mod replay;
mod ring;
mod session;
mod summary;
mod sync;
mod task_tracker;
#[cfg(test)]
mod testing;
mod time;
mod wall_clock;
mod workload;

pub use backend::Backend;
pub use causes::LossCauses;
pub use clone3::prepare_for_threads;
pub use config::{Affinity, BuildIdConfig, Config, Delay, OffCpu, Rotation, Synthesis};
pub use control::Control;
pub use convert::{Conversion, Converted};
pub use error::Error;
pub use handle::{CpuTimes, Handle, Progress};
pub use limits::MemoryLimit;
pub use perf_stacks::{EarlyEnd, StackQuality};
#[cfg(feature = "replay")]
pub use replay::{Replay, ReplaySummary};
pub use session::Session;
pub use summary::{Compression, Ending, Loss, Notice, OffCpuTotals, Summary};
pub use workload::{Workload, WorkloadHandle};

pub use {perf_aio, perf_compress, perf_data, perf_evsel, perf_synth, perf_unwind};
