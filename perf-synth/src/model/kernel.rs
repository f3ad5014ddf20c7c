//! What belongs to no task: kernel mappings, kernel symbols and cgroups.

use std::collections::{BTreeMap, BTreeSet};

use perf_data::record::{Kind, Record};
use perf_data::{Cgroup, Ksymbol, Mapping};

use super::replay::Script;
use crate::Machine;

/// Beyond this many, the older half of the symbols and cgroups end. Lost records can leave any
/// number of them behind.
const MOST_LIVE: usize = 1 << 17;

/// A record's type, and the address or id that it is about.
type Topic = (Kind, u64);

#[derive(Debug)]
struct Fact {
    since: u64,
    record: Box<[u8]>,
}

#[derive(Debug, Default)]
pub(super) struct KernelFacts {
    live: BTreeMap<Topic, Fact>,
    /// With the time at which each ended.
    past: Vec<(Fact, u64)>,
}

impl KernelFacts {
    /// Returns whether the record was of this sort.
    pub(super) fn apply(&mut self, record: Record<'_>, time: u64) -> bool {
        let (subject, begins) = if let Some(symbol) = Ksymbol::parse(record) {
            (symbol.start, !symbol.unregister)
        } else if let Some(cgroup) = Cgroup::parse(record) {
            (cgroup.id, true)
        } else if let Some(mapping) = Mapping::parse(record).filter(|mapping| mapping.kernel) {
            (mapping.start, true)
        } else {
            return false;
        };
        let topic = (record.kind(), subject);
        let fact = Fact {
            since: time,
            record: record.bytes().into(),
        };
        let ended_one = self.end(topic, time);
        if begins {
            self.live.insert(topic, fact);
        } else if ended_one {
            // Readers need it to give the address to another symbol.
            self.past.push((fact, time));
        }
        true
    }

    /// Returns how many facts had to end.
    pub(super) fn keep_bound(&mut self, time: u64) -> usize {
        if self.live.len() <= MOST_LIVE {
            return 0;
        }
        let is_mapping = |kind| matches!(kind, Kind::MMAP | Kind::MMAP2);
        let ages = self
            .live
            .iter()
            .map(|(&topic, fact)| (is_mapping(topic.0), fact.since, topic));
        let mut oldest: Vec<_> = ages.collect();
        oldest.sort_unstable();
        oldest.truncate(self.live.len() - MOST_LIVE / 2);
        for &(.., topic) in &oldest {
            self.end(topic, time);
        }
        oldest.len()
    }

    pub(super) fn end_times(&self) -> impl Iterator<Item = u64> {
        self.past.iter().map(|(_, ended)| *ended)
    }

    fn end(&mut self, topic: Topic, time: u64) -> bool {
        let ended = self.live.remove(&topic).map(|fact| (fact, time));
        let any = ended.is_some();
        self.past.extend(ended);
        any
    }

    pub(super) fn end_cgroup(&mut self, id: u64, time: u64) {
        self.end((Kind::CGROUP, id), time);
    }

    pub(super) fn missing_cgroups(&self, machine: &Machine) -> impl Iterator<Item = u64> {
        let cgroups = self
            .live
            .range((Kind::CGROUP, 0)..=(Kind::CGROUP, u64::MAX));
        let mut missing: BTreeSet<u64> = cgroups.map(|(&(_, id), _)| id).collect();
        if !missing.is_empty() {
            machine.visit_cgroups(|cgroup| _ = missing.remove(&cgroup.id));
        }
        missing.into_iter()
    }

    pub(super) fn forget(&mut self, ended_before: u64) {
        self.past.retain(|(_, ended)| *ended >= ended_before);
        self.past.shrink_to(2 * self.past.len());
    }

    pub(super) fn dead_len(&self) -> usize {
        self.past.len()
    }

    pub(super) fn replay(&self, script: &mut Script) {
        for fact in self
            .past
            .iter()
            .map(|(fact, _)| fact)
            .chain(self.live.values())
        {
            script.copy(fact.since, &fact.record);
        }
    }
}
