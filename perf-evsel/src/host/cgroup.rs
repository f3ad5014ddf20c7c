//! Where a cgroup is, in either version of the hierarchy.

use std::path::{Path, PathBuf};

use perf_data::Escaped;

use super::{Host, MOUNT_PROC, entries};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{nearest, quoted};

impl Host {
    /// The directory of a cgroup, named from the top of the hierarchy or by its full path.
    pub(crate) fn cgroup(&self, name: &str) -> Result<PathBuf> {
        let top = self.cgroup_top()?;
        let full = self.path(name);
        let path = if full.starts_with(&top) {
            full
        } else {
            top.join(name.trim_start_matches('/'))
        };
        if path.is_dir() {
            return Ok(path);
        }
        let siblings = path.parent().map_or(Vec::new(), entries);
        let last = Path::new(name)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let cure = match nearest(&last, siblings) {
            Some(sibling) => format!(
                "did you mean '{}'?",
                Escaped::path(&Path::new(name).with_file_name(sibling))
            ),
            None => "/proc/PID/cgroup names the one that a process is in".into(),
        };
        let message = format!(
            "no cgroup {} under {}; {cure}",
            quoted(name),
            Escaped::path(&top)
        );
        Err(Error::new(ErrorKind::NoTarget, message))
    }

    fn cgroup_top(&self) -> Result<PathBuf> {
        self.proc.cgroups().top("perf_event").map(Path::to_owned).ok_or_else(|| {
            let message = if self.lacks_proc() {
                format!("-G finds the cgroups through /proc, which is not mounted\n{MOUNT_PROC}")
            } else {
                format!(
                    "-G needs a cgroup hierarchy with the perf_event controller, and none is mounted\n\
                     mount one: {}",
                    self.mount_command("-t cgroup2 none /sys/fs/cgroup")
                )
            };
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}
