//! The build ids of what is mapped, collected while the files are still there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs, io};

use perf_data::record::{self, Kind, Record};
use perf_data::{BuildId, BuildIdEntry, FileId, Mapping, Task};

use crate::{Machine, text};

mod cache;
pub(crate) mod elf;
mod kernel;
mod memo;
pub(crate) mod open;
mod sys;

use cache::Cache;
use kernel::KernelIds;
use memo::{Known, Memo, Version};

const VDSO: &str = "[vdso]";

/// Collects the build ids of mapped files, and keeps the files in perf's cache.
///
/// Its methods read and copy files, so call them on a thread that may wait. Nothing here fails:
/// a file that cannot be found has no entry, and other trouble is in [`warnings`](Self::warnings).
#[derive(Debug)]
#[must_use]
pub struct BuildIds {
    machine: Machine,
    all: bool,
    cache: Option<Cache>,
    kernel: bool,
    vmlinux: Option<PathBuf>,

    kernel_ids: OnceLock<KernelIds>,
    vdso_id: OnceLock<Option<BuildId>>,
    memo: Memo,
    by_path: BTreeMap<Vec<u8>, BuildId>,
    /// For each process that existed before and is not yet known to run, its MMAP records.
    waiting: HashMap<u32, Vec<u8>>,
    /// The first trouble of each kind.
    cache_failure: OnceLock<String>,
    conflict: OnceLock<String>,
}

impl BuildIds {
    /// Collects for the kernel and for what runs, into the [default cache](Self::default_cache).
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            all: false,
            cache: Self::default_cache().map(Cache),
            kernel: true,
            vmlinux: None,
            kernel_ids: OnceLock::new(),
            vdso_id: OnceLock::new(),
            memo: Memo::default(),
            by_path: BTreeMap::new(),
            waiting: HashMap::new(),
            cache_failure: OnceLock::new(),
            conflict: OnceLock::new(),
        }
    }

    /// `$PERF_BUILDID_DIR`, or else `$HOME/.debug`.
    pub fn default_cache() -> Option<PathBuf> {
        let directory = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        directory("PERF_BUILDID_DIR").or_else(|| Some(directory("HOME")?.join(".debug")))
    }

    /// Whether to take in processes that never run too, and to cache uncompressed modules.
    pub fn all(self, all: bool) -> Self {
        Self { all, ..self }
    }

    /// The cache's directory, or `None` to collect only the ids.
    pub fn cache(self, directory: Option<PathBuf>) -> Self {
        let cache = directory.map(Cache);
        Self { cache, ..self }
    }

    /// Whether to list the kernel and its modules, and to cache its symbols. On by default.
    pub fn kernel(self, kernel: bool) -> Self {
        Self { kernel, ..self }
    }

    /// An image of the running kernel to list and cache. One of another kernel gets a warning.
    pub fn vmlinux(self, vmlinux: Option<PathBuf>) -> Self {
        Self { vmlinux, ..self }
    }

    /// Takes whole records from the kernel, and identifies each executable file that they map.
    pub fn observe(&mut self, records: &[u8]) {
        // The first call does this while the recording runs, so that the end need not.
        self.kernel_ids();
        for record in record::records(records) {
            if let Some(mapping) = executable(record) {
                self.list(&mapping, Age::Fresh);
            } else if let Some(parent) = lending_parent(record) {
                self.sampled(parent);
            }
        }
    }

    /// Takes whole records from a [`TaskScan`](crate::TaskScan) or a replay. Their files wait until
    /// their process is [`sampled`](Self::sampled) or forks, so call this before that.
    pub fn observe_existing(&mut self, records: &[u8]) {
        self.kernel_ids();
        let mut running = HashSet::new();
        for record in record::records(records) {
            if let Some(mapping) = executable(record) {
                // A file that is gone is known only for as long as it is asked about.
                self.memo.get(&(mapping.file, mapping.path.to_vec()));
                self.waiting
                    .entry(mapping.pid)
                    .or_default()
                    .extend(record.bytes());
                running.extend(self.all.then_some(mapping.pid));
            }
            running.extend(lending_parent(record));
        }
        running.into_iter().for_each(|pid| self.sampled(pid));
    }

    /// Says that a sample was taken in this process. Repeating it costs one look-up.
    pub fn sampled(&mut self, pid: u32) {
        let records = self.waiting.remove(&pid).unwrap_or_default();
        for mapping in record::records(&records).filter_map(Mapping::parse) {
            self.list(&mapping, Age::Old);
        }
    }

    /// One entry for each path. Where several builds had the same path, the one seen last.
    pub fn entries(&self) -> Vec<BuildIdEntry> {
        let user = self
            .by_path
            .iter()
            .map(|(path, &id)| BuildIdEntry::new(id, path.clone()));
        self.kernel_ids()
            .entries
            .iter()
            .cloned()
            .chain(user)
            .collect()
    }

    /// The trouble so far, each kind once.
    pub fn warnings(&self) -> Vec<String> {
        let own = self.cache_failure.get();
        let kernel = self
            .kernel_ids
            .get()
            .into_iter()
            .flat_map(|ids| &ids.warnings);
        kernel
            .chain(own)
            .chain(self.conflict.get())
            .cloned()
            .collect()
    }

    /// Begins the list for another file. The kernel stays listed, and the ids of the latest 16,384
    /// files or more stay known, even if the files are gone.
    pub fn start_over(&mut self) {
        self.by_path.clear();
        self.waiting.clear();
    }

    fn list(&mut self, mapping: &Mapping<'_>, age: Age) {
        let Some(id) = self.identify(mapping, age) else {
            return;
        };
        let earlier = self.by_path.insert(mapping.path.to_vec(), id);
        if earlier.is_some_and(|earlier| earlier != id) {
            self.conflict.get_or_init(|| {
                format!(
                    "different builds of {:?} were mapped, and readers will take one for all; \
                     --buildid-mmap tells them apart",
                    text::as_path(mapping.path)
                )
            });
        }
    }

    fn identify(&mut self, mapping: &Mapping<'_>, age: Age) -> Option<BuildId> {
        if mapping.path == VDSO.as_bytes() {
            // A 32-bit process has another vdso than ours.
            let like_ours = (mapping.start >> 32 != 0) == cfg!(target_pointer_width = "64");
            return like_ours.then(|| self.vdso_id())?;
        }
        let key = (mapping.file, mapping.path.to_vec());
        if let Some(known) = self.memo.get(&key)
            && (age == Age::Old || !self.is_overwritten(mapping, known.version))
        {
            return known.id;
        }
        // A miss is not remembered: the next process to map the file may live long enough.
        let Some(file) = open::mapped(&self.machine, mapping) else {
            return match mapping.file {
                FileId::BuildId(id) => Some(id),
                _ => None,
            };
        };
        let version = Version::of(&file.metadata().ok()?);
        let id = elf::of_file(&file);
        if let Some(id) = id {
            let path = text::as_path(mapping.path);
            self.keep(mapping.path, |cache| cache.store_binary(path, id, &file));
        }
        self.memo.insert(key, Known { id, version });
        id
    }

    fn is_overwritten(&self, mapping: &Mapping<'_>, known: Version) -> bool {
        let places = open::places(&self.machine, mapping);
        let now = places.iter().find_map(|path| fs::metadata(path).ok());
        now.is_some_and(|file| Version::of(&file).overwrites(known))
    }

    fn keep(&self, name: &[u8], store: impl FnOnce(&Cache) -> io::Result<()>) {
        if let Some(cache) = &self.cache
            && let Err(error) = store(cache)
        {
            self.cache_failure.get_or_init(|| {
                format!(
                    "cannot keep {:?} in the build-id cache {:?}: {error}; \
                     set PERF_BUILDID_DIR to another place, or do without by -N",
                    text::as_path(name),
                    cache.0
                )
            });
        }
    }
}

/// When a file was mapped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    /// Just now, so that what is on disk counts.
    Fresh,
    /// Earlier, so that what we remember counts.
    Old,
}

fn executable(record: Record<'_>) -> Option<Mapping<'_>> {
    Mapping::parse(record).filter(|mapping| {
        // The kernel's names for what is not a file, such as `//anon`, start with two slashes.
        let is_file = mapping.path.starts_with(b"/") && !mapping.path.starts_with(b"//");
        !mapping.kernel && !mapping.data && (is_file || mapping.path == VDSO.as_bytes())
    })
}

/// The process whose mappings a FORK record gives to a child.
fn lending_parent(record: Record<'_>) -> Option<u32> {
    let task = Task::parse(record).filter(|_| record.kind() == Kind::FORK)?;
    (Task::copies_maps(record) && task.pid != task.ppid).then_some(task.ppid)
}
