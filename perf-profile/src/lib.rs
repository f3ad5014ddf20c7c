#![doc = include_str!("../README.md")]

mod binary;
mod caveat;
mod error;
mod event;
mod formats;
mod names;
mod options;
mod pattern;
mod profile;
mod progress;
mod read;
mod reason;
mod running;
mod shape;
mod sink;
mod source;
mod stacks;
mod text;
mod timeline;
mod trie;
mod view;

pub use binary::FrameKind;
pub use caveat::Caveat;
pub use error::Error;
pub use event::Event;
pub use formats::{Order, Table};
pub use options::{Grouping, Options};
pub use pattern::Pattern;
pub use perf_binaries::{Archive, Archives, Packer, Runtime};
pub use perf_symbols::Lack;
pub use profile::{Frame, Profile, Stack};
pub use progress::{Progress, Stage};
pub use sink::{Sample, Sink, StackId, Thread, Wait};
pub use source::Source;
pub use timeline::Timeline;
pub use view::{Choice, View};
