//! How much more memory we could take before the kernel kills or throttles someone.

use perf_procfs::text::{self, number, number_after};
use perf_procfs::{Cgroups, Procfs};
use std::path::{Path, PathBuf};

/// Version 1 has no word for "no limit", only a number above this.
const UNLIMITED: u64 = 1 << 60;

/// A limit on memory that the recorder shares with others.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryLimit {
    /// The cgroup's file that sets it, or `None` for the machine's memory.
    pub file: Option<PathBuf>,
    /// The limit.
    pub bytes: u64,
}

/// What is left under the nearest limit. What the kernel can reclaim counts as free.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Spare {
    pub(crate) bytes: u64,
    pub(crate) limit: MemoryLimit,
}

/// Reads the limits anew each time, since they can change too.
#[derive(Clone, Debug)]
pub(crate) struct MemoryGauge {
    proc: Procfs,
    cgroups: Vec<PathBuf>,
}

impl MemoryGauge {
    pub(super) fn new(proc: Procfs, cgroups: &Cgroups) -> Self {
        Self {
            proc,
            cgroups: cgroups.lineage("memory"),
        }
    }

    /// `None` if nothing can be read.
    pub(crate) fn spare(&self) -> Option<Spare> {
        let cgroups = self
            .cgroups
            .iter()
            .enumerate()
            .filter_map(|(depth, folder)| {
                version_2(folder).or_else(|| version_1(folder, depth + 1 == self.cgroups.len()))
            });
        cgroups
            .chain(self.machine())
            .min_by_key(|spare| spare.bytes)
    }

    fn machine(&self) -> Option<Spare> {
        Some(Spare {
            bytes: self.proc.meminfo("MemAvailable")? << 10,
            limit: MemoryLimit {
                file: None,
                bytes: self.proc.meminfo("MemTotal")? << 10,
            },
        })
    }
}

/// Above `memory.high` nobody is killed, but everybody is slowed to a crawl.
fn version_2(folder: &Path) -> Option<Spare> {
    let limits = ["memory.max", "memory.high"].map(|name| folder.join(name));
    let (bytes, file) = (limits.into_iter())
        .filter_map(|file| Some((number(&file)?, file)))
        .min()?;
    let stat = text::read(folder.join("memory.stat")).ok()?;
    let used = number(folder.join("memory.current"))?;
    let cache = ["active_file", "inactive_file", "slab_reclaimable"];
    Some(under(file, bytes, used, &stat, &cache))
}

/// The outermost folder in sight also tells the limit of the ancestors that a container hides.
fn version_1(folder: &Path, is_outermost: bool) -> Option<Spare> {
    let file = folder.join("memory.limit_in_bytes");
    let own = number::<u64>(&file).filter(|&bytes| bytes < UNLIMITED || is_outermost)?;
    // The real root has no limit, and adding up its statistics is slow.
    if folder.join("release_agent").exists() {
        return None;
    }
    let stat = text::read(folder.join("memory.stat")).ok()?;
    let inherited = number_after(&stat, "hierarchical_memory_limit").filter(|_| is_outermost);
    let bytes = own.min(inherited.unwrap_or(own));
    let used = number(folder.join("memory.usage_in_bytes"))?;
    // Version 1 does not tell dentries from the kernel memory that cannot be reclaimed.
    let cache = ["total_active_file", "total_inactive_file"];
    (bytes < UNLIMITED).then(|| under(file, bytes, used, &stat, &cache))
}

fn under(file: PathBuf, bytes: u64, used: u64, stat: &[u8], cache: &[&str]) -> Spare {
    let cache: u64 = cache
        .iter()
        .filter_map(|name| number_after::<u64>(stat, name))
        .sum();
    Spare {
        bytes: bytes.saturating_sub(used.saturating_sub(cache)),
        limit: MemoryLimit {
            file: Some(file),
            bytes,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    /// The spare bytes and the limit's file on a machine with 4,096 available and these files.
    fn spare(files: &[(&str, &str)]) -> (u64, Option<PathBuf>) {
        let root = tempfile::tempdir().unwrap();
        let meminfo = ("proc/meminfo", "MemTotal: 8 kB\nMemAvailable:   4 kB\n");
        for (name, text) in files.iter().chain([&meminfo]) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let proc = Procfs::at(&root);
        let gauge = MemoryGauge::new(proc.clone(), &proc.cgroups());
        let Spare { bytes, limit } = gauge.spare().unwrap();
        let relative = |file: PathBuf| file.strip_prefix(&root).unwrap().to_owned();
        (bytes, limit.file.map(relative))
    }

    #[test]
    fn without_cgroups_the_machine_is_the_limit() {
        assert_eq!(spare(&[]), (4096, None));
    }

    #[test]
    fn the_tightest_ancestor_counts_and_its_page_cache_does_not() {
        let found = spare(&[
            ("proc/self/cgroup", "0::/a/b\n"),
            (
                "proc/self/mountinfo",
                "1 2 0:3 / /cg rw shared:4 - cgroup2 none rw\n",
            ),
            ("cg/a/b/memory.max", "500\n"),
            ("cg/a/b/memory.current", "100\n"),
            ("cg/a/b/memory.stat", ""),
            ("cg/a/memory.max", "max\n"),
            ("cg/a/memory.high", "1000\n"),
            ("cg/a/memory.current", "990\n"),
            (
                "cg/a/memory.stat",
                "file 900\ninactive_file 200\nactive_file 30\n",
            ),
        ]);
        assert_eq!(found, (240, Some("cg/a/memory.high".into())));
    }

    #[test]
    fn dentries_are_free_in_a_container_whose_paths_the_mount_table_escapes() {
        let found = spare(&[
            ("proc/self/cgroup", r"0::/a\x2db c/d"),
            (
                "proc/self/mountinfo",
                r"1 2 0:3 /a\134x2db\040c /c\040g rw - cgroup2 none rw",
            ),
            ("c g/d/memory.max", "1000\n"),
            ("c g/d/memory.current", "990\n"),
            (
                "c g/d/memory.stat",
                "slab_reclaimable 700\nslab_unreclaimable 50\nslab 750\n",
            ),
        ]);
        assert_eq!(found, (710, Some("c g/d/memory.max".into())));
    }

    #[test]
    fn a_version_1_container_knows_the_limit_of_a_hidden_ancestor() {
        let found = spare(&[
            ("proc/self/cgroup", "0::/\n4:cpu,memory:/pod/box\n"),
            (
                "proc/self/mountinfo",
                "1 2 0:3 /pod/box /cg rw - cgroup none rw,cpu,memory\n1 2 0:4 / /two rw - cgroup2 none rw\n",
            ),
            ("cg/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cg/memory.usage_in_bytes", "300\n"),
            (
                "cg/memory.stat",
                "hierarchical_memory_limit 1000\ntotal_active_file 50\n",
            ),
        ]);
        assert_eq!(found, (750, Some("cg/memory.limit_in_bytes".into())));
    }
}
