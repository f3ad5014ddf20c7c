//! Sees to it that a reader can name every sample of a segment.

use super::Output;
use super::segment::Segment;
use crate::Error;
use crate::delivery::{Chunk, Delivery, Moment};
use perf_data::{Event, Format, SampleType};
use std::mem::{replace, take};
use std::thread;
use std::time::Duration;

impl Output {
    /// Begins a flight recorder's snapshot with the names that its samples need.
    fn name_tasks(&mut self, segment: &mut Segment) -> Result<(), Error> {
        if replace(&mut segment.named, true) {
            return Ok(());
        }
        segment.append(0, &self.opening(), self.shared.now())
    }

    /// The records that a later file or a snapshot begins with.
    pub(super) fn opening(&mut self) -> Vec<u8> {
        // The snapshots in one directory are sorted as one, so each begins the tasks of the others
        // again, and must bring their maps back.
        let snapshots_mix = self.format == Format::Directory && self.config.rotation.is_none();
        let all_maps = snapshots_mix || self.config.synthesis.at_end;
        let records = self.tasks.as_mut().map(|tasks| tasks.open(all_maps));
        self.exec_resets.insert(records.unwrap_or_default())
    }

    /// Begins the list of a new segment's build ids.
    pub(super) fn start_catalog(&mut self, scan: Option<Vec<u8>>) {
        let Some(catalog) = &mut self.catalog else {
            return;
        };
        match (scan, &mut self.tasks) {
            (None, Some(tasks)) => {
                let (records, running) = tasks.list_binaries();
                catalog.start_over(records);
                catalog.sampled(running);
            }
            (scan, _) => catalog.start_over(scan.unwrap_or_default()),
        }
    }

    /// Writes the maps that the segment still owes to the processes of `chunk`.
    pub(super) fn name_chunk(
        &mut self,
        segment: &mut Segment,
        chunk: &mut Chunk,
        sealed: Moment,
    ) -> Result<(), Error> {
        let Some(tasks) = &mut self.tasks else {
            return Ok(());
        };
        let maps = tasks.before_chunk(&self.shared.layouts, chunk, sealed);
        segment.append_any(&maps, sealed)
    }

    /// Follows the tasks in `side_band`, and writes the maps that its forks hand on.
    pub(super) fn follow_tasks(
        &mut self,
        segment: &mut Segment,
        side_band: &[u8],
        sealed: Moment,
    ) -> Result<(), Error> {
        let Some(tasks) = &mut self.tasks else {
            return Ok(());
        };
        if segment.named {
            segment.append_any(&tasks.before_side_band(side_band), sealed)?;
        }
        tasks.observe(&self.shared.layouts, side_band, sealed);
        let lenders = tasks.lenders(side_band);
        if let Some(catalog) = self.catalog.as_mut().filter(|_| !lenders.is_empty()) {
            catalog.sampled(lenders);
        }
        Ok(())
    }

    /// Writes the oldest delivery's side band ahead of its samples, for readers that do not sort
    /// and for a file that is cut short.
    pub(super) fn write_names_first(&mut self, segment: &mut Segment) -> Result<(), Error> {
        let Some(mut delivery) = self.inbox.pop_front() else {
            return Ok(());
        };
        let stream = delivery.claim().first().map(|chunk| chunk.stream);
        if stream.is_some() {
            self.name_tasks(segment)?;
        }
        self.write_side_band(segment, stream.unwrap_or(0), &mut delivery)?;
        self.inbox.push_front(delivery);
        Ok(())
    }

    /// Makes sure that the segment holds the side band of all its samples, before it ends.
    ///
    /// A sample can be drained before the record that names it, which is in another ring. So this
    /// takes the side band ahead of any backlog and, if that is not enough, has every lane make one
    /// more pass after `pause`. The next segment gets the same names from the model.
    pub(super) fn complete_names(
        &mut self,
        segment: &mut Segment,
        pause: Duration,
    ) -> Result<(), Error> {
        let Some(newest) = segment.newest_sample else {
            return Ok(());
        };
        if self.has_side_band_until(newest) {
            return Ok(());
        }
        let mut inbox = take(&mut self.inbox);
        self.write_side_band_ahead(segment, inbox.iter_mut(), newest)?;
        if !self.has_side_band_until(newest) {
            thread::sleep(pause);
            self.shared.wake_lanes();
        }
        while !self.has_side_band_until(newest) {
            let seen = inbox.len();
            if !self.receiver.receive(&mut inbox, None) {
                break;
            }
            self.write_side_band_ahead(segment, inbox.range_mut(seen..), newest)?;
        }
        self.inbox = inbox;
        Ok(())
    }

    /// A killed file ends at its last checkpoint, so that needs the names too. But without times,
    /// names that overtake samples would be taken for theirs.
    pub(super) fn complete_names_for_checkpoint(
        &mut self,
        segment: &mut Segment,
    ) -> Result<(), Error> {
        let has_time = |event: &Event| event.attr.sample_type().contains(SampleType::TIME);
        if self.format == Format::File && self.header.events.iter().all(has_time) {
            self.complete_names(segment, Duration::ZERO)?;
        }
        Ok(())
    }

    /// Goes no further than it must: every later file would open with the names of a whole backlog.
    fn write_side_band_ahead<'a>(
        &mut self,
        segment: &mut Segment,
        deliveries: impl Iterator<Item = &'a mut Delivery>,
        until: Moment,
    ) -> Result<(), Error> {
        for delivery in deliveries {
            if self.has_side_band_until(until) {
                break;
            }
            self.write_side_band(segment, 0, delivery)?;
        }
        Ok(())
    }

    fn has_side_band_until(&self, moment: Moment) -> bool {
        self.reach
            .iter()
            .all(|reach| reach.side_band_until >= moment)
    }
}
