//! Who was who, and what was where, for files that must stand alone.

use std::collections::HashSet;
use std::ops::Range;

use perf_data::record::{self, Kind, Record};
use perf_data::{AttrFlags, Encoder, Event, Layouts, SampleType};

use crate::Machine;

mod binaries;
mod deferred_maps;
mod exec_resets;
mod image;
mod kernel;
mod process_maps;
mod replay;
mod sharing;
mod space;
mod tasks;
mod unmapped;

pub use binaries::Binaries;
pub use deferred_maps::DeferredMaps;
pub use exec_resets::ExecResets;
pub use process_maps::ProcessMaps;

use kernel::KernelFacts;
use replay::Script;
use tasks::Tasks;

const FOLLOWED: [Kind; 8] = [
    Kind::FORK,
    Kind::EXIT,
    Kind::COMM,
    Kind::MMAP,
    Kind::MMAP2,
    Kind::NAMESPACES,
    Kind::CGROUP,
    Kind::KSYMBOL,
];

/// Beyond this many bytes of unsettled records, the older half are applied.
const MOST_UNSETTLED: usize = 32 << 20;

/// At this many things that have ended, the older half are forgotten.
const MOST_DEAD: usize = 1 << 19;

/// Follows tasks and their mappings, so that a file begun later can name and resolve its samples.
///
/// It keeps what has ended until it is told to [`forget`](Self::forget), or until that is
/// 524,288 things.
#[derive(Debug)]
pub struct TaskModel {
    layouts: Layouts,
    /// Only a model of no events has none.
    encoder: Option<Encoder>,
    /// Whether replayed records carry a time.
    timed: bool,
    tasks: Tasks,
    kernel: KernelFacts,
    /// Records that older ones may still overtake, as they came.
    unsettled: Vec<u8>,
    /// The time and place of each.
    unsettled_index: Vec<(u64, Range<usize>)>,
    settled: u64,
    /// What the last look at the machine did not find.
    missing: HashSet<Subject>,
    given_up: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Subject {
    Thread {
        image: image::Serial,
        pid: u32,
        tid: u32,
    },
    Cgroup(u64),
}

impl TaskModel {
    /// An empty model for a recording of these events.
    pub fn new(events: &[Event]) -> Self {
        let first = events.first().map(|event| &event.attr);
        let timed = first.is_some_and(|attr| {
            attr.has(AttrFlags::SAMPLE_ID_ALL) && attr.sample_type().contains(SampleType::TIME)
        });
        Self {
            layouts: Layouts::new(events),
            encoder: first.map(Encoder::new),
            timed,
            tasks: Tasks::new(timed),
            kernel: KernelFacts::default(),
            unsettled: Vec::new(),
            unsettled_index: Vec::new(),
            settled: 0,
            missing: HashSet::new(),
            given_up: 0,
        }
    }

    /// Takes whole records, in any order of time, and ignores those that say nothing about names.
    /// Synthesized ones and others without a time take effect at once.
    pub fn observe(&mut self, records: &[u8]) {
        for record in record::records(records).filter(|record| FOLLOWED.contains(&record.kind())) {
            match self.layouts.time(record) {
                Some(time @ 1..) => self.hold(time, record.bytes()),
                // With no times at all, `forget` still needs to know roughly when things ended.
                _ => self.apply(record, if self.timed { 0 } else { self.settled }),
            }
        }
        while self.unsettled.len() > MOST_UNSETTLED {
            let times = self.unsettled_index.iter().map(|(time, _)| *time);
            self.apply_until(median(times.collect()));
        }
        self.keep_bounds();
    }

    /// Says that all records older than `time` have been observed, and applies them in order.
    pub fn settle(&mut self, time: u64) {
        self.settled = self.settled.max(time);
        self.apply_until(time.saturating_sub(1));
        self.given_up += self.tasks.end_unmapped(time);
        self.keep_bounds();
    }

    fn keep_bounds(&mut self) {
        self.given_up += self.kernel.keep_bound(self.settled);
        while let before @ MOST_DEAD.. = self.dead_len() {
            let times = self.tasks.end_times().chain(self.kernel.end_times());
            self.forget(median(times.collect()).saturating_add(1), |_| None);
            self.given_up += before - self.dead_len();
            // What ended at the greatest time can never be forgotten.
            if self.dead_len() == before {
                break;
            }
        }
    }

    /// Applies the unsettled records up to and including `time`.
    fn apply_until(&mut self, time: u64) {
        let bytes = std::mem::take(&mut self.unsettled);
        let index = std::mem::take(&mut self.unsettled_index).into_iter();
        let (mut ready, later): (Vec<_>, Vec<_>) = index.partition(|(at, _)| *at <= time);
        for (at, place) in later {
            self.hold(at, &bytes[place]);
        }
        ready.sort_by_key(|(at, _)| *at);
        for (at, place) in ready {
            record::records(&bytes[place]).for_each(|record| self.apply(record, at));
        }
    }

    /// Drops the threads, processes, programs, names, mappings, kernel symbols and cgroups that
    /// ended before this time. For a process with samples yet to be written that are older,
    /// `needed_from` gives the time of its oldest.
    pub fn forget(&mut self, ended_before: u64, needed_from: impl Fn(u32) -> Option<u64>) {
        let horizon = |pid| needed_from(pid).map_or(ended_before, |time| time.min(ended_before));
        // Any process can have been sampled in the kernel's code.
        if self.kernel.end_times().any(|time| time < ended_before) {
            let horizons = self.tasks.images().map(|(_, image)| horizon(image.pid));
            self.kernel.forget(horizons.min().unwrap_or(ended_before));
        }
        self.tasks.forget(horizon);
    }

    /// Ends mappings that are gone, which the kernel does not report.
    ///
    /// A process is compared with its `maps` on `machine` once it has made 1,024 mappings since the
    /// last time, and as many as it kept then; other calls cost next to nothing. `now` must give a
    /// time on the events' clock that is not in the past. What is gone ends at that time, once
    /// [`settle`](Self::settle) has passed it. A process whose `maps` cannot be read keeps 131,072
    /// mappings, and beyond that the newest 65,536, binaries before all others.
    pub fn forget_unmapped(&mut self, machine: &Machine, now: impl Fn() -> u64) {
        self.tasks.audit(machine, now);
    }

    /// A snapshot of a process's mappings, from the time `since` up to what is [settled](Self::settle).
    /// Its cost does not grow with their number, only with that of those replaced since then.
    pub fn maps_of(&self, pid: u32, since: u64) -> ProcessMaps {
        let images = std::iter::successors(self.tasks.image(pid), |image| {
            self.tasks.get(image.previous?)
        });
        ProcessMaps::new(pid, images, since)
    }

    /// Whether the records have times, by which readers sort them.
    pub fn is_timed(&self) -> bool {
        self.timed
    }

    /// How many things were dropped only to keep a bound, so that samples may lack their names.
    pub fn given_up(&self) -> usize {
        self.given_up
    }

    /// Ends the threads whose EXIT record was lost, and removed cgroups, which have no such record.
    ///
    /// What two calls in a row do not find on `machine` ends at the time last settled, and is then
    /// for [`forget`](Self::forget) to drop. Leave enough time between calls for
    /// [`settle`](Self::settle) to pass the moment of the first. A call costs one stat(2) a thread.
    pub fn forget_vanished(&mut self, machine: &Machine) {
        let mut missing = HashSet::new();
        for (image, pid, tid) in self.tasks.live_threads() {
            if let Ok(false) = machine.path(format!("proc/{pid}/task/{tid}")).try_exists() {
                missing.insert(Subject::Thread { image, pid, tid });
            }
        }
        missing.extend(self.kernel.missing_cgroups(machine).map(Subject::Cgroup));
        for subject in missing.intersection(&self.missing) {
            match *subject {
                Subject::Thread { pid, tid, .. } => self.tasks.exit(pid, tid, self.settled),
                Subject::Cgroup(id) => self.kernel.end_cgroup(id, self.settled),
            }
        }
        self.missing = missing;
    }

    /// How many things have ended and are not yet forgotten. It costs nothing to ask.
    pub fn dead_len(&self) -> usize {
        self.tasks.dead_len() + self.kernel.dead_len()
    }

    /// Appends the records that name each known task as of any time, and then the unsettled records as
    /// they came. Where there are no times, each id gets its latest name.
    fn replay_tasks(&self, out: &mut Vec<u8>) {
        if let Some(encoder) = self.encoder {
            let mut script = Script::new(encoder, self.timed);
            self.kernel.replay(&mut script);
            self.tasks.replay(&mut script);
            script.finish(out);
        }
        out.extend_from_slice(&self.unsettled);
    }

    fn hold(&mut self, time: u64, record: &[u8]) {
        let start = self.unsettled.len();
        self.unsettled.extend_from_slice(record);
        self.unsettled_index
            .push((time, start..self.unsettled.len()));
    }

    fn apply(&mut self, record: Record<'_>, time: u64) {
        if !self.kernel.apply(record, time) {
            self.tasks.apply(record, time);
        }
    }
}

/// Of at least one time.
fn median(mut times: Vec<u64>) -> u64 {
    let middle = times.len() / 2;
    *times.select_nth_unstable(middle).1
}
