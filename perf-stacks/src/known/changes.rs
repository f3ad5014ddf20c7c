//! The latest records that may have changed what a process has mapped.

use perf_data::record::{Kind, Record};
use perf_data::{Backing, Comm, Mapping, Task};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// At least this many are kept, and at most twice as many.
const KEPT: usize = 4096;

#[derive(Clone)]
pub(super) struct Change {
    pub(super) time: u64,
    pub(super) addresses: Range<u64>,
    /// Otherwise only the task model can tell what is there now.
    pub(super) is_anonymous_code: bool,
}

impl Change {
    pub(super) const KINDS: [Kind; 4] = [Kind::MMAP2, Kind::MMAP, Kind::COMM, Kind::FORK];

    /// With its process.
    pub(super) fn parse(record: Record<'_>, time: u64) -> Option<(u32, Self)> {
        let (pid, addresses, is_anonymous_code) = match record.kind() {
            Kind::COMM => (
                Comm::parse(record).filter(|it| it.exec)?.pid,
                0..u64::MAX,
                false,
            ),
            Kind::FORK => (
                Task::parse(record).filter(|it| it.pid == it.tid)?.pid,
                0..u64::MAX,
                false,
            ),
            _ => {
                let it = Mapping::parse(record)?;
                (
                    it.pid,
                    it.start..it.start.saturating_add(it.len),
                    it.backing() == Backing::Anonymous,
                )
            }
        };
        Some((
            pid,
            Self {
                time,
                addresses,
                is_anonymous_code,
            },
        ))
    }
}

#[derive(Default)]
struct Generation {
    by_process: FxHashMap<u32, Vec<Change>>,
    len: usize,
    newest: u64,
}

#[derive(Default)]
pub(super) struct Changes {
    recent: Generation,
    older: Generation,
    forgotten_until: u64,
}

impl Changes {
    /// In any order of time.
    pub(super) fn add(&mut self, pid: u32, change: Change) {
        if self.recent.len == KEPT {
            self.forgotten_until = self.forgotten_until.max(self.older.newest);
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.len += 1;
        self.recent.newest = self.recent.newest.max(change.time);
        self.recent.by_process.entry(pid).or_default().push(change);
    }

    /// After a change at an unknown time, no snapshot can be told to be newer.
    pub(super) fn give_up(&mut self) {
        self.forgotten_until = u64::MAX;
    }

    /// Those of a process, unless some may have been forgotten.
    pub(super) fn after(&self, time: u64, pid: u32) -> Option<Vec<Change>> {
        let lists = [&self.older, &self.recent].map(|it| it.by_process.get(&pid));
        let later = lists
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| it.time > time);
        (time >= self.forgotten_until).then(|| later.cloned().collect())
    }
}
