#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod clock;
mod code;
mod history;
mod known;
mod library;
mod quality;
mod recorded;
mod regions;
mod space;
mod walker;

pub use clock::Clock;
pub use code::{RecentMaps, RecordedCode, UnknownArch};
pub use history::History;
pub use known::{KnownCode, KnownSpace};
pub use library::Library;
pub use quality::{EarlyEnd, StackCounts, StackQuality};
pub use recorded::RecordedStacks;
pub use space::{ProcessSpace, runtime_of};
pub use walker::{Walker, reach_of};
