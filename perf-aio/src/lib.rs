#![doc = include_str!("../README.md")]

#[cfg(feature = "bench")]
pub mod bench;
#[cfg(feature = "conformance")]
pub mod conformance;
mod destination;
mod kind;
mod pool;
mod sync;
mod writer;
mod writers;

pub use destination::Destination;
pub use kind::{Opened, WriterKind};
pub use pool::{Batch, Pool};
pub use writer::AsyncWriter;

/// The alignment of direct I/O, in memory and in the file.
const BLOCK: usize = 4096;

/// How far into its block a file position lies.
fn phase_of(position: u64) -> usize {
    (position % BLOCK as u64) as usize
}
