#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod binary;
mod elf;
mod error;
mod expression;
mod go_table;
mod plain_rule;
mod registers;
mod rule;
mod rule_cache;
mod sample;
mod signal_frame;
mod space;
mod stubs;
mod tables;
mod walk;

pub use binary::Binary;
pub use error::Error;
pub use registers::{Arch, Registers};
pub use sample::Sample;
pub use space::{AddressSpace, Code};
pub use walk::{End, Unwinder};
