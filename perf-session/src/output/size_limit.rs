//! The sizes that end a file: the one for rotation, and the greatest, which it must stay under.

use super::Output;
use super::segment::Segment;
use crate::Error;
use crate::binaries::Catalog;
use crate::delivery::{Chunk, Moment, Tally, whole_records_within};
use perf_data::BuildIdEntry;
use std::time::Duration;

/// For one more checkpoint, round markers, and the time span in the header.
const RESERVE: u64 = 768;

/// Further than this from the limit, the build ids' size is not worth waiting for.
const NEAR: usize = 4 << 20;

/// Near the limit each batch asks for another pass, which can bring another batch. Without a pause
/// the two would chase each other, and fill the file with the recorder's own wake-ups.
const PACE: Duration = Duration::from_millis(20);

impl Output {
    fn build_ids(&self) -> Vec<BuildIdEntry> {
        self.catalog
            .as_ref()
            .map(Catalog::entries)
            .unwrap_or_default()
    }

    fn overhead(&self, segment: &Segment, build_ids: &[BuildIdEntry]) -> u64 {
        self.backend
            .data
            .overhead(&self.late_features(segment, build_ids))
    }

    /// Notes how long the streams of a new segment are when it has the size for rotation.
    pub(super) fn set_ripe_len(&self, segment: &mut Segment) {
        if let Some(size) = self.config.rotation.and_then(|rotation| rotation.bytes) {
            let besides = self.overhead(segment, &[]) + segment.tail.len() as u64;
            segment.ripe_len = size.saturating_sub(besides);
        }
    }

    /// Whether a chunk of `len` bytes belongs in the next file. A file may pass its size by a
    /// batch, of which an eighth is left for the names and build ids that come with the chunk.
    pub(super) fn ends_before(&self, segment: &Segment, len: usize) -> bool {
        let allowance = self.spare.batch_len() as u64 / 8 * 7;
        let too_far = segment.len() + len as u64 > segment.ripe_len.saturating_add(allowance);
        segment.has_chunks && (segment.is_ripe() || too_far)
    }

    pub(super) fn set_limit(&self, segment: &mut Segment, build_ids: &[BuildIdEntry]) {
        let Some(max) = self.config.max_bytes else {
            return;
        };
        let closing = segment.tail.len() as u64 + self.losses.closing_len() + RESERVE;
        segment.limit = max.saturating_sub(self.overhead(segment, build_ids) + closing);
    }

    /// Whether `len` more bytes fit. If not, the file is about to end, so its last names go first.
    pub(super) fn make_room(&mut self, segment: &mut Segment, len: usize) -> Result<bool, Error> {
        if segment.room() >= len + NEAR {
            return Ok(true);
        }
        self.complete_names(segment, PACE)?;
        self.set_limit(segment, &self.build_ids());
        Ok(!segment.full && segment.room() >= len)
    }

    pub(super) fn write_what_fits(
        &mut self,
        segment: &mut Segment,
        chunk: &Chunk,
        sealed: Moment,
    ) -> Result<(), Error> {
        let mut rest = &chunk.batch[..];
        while !segment.full {
            // A piece is sized for the worst case, so with compression several fit.
            let room = segment.room();
            let growth = self.compressors.as_ref().map_or(0, |compressors| {
                compressors.bound(room).saturating_sub(room)
            });
            let (piece, after) =
                rest.split_at(whole_records_within(rest, room.saturating_sub(growth)));
            if piece.is_empty() {
                break;
            }
            self.write_records(segment, chunk.stream, piece, sealed)?;
            self.count(segment, Tally::of(&self.shared.layouts, piece));
            rest = after;
        }
        segment.full = true;
        Ok(())
    }

    /// All build ids, unless binaries that were mapped after the last sample would pass the limit.
    pub(super) fn build_ids_that_fit(&self, segment: &Segment) -> Vec<BuildIdEntry> {
        let mut entries = self.build_ids();
        let room = self
            .config
            .max_bytes
            .map(|max| max.saturating_sub(segment.len()));
        while room.is_some_and(|room| self.overhead(segment, &entries) > room)
            && entries.pop().is_some()
        {}
        entries
    }
}
