//! Real recordings of workloads with known answers, read back by stock perf and `linux-perf-data`.

#[path = "../common/mod.rs"]
mod common;

mod agreement;
mod causes;
mod combinations;
mod compression;
mod convert;
mod exit;
mod jit;
mod loss;
mod pipe;
mod profile;
mod unwind;
mod unwind_exact;
mod writing;
