#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod binary;
mod birth;
mod elf;
mod end;
mod error;
mod expression;
mod frame;
mod generated;
mod go;
mod instructions;
mod plain_rule;
mod registers;
mod rule;
mod rule_cache;
mod sample;
mod signal_frame;
mod space;
mod stubs;
mod tables;
mod text;
mod walk;

pub use binary::Binary;
pub use end::End;
pub use error::Error;
pub use registers::{Arch, Registers};
pub use sample::Sample;
pub use space::{AddressSpace, Code};
pub use walk::Unwinder;
