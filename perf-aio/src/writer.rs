//! The trait that every writer implements.

use std::io;

use crate::Batch;

/// Appends batches to a [`Destination`](crate::Destination).
///
/// **Errors stick.** After one failure, every call fails with the same errno. The error may
/// surface in a later call than the one that submitted the batch. All that fitted is written.
///
/// A writer holds a bounded number of batches, and none once `flush` or `finish` has returned.
pub trait AsyncWriter: Send {
    /// Appends `batch`. The bytes need not be in the file yet when this returns.
    fn submit(&mut self, batch: Batch) -> io::Result<()>;

    /// Waits until all that was submitted is in the file: others can read it, and it survives
    /// the death of this process. Surviving a power cut takes an `fsync` as well.
    fn flush(&mut self) -> io::Result<()>;

    /// The position in the file up to which everything is written, including the part of a
    /// failed write that fitted. It starts at the destination's offset and is valid after an error.
    fn written(&self) -> u64;

    /// Flushes, and leaves the file exactly [`written`](Self::written) bytes long.
    ///
    /// After an error it does the same, waiting for whatever was in flight, and returns the
    /// error. The writer then never touches the file again, not even when dropped.
    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
}

impl<W: AsyncWriter + ?Sized> AsyncWriter for Box<W> {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        (**self).submit(batch)
    }

    fn flush(&mut self) -> io::Result<()> {
        (**self).flush()
    }

    fn written(&self) -> u64 {
        (**self).written()
    }

    fn finish(&mut self) -> io::Result<()> {
        (**self).finish()
    }
}
