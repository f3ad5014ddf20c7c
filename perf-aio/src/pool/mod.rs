//! The buffer pool.

mod batch;
mod slab;
mod stock;

use std::sync::Arc;
use std::{fmt, io};

pub use batch::Batch;
pub(crate) use slab::populate;
use slab::{Buffer, Carver};
use stock::{Loan, Stock};

use crate::block_len;

/// Buffers of one length, made on demand up to a cap. Clones share the buffers.
///
/// The most recently returned buffer is lent first, so the pool grows only as far as the
/// largest backlog. Buffers are page aligned, and cause no page faults when filled (from Linux
/// 5.14). The first few take memory only as they fill; a busy pool moves to huge pages.
#[derive(Clone)]
pub struct Pool(Arc<Inner>);

struct Inner {
    batch_len: usize,
    stock: Stock<Buffer>,
    carver: Carver,
}

impl Pool {
    /// A pool of at most `cap_bytes / batch_len` batches, but at least two. Nothing is mapped yet.
    ///
    /// The cap counts what batches can hold. Each also has a [block](crate::block_len) of head room for
    /// [`Batch::align_for`] and is rounded up to whole pages.
    pub fn new(batch_len: usize, cap_bytes: usize) -> Self {
        let count = batches_within(cap_bytes, batch_len);
        let carver = Carver::new(batch_len.saturating_add(block_len()), count);
        Self(Arc::new(Inner {
            batch_len,
            stock: Stock::new(count),
            carver,
        }))
    }

    /// An empty batch, or `None` at the cap or if the kernel has no memory. Never waits for one.
    pub fn try_take(&self) -> Option<Batch> {
        let buffer = self.0.stock.try_take(|| self.0.carver.make())?;
        Some(self.batch_in(buffer))
    }

    /// An empty batch. At the cap, waits until one is dropped, so the cap must be above the
    /// number that an idle [writer](crate::WriterKind) holds.
    ///
    /// # Errors
    /// If the pool has to grow and the kernel has no memory.
    pub fn take(&self) -> io::Result<Batch> {
        let buffer = self.0.stock.take(|| self.0.carver.make())?;
        Ok(self.batch_in(buffer))
    }

    fn batch_in(&self, mut buffer: Loan<Buffer>) -> Batch {
        self.0.carver.renew(&mut buffer);
        Batch::new(buffer, self.0.batch_len)
    }

    /// How many bytes each batch holds.
    pub fn batch_len(&self) -> usize {
        self.0.batch_len
    }

    /// How many batches have been taken and not yet dropped.
    pub fn in_use(&self) -> usize {
        self.0.stock.on_loan()
    }

    /// The most batches ever in use at once, times their length.
    pub fn peak_bytes(&self) -> usize {
        self.0.stock.most_made().saturating_mul(self.0.batch_len)
    }

    /// The batches that have memory now, in use or not, times their length.
    pub fn held_bytes(&self) -> usize {
        self.0.stock.made().saturating_mul(self.0.batch_len)
    }

    /// The most batches that may exist, times their length.
    pub fn cap_bytes(&self) -> usize {
        self.0.stock.cap().saturating_mul(self.0.batch_len)
    }

    /// Changes the cap. Memory above it goes back to the kernel: that of free batches at once, and
    /// that of the others when they are dropped.
    pub fn set_cap(&self, cap_bytes: usize) {
        let count = batches_within(cap_bytes, self.0.batch_len);
        self.0.stock.set_cap(count);
    }

    /// Gives back the memory of batches that were not needed since the last call, down to
    /// `keep_bytes`. Call it every second or so, and the pool shrinks once a backlog is gone.
    pub fn shrink(&self, keep_bytes: usize) {
        let count = batches_within(keep_bytes, self.0.batch_len);
        self.0.stock.shed_idle(count);
    }
}

fn batches_within(bytes: usize, batch_len: usize) -> usize {
    (bytes / batch_len.max(1)).max(2)
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("batch_len", &self.batch_len())
            .field("in_use", &self.in_use())
            .finish_non_exhaustive()
    }
}
