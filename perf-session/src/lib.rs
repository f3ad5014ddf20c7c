#![doc = include_str!("../README.md")]

mod backend;
mod backlog;
mod binaries;
mod causes;
mod clone3;
mod config;
mod control;
mod coordinator;
mod delivery;
mod error;
mod handle;
mod handoff;
mod lane;
mod limits;
mod memory;
mod output;
mod padding;
mod panics;
mod pipeline;
mod preface;
#[cfg(feature = "replay")]
mod replay;
mod session;
mod shared;
mod summary;
mod sync;
mod workload;

pub use backend::Backend;
pub use causes::LossCauses;
pub use clone3::prepare_for_threads;
pub use config::{Affinity, BuildIdConfig, Config, Delay, Rotation, Synthesis};
pub use control::Control;
pub use error::Error;
pub use handle::{Handle, Progress};
pub use limits::MemoryLimit;
#[cfg(feature = "replay")]
pub use replay::{Replay, ReplaySummary};
pub use session::Session;
pub use summary::{Compression, Ending, Loss, Notice, Summary};
pub use workload::{Workload, WorkloadHandle};

pub use {perf_aio, perf_compress, perf_data, perf_evsel, perf_synth};
