//! Never lose a recording: kills, failing output and mistakes, through the real binary.

#[path = "../common/mod.rs"]
mod common;

mod binaries;
mod check;
mod checkpoints;
mod failing_disk;
mod failing_output;
mod faulty_writer;
mod kills;
mod panics;
mod repair;
mod signals;
mod support;
mod taken_away;
mod users_files;
