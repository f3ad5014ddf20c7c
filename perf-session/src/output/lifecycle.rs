//! A segment's begin, checkpoints and finish. Rotation, snapshots and the exit all come here.

use super::rounds::Rounds;
use super::segment::Segment;
use super::stream::Stream;
use super::{Output, Overwriting};
use crate::binaries::Catalog;
use crate::{Error, Notice};
use perf_aio::Destination;
use perf_data::{BuildIdEntry, Encoder, Escaped, Features, Format};
use std::time::Duration;

impl Output {
    /// The first segment begins with what a `scan` found; later ones ask the model.
    pub(super) fn begin_segment(&mut self, scan: Option<Vec<u8>>) -> Result<Segment, Error> {
        let named = self.overwriting != Overwriting::All;
        let at_end = self.config.synthesis.at_end;
        let tasks = match &scan {
            Some(scan) => self.exec_resets.insert(scan.clone()),
            None if named => self.opening(),
            None => Vec::new(),
        };
        let mut prelude = self.machine_records.clone();
        if named && !at_end {
            prelude.extend_from_slice(&tasks);
        }
        Encoder::new(&self.header.events[0].attr).finished_init(&mut prelude);

        // Only a file has a checkpoint that says where to stop reading, and a limit is on the length.
        let exact_length = self.format != Format::File || self.config.max_bytes.is_some();
        let mut streams = Vec::new();
        for stream in
            self.backend
                .data
                .begin(&self.header, &prelude, self.shared.stream_ends.len())?
        {
            let destination = Destination::new(stream.file, stream.offset)
                .exact_length(exact_length)
                .spill_to_cache(true);
            streams.push(Stream::new(
                (self.backend.open_writer)(destination).map_err(Error::Write)?,
                stream.offset,
            ));
        }
        let markers = match self.format {
            // Old samples, or their names, are still to come: a reader has to sort all at once.
            _ if at_end || self.overwriting != Overwriting::None => 0,
            Format::File => 1,
            Format::Pipe => 2,
            _ => 0,
        };
        let now = self.shared.now();
        let mut segment = Segment::new(streams, self.spare.clone(), Rounds::new(markers, now), now);
        segment.named = named;
        segment.pads_batches = self.shared.pads_batches;
        if named && at_end {
            segment.tail = tasks;
        }
        self.start_catalog(scan);
        self.set_ripe_len(&mut segment);
        self.set_limit(&mut segment, &[]);
        self.submit(&mut segment)?;
        Ok(segment)
    }

    pub(super) fn checkpoint(&mut self, segment: &mut Segment) -> Result<(), Error> {
        (segment.dirty, segment.last_checkpoint) = (false, self.shared.now());
        if self.format != Format::File {
            segment.flush()?;
        }
        // Ids that are still being read get a checkpoint too, even if no record follows.
        segment.dirty = self.build_ids_take_longer_than(Duration::ZERO);
        let known = self.catalog.as_ref().map(Catalog::known_entries);
        let build_ids = known.unwrap_or_default();
        self.set_limit(segment, &build_ids);
        let room = segment.room() as u64;
        let stream = &mut segment.streams[0];
        self.backend
            .data
            .checkpoint_with_build_ids(&build_ids, room, &mut |records| {
                stream.append(records, &self.spare)?;
                stream.flush()?;
                Ok(stream.end())
            })?;
        // The head of a directory may have grown.
        self.set_limit(segment, &build_ids);
        Ok(())
    }

    fn build_ids_take_longer_than(&self, patience: Duration) -> bool {
        let slow = |catalog: &Catalog| !catalog.catches_up_within(patience);
        self.catalog.as_ref().is_some_and(slow)
    }

    /// Finishing waits for the build ids, which a slow file system can take seconds to give.
    /// A kill meanwhile should not hide the last samples.
    pub(super) fn checkpoint_if_build_ids_are_slow(
        &mut self,
        segment: &mut Segment,
    ) -> Result<(), Error> {
        if self.checkpoint_due(segment).is_some()
            && self.build_ids_take_longer_than(Duration::from_millis(100))
        {
            self.checkpoint(segment)?;
        }
        Ok(())
    }

    /// Leaves a conventional recording of all that could be written.
    pub(super) fn finish_segment(
        &mut self,
        mut segment: Segment,
        is_last: bool,
    ) -> Result<(), Error> {
        let mut closing = std::mem::take(&mut segment.tail);
        closing.extend(self.losses.closing_records());
        let mut result = segment.append_reserved(0, &closing);
        let mut ends = Vec::new();
        for stream in &mut segment.streams {
            let (end, outcome) = stream.finish();
            ends.push(end);
            result = result.and(outcome.map_err(Error::Write));
            self.summary.slowest_submit = self.summary.slowest_submit.max(stream.slowest_submit);
        }
        let late = self.late_features(&segment, &self.build_ids_that_fit(&segment));
        segment.streams.clear();
        let mut finished = match self.backend.data.finish(&ends, &late) {
            Ok(finished) => finished,
            Err(error) => {
                self.add_to_summary(&segment);
                return result.and(Err(error.into()));
            }
        };
        for warning in finished.warnings.drain(..) {
            self.tell(Notice::Warning(warning));
        }
        self.summary.last_file_deleted = finished.fate.is_lost();
        if let Some(cause) = finished.failure.take_if(|_| finished.fate.is_lost()) {
            let samples = segment.tally.samples;
            self.summary.deleted_samples += samples;
            if is_last && self.summary.files == 0 {
                return result.and(Err(Error::Write(cause)));
            }
            self.tell(Notice::Warning(format!(
                "{} was {cause}; its {samples} samples are not counted",
                Escaped::path(&finished.path)
            )));
            return result;
        }
        self.add_to_summary(&segment);
        self.summary.files += 1;
        self.summary.bytes += finished.bytes;
        self.summary.path = finished.path;
        result.and(
            finished
                .failure
                .map_or(Ok(()), |cause| Err(Error::Write(cause))),
        )
    }

    /// The features that are known only at the end.
    pub(super) fn late_features(&self, segment: &Segment, build_ids: &[BuildIdEntry]) -> Features {
        let mut late = Features::default();
        if !build_ids.is_empty() {
            late.build_ids(build_ids);
        }
        if let Some((first, last)) = segment.tally.span() {
            late.sample_time(first, last);
        }
        if let Some(description) = self
            .compressors
            .as_ref()
            .map(|compressors| compressors.description())
        {
            late.compression(
                description.level,
                segment.compression.ratio().round() as u32,
                description.max_inflated_len,
            );
        }
        late
    }

    fn add_to_summary(&mut self, segment: &Segment) {
        let summary = &mut self.summary;
        summary.samples += segment.tally.samples;
        summary.stacks += segment.tally.stacks;
        summary.stacks_cut_short += segment.tally.stacks_cut_short;
        if self.compressors.is_some() {
            let compression = summary.compression.get_or_insert_default();
            compression.original += segment.compression.original;
            compression.compressed += segment.compression.compressed;
        }
    }
}
