#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod history;
mod library;
mod origin;
mod quality;
mod recorded;
mod space;
mod walker;

pub use history::History;
pub use library::Library;
pub use quality::{EarlyEnd, StackCounts, StackQuality};
pub use recorded::{RecordedStacks, UnknownArch};
pub use space::ProcessSpace;
pub use walker::Walker;
