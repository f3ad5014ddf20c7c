//! Tells the records that a full ring lost from those that the kernel gave up for reasons of its own.

/// Room for the largest record but for its stack copy.
const LARGEST_PLAIN_RECORD: usize = 8 << 10;

pub(super) struct OverflowWatch {
    /// With more unread bytes than this, the next record may not fit.
    full_above: usize,
    /// For how many more passes a LOST record can stem from the last time the ring was full. It
    /// comes after all that the ring held then, of which the pass at that time saw only a part.
    suspect_passes: u8,
}

impl OverflowWatch {
    pub(super) fn new(ring_bytes: usize, stack_bytes: usize) -> Self {
        Self {
            full_above: ring_bytes.saturating_sub(stack_bytes + LARGEST_PLAIN_RECORD),
            suspect_passes: 0,
        }
    }

    /// For each pass that finds something.
    pub(super) fn begin_pass(&mut self) {
        self.suspect_passes = self.suspect_passes.saturating_sub(1);
    }

    /// Takes the ring's fill just before a release, and returns whether it is full.
    pub(super) fn observe(&mut self, unread: usize) -> bool {
        let is_full = unread > self.full_above;
        if is_full {
            self.suspect_passes = 3;
        }
        is_full
    }

    pub(super) fn explains_a_loss(&self) -> bool {
        self.suspect_passes > 0
    }
}
