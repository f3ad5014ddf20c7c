//! A worker's first job: turns the stack copies of a chunk into call chains.

use crate::handover::chunk::Chunk;
use perf_data::Layouts;
use perf_data::record::records;
use perf_stacks::{Library, ProcessSpace, StackCounts, StackQuality, Walker};
use perf_synth::ProcessMaps;
use perf_unwind::Arch;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// By process.
pub(crate) type Maps = FxHashMap<u32, ProcessMaps>;

/// What all workers that unwind share.
pub(crate) struct Unwinding {
    /// Of the samples as the kernel writes them.
    layouts: Arc<Layouts>,
    keeps_registers: bool,
    library: Library,
    counts: Mutex<StackCounts>,
}

impl Unwinding {
    pub(crate) fn new(layouts: Arc<Layouts>, keeps_registers: bool, library: Library) -> Self {
        Self {
            layouts,
            keeps_registers,
            library,
            counts: Mutex::default(),
        }
    }

    pub(crate) fn take_quality(&self) -> StackQuality {
        std::mem::take(&mut *self.counts.lock().unwrap_or_else(PoisonError::into_inner))
            .into_quality()
    }
}

pub(crate) struct ChunkUnwinder {
    shared: Arc<Unwinding>,
    walker: Walker,
    rewritten: Vec<u8>,
}

impl ChunkUnwinder {
    pub(crate) fn new(shared: Arc<Unwinding>) -> Self {
        Self {
            shared,
            walker: Walker::new(Arch::CURRENT),
            rewritten: Vec::new(),
        }
    }

    /// No sample grows, so the result fits the chunk's own batch.
    pub(crate) fn unwind(&mut self, chunk: &mut Chunk, maps: &Maps) {
        let Unwinding {
            layouts,
            library,
            keeps_registers,
            counts,
        } = &*self.shared;
        let newest = chunk.tally.span().map_or(0, |(_, last)| last);
        let (no_maps, mut spaces) = (ProcessMaps::default(), FxHashMap::default());
        self.rewritten.clear();
        for record in records(&chunk.batch) {
            let Some(sample) = layouts.stack_sample(record) else {
                match layouts.has_place_for_stack(record) {
                    // An overwrite ring can garble one, and its stack must not reach the file.
                    true => chunk.tally.samples -= 1,
                    false => self.rewritten.extend_from_slice(record.bytes()),
                }
                continue;
            };
            let pid = layouts.pid(record).unwrap_or(0);
            let new_space =
                || ProcessSpace::new(maps.get(&pid).unwrap_or(&no_maps), library, newest);
            let space = spaces.entry(pid).or_insert_with(new_space);
            let time = layouts.time(record).unwrap_or(newest);
            self.walker.user_frames(&sample, time, space);
            sample.write_unwound(self.walker.last(), *keeps_registers, &mut self.rewritten);
        }
        chunk.batch.clear();
        chunk.batch.extend_from_slice(&self.rewritten);
        (chunk.tally.stacks, chunk.tally.stacks_cut_short) = (0, 0);
        counts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .add(self.walker.take_counts());
    }
}
