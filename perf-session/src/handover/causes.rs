//! Why samples are missing.

use crate::summary::LossCauses;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What the threads note as it happens, so that the totals can be split at the end.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// How often a ring was found full.
    pub(crate) overflows: AtomicU64,
    /// By the LOST records of rings that had room.
    pub(crate) lost_with_room: AtomicU64,
    pub(crate) short_of_memory: AtomicU64,
    pub(crate) abandoned: AtomicU64,
}

/// The lost samples by who counted them.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) in_forward_rings: u64,
    pub(crate) in_overwrite_rings: u64,
    /// By the kernel's LOST_SAMPLES records.
    pub(crate) before_the_rings: u64,
    pub(crate) dropped: u64,
}

impl Evidence {
    pub(crate) fn explain(&self, totals: &Totals) -> LossCauses {
        let with_room = match self.overflows.load(Relaxed) > 0 {
            true => self
                .lost_with_room
                .load(Relaxed)
                .min(totals.in_forward_rings),
            false => totals.in_forward_rings,
        };
        let abandoned = self.abandoned.load(Relaxed).min(totals.dropped);
        let short_of_memory = self
            .short_of_memory
            .load(Relaxed)
            .min(totals.dropped - abandoned);
        LossCauses {
            full_ring: totals.in_forward_rings - with_room,
            paused_ring: totals.in_overwrite_rings,
            kernel: with_room + totals.before_the_rings,
            full_buffer: totals.dropped - abandoned - short_of_memory,
            short_of_memory,
            abandoned,
        }
    }
}
