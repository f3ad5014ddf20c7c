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

    /// For a forward ring, a view of the records that are not yet released.
    fn lookahead(&self) -> Option<Box<dyn Lookahead>> {
        None
    }
}

/// Finds records of some types before the ring's reader comes to them, on any number of threads.
///
/// It takes nothing out of the ring, waits for nobody, and keeps the ring mapped.
pub trait Lookahead: Send + Sync {
    /// Gives `found` copies of the records whose type is wanted, if there are new ones. Threads that
    /// call it at once may get the same.
    ///
    /// When it returns true, some call's `found` has returned from each such record that was in the
    /// ring when this call began. It returns false for ever once the reader has released a record that
    /// no call had come to, so the reader should call it after each `begin_pass`.
    fn catch_up(&self, is_wanted: fn(u32) -> bool, found: &mut dyn FnMut(&[u8])) -> bool;
}
