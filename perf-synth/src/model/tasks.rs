//! Gives each record to the process that had its id at the time.

use std::collections::{BTreeMap, HashMap, HashSet};

use perf_data::record::{Kind, Record};
use perf_data::{Comm, Mapping, Namespaces, Task};

use super::image::{Image, Legacy};
use super::replay::Script;

/// Numbers images in the order in which they began. Unlike a pid, it is never used again.
pub(super) type Serial = u64;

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
    dead_len: usize,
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

    fn image(&self, pid: u32) -> Option<&Image> {
        self.images.get(self.latest.get(&pid)?)
    }

    fn add(&mut self, image: Image) {
        self.latest.insert(image.pid, self.next_serial);
        self.images.insert(self.next_serial, image);
        self.next_serial += 1;
    }

    fn edit<T>(&mut self, pid: u32, change: impl FnOnce(&mut Image) -> T) -> Option<T> {
        let image = self.images.get_mut(self.latest.get(&pid)?)?;
        self.dead_len -= image.dead_len();
        let result = change(image);
        self.dead_len += image.dead_len();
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

    pub(super) fn forget(&mut self, mut ended_before: impl FnMut(u32) -> u64) {
        self.images.retain(|_, image| {
            let horizon = ended_before(image.pid);
            image.dead_len() == 0 || image.forget(horizon)
        });
        self.dead_len = self.images.values().map(Image::dead_len).sum();
        let images = &self.images;
        self.latest.retain(|_, serial| images.contains_key(serial));
        self.process_of.retain(|&tid, pid| {
            self.latest
                .get(pid)
                .is_some_and(|serial| images[serial].is_running(tid))
        });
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
