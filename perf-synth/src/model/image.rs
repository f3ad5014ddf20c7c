//! The history of one process while it runs one program: from a fork or exec to an exec or exit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use perf_data::Mapping;

use super::space::{Region, Space};
use super::unmapped::{Audit, Present};
use crate::Machine;

mod records;

/// Numbers images in the order in which they began. Unlike a pid, it is never used again.
pub(super) type Serial = u64;

/// A thread's name, or its NAMESPACES record.
#[derive(Clone, Debug)]
struct Label {
    since: u64,
    bytes: Arc<[u8]>,
}

#[derive(Clone, Debug, Default)]
struct Thread {
    born: u64,
    name: Option<Label>,
    namespaces: Option<Label>,
}

/// Something that has ended.
#[derive(Debug)]
enum Past {
    Thread(u32, Thread),
    Name(u32, Label),
    Namespaces(Label),
    Region(Region),
}

#[derive(Clone, Copy, Debug)]
enum End {
    Exit(u64),
    Exec(u64),
}

/// What a child starts with.
#[derive(Default)]
pub(super) struct Legacy {
    pub(super) name: Option<Arc<[u8]>>,
    space: Space,
    family: Option<Serial>,
    audit: Audit,
}

#[derive(Debug, Default)]
pub(super) struct Image {
    pub(super) pid: u32,
    /// The parent's process and thread, if a FORK record told them.
    pub(super) parent: Option<(u32, u32)>,
    /// When this image began. After an exec, that is later than the leader's birth.
    pub(super) began: u64,
    from_exec: bool,
    end: Option<End>,
    /// The time of the last change. A record that claims an earlier one gets this.
    pub(super) latest: u64,
    /// Readers drop the whole process with its leader, so the leader stays until the end.
    leader: Thread,
    leader_exited: bool,
    others: BTreeMap<u32, Thread>,
    pub(super) space: Space,
    /// The first image of those that got their mappings from one another by fork.
    pub(super) family: Serial,
    pub(super) audit: Audit,
    /// The image that had the pid before.
    pub(super) previous: Option<Serial>,
    /// With the time at which each ended, and in that order.
    past: VecDeque<(Past, u64)>,
}

impl Image {
    pub(super) fn new(pid: u32, born: u64) -> Self {
        Self {
            pid,
            began: born,
            latest: born,
            leader: Thread {
                born,
                ..Thread::default()
            },
            ..Self::default()
        }
    }

    pub(super) fn legacy(&self, tid: u32) -> Legacy {
        let thread = self.others.get(&tid).unwrap_or(&self.leader);
        Legacy {
            name: thread.name.as_ref().map(|name| name.bytes.clone()),
            space: self.space.clone(),
            family: Some(self.family),
            audit: self.audit.for_child(),
        }
    }

    /// Puts the parent's name and mappings underneath whatever is known already.
    pub(super) fn inherit(&mut self, legacy: Legacy) {
        if self.from_exec {
            return;
        }
        let name = legacy.name.map(|bytes| Label {
            since: self.began,
            bytes,
        });
        self.leader.name = self.leader.name.take().or(name);
        let Some(family) = legacy.family else {
            return;
        };
        (self.family, self.audit) = (family, legacy.audit);
        let own = std::mem::replace(&mut self.space, legacy.space);
        for region in own.regions() {
            self.space.place(region.clone());
        }
    }

    /// Ends this image and returns the next. An exec ends all other threads, and the one that made
    /// the call takes over the leader's id.
    pub(super) fn exec(&mut self, time: u64) -> Self {
        let time = self.advance(time);
        self.end_others(time);
        self.end = Some(End::Exec(time));
        Self {
            parent: self.parent,
            from_exec: true,
            leader: Thread {
                name: None,
                ..self.leader.clone()
            },
            ..Self::new(self.pid, time)
        }
    }

    pub(super) fn start_thread(&mut self, tid: u32, name: Option<Arc<[u8]>>, time: u64) {
        let since = self.advance(time);
        self.thread(tid, since).name = name.map(|bytes| Label { since, bytes });
    }

    pub(super) fn rename(&mut self, tid: u32, name: &[u8], time: u64) {
        let time = self.advance(time);
        let old = relabel(&mut self.thread(tid, time).name, name, time);
        self.past
            .extend(old.map(|old| (Past::Name(tid, old), time)));
    }

    pub(super) fn set_namespaces(&mut self, tid: u32, record: &[u8], time: u64) {
        let time = self.advance(time);
        let old = relabel(&mut self.thread(tid, time).namespaces, record, time);
        self.past
            .extend(old.map(|old| (Past::Namespaces(old), time)));
    }

    pub(super) fn map(&mut self, mapping: &Mapping<'_>, time: u64) {
        let time = self.advance(time);
        self.thread(mapping.tid, time);
        let covered = self.space.place(Region::new(mapping, time));
        self.audit.note_mapped(mapping.start, &covered);
        let lasted = covered.into_iter().filter(|old| old.since < time);
        self.past
            .extend(lasted.map(|old| (Past::Region(old), time)));
    }

    /// Looks for regions that are gone. They end at the time that `now` gives after the look.
    pub(super) fn audit(&mut self, machine: &Machine, now: impl Fn() -> u64) {
        // A leader that has exited shows no mappings, but the threads that outlive it do.
        let mut threads = self.live_threads().take(4);
        let present = threads.find_map(|tid| Present::read(machine, self.pid, tid));
        drop(threads);
        self.audit.compare(&self.space, present.as_ref(), now());
    }

    /// Ends the regions that were found gone before `settled`. Returns how many were mere guesses.
    pub(super) fn end_unmapped(&mut self, settled: u64) -> usize {
        let mut guesses = 0;
        for (start, verdict) in self.audit.take_due(settled) {
            if let Some(region) = self.space.remove(start) {
                let time = self.advance(verdict.time);
                self.past.push_back((Past::Region(region), time));
                guesses += usize::from(verdict.is_guess);
            }
        }
        guesses
    }

    pub(super) fn end_thread(&mut self, tid: u32, time: u64) {
        let time = self.advance(time);
        self.leader_exited |= tid == self.pid;
        let thread = self.others.remove(&tid);
        self.past
            .extend(thread.map(|thread| (Past::Thread(tid, thread), time)));
        if self.leader_exited && self.others.is_empty() {
            self.end = Some(End::Exit(time));
        }
    }

    /// Ends whatever still seems to run.
    pub(super) fn kill(&mut self, time: u64) {
        if self.end.is_none() {
            let time = self.advance(time);
            self.end_others(time);
            self.end_thread(self.pid, time);
        }
    }

    fn end_others(&mut self, time: u64) {
        let others = std::mem::take(&mut self.others).into_iter();
        self.past
            .extend(others.map(|(tid, thread)| (Past::Thread(tid, thread), time)));
    }

    /// A thread that has just shown itself to be alive, even if lost records hid its birth.
    fn thread(&mut self, tid: u32, time: u64) -> &mut Thread {
        self.end = None;
        if tid == self.pid {
            self.leader_exited = false;
            return &mut self.leader;
        }
        self.others.entry(tid).or_insert(Thread {
            born: time,
            ..Thread::default()
        })
    }

    fn advance(&mut self, time: u64) -> u64 {
        self.latest = self.latest.max(time);
        self.latest
    }

    pub(super) fn live_threads(&self) -> impl Iterator<Item = u32> {
        let leader = (self.end.is_none() && !self.leader_exited).then_some(self.pid);
        leader.into_iter().chain(self.others.keys().copied())
    }

    pub(super) fn is_running(&self, tid: u32) -> bool {
        self.end.is_none() && (tid == self.pid || self.others.contains_key(&tid))
    }

    pub(super) fn ended_by_exec(&self) -> bool {
        matches!(self.end, Some(End::Exec(_)))
    }

    pub(super) fn ended(&self) -> Option<u64> {
        self.end.map(|(End::Exit(time) | End::Exec(time))| time)
    }

    pub(super) fn has_other_threads(&self) -> bool {
        !self.others.is_empty()
    }

    fn past_after(&self, time: u64) -> impl Iterator<Item = &Past> {
        let first = self.past.partition_point(|(_, ended)| *ended <= time);
        self.past.range(first..).map(|(past, _)| past)
    }

    /// The regions that have ended, but not by `time`.
    pub(super) fn past_regions(&self, time: u64) -> impl Iterator<Item = &Region> {
        self.replaced_since(time).map(|(region, _)| region)
    }

    /// The same, with the time at which each ended.
    pub(super) fn replaced_since(&self, time: u64) -> impl Iterator<Item = (&Region, u64)> {
        let first = self.past.partition_point(|(_, ended)| *ended <= time);
        self.past
            .range(first..)
            .filter_map(|(past, ended)| match past {
                Past::Region(region) => Some((region, *ended)),
                _ => None,
            })
    }

    /// When each of the things that [`dead_len`](Self::dead_len) counts ended.
    pub(super) fn end_times(&self) -> impl Iterator<Item = u64> {
        self.past
            .iter()
            .map(|(_, ended)| *ended)
            .chain(self.ended())
    }

    pub(super) fn dead_len(&self) -> usize {
        self.past.len() + usize::from(self.end.is_some())
    }

    /// Returns whether anything is left.
    pub(super) fn forget(&mut self, ended_before: u64) -> bool {
        let count = self
            .past
            .partition_point(|(_, ended)| *ended < ended_before);
        self.past.drain(..count);
        self.past.shrink_to(2 * self.past.len());
        self.ended().is_none_or(|time| time >= ended_before)
    }
}

/// Returns the replaced label, if there was a time when it applied.
fn relabel(label: &mut Option<Label>, bytes: &[u8], since: u64) -> Option<Label> {
    if label.as_ref().is_some_and(|old| *old.bytes == *bytes) {
        return None;
    }
    let bytes = bytes.into();
    label
        .replace(Label { since, bytes })
        .filter(|old| old.since < since)
}
