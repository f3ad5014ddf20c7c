//! Whoever replaces `perf record` with `perf-record` should notice only that it is better.

#[path = "../common/mod.rs"]
mod common;

mod attrs;
mod blockers;
mod cgroups;
mod contents;
mod errors;
mod events;
mod inherited_state;
mod manual;
mod messages;
mod paths;
mod shim;
mod spelling;
mod support;
mod targets;
mod tools;
