//! Tells the records after the last checkpoint from what a reused buffer or block left there.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::record::{HEADER_LEN, Kind, Record};

/// How many recent samples are remembered, at best.
const SLOTS: usize = 1 << 18;
/// Covers a sample's id, address, thread and time.
const FINGERPRINT_LEN: usize = 64;

/// Stale samples were real once, so they are either copies of recent ones or too old for their round.
pub(super) struct TailGuard {
    fingerprints: Box<[u64]>,
    newest: u64,
    newest_at_last_round: u64,
    /// No later sample may be older than the newest before the last round marker but one.
    oldest_allowed: u64,
}

impl TailGuard {
    pub(super) fn new() -> Self {
        Self {
            fingerprints: vec![0; SLOTS].into(),
            newest: 0,
            newest_at_last_round: 0,
            oldest_allowed: 0,
        }
    }

    /// Takes note of the next record, and says whether it can be a new one.
    pub(super) fn observe(&mut self, record: Record<'_>, time: Option<u64>) -> bool {
        let bytes = record.bytes();
        let is_fresh = match (record.kind(), time) {
            (Kind::FINISHED_ROUND, _) => {
                self.oldest_allowed =
                    std::mem::replace(&mut self.newest_at_last_round, self.newest);
                bytes.len() == HEADER_LEN
            }
            (Kind::SAMPLE, Some(time)) => {
                self.newest = self.newest.max(time);
                let fingerprint =
                    FxBuildHasher.hash_one(&bytes[..bytes.len().min(FINGERPRINT_LEN)]);
                let slot = &mut self.fingerprints[fingerprint as usize % SLOTS];
                std::mem::replace(slot, fingerprint) != fingerprint && time >= self.oldest_allowed
            }
            _ => true,
        };
        is_fresh && bytes.len().is_multiple_of(8)
    }
}
