#![doc = include_str!("../README.md")]

mod build_ids;
mod cgroups;
mod error;
mod features;
mod kernel;
mod machine;
mod model;
mod proc_maps;
mod scan;
mod sleepers;
mod thread_spec;
mod topology;
mod tracing;

use perf_procfs::text;

pub use build_ids::BuildIds;
pub use error::Error;
pub use machine::Machine;
pub use model::{Binaries, DeferredMaps, ExecResets, ProcessMaps, TaskModel};
pub use perf_binaries::CacheQueue;
pub use scan::TaskScan;
pub use sleepers::{Sleeper, StoppedAt};
pub use thread_spec::{CpuGroup, ThreadSpec};
pub use topology::Topology;
pub use tracing::tracing_data;
