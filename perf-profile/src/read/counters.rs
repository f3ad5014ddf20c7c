//! The periods of events that are read with another's samples, as in `{a,b}:S`.

use perf_data::{Attr, AttrFlags};
use rustc_hash::FxHashMap;

/// The last total of each counter.
#[derive(Default)]
pub(super) struct Counters(FxHashMap<(u64, u32), u64>);

impl Counters {
    /// How much the counter `id` of this event grew since its last sample.
    pub(super) fn growth(&mut self, attr: &Attr, id: u64, tid: u32, total: u64) -> u64 {
        // An inherited counter has one id, and a total for each thread.
        let key = (id, if attr.has(AttrFlags::INHERIT) { tid } else { 0 });
        match self.0.insert(key, total) {
            // An overwrite ring is stored newest first.
            Some(last) => total.abs_diff(last),
            None if attr.has(AttrFlags::WRITE_BACKWARD) => 0,
            None => total,
        }
    }
}
