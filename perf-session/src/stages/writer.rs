//! A writer: gets batches into some of a recording's files. It knows nothing of what they mean.

use crate::system::panics::GuardedWriter;
use perf_aio::{AsyncWriter, Batch};
use perf_data::StreamEnd;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

/// How far before a failure a known record boundary must lie for the file to be mended.
const MENDING_ROOM: u64 = 128 << 10;

/// What is to be done with one stream.
pub(crate) enum Order {
    /// The stream now goes to this writer, at this position.
    Open(Box<dyn AsyncWriter>, u64),
    /// Whole records.
    Write(Batch),
    Flush,
    Close,
}

pub(crate) enum Report {
    /// Given once for a file; its later orders fail in silence.
    Failed(io::Error),
    /// A flush is over, unless it failed for the first time.
    Flushed,
    Closed(Closed),
}

pub(crate) struct Closed {
    pub(crate) stream: usize,
    pub(crate) end: StreamEnd,
    /// Why the file is shorter than what it was given.
    pub(crate) failure: Option<io::Error>,
    pub(crate) slowest_submit: Duration,
}

/// The output's way to the writers, wherever they run. Each stream's orders are obeyed in order.
pub(crate) trait Writers: Send {
    /// It waits if the writers have too much to do already.
    fn send(&mut self, stream: usize, order: Order);

    /// Makes sure that what was sent is under way.
    fn start(&mut self) {}

    /// Waits until all orders are obeyed.
    fn wait(&mut self) {}

    fn next_report(&mut self) -> Option<Report>;
}

#[derive(Default)]
pub(crate) struct Writer {
    files: FxHashMap<usize, File>,
    reports: VecDeque<Report>,
}

/// A lone writer does each thing at once, on the caller's thread.
impl Writers for Writer {
    fn send(&mut self, stream: usize, order: Order) {
        let report = match order {
            Order::Open(writer, offset) => {
                self.files.insert(stream, File::new(writer, offset));
                None
            }
            Order::Write(batch) => self.attempt(stream, |file| file.write(batch)),
            Order::Flush => {
                let failure = self.attempt(stream, |file| file.writer.flush());
                failure.or(Some(Report::Flushed))
            }
            Order::Close => self
                .files
                .remove(&stream)
                .map(|file| Report::Closed(file.close(stream))),
        };
        self.reports.extend(report);
    }

    fn next_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }
}

impl Writer {
    fn attempt(
        &mut self,
        stream: usize,
        step: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Option<Report> {
        let file = self
            .files
            .get_mut(&stream)
            .filter(|file| !file.has_failed)?;
        let cause = step(file).err()?;
        file.has_failed = true;
        Some(Report::Failed(cause))
    }
}

struct File {
    writer: GuardedWriter,
    /// The end of what the writer has been given.
    submitted: u64,
    /// Where the batches near and after the written prefix begin.
    boundaries: VecDeque<u64>,
    has_failed: bool,
    slowest_submit: Duration,
}

impl File {
    fn new(writer: Box<dyn AsyncWriter>, offset: u64) -> Self {
        Self {
            writer: GuardedWriter::new(writer),
            submitted: offset,
            boundaries: [offset].into(),
            has_failed: false,
            slowest_submit: Duration::ZERO,
        }
    }

    fn write(&mut self, batch: Batch) -> io::Result<()> {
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

    fn close(mut self, stream: usize) -> Closed {
        let failure = self.writer.finish().err();
        self.forget_old_boundaries();
        Closed {
            stream,
            end: match failure.is_some() || self.has_failed {
                true => StreamEnd::torn(self.boundaries[0], self.writer.written()),
                false => StreamEnd::whole(self.submitted),
            },
            failure,
            slowest_submit: self.slowest_submit,
        }
    }
}

#[cfg(test)]
mod tests;
