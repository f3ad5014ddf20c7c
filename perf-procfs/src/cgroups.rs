//! Where cgroups are. A controller is in the version 2 hierarchy unless one of version 1 has it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::{Mount, Procfs, text};

/// The hierarchies that are mounted, and our places in them.
#[derive(Clone, Debug)]
pub struct Cgroups {
    memberships: Vec<u8>,
    mounts: Vec<Mount>,
}

impl Procfs {
    /// As they are now.
    pub fn cgroups(&self) -> Cgroups {
        Cgroups {
            memberships: text::read(self.path("proc/self/cgroup")).unwrap_or_default(),
            mounts: self.mounts(),
        }
    }
}

impl Cgroups {
    /// Where the hierarchy with `controller` is mounted.
    pub fn top(&self, controller: &str) -> Option<&Path> {
        let version_1 = self.mounts.iter().find(|it| it.has_controller(controller));
        let version_2 = || self.mounts.iter().find(|mount| mount.kind == "cgroup2");
        Some(&version_1.or_else(version_2)?.path)
    }

    /// The folders of our cgroup and of its visible ancestors, innermost first.
    pub fn lineage(&self, controller: &str) -> Vec<PathBuf> {
        let lists = |names: &[u8]| {
            let mut names = names.split(|&byte| byte == b',');
            names.any(|name| name == controller.as_bytes())
        };
        let version_1 = self.lineage_in(lists, |mount| mount.has_controller(controller));
        let version_2 = || self.lineage_in(<[u8]>::is_empty, |mount| mount.kind == "cgroup2");
        version_1.or_else(version_2).unwrap_or_default()
    }

    fn lineage_in(
        &self,
        has_controllers: impl Fn(&[u8]) -> bool,
        is_hierarchy: impl Fn(&&Mount) -> bool,
    ) -> Option<Vec<PathBuf>> {
        // Unlike the mount table, this file escapes nothing.
        let own = self
            .memberships
            .split(|&byte| byte == b'\n')
            .find_map(|line| {
                let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
                has_controllers(fields.next()?).then(|| fields.next())?
            })?;
        // A later mount hides an earlier one.
        self.mounts
            .iter()
            .rev()
            .filter(is_hierarchy)
            .find_map(|mount| {
                let below = text::as_path(own).strip_prefix(&mount.subtree).ok()?;
                let folder = |below| mount.path.join(below).components().collect();
                Some(below.ancestors().map(folder).collect())
            })
    }
}

/// The threads in the cgroup with this directory, of either version, and in those below it.
pub fn threads_in_cgroup(directory: &Path) -> BTreeSet<u32> {
    let (mut threads, mut directories) = (BTreeSet::new(), vec![directory.to_owned()]);
    while let Some(directory) = directories.pop() {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(entry.path());
            } else if entry.file_name() == "cgroup.threads" || entry.file_name() == "tasks" {
                threads
                    .extend(text::lines(entry.path()).filter_map(|it| text::decimal::<u32>(&it)));
            }
        }
    }
    threads
}
