//! Where segments go: it begins their files, feeds the writers, and makes checkpoints and ends.

use super::policy::OutputPolicy;
use super::segment::Segment;
use crate::backend::OpenWriter;
use crate::error::Error;
use crate::handover::time::Moment;
use crate::stages::writer::{Order, Report, Writers};
use perf_aio::{Destination, Pool};
use perf_data::{BuildIdEntry, DataWriter, Encoder, Features, Finished, Header, StreamEnd};
use std::io;
use std::time::Duration;

/// How much memory for small writes is kept from one checkpoint to the next.
const SPARE_KEPT: usize = 4 << 20;

/// The parts that a [`Store`] is made of.
pub(crate) struct Destinations {
    // They must be gone before the `DataWriter` undoes an unpublished recording.
    pub(crate) writers: Box<dyn Writers>,
    pub(crate) data: Box<dyn DataWriter>,
    pub(crate) open_writer: Box<OpenWriter>,
    pub(crate) streams: usize,
}

pub(super) struct Store {
    to: Destinations,
    header: Header,
    /// The records that open every segment.
    machine_records: Vec<u8>,
    spare: Pool,
    is_open: bool,
    flushes_under_way: usize,
    pub(super) slowest_submit: Duration,
}

impl Store {
    pub(super) fn new(
        to: Destinations,
        header: Header,
        machine_records: Vec<u8>,
        batch_len: usize,
    ) -> Self {
        Self {
            to,
            header,
            machine_records,
            spare: Pool::new(batch_len, usize::MAX),
            is_open: false,
            flushes_under_way: 0,
            slowest_submit: Duration::ZERO,
        }
    }

    /// Begins a segment under a temporary name, with `tasks` among its first records.
    pub(super) fn begin(
        &mut self,
        policy: &OutputPolicy,
        tasks: &[u8],
        now: Moment,
    ) -> Result<Segment, Error> {
        let mut prelude = [&self.machine_records, tasks].concat();
        Encoder::new(&self.header.events[0].attr).finished_init(&mut prelude);
        let (mut writers, mut offsets) = (Vec::new(), Vec::new());
        for stream in self
            .to
            .data
            .begin(&self.header, &prelude, self.to.streams)?
        {
            let destination = Destination::new(stream.file, stream.offset)
                .exact_length(policy.exact_length)
                .spill_to_cache(true);
            writers.push((self.to.open_writer)(destination).map_err(Error::Write)?);
            offsets.push(stream.offset);
        }
        self.to.streams = writers.len();
        for (stream, (writer, &offset)) in writers.into_iter().zip(&offsets).enumerate() {
            self.to.writers.send(stream, Order::Open(writer, offset));
        }
        self.is_open = true;
        Ok(Segment::new(&offsets, policy, self.spare.clone(), now))
    }

    /// Moves the segment to its place, and an older recording out of it.
    pub(super) fn publish(&mut self) -> Result<(), Error> {
        Ok(self.to.data.publish()?)
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether someone has deleted the open segment.
    pub(super) fn is_lost(&self) -> bool {
        self.to.data.is_lost()
    }

    /// What the finished segment will take besides its streams.
    pub(super) fn overhead(&self, late: &Features) -> u64 {
        self.to.data.overhead(late)
    }

    /// Hands the batches that are ready to the writers. It fails if any write has.
    pub(super) fn write(&mut self, segment: &mut Segment) -> Result<(), Error> {
        send_batches(&mut *self.to.writers, segment);
        read_reports(&mut *self.to.writers, &mut self.flushes_under_way).map_err(Error::Write)
    }

    pub(super) fn start_writers(&mut self) {
        self.to.writers.start();
    }

    pub(super) fn begin_flush(&mut self, segment: &mut Segment) -> Result<(), Error> {
        segment.close_batches();
        send_batches(&mut *self.to.writers, segment);
        (0..self.to.streams).for_each(|stream| self.to.writers.send(stream, Order::Flush));
        self.flushes_under_way += self.to.streams;
        self.write(segment)
    }

    pub(super) fn is_flushing(&self) -> bool {
        self.flushes_under_way > 0
    }

    /// Waits until everything is in the files.
    pub(super) fn flush(&mut self, segment: &mut Segment) -> Result<(), Error> {
        self.begin_flush(segment)?;
        self.to.writers.wait();
        self.write(segment)
    }

    /// Makes what is flushed survive a kill. Where a checkpoint is a record, it does the flushing.
    pub(super) fn checkpoint(
        &mut self,
        segment: &mut Segment,
        build_ids: &[BuildIdEntry],
    ) -> Result<(), Error> {
        let (writers, flushes) = (&mut *self.to.writers, &mut self.flushes_under_way);
        let room = segment.room() as u64;
        let mut append = |records: &[u8]| {
            let end = segment.append_last(records)?;
            segment.close_batches();
            send_batches(writers, segment);
            writers.send(0, Order::Flush);
            *flushes += 1;
            writers.wait();
            read_reports(writers, flushes).map(|()| end)
        };
        self.to
            .data
            .checkpoint_with_build_ids(build_ids, room, &mut append)?;
        self.spare.shrink(SPARE_KEPT);
        Ok(())
    }

    /// Ends the streams, with `closing` as the last records. Says how far each got, and why if
    /// that is short.
    pub(super) fn close_streams(
        &mut self,
        segment: &mut Segment,
        closing: &[u8],
    ) -> (Vec<StreamEnd>, Option<io::Error>) {
        self.is_open = false;
        let mut failure = segment.append_last(closing).err();
        segment.close_batches();
        let writers = &mut *self.to.writers;
        send_batches(writers, segment);
        (0..self.to.streams).for_each(|stream| writers.send(stream, Order::Close));
        writers.wait();
        let mut ends = vec![StreamEnd::torn(0, 0); self.to.streams];
        while let Some(report) = writers.next_report() {
            match report {
                Report::Failed(cause) => failure = failure.or(Some(cause)),
                Report::Flushed => {}
                Report::Closed(closed) => {
                    ends[closed.stream] = closed.end;
                    failure = failure.or(closed.failure);
                    self.slowest_submit = self.slowest_submit.max(closed.slowest_submit);
                }
            }
        }
        self.flushes_under_way = 0;
        (ends, failure)
    }

    /// Leaves a conventional recording of all that could be written.
    pub(super) fn finish(
        &mut self,
        ends: &[StreamEnd],
        late: &Features,
    ) -> Result<Finished, Error> {
        Ok(self.to.data.finish(ends, late)?)
    }
}

fn send_batches(writers: &mut dyn Writers, segment: &mut Segment) {
    for (stream, batch) in segment.take_batches() {
        writers.send(stream, Order::Write(batch));
    }
}

fn read_reports(writers: &mut dyn Writers, flushes_under_way: &mut usize) -> io::Result<()> {
    while let Some(report) = writers.next_report() {
        match report {
            Report::Failed(cause) => return Err(cause),
            Report::Flushed => *flushes_under_way -= 1,
            Report::Closed(_) => {}
        }
    }
    Ok(())
}
