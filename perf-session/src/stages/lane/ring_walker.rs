//! Unwinds a sample where the kernel put it. A walk reads one cache line a frame, and a copy all of them.

use crate::stages::unwinding::InRings;
use perf_data::Layouts;
use perf_data::record::{Record, records};
use perf_stacks::{KnownSpace, Walker};
use perf_unwind::Arch;
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub(super) struct RingWalker {
    shared: Arc<InRings>,
    walker: Walker,
    /// By process, for this pass.
    spaces: FxHashMap<u32, Option<KnownSpace>>,
    /// Otherwise all samples are copied, for the rest of this pass.
    is_on: bool,
    unwound: Vec<u8>,
}

impl RingWalker {
    pub(super) fn new(shared: Arc<InRings>) -> Self {
        Self {
            shared,
            walker: Walker::new(Arch::CURRENT),
            spaces: FxHashMap::default(),
            is_on: false,
            unwound: Vec::new(),
        }
    }

    /// Call it once the pass's end is fixed in all of the lane's rings, and before any is released.
    pub(super) fn begin_pass(&mut self, layouts: &Layouts) {
        self.is_on = self.shared.look_ahead(layouts);
    }

    pub(super) fn is_on(&self) -> bool {
        self.is_on
    }

    /// Workers can share the walking among them, so they get what a lane has no time for.
    pub(super) fn leave_to_workers(&mut self) {
        self.is_on = false;
    }

    /// The sample as it will be stored, if all the code on its stack is known.
    pub(super) fn unwind(&mut self, layouts: &Layouts, record: Record<'_>) -> Option<Record<'_>> {
        self.is_on.then_some(())?;
        let (sample, pid) = (layouts.stack_sample(record)?, layouts.pid(record)?);
        let InRings {
            code,
            keeps_registers,
            ..
        } = &*self.shared;
        let space = self.spaces.entry(pid).or_insert_with(|| code.space_of(pid));
        self.walker
            .known_frames(&sample, layouts.time(record)?, space.as_mut())?;
        self.shared.mend_stack(&self.walker, layouts, record);
        self.unwound.clear();
        sample.write_unwound(self.walker.last(), *keeps_registers, &mut self.unwound);
        records(&self.unwound).next()
    }

    pub(super) fn end_pass(&mut self) {
        self.spaces.clear();
        self.shared.add_counts(self.walker.take_counts());
    }
}
