//! The crate against made-up machines, the real kernel and stock perf.

mod bpf;
mod build_ids;
mod common;
mod history;
mod machine;
mod model;
mod scan;
mod topology;
