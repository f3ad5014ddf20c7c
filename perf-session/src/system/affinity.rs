//! The CPUs that the calling thread runs on.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::io;

pub(crate) fn allowed_cpus() -> Vec<u32> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .map(|cpu| cpu as u32)
        .collect()
}

/// The CPUs that this thread was last moved to.
#[derive(Default)]
pub(crate) struct Pinning(Vec<u32>);

impl Pinning {
    /// Does nothing if `cpus` is empty.
    pub(crate) fn move_to(&mut self, cpus: &[u32]) -> io::Result<()> {
        if cpus.is_empty() || cpus == self.0 {
            return Ok(());
        }
        cpus.clone_into(&mut self.0);
        let mut set = CpuSet::new();
        cpus.iter()
            .map(|&cpu| cpu as usize)
            .filter(|&cpu| cpu < CpuSet::MAX_CPU)
            .for_each(|cpu| set.set(cpu));
        Ok(sched_setaffinity(None, &set)?)
    }
}
