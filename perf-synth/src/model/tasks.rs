//! Gives each record to the process that had its id at the time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use perf_data::record::{Kind, Record};
use perf_data::{Comm, Mapping, Namespaces, Task};

use super::image::{Image, Legacy, Serial};
use super::replay::Script;
use crate::Machine;

/// Each mapping that is made pays for comparing this many in processes that only inherited theirs.
const CREDIT_PER_MAPPING: usize = 4;
const MOST_CREDIT: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Tasks {
    /// Whether records come in order of time.
    ordered: bool,
    images: BTreeMap<Serial, Image>,
    next_serial: Serial,
    /// The latest image of each pid, ended or not.
    latest: HashMap<u32, Serial>,
    /// The process of each running thread that is not a leader.
    process_of: HashMap<u32, u32>,
    /// How many of those were left when the stale ones were last taken out.
    threads_at_last_sweep: usize,
    dead_len: usize,
    /// The images that have something to forget.
    with_dead: BTreeSet<Serial>,
    /// The running images whose mappings are worth comparing with `/proc`.
    to_audit: BTreeSet<Serial>,
    /// The images with regions that were found gone, and have yet to end.
    with_unmapped: BTreeSet<Serial>,
    audit_credit: usize,
}

impl Tasks {
    pub(super) fn new(ordered: bool) -> Self {
        Self {
            ordered,
            ..Self::default()
        }
    }

    pub(super) fn apply(&mut self, record: Record<'_>, time: u64) {
        if let Some(mapping) = Mapping::parse(record) {
            self.audit_credit = MOST_CREDIT.min(self.audit_credit + CREDIT_PER_MAPPING);
            self.edit_or_add(mapping.pid, time, |image| image.map(&mapping, time));
        } else if let Some(Comm {
            pid,
            tid,
            name,
            exec,
        }) = Comm::parse(record)
        {
            if exec {
                self.exec(pid, time);
            }
            self.edit_or_add(pid, time, |image| image.rename(tid, name, time));
        } else if let Some(Namespaces { pid, tid, .. }) = Namespaces::parse(record) {
            self.edit_or_add(pid, time, |image| {
                image.set_namespaces(tid, record.bytes(), time)
            });
        } else if let Some(task) = Task::parse(record) {
            match record.kind() {
                Kind::FORK => self.fork(&task, Task::copies_maps(record), time),
                _ => self.exit(task.pid, task.tid, time),
            }
        }
    }

    fn fork(&mut self, task: &Task, from_kernel: bool, time: u64) {
        let parent = self.image(task.ppid).filter(|_| from_kernel);
        let legacy = parent.map_or_else(Legacy::default, |parent| parent.legacy(task.ptid));
        // A scan may find a task again, and without times a child's own records can overtake its
        // FORK. Otherwise the id has gone to a new task.
        let known = self.image(task.pid).is_some_and(|image| {
            let overtaken = !self.ordered && (task.tid != task.pid || image.parent.is_none());
            image.is_running(task.tid) && (!from_kernel || overtaken)
        });
        if !known {
            self.vacate(task.tid, time.saturating_sub(1));
        }
        if task.tid == task.pid {
            if !known {
                self.add(Image::new(task.pid, time));
            }
            self.edit(task.pid, |image| {
                image.parent.get_or_insert((task.ppid, task.ptid));
                image.inherit(legacy);
            });
        } else if !known {
            self.process_of.insert(task.tid, task.pid);
            self.edit_or_add(task.pid, time, |image| {
                image.start_thread(task.tid, legacy.name, time)
            });
        }
    }

    /// Ends whatever held this id, in case its EXIT record was lost.
    fn vacate(&mut self, id: u32, time: u64) {
        if let Some(&pid) = self.process_of.get(&id)
            && self.image(pid).is_some_and(|image| image.is_running(id))
        {
            self.exit(pid, id, time);
        }
        self.edit(id, |image| image.kill(time));
    }

    fn exec(&mut self, pid: u32, time: u64) {
        if let Some(next) = self.edit_or_add(pid, time, |image| image.exec(time)) {
            self.add(next);
        }
    }

    pub(super) fn exit(&mut self, pid: u32, tid: u32, time: u64) {
        self.process_of.remove(&tid);
        self.edit(pid, |image| image.end_thread(tid, time));
    }

    pub(super) fn image(&self, pid: u32) -> Option<&Image> {
        self.images.get(self.latest.get(&pid)?)
    }

    pub(super) fn get(&self, serial: Serial) -> Option<&Image> {
        self.images.get(&serial)
    }

    /// Oldest first.
    pub(super) fn images(&self) -> impl Iterator<Item = (Serial, &Image)> {
        self.images.iter().map(|(&serial, image)| (serial, image))
    }

    fn add(&mut self, mut image: Image) {
        image.family = self.next_serial;
        image.previous = self.latest.insert(image.pid, self.next_serial);
        self.images.insert(self.next_serial, image);
        self.next_serial += 1;
    }

    fn edit<T>(&mut self, pid: u32, change: impl FnOnce(&mut Image) -> T) -> Option<T> {
        self.edit_image(*self.latest.get(&pid)?, change)
    }

    fn edit_image<T>(&mut self, serial: Serial, change: impl FnOnce(&mut Image) -> T) -> Option<T> {
        let image = self.images.get_mut(&serial)?;
        let marks = |image: &Image| {
            let runs = image.ended().is_none();
            [
                image.dead_len() > 0,
                runs && image.audit.is_due(),
                runs && image.audit.has_verdicts(),
            ]
        };
        let before = marks(image);
        self.dead_len -= image.dead_len();
        let result = change(image);
        self.dead_len += image.dead_len();
        let sets = [
            &mut self.with_dead,
            &mut self.to_audit,
            &mut self.with_unmapped,
        ];
        for ((set, was), is) in sets.into_iter().zip(before).zip(marks(image)) {
            match (was, is) {
                (false, true) => _ = set.insert(serial),
                (true, false) => _ = set.remove(&serial),
                _ => {}
            }
        }
        Some(result)
    }

    fn edit_or_add<T>(
        &mut self,
        pid: u32,
        time: u64,
        change: impl FnOnce(&mut Image) -> T,
    ) -> Option<T> {
        if self.image(pid).is_none() {
            self.add(Image::new(pid, time));
        }
        self.edit(pid, change)
    }

    pub(super) fn live_threads(&self) -> impl Iterator<Item = (Serial, u32, u32)> {
        self.images.iter().flat_map(|(&serial, image)| {
            image
                .live_threads()
                .map(move |tid| (serial, image.pid, tid))
        })
    }

    pub(super) fn dead_len(&self) -> usize {
        self.dead_len
    }

    pub(super) fn end_times(&self) -> impl Iterator<Item = u64> {
        let images = self.with_dead.iter().filter_map(|&serial| self.get(serial));
        images.flat_map(Image::end_times)
    }

    /// The work, and the sharing that it undoes, are in proportion to the mappings that were made.
    pub(super) fn audit(&mut self, machine: &Machine, now: impl Fn() -> u64) {
        for serial in self.to_audit.clone().into_iter().rev() {
            let image = &self.images[&serial];
            if !image.audit.has_paid() {
                let Some(left) = self.audit_credit.checked_sub(image.space.len()) else {
                    continue;
                };
                self.audit_credit = left;
            }
            self.edit_image(serial, |image| image.audit(machine, &now));
        }
    }

    /// Returns how many regions ended by a guess.
    pub(super) fn end_unmapped(&mut self, settled: u64) -> usize {
        let serials = self.with_unmapped.clone().into_iter();
        serials
            .filter_map(|serial| self.edit_image(serial, |image| image.end_unmapped(settled)))
            .sum()
    }

    pub(super) fn forget(&mut self, ended_before: impl Fn(u32) -> u64) {
        for serial in self.with_dead.clone() {
            let pid = self.images[&serial].pid;
            if self.edit_image(serial, |image| image.forget(ended_before(pid))) == Some(false) {
                self.dead_len -= self
                    .images
                    .remove(&serial)
                    .map_or(0, |image| image.dead_len());
                self.with_dead.remove(&serial);
                if self.latest.get(&pid) == Some(&serial) {
                    self.latest.remove(&pid);
                }
            }
        }
        // Threads that an exec or a reused id ended have had no EXIT record to take them out.
        if self.process_of.len() > 2 * self.threads_at_last_sweep {
            let mut threads = std::mem::take(&mut self.process_of);
            threads.retain(|&tid, pid| self.image(*pid).is_some_and(|image| image.is_running(tid)));
            self.threads_at_last_sweep = threads.len();
            self.process_of = threads;
        }
    }

    pub(super) fn replay(&self, script: &mut Script) {
        let mut awaiting_exec = HashSet::new();
        for image in self.images.values() {
            script.next_section();
            image.replay(awaiting_exec.remove(&image.pid), script);
            if image.ended_by_exec() {
                awaiting_exec.insert(image.pid);
            }
        }
    }
}
