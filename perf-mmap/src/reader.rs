//! The trait through which a ring is drained.

use std::io;

/// Drains a ring in passes.
///
/// A pass has a fixed end, so that a busy ring cannot keep its reader from the others.
pub trait RingReader: Send {
    /// Fixes the end of a new pass, and returns how many bytes it holds.
    ///
    /// An overwrite ring stays paused until all of them are released. Its pass ends early if a
    /// write that was under way has damaged the oldest records.
    fn begin_pass(&mut self) -> io::Result<usize>;

    /// The next bytes of this pass, or none once it is over.
    ///
    /// They begin with a whole record and may end inside one. Release the whole records and ask
    /// again: the one that was cut off then comes in one piece.
    fn pending(&mut self) -> io::Result<&[u8]>;

    /// Gives the first `len` pending bytes back to the kernel. They must be whole records.
    fn release(&mut self, len: usize) -> io::Result<()>;

    /// How many bytes of a forward ring are not yet released, counting those that came after this
    /// pass began. A ring is never fuller than just before a release.
    fn unread(&self) -> usize {
        0
    }

    /// Appends a copy of the records that an overwrite ring holds, without pausing it or taking
    /// them. A forward ring appends nothing.
    fn peek(&self, _out: &mut Vec<u8>) {}
}
