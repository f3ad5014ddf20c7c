//! What the unwinder asks of a process.

use crate::binary::Binary;

/// What lies at an address.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Code<'a> {
    /// A binary, and the offset in its file.
    Binary(&'a Binary, u64),
    /// Code that was made at run time, and so has no tables.
    Generated,
    /// A file that is gone or damaged.
    Unreadable,
    /// No code at all.
    Nothing,
}

/// The executable mappings of a process, at the time of a sample.
pub trait AddressSpace {
    /// It is called once for each frame, and on aarch64 a few times.
    fn code_at(&mut self, address: u64) -> Code<'_>;
}
