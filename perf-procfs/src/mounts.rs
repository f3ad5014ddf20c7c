//! The mount table.

use std::path::PathBuf;

use crate::{Procfs, text};

/// A line of `mountinfo`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The folder of its file system that it shows.
    pub subtree: PathBuf,
    /// Where it shows it, under the machine's root.
    pub path: PathBuf,
    /// The type of the file system.
    pub kind: String,
    options: String,
}

impl Mount {
    /// Whether it is a version 1 hierarchy of cgroups with this controller.
    pub(crate) fn has_controller(&self, controller: &str) -> bool {
        self.kind == "cgroup" && self.options.split(',').any(|option| option == controller)
    }
}

impl Procfs {
    /// Ours, oldest first.
    pub fn mounts(&self) -> Vec<Mount> {
        let path = |field| text::as_path(&text::unescape(field, b" \t\n\\#")).to_owned();
        let table = text::read(self.path("proc/self/mountinfo")).unwrap_or_default();
        let lines = table.split(|&byte| byte == b'\n');
        let mounts = lines.filter_map(|line| {
            let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
            let [_, _, _, subtree, point, .., kind, _, options] = fields[..] else {
                return None;
            };
            Some(Mount {
                subtree: path(subtree),
                path: self.path(path(point)),
                kind: String::from_utf8_lossy(kind).into(),
                options: String::from_utf8_lossy(options).into(),
            })
        });
        mounts.collect()
    }
}
