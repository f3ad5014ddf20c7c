//! Writing recordings, checked with stock perf and `linux-perf-data`.

mod build_ids;
mod fixture;
mod formats;
mod layouts;
mod real_stacks;
mod records;
mod rotation;
mod salvage;
mod users_files;
