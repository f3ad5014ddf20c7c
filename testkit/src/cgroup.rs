//! Where tests and benchmarks may make cgroups to record.

use crate::{Printed, output};
use std::path::PathBuf;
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
