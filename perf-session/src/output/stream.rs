//! One file's worth of records, on their way into an `AsyncWriter`.

use crate::delivery::whole_records_within;
use crate::padding;
use crate::panics::GuardedWriter;
use perf_aio::{AsyncWriter, Batch, Pool};
use perf_data::StreamEnd;
use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

/// How far before a failure a known record boundary must lie for the file to be mended.
const MENDING_ROOM: u64 = 128 << 10;

pub(super) struct Stream {
    writer: GuardedWriter,
    /// The last batch, kept back so that small records after it cost no write of their own.
    open: Option<Batch>,
    /// The end of what the writer has been given.
    submitted: u64,
    /// Where the batches near and after the written prefix begin.
    boundaries: VecDeque<u64>,
    pub(super) slowest_submit: Duration,
}

impl Stream {
    pub(super) fn new(writer: Box<dyn AsyncWriter>, offset: u64) -> Self {
        Self {
            writer: GuardedWriter::new(writer),
            open: None,
            submitted: offset,
            boundaries: [offset].into(),
            slowest_submit: Duration::ZERO,
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.submitted + self.open.as_ref().map_or(0, |batch| batch.len() as u64)
    }

    /// Appends a batch of whole records without copying it.
    pub(super) fn push(&mut self, batch: Batch) -> io::Result<()> {
        self.submit()?;
        self.open = Some(batch);
        Ok(())
    }

    /// Appends a lane's batch as one write of whole blocks.
    pub(super) fn push_padded(&mut self, mut batch: Batch, spare: &Pool) -> io::Result<()> {
        self.append(&padding::after(self.end()), spare)?;
        batch.extend_from_slice(&padding::after(batch.len() as u64));
        self.push(batch)?;
        self.submit()
    }

    /// Appends a copy of whole records. No batch ends inside one, so neither does a killed file.
    pub(super) fn append(&mut self, mut records: &[u8], spare: &Pool) -> io::Result<()> {
        while !records.is_empty() {
            let batch = match &mut self.open {
                Some(batch) => batch,
                None => {
                    let mut batch = spare.take()?;
                    batch.align_for(self.submitted);
                    self.open.insert(batch)
                }
            };
            let (fitting, rest) = records.split_at(whole_records_within(records, batch.room()));
            batch.extend_from_slice(fitting);
            if batch.is_empty() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "bytes to append are not whole records",
                ));
            }
            records = rest;
            if !records.is_empty() {
                self.submit()?;
            }
        }
        Ok(())
    }

    pub(super) fn submit(&mut self) -> io::Result<()> {
        let Some(batch) = self.open.take() else {
            return Ok(());
        };
        self.submitted += batch.len() as u64;
        self.boundaries.push_back(self.submitted);
        let began = Instant::now();
        self.writer.submit(batch)?;
        self.slowest_submit = self.slowest_submit.max(began.elapsed());
        self.forget_old_boundaries();
        Ok(())
    }

    fn forget_old_boundaries(&mut self) {
        let written = self.writer.written();
        while self
            .boundaries
            .get(1)
            .is_some_and(|next| next + MENDING_ROOM <= written)
        {
            self.boundaries.pop_front();
        }
    }

    /// Waits until everything is in the file.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.submit()?;
        self.writer.flush()
    }

    /// Says where the stream ends, and why if that is short of what it was given.
    pub(super) fn finish(&mut self) -> (StreamEnd, io::Result<()>) {
        let submitted = self.submit();
        match submitted.and(self.writer.finish()) {
            Ok(()) => (StreamEnd::whole(self.submitted), Ok(())),
            Err(cause) => {
                self.forget_old_boundaries();
                (
                    StreamEnd::torn(self.boundaries[0], self.writer.written()),
                    Err(cause),
                )
            }
        }
    }
}
