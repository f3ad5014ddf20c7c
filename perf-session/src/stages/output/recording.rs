//! Does what the output decides: puts records into the open segment, and ends it.

use super::chain_survey::ChainSurvey;
use super::cpu_times::CpuTimeRecords;
use super::jitdump::JitdumpWatch;
use super::losses::Losses;
use super::names::SegmentNames;
use super::policy::OutputPolicy;
use super::segment::Segment;
use super::store::{Destinations, Store};
use super::totals::Totals;
use crate::binaries::BuildIdThread;
use crate::error::Error;
use crate::handover::backlog::Dropped;
use crate::handover::chunk::{Chunk, Tally, whole_records_within};
use crate::handover::context::Context;
use crate::handover::item::{Names, Progress};
use crate::handover::requests::Requests;
use crate::handover::time::Moment;
use crate::prelude::Prelude;
use crate::stages::off_cpu::{WaitSamples, Waits};
use crate::stages::worker::compress;
use crate::summary::{Ending, Summary};
use perf_compress::Compressor;
use perf_data::record::FINISHED_ROUND;
use perf_data::{BuildIdEntry, Features};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Under a size limit: for one more checkpoint, round markers, and the time span in the header.
const RESERVE: u64 = 768;

/// The parts that the output is made of, besides its policy and its prelude.
pub(crate) struct Parts {
    pub(crate) batch_len: usize,
    pub(crate) destinations: Destinations,
    /// For side band, and for the last samples that fit a limit.
    pub(crate) compressor: Option<Box<dyn Compressor>>,
    pub(crate) build_ids: Option<BuildIdThread>,
    pub(crate) waits: Option<Waits>,
}

pub(super) struct Recording {
    pub(super) context: Context,
    pub(super) requests: Requests,
    batch_len: usize,
    policy: OutputPolicy,
    store: Store,
    segment: Segment,
    /// The records about earlier tasks, if they were asked to come last.
    tail: Vec<u8>,
    names: SegmentNames,
    losses: Losses,
    cpu_times: CpuTimeRecords,
    chains: ChainSurvey,
    jitdump: JitdumpWatch,
    compressor: Option<Box<dyn Compressor>>,
    waits: Option<Waits>,
    /// What the size limit keeps back for the waits that are open at the end.
    room_for_waits: u64,
    totals: Totals,
}

impl Recording {
    /// Begins the first segment, under a temporary name.
    pub(super) fn begin(
        context: Context,
        policy: OutputPolicy,
        parts: Parts,
        prelude: Prelude,
    ) -> Result<Self, Error> {
        let mut header = prelude.header;
        if let Some(description) = parts.compressor.as_ref().map(|it| it.description()) {
            header
                .features
                .compression(description.level, 1, description.max_inflated_len);
        }
        let losses = Losses::new(&header.events, prelude.read_losses);
        let cpu_times = CpuTimeRecords::new(&header.events);
        let chains = ChainSurvey::new(&header.events);
        let mut jitdump = JitdumpWatch::new(&header.events, prelude.machine.clone());
        let mut requests = Requests::default();
        jitdump.observe(&prelude.task_records, &mut requests);
        let (names, tasks) = SegmentNames::new(
            &policy,
            &header.events,
            prelude.task_records,
            prelude.machine,
            parts.build_ids,
        );
        let mut store = Store::new(
            parts.destinations,
            header,
            prelude.machine_records,
            parts.batch_len,
        );
        let (segment, tail) = begin_segment(&mut store, &policy, tasks, context.now())?;
        let mut recording = Self {
            context,
            requests,
            batch_len: parts.batch_len,
            policy,
            store,
            segment,
            tail,
            names,
            losses,
            cpu_times,
            chains,
            jitdump,
            compressor: parts.compressor,
            waits: parts.waits,
            room_for_waits: 0,
            totals: Totals::default(),
        };
        recording.set_sizes();
        Ok(recording)
    }

    pub(super) fn publish(&mut self) -> Result<(), Error> {
        self.store.publish()
    }

    pub(super) fn begin_next_segment(&mut self) -> Result<(), Error> {
        let mut tasks = self.names.for_next_segment();
        self.cpu_times.put_opening_record(&mut tasks);
        (self.segment, self.tail) =
            begin_segment(&mut self.store, &self.policy, tasks, self.context.now())?;
        self.set_sizes();
        self.publish()
    }

    pub(super) fn segment(&self) -> &Segment {
        &self.segment
    }

    pub(super) fn write_names(&mut self, names: Names) -> Result<(), Error> {
        if names.precede_samples {
            self.describe_tasks()?;
        }
        let layouts = &self.context.layouts;
        let lost = self.losses.observe(layouts, &names.records);
        self.context.gauges.lost.fetch_add(lost, Relaxed);
        if let Some(waits) = &mut self.waits {
            waits.observe_names(&names.records);
        }
        self.jitdump.observe(&names.records, &mut self.requests);
        let side_band = self
            .names
            .for_side_band(layouts, names.records, names.sealed);
        self.segment.append(0, &side_band.deferred, names.sealed)?;
        self.append_from_kernel(names.stream, &side_band.records, names.sealed)?;
        self.write_dropped(names.stream, &names.dropped, names.sealed)
    }

    fn write_dropped(
        &mut self,
        stream: usize,
        dropped: &Dropped,
        sealed: Moment,
    ) -> Result<(), Error> {
        if let Some(waits) = &mut self.waits
            && dropped.since.is_some()
            && self.losses.confirms(dropped)
        {
            waits.observe_dropped(dropped, sealed);
        }
        let lost = self.losses.note_dropped(dropped);
        match self.names.has_task_records() {
            true => self.append_from_kernel(stream, &lost, sealed),
            false => Ok(()),
        }
    }

    /// Begins a flight recorder's snapshot.
    fn describe_tasks(&mut self) -> Result<(), Error> {
        match &self.names.before_samples()[..] {
            [] => Ok(()),
            tasks => self.segment.append(0, tasks, self.context.now()),
        }
    }

    /// Writes all that `chunk` needs before it. From now on, the segment needs its names too.
    pub(super) fn prepare_for(&mut self, chunk: &mut Chunk) -> Result<(), Error> {
        self.describe_tasks()?;
        if let Some(waits) = &mut self.waits {
            waits.observe_switches(std::mem::take(&mut chunk.switches), &mut self.requests);
        }
        self.chains.observe(chunk);
        let deferred = self.names.for_chunk(&self.context.layouts, chunk);
        let contents = &mut self.segment.contents;
        contents.has_chunks = true;
        contents.newest_sample = contents.newest_sample.max(Some(chunk.sealed));
        self.segment.append(0, &deferred, chunk.sealed)
    }

    /// Writes as much of a prepared chunk as fits under the limit.
    pub(super) fn write_chunk(&mut self, chunk: Chunk) -> Result<(), Error> {
        if self.segment.is_full() || chunk.batch.is_empty() {
            return Ok(());
        }
        if chunk.stored().len() > self.segment.room() {
            self.segment.mark_full();
            return self.write_what_fits(chunk.stream, &chunk.batch, chunk.sealed);
        }
        self.count(chunk.tally);
        match chunk.compressed {
            None => self.segment.push(chunk.stream, chunk.batch, chunk.sealed),
            Some(compressed) => {
                self.segment
                    .contents
                    .compression
                    .add(chunk.batch.len(), compressed.len());
                self.segment.append(chunk.stream, &compressed, chunk.sealed)
            }
        }
    }

    /// Marks the segment as full unless all of the samples fit.
    fn write_what_fits(
        &mut self,
        stream: usize,
        mut rest: &[u8],
        sealed: Moment,
    ) -> Result<(), Error> {
        while !rest.is_empty() {
            // A piece is sized for the worst case, so with compression several fit.
            let room = self.segment.room().min(self.batch_len);
            let growth = self
                .compressor
                .as_ref()
                .map_or(0, |it| it.bound(room).saturating_sub(room));
            let (piece, after) =
                rest.split_at(whole_records_within(rest, room.saturating_sub(growth)));
            if piece.is_empty() {
                self.segment.mark_full();
                break;
            }
            self.append_from_kernel(stream, piece, sealed)?;
            self.count(Tally::of(&self.context.layouts, piece));
            rest = after;
        }
        Ok(())
    }

    /// Lets the waits take a `step`, and writes the samples that come of it. Under a size limit,
    /// `room_to_keep` then says how much they must leave.
    fn write_waits(
        &mut self,
        step: impl FnOnce(&mut Waits, &mut Requests),
        room_to_keep: fn(&Waits) -> u64,
    ) -> Result<(), Error> {
        let Some(waits) = &mut self.waits else {
            return Ok(());
        };
        step(waits, &mut self.requests);
        if self.policy.max_bytes.is_some() {
            let limit = &mut self.segment.sizes.limit;
            *limit += self.room_for_waits;
            self.room_for_waits = room_to_keep(waits).min(*limit);
            *limit -= self.room_for_waits;
        }
        let Some(WaitSamples { records, pids }) = waits.take_samples() else {
            return Ok(());
        };
        let newest = Tally::of(&self.context.layouts, &records)
            .span()
            .map(|(_, last)| last);
        let now = self.context.now();
        let deferred = self.names.for_samples(pids, newest, now);
        self.segment.append(0, &deferred, now)?;
        self.chains.count_reaches(&records);
        self.write_what_fits(0, &records, now)
    }

    fn count(&mut self, tally: Tally) {
        self.segment.contents.tally.add(tally);
        self.context
            .gauges
            .samples
            .fetch_add(tally.samples, Relaxed);
    }

    /// Compresses the kernel's `records` if need be, and appends them.
    fn append_from_kernel(
        &mut self,
        stream: usize,
        records: &[u8],
        sealed: Moment,
    ) -> Result<(), Error> {
        let Some(compressor) = self.compressor.as_mut().filter(|_| !records.is_empty()) else {
            return self.segment.append(stream, records, sealed);
        };
        let compressed = compress(&mut **compressor, records)?;
        self.segment
            .contents
            .compression
            .add(records.len(), compressed.len());
        self.segment.append(stream, &compressed, sealed)
    }

    /// Ends a delivery with its losses and a round marker. Returns whether it has brought the
    /// segment to the size for rotation.
    pub(super) fn advance(&mut self, progress: &Progress) -> Result<bool, Error> {
        self.write_dropped(0, &progress.dropped, progress.sealed)?;
        self.write_waits(
            |waits, requests| waits.advance(progress.until, requests),
            Waits::cut_len,
        )?;
        let marked_round = self.segment.mark_round(progress.until)?;
        self.names
            .advance(progress, marked_round, &self.context, &mut self.requests);
        self.segment.close_batches();
        if progress.starved && progress.is_last_pass {
            self.store.flush(&mut self.segment)?;
        } else if progress.starved && !self.store.is_flushing() {
            self.store.begin_flush(&mut self.segment)?;
        }
        Ok(self.segment.has_just_filled())
    }

    /// Ends a snapshot within the segment.
    pub(super) fn end_snapshot(&mut self) -> Result<(), Error> {
        let took_samples = self.segment.contents.newest_sample.take().is_some();
        if took_samples && self.policy.markers_after_snapshot {
            // Two markers make a reader deliver all that it has.
            self.segment
                .append(0, &[FINISHED_ROUND; 2].concat(), self.context.now())?;
        }
        self.names.snapshot_has_ended();
        Ok(())
    }

    pub(super) fn is_lost(&self) -> bool {
        self.store.is_lost()
    }

    /// Hands the batches that are ready to the writers. It fails if they, or the build ids, have.
    pub(super) fn hand_over(&mut self) -> Result<(), Error> {
        let bytes = self.totals.bytes() + self.segment.len();
        self.context.gauges.bytes.store(bytes, Relaxed);
        self.store.write(&mut self.segment)
    }

    /// For when nothing more is about to come.
    pub(super) fn pause(&mut self) -> Result<(), Error> {
        self.segment.close_batches();
        self.hand_over()?;
        self.store.start_writers();
        self.check_build_ids()
    }

    fn check_build_ids(&self) -> Result<(), Error> {
        self.names
            .build_ids()
            .and_then(BuildIdThread::failure)
            .map_or(Ok(()), Err)
    }

    /// Begins a checkpoint. With `waits`, or where nothing has to be flushed first, it can be
    /// [committed](Self::commit_checkpoint) at once.
    pub(super) fn begin_checkpoint(&mut self, waits: bool) -> Result<(), Error> {
        self.check_build_ids()?;
        self.write_waits(|waits, _| waits.close_sums(), Waits::cut_len)?;
        // Ids that are still being read get a checkpoint too, even if no record follows.
        self.segment
            .set_dirty(self.build_ids_take_longer_than(Duration::ZERO));
        match (self.policy.checkpoint_is_a_record, waits) {
            (true, _) => Ok(()),
            (false, true) => self.store.flush(&mut self.segment),
            (false, false) => self.store.begin_flush(&mut self.segment),
        }
    }

    pub(super) fn is_flushing(&self) -> bool {
        self.store.is_flushing()
    }

    pub(super) fn commit_checkpoint(&mut self) -> Result<(), Error> {
        let known = self.names.build_ids().map(BuildIdThread::known_entries);
        let build_ids = known.unwrap_or_default();
        self.set_limit(&build_ids);
        self.store.checkpoint(&mut self.segment, &build_ids)?;
        // The head of a directory may have grown.
        self.set_limit(&build_ids);
        Ok(())
    }

    pub(super) fn build_ids_take_longer_than(&self, patience: Duration) -> bool {
        self.names
            .build_ids()
            .is_some_and(|thread| !thread.catches_up_within(patience))
    }

    fn set_sizes(&mut self) {
        if let Some(size) = self.policy.rotation.and_then(|rotation| rotation.bytes) {
            self.segment.sizes.rotate_at =
                size.saturating_sub(self.overhead(&[]) + self.tail.len() as u64);
        }
        self.set_limit(&[]);
    }

    /// Makes the limit exact, for which it waits for the build ids.
    pub(super) fn settle_limit(&mut self) {
        self.set_limit(&self.all_build_ids());
    }

    fn set_limit(&mut self, build_ids: &[BuildIdEntry]) {
        if let Some(max) = self.policy.max_bytes {
            let closing = self.tail.len() as u64
                + self.losses.closing_len()
                + self.cpu_times.closing_len()
                + RESERVE;
            let limit = max.saturating_sub(self.overhead(build_ids) + closing);
            self.room_for_waits = self.waits.as_ref().map_or(0, Waits::cut_len).min(limit);
            self.segment.sizes.limit = limit - self.room_for_waits;
        }
    }

    fn all_build_ids(&self) -> Vec<BuildIdEntry> {
        self.names
            .build_ids()
            .map(BuildIdThread::entries)
            .unwrap_or_default()
    }

    fn overhead(&self, build_ids: &[BuildIdEntry]) -> u64 {
        self.store.overhead(&self.late_features(build_ids))
    }

    /// The features that are known only at the end.
    fn late_features(&self, build_ids: &[BuildIdEntry]) -> Features {
        let (mut late, contents) = (Features::default(), &self.segment.contents);
        if !build_ids.is_empty() {
            late.build_ids(build_ids);
        }
        if let Some((first, last)) = contents.tally.span() {
            late.sample_time(first, last);
        }
        if let Some(description) = self.compressor.as_ref().map(|it| it.description()) {
            let ratio = contents.compression.ratio().round() as u32;
            late.compression(description.level, ratio, description.max_inflated_len);
        }
        late
    }

    /// Leaves a conventional recording of all that could be written. Returns where it is, unless
    /// someone has deleted it.
    pub(super) fn finish_segment(
        &mut self,
        is_last: bool,
    ) -> Result<Option<std::path::PathBuf>, Error> {
        let waits_written = self.write_waits(|waits, _| waits.cut(), |_| 0);
        let mut closing = std::mem::take(&mut self.tail);
        closing.extend(
            self.losses
                .closing_records(is_last, &self.context.gauges.causes),
        );
        closing.extend(
            self.cpu_times
                .closing_records(self.context.gauges.cpu_times()),
        );
        let (ends, failure) = self.store.close_streams(&mut self.segment, &closing);
        let mut build_ids = self.all_build_ids();
        // Binaries that were mapped after the last sample must not pass the limit.
        let room = self
            .policy
            .max_bytes
            .map(|max| max.saturating_sub(self.segment.len()));
        while room.is_some_and(|room| self.overhead(&build_ids) > room) && build_ids.pop().is_some()
        {
        }
        let finished = self.store.finish(&ends, &self.late_features(&build_ids));
        let saved = self.totals.add(
            &self.segment.contents,
            finished,
            is_last,
            &mut self.requests,
        );
        failure.map_or(waits_written.and(saved), |cause| Err(Error::Write(cause)))
    }

    /// Finishes the open segment, if there is one, and sums up.
    pub(super) fn end(mut self, mut ending: Result<Ending, Error>) -> (Summary, Requests) {
        if self.store.is_open() {
            let finished = self.finish_segment(true);
            ending = ending.and_then(|ending| finished.map(|_| ending));
        }
        let warnings = self.names.build_ids().map(BuildIdThread::warnings);
        warnings
            .into_iter()
            .flatten()
            .for_each(|text| self.requests.warn(text));
        let ending = ending.and_then(|ending| self.check_build_ids().map(|()| ending));
        let mut summary = self.totals.into_summary(ending, self.compressor.is_some());
        (summary.stacks.user_chains, summary.stacks.short_user_chains) =
            (self.chains.chains, self.chains.short_chains);
        summary.stacks.reaches = self.chains.reaches;
        summary.off_cpu = self.waits.as_ref().map(Waits::totals);
        summary.effort.slowest_submit = self.store.slowest_submit;
        self.losses
            .summarize(&self.context.gauges.causes, &mut summary);
        (summary, self.requests)
    }
}

/// Also returns what of `tasks` is to come last.
fn begin_segment(
    store: &mut Store,
    policy: &OutputPolicy,
    tasks: Vec<u8>,
    now: Moment,
) -> Result<(Segment, Vec<u8>), Error> {
    Ok(match policy.tasks_at_end {
        true => (store.begin(policy, &[], now)?, tasks),
        false => (store.begin(policy, &tasks, now)?, Vec::new()),
    })
}
