//! What each thread was called, and when.

use crate::text::{Numbered, number};
use perf_data::record::{Kind, Record};
use perf_data::{Comm, Task};
use rustc_hash::FxHashMap;

enum Change {
    Renamed(u32),
    ForkedFrom(u32),
}

/// The records that name threads, in any order of time.
#[derive(Default)]
pub(super) struct ThreadRecords(Vec<(u64, u32, Change)>);

/// For each thread id, from when it had which name. A new thread whose parent is unknown has none.
#[derive(Default)]
pub(super) struct ThreadNames(FxHashMap<u32, Vec<(u64, Option<u32>)>>);

impl ThreadRecords {
    pub(super) fn observe(
        &mut self,
        record: Record<'_>,
        time: u64,
        texts: &mut Numbered<Box<[u8]>>,
    ) {
        if let Some(comm) = Comm::parse(record) {
            self.0.push((
                time,
                comm.tid,
                Change::Renamed(number(texts, comm.name.into())),
            ));
        } else if let Some(task) = Task::parse(record).filter(|_| record.kind() == Kind::FORK) {
            self.0.push((time, task.tid, Change::ForkedFrom(task.ptid)));
        }
    }

    pub(super) fn finish(mut self) -> ThreadNames {
        self.0.sort_by_key(|&(time, ..)| time);
        let mut names = ThreadNames::default();
        for (time, tid, change) in self.0 {
            let name = match change {
                Change::Renamed(name) => Some(name),
                Change::ForkedFrom(parent) => names.at(parent, time),
            };
            names.0.entry(tid).or_default().push((time, name));
        }
        names
    }
}

impl ThreadNames {
    pub(super) fn at(&self, tid: u32, time: u64) -> Option<u32> {
        let names = self.0.get(&tid)?;
        names[..names.partition_point(|&(since, _)| since <= time)]
            .last()?
            .1
    }
}

/// As perf calls a thread that no record names.
pub(super) fn stand_in(tid: u32) -> Box<[u8]> {
    match tid {
        0 => b"swapper"[..].into(),
        _ => format!(":{}", tid as i32).into_bytes().into(),
    }
}
