#![doc = include_str!("../README.md")]

mod error;
mod event;
mod host;
mod list;
mod open;
mod options;
mod plan;
mod request;
mod sys;
mod text;
mod vendor;

pub use error::{Error, ErrorKind};
pub use host::Host;
pub use list::{EventKind, Listed, list_events};
pub use open::{IdAliases, ListStyle, Losses, MappedRing, OffCpuCoverage, OpenEvents};
pub use options::{BranchFilter, CallGraph, Clock, Rate, Registers};
pub use perf_data::{CpuList, ParseCpuListError};
pub use plan::{Plan, Role, Scope};
pub use request::{
    RecordOptions, Request, RingOptions, SampleOptions, Sampling, StackOptions, Target,
};
pub use sys::open_plain;
