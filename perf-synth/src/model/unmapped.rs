//! Finds the mappings that are gone. The kernel reports no munmap(2).

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use perf_procfs::MapsLine;

use super::space::{Region, Space};
use crate::Machine;

/// Fewer new mappings than this are not worth a look.
const WORTH_A_LOOK: usize = 1024;

/// What a process keeps if its `maps` cannot be read: twice the default of `vm.max_map_count`.
const MOST_UNSEEN: usize = 1 << 17;

/// The addresses that a process has mapped, in order. The kernel merges and splits neighbours, so
/// only an overlap says anything about a region.
#[derive(Default)]
pub(super) struct Present {
    all: Vec<Range<u64>>,
    code: Vec<Range<u64>>,
}

impl Present {
    /// Nothing unless it could be read to its end, and shows something.
    pub(super) fn read(machine: &Machine, pid: u32, tid: u32) -> Option<Self> {
        let file = File::open(machine.path(format!("proc/{pid}/task/{tid}/maps"))).ok()?;
        let mut present = Self::default();
        for line in BufReader::new(file).split(b'\n') {
            let line = line.ok()?;
            let line = MapsLine::parse(&line)?;
            if line.is_code() {
                extend(&mut present.code, line.addresses.clone());
            }
            extend(&mut present.all, line.addresses);
        }
        // A process that ends meanwhile cuts the text short, but then all its mappings are gone.
        (!present.all.is_empty()).then_some(present)
    }

    /// Code that is no longer executable counts as gone: the kernel reports it if it is again.
    fn has(&self, region: &Region) -> bool {
        let ranges = if region.is_code() {
            &self.code
        } else {
            &self.all
        };
        let next = ranges.partition_point(|range| range.end <= region.start());
        ranges
            .get(next)
            .is_some_and(|range| range.start < region.end())
    }
}

/// Where mappings change during the read, a line can cover some of those before it.
fn extend(ranges: &mut Vec<Range<u64>>, mut new: Range<u64>) {
    while let Some(last) = ranges.pop_if(|last| last.end >= new.start) {
        new = last.start.min(new.start)..last.end.max(new.end);
    }
    ranges.push(new);
}

/// That a region is gone by some time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    pub(super) time: u64,
    /// It had to make room, and may well be there.
    pub(super) is_guess: bool,
}

/// When to look at one process, and what the looks have found.
#[derive(Debug, Default)]
pub(super) struct Audit {
    /// How many regions the last look left.
    kept: usize,
    /// The mappings since then, by the process itself and by its ancestors.
    made: usize,
    inherited: usize,
    /// By the region's start. A verdict waits until the records before it are settled: one of them
    /// may fork a child that still has the region, or map it again.
    verdicts: BTreeMap<u64, Verdict>,
}

impl Audit {
    pub(super) fn for_child(&self) -> Self {
        Self {
            kept: self.kept,
            inherited: self.inherited + self.made + self.verdicts.len(),
            ..Self::default()
        }
    }

    pub(super) fn note_mapped(&mut self, start: u64, covered: &[Region]) {
        self.made += 1;
        for start in covered.iter().map(Region::start).chain([start]) {
            self.verdicts.remove(&start);
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.made + self.inherited >= self.kept.max(WORTH_A_LOOK)
    }

    /// Whether the process itself has made enough mappings to pay for a look.
    pub(super) fn has_paid(&self) -> bool {
        self.made >= self.inherited.max(WORTH_A_LOOK / 2)
    }

    pub(super) fn has_verdicts(&self) -> bool {
        !self.verdicts.is_empty()
    }

    pub(super) fn compare(&mut self, space: &Space, present: Option<&Present>, time: u64) {
        let is_open = |region: &&Region| !self.verdicts.contains_key(&region.start());
        let mut gone: Vec<&Region> = space.regions().filter(is_open).collect();
        // With nothing in common it is another program, or `/proc` is of another pid namespace.
        let present = present.filter(|present| gone.iter().any(|region| present.has(region)));
        match present {
            Some(present) => gone.retain(|region| !present.has(region)),
            None if gone.len() > MOST_UNSEEN => {
                gone.sort_by_cached_key(|region| (region.binary().is_some(), region.since));
                gone.truncate(gone.len() - MOST_UNSEEN / 2);
            }
            None => gone.clear(),
        }
        let is_guess = present.is_none();
        let verdict = Verdict { time, is_guess };
        self.verdicts
            .extend(gone.iter().map(|region| (region.start(), verdict)));
        self.kept = space.len() - self.verdicts.len();
        if is_guess {
            // The next look comes no later than when the bound is passed.
            self.kept = self.kept.min(MOST_UNSEEN + 1 - self.kept);
        }
        (self.made, self.inherited) = (0, 0);
    }

    /// The verdicts from before `settled`, oldest first.
    pub(super) fn take_due(&mut self, settled: u64) -> Vec<(u64, Verdict)> {
        let due = self
            .verdicts
            .extract_if(.., |_, verdict| verdict.time < settled);
        let mut due: Vec<_> = due.collect();
        due.sort_by_key(|(_, verdict)| verdict.time);
        due
    }
}
