//! Where this process's cgroups are, in either version of the hierarchy.

use perf_evsel::unescape_mount_path;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) struct Cgroups {
    pub(super) root: PathBuf,
    memberships: Vec<u8>,
    mounts: Vec<u8>,
}

impl Cgroups {
    /// `root` is where `/proc` and the hierarchies are mounted below. Without them there are none.
    pub(super) fn of_this_process(root: &Path) -> Self {
        let read = |name| fs::read(root.join(name)).unwrap_or_default();
        Self {
            root: root.to_owned(),
            memberships: read("proc/self/cgroup"),
            mounts: read("proc/self/mountinfo"),
        }
    }

    /// The folders of our cgroup and its visible ancestors, innermost first. A controller is in
    /// version 2 unless a version 1 hierarchy has it.
    pub(super) fn lineage(&self, controller: &str) -> Vec<PathBuf> {
        let lists = |names: &[u8]| split(names, b',').any(|name| name == controller.as_bytes());
        let version_1 = self.locate(lists, |kind, options| kind == b"cgroup" && lists(options));
        let found =
            version_1.or_else(|| self.locate(<[u8]>::is_empty, |kind, _| kind == b"cgroup2"));
        found.map_or(Vec::new(), |(top, own)| {
            let below_top = own
                .ancestors()
                .take_while(|folder| folder.starts_with(&top));
            below_top.map(Path::to_owned).collect()
        })
    }

    /// The mount point of a hierarchy, and our folder in it.
    fn locate(
        &self,
        has_controllers: impl Fn(&[u8]) -> bool,
        is_mount: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Option<(PathBuf, PathBuf)> {
        let own = split(&self.memberships, b'\n').find_map(|line| {
            let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
            has_controllers(fields.next()?).then(|| fields.next())?
        })?;
        // A later mount hides an earlier one.
        split(&self.mounts, b'\n').rev().find_map(|line| {
            let fields: Vec<_> = split(line, b' ').collect();
            let [_, _, _, subtree, point, .., kind, _, options] = fields[..] else {
                return None;
            };
            // Unlike these two, the path in `/proc/self/cgroup` is not escaped.
            let [subtree, point] = [subtree, point].map(unescape_mount_path);
            let below = path(own).strip_prefix(subtree).ok()?;
            let top = self.root.join(Path::new(&point).strip_prefix("/").ok()?);
            is_mount(kind, options).then(|| (top.clone(), top.join(below).components().collect()))
        })
    }
}

fn split(bytes: &[u8], at: u8) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split(move |&byte| byte == at)
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The number in a file. `max`, which means no limit, is none.
pub(super) fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The number after `name` in lines such as those of `memory.stat`.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}
