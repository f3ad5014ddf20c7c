//! Whether a recording's round markers tell the truth.

use perf_data::record::{Kind, Record};

/// No record may be older than the newest before the last marker but one. samply drops one that is.
#[derive(Default)]
pub(super) struct RoundCheck {
    newest: u64,
    newest_at_last_marker: u64,
    oldest_allowed: u64,
    is_broken: bool,
}

impl RoundCheck {
    pub(super) fn observe(&mut self, record: Record<'_>, time: Option<u64>) {
        if record.kind() == Kind::FINISHED_ROUND {
            self.oldest_allowed = std::mem::replace(&mut self.newest_at_last_marker, self.newest);
        } else if let Some(time) = time.filter(|&time| time != 0 && time != u64::MAX) {
            self.is_broken |= time < self.oldest_allowed;
            self.newest = self.newest.max(time);
        }
    }

    pub(super) fn all_hold(&self) -> bool {
        !self.is_broken
    }
}
