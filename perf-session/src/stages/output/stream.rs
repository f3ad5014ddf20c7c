//! One file's worth of records, on their way into batches for a writer.

use super::padding;
use crate::handover::chunk::{room_for_records, whole_records_within};
use perf_aio::{Batch, Pool};
use std::io;

pub(super) struct Stream {
    /// The end of the batches that are closed.
    closed_end: u64,
    /// The last batch, kept back so that small records after it cost no write of their own.
    open: Option<Batch>,
    /// Whether that begins on a block boundary, and is to end on one.
    is_padded: bool,
}

impl Stream {
    pub(super) fn new(offset: u64) -> Self {
        Self {
            closed_end: offset,
            open: None,
            is_padded: false,
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.closed_end + self.open.as_ref().map_or(0, |batch| batch.len() as u64)
    }

    pub(super) fn has_open_batch(&self) -> bool {
        self.open.is_some()
    }

    /// Appends a batch of whole records without copying it.
    pub(super) fn push(&mut self, batch: Batch, closed: &mut impl FnMut(Batch)) {
        self.close(closed);
        self.open = Some(batch);
    }

    /// Appends a lane's batch as one write of whole blocks.
    pub(super) fn push_padded(
        &mut self,
        batch: Batch,
        spare: &Pool,
        closed: &mut impl FnMut(Batch),
    ) -> io::Result<()> {
        if !self.is_padded {
            self.append(&padding::after(self.end()), spare, closed)?;
        }
        self.push(batch, closed);
        self.is_padded = true;
        Ok(())
    }

    /// Appends a copy of whole records. No batch ends inside one, so neither does a killed file.
    pub(super) fn append(
        &mut self,
        mut records: &[u8],
        spare: &Pool,
        closed: &mut impl FnMut(Batch),
    ) -> io::Result<()> {
        while !records.is_empty() {
            let batch = match &mut self.open {
                Some(batch) => batch,
                None => {
                    let mut batch = spare.take()?;
                    batch.align_for(self.closed_end);
                    self.open.insert(batch)
                }
            };
            let (fitting, rest) =
                records.split_at(whole_records_within(records, room_for_records(batch)));
            batch.extend_from_slice(fitting);
            if batch.is_empty() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "bytes to append are not whole records",
                ));
            }
            records = rest;
            if !records.is_empty() {
                self.close(closed);
            }
        }
        Ok(())
    }

    pub(super) fn close(&mut self, closed: &mut impl FnMut(Batch)) {
        let Some(mut batch) = self.open.take() else {
            return;
        };
        if std::mem::take(&mut self.is_padded) {
            padding::fill(&mut batch);
        }
        self.closed_end += batch.len() as u64;
        closed(batch);
    }
}
