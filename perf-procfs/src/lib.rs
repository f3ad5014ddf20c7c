#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cgroups;
mod maps;
mod mounts;
mod procfs;
mod stat;
pub mod text;

pub use cgroups::{Cgroups, threads_in_cgroup};
pub use maps::MapsLine;
pub use mounts::Mount;
pub use procfs::Procfs;
pub use stat::Stat;
