//! What a recorder must know to join context switches into waits.

use std::path::PathBuf;

use perf_data::AttrFlags;

use super::events::OpenEvents;
use crate::options::CpuList;
use crate::plan::Scope;

/// What the events of [`Sampling::off_cpu`](crate::Sampling::off_cpu) cover.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OffCpuCoverage {
    /// The place of `offcpu-time` among the [`events`](OpenEvents::events).
    pub event: usize,
    /// The CPUs on which it takes samples, if not all. Switch records come from all of them.
    pub cpus: Option<CpuList>,
    /// The directory of the cgroup in which alone it takes samples. Switch records come from outside it too.
    pub cgroup: Option<PathBuf>,
    /// Whether a new thread has switch records.
    pub follows_new_threads: bool,
    /// The running threads that were attached to, in ascending order.
    pub threads: Vec<u32>,
}

impl OpenEvents {
    /// `None` unless [`Sampling::off_cpu`](crate::Sampling::off_cpu) was set.
    pub fn off_cpu(&self) -> Option<OffCpuCoverage> {
        let (event, planned) = self
            .listed()
            .enumerate()
            .find(|(_, planned)| planned.event.is_off_cpu)?;
        let subject = &self.plan.subject;
        let mut threads: Vec<_> = self
            .descriptors
            .iter()
            .filter_map(|descriptor| descriptor.tid)
            .collect();
        threads.sort_unstable();
        threads.dedup();
        Some(OffCpuCoverage {
            event,
            cpus: (subject.cpus != subject.online).then(|| subject.cpus.clone()),
            cgroup: planned.event.cgroup.clone(),
            follows_new_threads: subject.scope == Scope::System
                || planned.event.attr.has(AttrFlags::INHERIT),
            threads,
        })
    }

    /// Whether [`enable`](Self::enable) and [`disable`](Self::disable) with this name include `offcpu-time`.
    pub fn name_includes_off_cpu(&self, name: Option<&str>) -> bool {
        let chosen = self.sampled(name).unwrap_or_default();
        std::iter::zip(chosen, &self.plan.events)
            .any(|(is_chosen, planned)| is_chosen && planned.event.is_off_cpu)
    }
}
