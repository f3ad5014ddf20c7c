#![doc = include_str!("../README.md")]

mod backend;
mod binaries;
mod config;
mod control;
mod convert;
mod durations;
mod error;
mod handover;
mod limits;
mod memory;
mod prelude;
#[cfg(feature = "replay")]
mod replay;
mod session;
mod stages;
mod summary;
mod system;
#[cfg(test)]
mod testing;
mod threads;
mod workload;

pub use backend::Backend;
pub use config::{Affinity, BuildIdConfig, Config, Delay, OffCpu, Rotation, Synthesis};
pub use control::channel::Control;
pub use convert::{Conversion, Converted};
pub use error::Error;
pub use handover::handle::{CpuTimes, Handle, Progress};
pub use limits::MemoryLimit;
pub use perf_offcpu::Totals as OffCpuTotals;
pub use perf_stacks::{EarlyEnd, StackQuality};
#[cfg(feature = "replay")]
pub use replay::{Replay, ReplaySummary};
pub use session::Session;
pub use summary::{
    Compression, Deleted, Effort, Ending, Loss, LossCauses, Notice, StackSummary, Summary,
};
pub use system::clone3::prepare_for_threads;
pub use workload::{Workload, WorkloadHandle};

pub use {perf_aio, perf_compress, perf_data, perf_evsel, perf_synth, perf_unwind};
