//! What a lane hands to the sequencer.

use crate::handover::backlog::{Dropped, Parked};
use crate::handover::time::{Drained, Moment};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Delivery {
    pub(crate) lane: usize,
    /// No record in here is newer than this.
    pub(crate) sealed: Moment,
    pub(crate) chunks: Parked,
    /// The records that give samples their names. They travel beside the batches, so that they
    /// survive when samples are dropped, and can overtake a backlog when a file ends.
    pub(crate) side_band: Vec<u8>,
    /// The stream of the first chunk, or any of the lane's.
    pub(crate) side_band_stream: usize,
    /// How far the lane has come, with this delivery.
    pub(crate) drained: Drained,
    pub(crate) dropped: Dropped,
    /// The pool is empty, so writers should let go of the batches that they hold.
    pub(crate) starved: bool,
    /// The lane has delivered its part of a snapshot.
    pub(crate) ends_snapshot: bool,
    pub(crate) scan: Option<RingScan>,
}

/// For each process in the overwrite rings, the time of its oldest sample there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RingScan(FxHashMap<u32, u64>);

impl RingScan {
    pub(crate) fn note(&mut self, pid: u32, time: u64) {
        let oldest = self.0.entry(pid).or_insert(time);
        *oldest = time.min(*oldest);
    }

    pub(crate) fn add(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(pid, time)| self.note(pid, time));
    }

    pub(crate) fn oldest(&self, pid: u32) -> Option<u64> {
        self.0.get(&pid).copied()
    }
}
