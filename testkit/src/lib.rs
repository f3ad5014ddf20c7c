#![doc = include_str!("../README.md")]

mod cgroup;
mod guest;
mod ignored_signals;
mod needs;
mod nobody;
mod numbered;
mod process;
mod scratch;
#[cfg(feature = "second-reader")]
mod second_reader;
mod skipping;
mod stock;
mod workload;

pub use cgroup::{Cgroup, cgroup_hierarchy};
pub use fastrand::Rng;
pub use guest::{Arch, Guest, GuestRun, Kernel};
pub use needs::{Need, program};
pub use nobody::{NOBODY, as_nobody, as_nobody_with_perfmon};
pub use numbered::{GETPPID_EVENT, NUMBERED_EVENT, assert_exactly, assert_numbered, numbers};
pub use process::{ChildGuard, PATIENCE, output, stop, wait_timeout, wait_until};
pub use scratch::{Scratch, Tmpfs, names};
#[cfg(feature = "second-reader")]
pub use second_reader::ReadBack;
pub use skipping::skip;
pub use stock::{DRAIN_AT_EXIT, Printed, perf, script, script_lenient, script_stdin};
pub use workload::{Gated, workload, workload_argv, workload_path};
