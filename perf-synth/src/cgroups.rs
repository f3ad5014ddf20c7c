//! The cgroups that exist.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_data::{Cgroup, Encoder};

use crate::{Machine, text};

impl Machine {
    /// Appends a CGROUP record for each cgroup of the hierarchy that samples refer to.
    pub fn cgroups(&self, encoder: &Encoder, out: &mut Vec<u8>) {
        self.visit_cgroups(|cgroup| encoder.cgroup(out, cgroup));
    }

    pub(crate) fn visit_cgroups(&self, mut visit: impl FnMut(&Cgroup<'_>)) {
        let Some(mount) = self.cgroup_mount() else {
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

    /// The `perf_event` controller is on the unified hierarchy unless an old-style one has it.
    fn cgroup_mount(&self) -> Option<PathBuf> {
        let mut unified = None;
        for line in text::lines(self.path("proc/self/mounts")) {
            let [_, place, kind, options, ..] = text::words(&line).collect::<Vec<_>>()[..] else {
                continue;
            };
            let place = text::unescape(place, b" \t\n\\");
            let place: &Path = text::as_path(&place);
            let mut options = options.split(|&byte| byte == b',');
            match kind {
                b"cgroup" if options.any(|option| option == b"perf_event") => {
                    return Some(self.path(place));
                }
                b"cgroup2" if unified.is_none() => unified = Some(self.path(place)),
                _ => {}
            }
        }
        unified
    }
}
