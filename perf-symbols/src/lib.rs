#![doc = include_str!("../README.md")]

mod demangle;
mod dwarf;
mod elf;
mod embedded;
mod found;
mod function_starts;
mod image;
mod jitdump;
mod kernel;
mod namer;
mod perf_map;
mod plt;
mod scopes;
mod sections;
mod sources;
mod split;
mod symbols;
mod text;
mod timed_symbols;

pub use demangle::Demangler;
pub use elf::{Placement, VDSO};
pub use found::{Address, Answers, Found, Lack, SourceFrame};
pub use jitdump::Jitdump;
pub use kernel::{Kernel, Module};
pub use namer::Namer;
pub use sources::Options;
pub use text::safe;
pub use timed_symbols::{TimedSymbol, TimedSymbols};
