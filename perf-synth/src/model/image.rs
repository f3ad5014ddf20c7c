//! The history of one process while it runs one program: from a fork or exec to an exec or exit.

use std::collections::BTreeMap;
use std::sync::Arc;

use perf_data::{Comm, Mapping, Task};

use super::replay::{Script, Step};
use super::space::{Region, Space};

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
    pub(super) space: Space,
}

#[derive(Debug, Default)]
pub(super) struct Image {
    pub(super) pid: u32,
    /// The parent's process and thread, if a FORK record told them.
    pub(super) parent: Option<(u32, u32)>,
    /// When this image began. After an exec, that is later than the leader's birth.
    began: u64,
    from_exec: bool,
    end: Option<End>,
    /// The time of the last change. A record that claims an earlier one gets this.
    latest: u64,
    /// Readers drop the whole process with its leader, so the leader stays until the end.
    leader: Thread,
    leader_exited: bool,
    others: BTreeMap<u32, Thread>,
    space: Space,
    /// With the time at which each ended.
    past: Vec<(Past, u64)>,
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
        let covered = self.space.place(Region::new(mapping, time)).into_iter();
        let lasted = covered.filter(|old| old.since < time);
        self.past
            .extend(lasted.map(|old| (Past::Region(old), time)));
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

    pub(super) fn dead_len(&self) -> usize {
        self.past.len() + usize::from(self.end.is_some())
    }

    /// Returns whether anything is left.
    pub(super) fn forget(&mut self, ended_before: u64) -> bool {
        self.past.retain(|(_, ended)| *ended >= ended_before);
        self.past.shrink_to(2 * self.past.len());
        self.end
            .is_none_or(|(End::Exit(time) | End::Exec(time))| time >= ended_before)
    }

    /// `announced` says that the image before this one's exec is in the script too.
    pub(super) fn replay(&self, announced: bool, script: &mut Script) {
        let (pid, (ppid, ptid)) = (self.pid, self.parent.unwrap_or_default());
        let leader = Task {
            pid,
            tid: pid,
            ppid,
            ptid,
        };
        if self.parent.is_some() && !announced {
            script.add(self.leader.born, Step::Process, |to, out| {
                to.fork(out, &leader, false)
            });
        }
        for (past, ended) in &self.past {
            match past {
                Past::Thread(tid, thread) => {
                    self.replay_thread(*tid, thread, script);
                    script.add(*ended, Step::Exit, |to, out| to.exit(out, &self.task(*tid)));
                }
                Past::Name(tid, name) => self.replay_name(*tid, name, script),
                Past::Namespaces(label) => script.copy(label.since, &label.bytes),
                Past::Region(region) => self.replay_region(region, script),
            }
        }
        self.replay_thread(pid, &self.leader, script);
        for (&tid, thread) in &self.others {
            self.replay_thread(tid, thread, script);
        }
        for region in self.space.regions() {
            self.replay_region(region, script);
        }
        if let Some(End::Exit(time)) = self.end {
            script.add(time, Step::Exit, |to, out| to.exit(out, &leader));
        }
    }

    fn replay_thread(&self, tid: u32, thread: &Thread, script: &mut Script) {
        if tid != self.pid {
            script.add(thread.born, Step::Thread, |to, out| {
                to.fork(out, &self.task(tid), false)
            });
        }
        if let Some(name) = &thread.name {
            self.replay_name(tid, name, script);
        }
        if let Some(label) = &thread.namespaces {
            script.copy(label.since, &label.bytes);
        }
    }

    fn replay_name(&self, tid: u32, name: &Label, script: &mut Script) {
        let exec = self.from_exec && tid == self.pid && name.since == self.began;
        let comm = Comm {
            pid: self.pid,
            tid,
            name: &name.bytes,
            exec,
        };
        let step = if exec { Step::Exec } else { Step::Fact };
        script.add(name.since, step, |to, out| to.comm(out, &comm));
    }

    fn replay_region(&self, region: &Region, script: &mut Script) {
        // An inherited region is older than the process.
        let since = region.since.max(self.began);
        script.add(since, Step::Fact, |to, out| {
            to.mmap(out, &region.mapping(self.pid))
        });
    }

    /// A thread as the leader's child, since the one that really made it may be forgotten.
    fn task(&self, tid: u32) -> Task {
        Task {
            pid: self.pid,
            tid,
            ppid: self.pid,
            ptid: self.pid,
        }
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
