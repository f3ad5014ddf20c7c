//! How many more threads and processes may start.

use perf_data::Escaped;
use perf_procfs::text::number;
use perf_procfs::{Cgroups, Procfs};
use rustix::process::{Resource, getrlimit, getuid};
use std::path::PathBuf;

/// How near a limit counts as at it: the tasks that reached it may be gone again.
const NEAR: u64 = 16;

/// What is left under the nearest `pids.max`, that limit, and its file.
fn tightest(cgroups: &Cgroups) -> Option<(u64, u64, PathBuf)> {
    let limits = cgroups.lineage("pids").into_iter().filter_map(|folder| {
        let file = folder.join("pids.max");
        let most: u64 = number(&file)?;
        let left = most.saturating_sub(number(folder.join("pids.current"))?);
        Some((left, most, file))
    });
    limits.min()
}

pub(crate) fn spare_tasks(cgroups: &Cgroups) -> Option<u64> {
    tightest(cgroups).map(|(left, ..)| left)
}

/// The limit that is in the way when the kernel answers a fork or a new thread with EAGAIN.
pub(crate) fn why_no_task() -> String {
    let cgroup = tightest(&Procfs::current().cgroups());
    match (cgroup, getrlimit(Resource::Nproc).current) {
        (Some((..NEAR, most, file)), _) => format!(
            "{} allows only {most} processes and threads; raise it",
            Escaped::path(&file)
        ),
        (_, Some(most)) if !getuid().is_root() => {
            format!("this user may have only {most} processes and threads; raise ulimit -u")
        }
        _ => "the machine has no room for another; end some processes".into(),
    }
}
