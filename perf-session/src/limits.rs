//! What the machine and our cgroups can spare. The recorder shares both with the workload.

mod memory;
mod tasks;

pub use memory::MemoryLimit;
pub(crate) use memory::{MemoryGauge, Spare};
pub(crate) use tasks::{spare_tasks, why_no_task};

use perf_procfs::Procfs;

/// The limits that hold for this process.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub(crate) memory: MemoryGauge,
    /// How many more threads and processes may start, if a cgroup limits that.
    pub(crate) spare_tasks: Option<u64>,
}

impl Limits {
    pub(crate) fn current() -> Self {
        let proc = Procfs::current();
        let cgroups = proc.cgroups();
        Self {
            memory: MemoryGauge::new(proc, &cgroups),
            spare_tasks: spare_tasks(&cgroups),
        }
    }
}
