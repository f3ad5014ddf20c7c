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

/// The alignment of direct I/O, in memory and in the file: a page, of 4 to 64 KiB. A direct write
/// that shared a page with a cached one would have to wait for it, or could be undone by it.
#[inline]
pub fn block_len() -> usize {
    rustix::param::page_size()
}

/// How far into its block a file position lies.
fn phase_of(position: u64) -> usize {
    (position & (block_len() as u64 - 1)) as usize
}
