//! `--off-cpu` on programs that measure their own waits, read back by stock perf.

#[path = "../common/mod.rs"]
mod common;

mod accuracy;
mod hint;
mod open_waits;
mod recipe;
mod support;
mod time;
mod trouble;
mod wakers;
