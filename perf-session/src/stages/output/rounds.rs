//! When a FINISHED_ROUND marker may be written.
//!
//! At a marker, a reader delivers all records up to the newest that it had seen at the marker
//! before. So between two markers every lane must have delivered everything older than the newest
//! record before the first of them. This holds for one lane as for many.

use crate::durations::PUBLISHING_DELAY;
use crate::handover::time::{Moment, Watermark};

pub(super) struct Rounds {
    newest: Moment,
    newest_at_last_marker: Moment,
    markers_per_record: u8,
    owed: u8,
}

impl Rounds {
    /// A live reader needs two markers to deliver a record; a file's reader, one. With none, a
    /// reader sorts everything at the end.
    pub(super) fn new(markers_per_record: u8, now: Moment) -> Self {
        Self {
            newest: now,
            newest_at_last_marker: now,
            markers_per_record,
            owed: 0,
        }
    }

    pub(super) fn wrote(&mut self, sealed: Moment) {
        self.newest = self.newest.max(sealed);
        self.owed = self.markers_per_record;
    }

    /// Whether to write a marker, now that all up to `complete_until` is written.
    pub(super) fn take_marker(&mut self, complete_until: Watermark) -> bool {
        let due = self.owed > 0
            && complete_until > Watermark::Until(self.newest_at_last_marker + PUBLISHING_DELAY);
        if due {
            self.owed -= 1;
            self.newest_at_last_marker = self.newest;
        }
        due
    }
}
