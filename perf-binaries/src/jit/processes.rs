//! Tells a recording's processes apart where pids are used again, and knows who forked whom.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perf_data::record::{Kind, Record};
use perf_data::{Comm, Task};

const MOST_GENERATIONS: usize = 16;

/// One process. Times are on the events' clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Process {
    /// Its id, which others may have had before it.
    pub pid: u32,
    /// `None` if it is older than the recording.
    pub born: Option<u64>,
    /// When it began to run its present program, if it has called exec.
    pub executed: Option<u64>,
    /// When its last thread ended, if its first did.
    pub ended: Option<u64>,
    /// When the pid was given out again.
    pub next_born: Option<u64>,
    /// The pid that it was forked from.
    parent: Option<u32>,
}

#[derive(Debug, Default)]
struct Uses {
    /// With the parent.
    births: BTreeMap<u64, u32>,
    execs: BTreeSet<u64>,
    last_exit_of_first_thread: Option<u64>,
    last_exit: u64,
}

/// The births, execs and ends in a recording.
#[derive(Debug, Default)]
pub struct Processes(HashMap<u32, Uses>);

impl Processes {
    /// Takes a record of any kind, in any order. Those made from `/proc` have the time 0.
    pub fn observe(&mut self, record: Record<'_>, time: u64) {
        if let Some(comm) = Comm::parse(record).filter(|comm| comm.exec && time > 0) {
            self.0.entry(comm.pid).or_default().execs.insert(time);
        }
        let Some(task) = Task::parse(record).filter(|_| time > 0) else {
            return;
        };
        let (uses, is_first) = (self.0.entry(task.pid).or_default(), task.pid == task.tid);
        if record.kind() == Kind::EXIT {
            uses.last_exit = uses.last_exit.max(time);
            let of_first = &mut uses.last_exit_of_first_thread;
            *of_first = is_first.then_some(time).max(*of_first);
        // The recorder's own FORK before an exec is no birth.
        } else if is_first && task.pid != task.ppid && Task::copies_maps(record) {
            uses.births.insert(time, task.ppid);
        }
    }

    /// The processes whose files can name the code that `pid` ran at `time`, in a mapping made at
    /// `mapped`: itself, and those that it was forked from since then. Each comes with the time until
    /// which its code counts.
    pub fn authors(
        &self,
        pid: u32,
        time: u64,
        mapped: u64,
    ) -> impl Iterator<Item = (Process, u64)> {
        let parent = move |(child, _): &(Process, u64)| {
            let fork = child
                .born
                .filter(|&born| mapped <= born && child.executed.is_none())?;
            Some((self.at(child.parent?, fork), fork))
        };
        std::iter::successors(Some((self.at(pid, time), u64::MAX)), parent).take(MOST_GENERATIONS)
    }

    /// The process that had `pid` at `time`.
    pub fn at(&self, pid: u32, time: u64) -> Process {
        let Some(uses) = self.0.get(&pid) else {
            return Process {
                pid,
                ..Process::default()
            };
        };
        let birth = uses.births.range(..=time).next_back();
        let born = birth.map(|(&time, _)| time);
        let later = uses.births.range(time.saturating_add(1)..).next();
        let next_born = later.map(|(&time, _)| time);
        let executed = uses.execs.range(born.unwrap_or(0)..=time).next_back();
        // An exec by another thread ends the first one too.
        let has_exited = uses.last_exit_of_first_thread > born.max(uses.execs.last().copied());
        Process {
            pid,
            born,
            executed: executed.copied(),
            ended: next_born.or(has_exited.then_some(uses.last_exit)),
            next_born,
            parent: birth.map(|(_, &parent)| parent),
        }
    }
}
