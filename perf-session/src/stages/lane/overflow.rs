//! Tells the records that a full ring lost from those that the kernel gave up for reasons of its own.

/// Room for the largest record but for its stack copy.
const LARGEST_PLAIN_RECORD: usize = 8 << 10;

pub(super) struct OverflowWatch {
    /// With more unread bytes than this, the next record may not fit.
    full_above: usize,
    /// For how many more passes a LOST record can stem from the last time the ring was full. It
    /// comes after all that the ring held then, of which the pass at that time saw only a part.
    suspect_passes: u8,
    /// The times at which the last two steps of this pass begin, and whether it may have been full.
    last_steps: [Option<u64>; 2],
    may_have_gap: bool,
}

impl OverflowWatch {
    pub(super) fn new(ring_bytes: usize, stack_bytes: usize) -> Self {
        Self {
            full_above: ring_bytes.saturating_sub(stack_bytes + LARGEST_PLAIN_RECORD),
            suspect_passes: 0,
            last_steps: [None; 2],
            may_have_gap: false,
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

    /// Takes the time of a step's first record, and the most that the ring can have held before
    /// that step was released.
    pub(super) fn step_is_done(&mut self, time: Option<u64>, most_unread: usize) {
        self.last_steps = [self.last_steps[1].or(time), time];
        self.may_have_gap |= most_unread > self.full_above;
    }

    /// Ends a pass. If the ring may have lost records, returns a time before the first of them: it
    /// had room for any record until the last step or two.
    pub(super) fn take_gap(&mut self) -> Option<u64> {
        let [since, _] = std::mem::take(&mut self.last_steps);
        since.filter(|_| std::mem::take(&mut self.may_have_gap))
    }

    pub(super) fn explains_a_loss(&self) -> bool {
        self.suspect_passes > 0
    }
}
