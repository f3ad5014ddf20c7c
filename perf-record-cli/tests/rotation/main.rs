//! The flight recorder, rotation and remote control, from the command line to stock perf.

#[path = "../common/mod.rs"]
mod common;

mod control;
mod files;
mod mappings;
mod max_size;
mod overwrite;
mod random;
mod reading;
mod rig;
mod soak;
mod triggers;
