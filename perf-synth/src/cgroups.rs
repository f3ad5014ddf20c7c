//! The cgroups that exist.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_data::{Cgroup, Encoder};

use crate::Machine;

impl Machine {
    /// Appends a CGROUP record for each cgroup of the hierarchy that samples refer to.
    pub fn cgroups(&self, encoder: &Encoder, out: &mut Vec<u8>) {
        self.visit_cgroups(|cgroup| encoder.cgroup(out, cgroup));
    }

    pub(crate) fn visit_cgroups(&self, mut visit: impl FnMut(&Cgroup<'_>)) {
        let Some(mount) = self.proc.cgroups().top("perf_event").map(Path::to_owned) else {
            return;
        };
        let mut unvisited = vec![(mount, PathBuf::from("/"))];
        while let Some((directory, name)) = unvisited.pop() {
            let Ok(metadata) = fs::metadata(&directory) else {
                continue;
            };
            // A cgroup's id is its inode number in every kernel that puts the id in samples.
            visit(&Cgroup {
                id: metadata.ino(),
                path: name.as_os_str().as_bytes(),
            });
            let entries = fs::read_dir(&directory).into_iter().flatten();
            let children = entries
                .map_while(Result::ok)
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            unvisited.extend(children.map(|child| (child.path(), name.join(child.file_name()))));
        }
    }
}
