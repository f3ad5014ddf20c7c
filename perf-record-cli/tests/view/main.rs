//! `perf-view` on real recordings.

#[path = "../common/mod.rs"]
mod common;

mod browser;
mod choosing;
mod figures;
mod guarded;
mod identity;
mod inputs;
mod names;
mod one_step;
mod outputs;
mod questions;
mod support;
mod trouble;
