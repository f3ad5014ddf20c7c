//! A worker's first job: turns the stack copies of a chunk into call chains, and tells the lanes
//! what it has found out, so that they can unwind that process's next samples in the ring.

use crate::handover::chunk::Chunk;
use crate::handover::ring::Ring;
use crate::system::stack_pages::StackPages;
use perf_data::record::Record;
use perf_data::{AttrFlags, Event, Layouts, SampleType};
use perf_evsel::{IdAliases, Role};
use perf_mmap::Lookahead;
use perf_stacks::{KnownCode, Library, ProcessSpace, StackCounts, StackQuality, Walker};
use perf_synth::ProcessMaps;
use perf_unwind::Arch;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// By process.
pub(crate) type Maps = FxHashMap<u32, ProcessMaps>;

/// What the lanes need to unwind samples in their rings.
pub(crate) struct InRings {
    pub(crate) code: KnownCode,
    pub(crate) keeps_registers: bool,
    /// Those of all lanes: a thread's code can have been mapped on any CPU.
    rings: Vec<Box<dyn Lookahead>>,
    aliases: IdAliases,
    pages: StackPages,
    /// No worker takes this lock.
    counts: Mutex<StackCounts>,
}

impl InRings {
    /// `None` where it cannot be told which mappings are older than a sample, or there is nothing to unwind.
    pub(crate) fn new(
        rings: &[Ring],
        events: &[Event],
        aliases: IdAliases,
        keeps_registers: bool,
    ) -> Option<Self> {
        let is_timed = |Event { attr, .. }: &Event| {
            attr.has(AttrFlags::SAMPLE_ID_ALL) && attr.sample_type().contains(SampleType::TIME)
        };
        (events.iter().all(is_timed) && Layouts::new(events).copies_stacks()).then_some(())?;
        let rings = rings.iter().filter(|ring| ring.role != Role::Trigger);
        Some(Self {
            code: KnownCode::default(),
            aliases,
            keeps_registers,
            pages: StackPages::default(),
            rings: rings
                .map(|ring| ring.reader.lookahead())
                .collect::<Option<_>>()?,
            counts: Mutex::default(),
        })
    }

    /// Has `code` observe the mappings in all rings so far, and says whether that has worked.
    pub(crate) fn look_ahead(&self, layouts: &Layouts) -> bool {
        let mut has_all = true;
        for ring in &self.rings {
            has_all &= ring.catch_up(KnownCode::needs, &mut |found| {
                let mut found = found.to_vec();
                self.aliases.apply(layouts, &mut found);
                self.code.observe(layouts, &found);
            });
        }
        has_all
    }

    /// Where the copy in `record` has stopped early, has the thread's next ones go on.
    #[inline]
    pub(crate) fn mend_stack(&self, walker: &Walker, layouts: &Layouts, record: Record<'_>) {
        if let Some(uncopied) = walker.uncopied()
            && let Some((_, tid)) = layouts.thread(record)
        {
            self.pages.bring_in(tid, uncopied);
        }
    }

    pub(crate) fn add_counts(&self, counts: StackCounts) {
        lock(&self.counts).add(counts);
    }
}

fn lock(counts: &Mutex<StackCounts>) -> MutexGuard<'_, StackCounts> {
    counts.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What all workers that unwind share.
pub(crate) struct Unwinding {
    /// Of the samples as the kernel writes them.
    layouts: Arc<Layouts>,
    keeps_registers: bool,
    library: Library,
    in_rings: Option<Arc<InRings>>,
    counts: Mutex<StackCounts>,
}

impl Unwinding {
    pub(crate) fn new(
        layouts: Arc<Layouts>,
        keeps_registers: bool,
        library: Library,
        in_rings: Option<Arc<InRings>>,
    ) -> Self {
        Self {
            layouts,
            keeps_registers,
            library,
            in_rings,
            counts: Mutex::default(),
        }
    }

    pub(crate) fn take_quality(&self) -> StackQuality {
        let mut counts = std::mem::take(&mut *lock(&self.counts));
        if let Some(in_rings) = &self.in_rings {
            counts.add(std::mem::take(&mut *lock(&in_rings.counts)));
        }
        counts.into_quality()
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
            in_rings,
            counts,
        } = &*self.shared;
        let newest = chunk.tally.span().map_or(0, |(_, last)| last);
        let new_space = |maps| ProcessSpace::new(maps, library, newest);
        let no_maps = ProcessMaps::default();
        let mut spaces =
            FxHashMap::from_iter(maps.iter().map(|(&pid, maps)| (pid, new_space(maps))));
        let mut done = 0;
        self.rewritten.clear();
        for start in std::mem::take(&mut chunk.stack_copies) {
            let Some(record) = chunk.batch.get(start..).and_then(Record::first) else {
                break;
            };
            self.rewritten.extend_from_slice(&chunk.batch[done..start]);
            done = start + record.bytes().len();
            let Some(sample) = layouts.stack_sample(record) else {
                // An overwrite ring can garble one, and its stack must not reach the file.
                chunk.tally.samples -= 1;
                continue;
            };
            let pid = layouts.pid(record).unwrap_or(0);
            let space = spaces.entry(pid).or_insert_with(|| new_space(&no_maps));
            let time = layouts.time(record).unwrap_or(newest);
            self.walker.user_frames(&sample, time, space);
            if let Some(in_rings) = in_rings {
                in_rings.mend_stack(&self.walker, layouts, record);
            }
            sample.write_unwound(self.walker.last(), *keeps_registers, &mut self.rewritten);
        }
        if done > 0 {
            self.rewritten.extend_from_slice(&chunk.batch[done..]);
            chunk.batch.clear();
            chunk.batch.extend_from_slice(&self.rewritten);
        }
        (chunk.tally.stacks, chunk.tally.stacks_cut_short) = (0, 0);
        lock(counts).add(self.walker.take_counts());
        if let Some(in_rings) = in_rings {
            maps.keys()
                .for_each(|pid| in_rings.code.learn(*pid, &spaces[pid], newest));
        }
    }
}
