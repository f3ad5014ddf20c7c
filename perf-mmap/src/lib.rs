#![doc = include_str!("../README.md")]

mod claim;
mod forward;
mod lookahead;
mod mapping;
mod memory;
mod overwrite;
mod reader;
mod ring;
#[cfg(feature = "simulate")]
pub mod simulate;
mod sync;

pub use mapping::TimeConversion;
pub use reader::{Lookahead, RingReader};
pub use ring::{Record, Ring};
