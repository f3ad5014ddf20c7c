//! Where tests and benchmarks may make cgroups to record.

use crate::{Printed, output};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where the perf_event controller is mounted, in either version, if we may write there.
pub fn cgroup_hierarchy() -> Option<PathBuf> {
    let find = |flags: &[&str]| {
        let found = Printed::from(output(
            Command::new("findmnt").args(["-nfo", "TARGET"]).args(flags),
        ));
        found.stdout.lines().next().map(PathBuf::from)
    };
    let top = find(&["-t", "cgroup", "-O", "perf_event"]).or_else(|| find(&["-t", "cgroup2"]));
    top.filter(|top| rustix::fs::access(top, rustix::fs::Access::WRITE_OK).is_ok())
}

/// A scratch cgroup, which is removed when dropped.
pub struct Cgroup {
    name: String,
    path: PathBuf,
}

impl Cgroup {
    /// `purpose` becomes part of its name. There is none without a [hierarchy](cgroup_hierarchy).
    pub fn new(purpose: &str) -> Option<Self> {
        let name = format!("perf-record-{purpose}-{}", std::process::id());
        let path = cgroup_hierarchy()?.join(&name);
        std::fs::create_dir(&path).expect("make a cgroup");
        Some(Self { name, path })
    }

    /// As `-G` takes it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        crate::wait_until("the cgroup to empty", || {
            std::fs::remove_dir(&self.path).is_ok() || !self.path.exists()
        });
    }
}
