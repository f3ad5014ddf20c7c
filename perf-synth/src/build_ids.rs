//! The build ids of what is mapped, collected while the files are still there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use perf_data::record::{self, Kind, Record};
use perf_data::{BuildId, BuildIdEntry, FileId, Mapping, Task};

use crate::{Machine, text};

mod cache;
mod copy;
mod debug_link;
pub(crate) mod elf;
mod kept;
mod kernel;
mod mapped;
mod memo;
pub(crate) mod open;
mod perf_maps;
mod queue;
mod sys;

use cache::Cache;
use copy::Source;
pub use kept::KeptBinaries;
use kept::SharedMemo;
use kernel::KernelIds;
pub use mapped::MappedCode;
use memo::{Known, Version};
use perf_maps::{PerfMap, PerfMaps};
pub use queue::CacheQueue;
use queue::Job;

const VDSO: &str = "[vdso]";
/// The most that the list takes in a recording: some 25,000 files.
const MAX_LIST_BYTES: usize = 3 << 20;
/// What an entry takes besides its path.
const ENTRY_BYTES: usize = 48;
/// The most MMAP records that wait for their process to run. Further ones are listed at once.
const MAX_WAITING_BYTES: usize = 8 << 20;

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
    copies: CacheQueue,
    defers_copies: bool,
    kernel: bool,
    vmlinux: Option<PathBuf>,

    kernel_ids: OnceLock<KernelIds>,
    vdso_id: OnceLock<Option<BuildId>>,
    memo: SharedMemo,
    perf_maps: PerfMaps,
    by_path: BTreeMap<Vec<u8>, BuildId>,
    list_bytes: usize,
    revision: u64,
    /// For each process that existed before and is not yet known to run, its MMAP records.
    waiting: HashMap<u32, Vec<u8>>,
    waiting_bytes: usize,
    /// The first trouble of each kind.
    list_full: OnceLock<String>,
    conflict: OnceLock<String>,
}

impl BuildIds {
    /// Collects for the kernel and for what runs, into the [default cache](Self::default_cache).
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            all: false,
            cache: Self::default_cache().map(Cache),
            copies: CacheQueue::new(),
            defers_copies: false,
            kernel: true,
            vmlinux: None,
            kernel_ids: OnceLock::new(),
            vdso_id: OnceLock::new(),
            memo: SharedMemo::default(),
            perf_maps: PerfMaps::default(),
            by_path: BTreeMap::new(),
            waiting: HashMap::new(),
            list_bytes: 0,
            revision: 0,
            waiting_bytes: 0,
            list_full: OnceLock::new(),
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

    /// From now on, files are only opened and identified, and wait in the returned queue for the
    /// caller to copy them into the cache. The queue has the warnings about that.
    pub fn defer_copies(&mut self) -> CacheQueue {
        self.defers_copies = true;
        self.copies.clone()
    }

    /// A way to the binaries that it keeps, if it has a cache.
    pub fn kept(&self) -> Option<KeptBinaries> {
        Some(KeptBinaries {
            memo: self.memo.clone(),
            copies: self.copies.clone(),
            cache: self.cache.clone()?,
        })
    }

    /// Whether a record maps an executable file.
    pub fn maps_binary(record: Record<'_>) -> bool {
        executable(record).is_some()
    }

    /// Whether a record means anything to [`observe`](Self::observe) and its like.
    pub fn needs(record: Record<'_>) -> bool {
        code(record).is_some()
            || lending_parent(record).is_some()
            || ended_process(record).is_some()
    }

    /// Identifies the files that these records map while they are still there, and lists nothing.
    /// A later [`observe`](Self::observe) of the same records then needs no file.
    pub fn look_ahead(&mut self, records: &[u8]) {
        for mapping in record::records(records).filter_map(executable) {
            self.identify(&mapping, Age::Fresh);
        }
    }

    /// A number that changes whenever the [`entries`](Self::entries) do.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Takes whole records from the kernel, and identifies each executable file that they map.
    pub fn observe(&mut self, records: &[u8]) {
        // The first call does this while the recording runs, so that the end need not.
        self.kernel_ids();
        for record in record::records(records) {
            if let Some(mapping) = code(record) {
                self.list(&mapping, Age::Fresh);
            } else if let Some(parent) = lending_parent(record) {
                self.sampled(parent);
            } else if let Some(map) =
                ended_process(record).and_then(|pid| self.perf_maps.ended(pid))
            {
                self.list_perf_map(map);
            }
        }
    }

    /// Takes whole records from a [`TaskScan`](crate::TaskScan) or a replay. Their files wait until
    /// their process is [`sampled`](Self::sampled) or forks, so call this before that.
    pub fn observe_existing(&mut self, records: &[u8]) {
        self.kernel_ids();
        let mut running = HashSet::new();
        for record in record::records(records) {
            if let Some(mapping) = code(record) {
                // A file that is gone is known only for as long as it is asked about.
                self.memo.get(&(mapping.file, mapping.path.to_vec()));
                if self.all || self.waiting_bytes >= MAX_WAITING_BYTES {
                    self.list(&mapping, Age::Old);
                } else {
                    self.waiting_bytes += record.bytes().len();
                    let waiting = self.waiting.entry(mapping.pid).or_default();
                    waiting.extend(record.bytes());
                }
            }
            running.extend(lending_parent(record));
        }
        running.into_iter().for_each(|pid| self.sampled(pid));
    }

    /// Says that a sample was taken in this process. Repeating it costs one look-up.
    pub fn sampled(&mut self, pid: u32) {
        let records = self.waiting.remove(&pid).unwrap_or_default();
        self.waiting_bytes -= records.len();
        for mapping in record::records(&records).filter_map(Mapping::parse) {
            self.list(&mapping, Age::Old);
        }
    }

    /// Brings the cache up to date with each JIT's `/tmp/perf-PID.map`, and lists them all. Call it
    /// at the end of each file. A map is kept without this when it is found, and when its process ends.
    pub fn keep_perf_maps(&mut self) {
        for map in self.perf_maps.all(&self.machine) {
            self.list_perf_map(map);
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
        let of_cache = (!self.defers_copies).then(|| self.copies.warnings());
        let kernel = self
            .kernel_ids
            .get()
            .into_iter()
            .flat_map(|ids| &ids.warnings);
        kernel
            .chain(of_cache.iter().flatten())
            .chain(self.list_full.get())
            .chain(self.conflict.get())
            .cloned()
            .chain(self.perf_maps.warning())
            .collect()
    }

    /// Begins the list for another file. The kernel stays listed, and the ids of the latest 16,384
    /// files or more stay known, even if the files are gone.
    pub fn start_over(&mut self) {
        self.by_path.clear();
        self.waiting.clear();
        (self.list_bytes, self.waiting_bytes) = (0, 0);
        self.revision += 1;
    }

    fn list(&mut self, mapping: &Mapping<'_>, age: Age) {
        if mapping.is_generated_code()
            && self.cache.is_some()
            && let Some(map) = self.perf_maps.follow(&self.machine, mapping.pid)
        {
            self.list_perf_map(map);
        }
        if is_binary(mapping)
            && let Some(id) = self.identify(mapping, age)
            && self.enter(mapping.path, id).is_some()
        {
            self.conflict.get_or_init(|| {
                format!(
                    "different builds of {:?} were mapped, and readers will take one for all; \
                     --buildid-mmap tells them apart",
                    text::as_path(mapping.path)
                )
            });
        }
    }

    fn list_perf_map(&mut self, map: PerfMap) {
        self.enter(map.path.as_os_str().as_encoded_bytes(), map.id);
        if let Some(file) = map.changed {
            let (source, place) = (
                Source::new(file, Vec::new(), None),
                self.machine.path(&map.path),
            );
            self.keep(map.id, &map.path, |_| Some(Job::PerfMap(source, place)));
        }
    }

    /// Returns the other id that the path had, if any.
    fn enter(&mut self, path: &[u8], id: BuildId) -> Option<BuildId> {
        let earlier = self.by_path.get(path).copied();
        if earlier == Some(id) || (earlier.is_none() && !self.make_room_for(path)) {
            return None;
        }
        self.revision += 1;
        self.by_path.insert(path.to_vec(), id)
    }

    fn make_room_for(&mut self, path: &[u8]) -> bool {
        let bytes = self.list_bytes + ENTRY_BYTES + path.len();
        if bytes > MAX_LIST_BYTES {
            self.list_full.get_or_init(|| {
                format!(
                    "the list of build ids is full at {} files, and lacks {:?} and later ones; \
                     --buildid-mmap needs no list",
                    self.by_path.len(),
                    text::as_path(path)
                )
            });
            return false;
        }
        self.list_bytes = bytes;
        true
    }

    fn identify(&mut self, mapping: &Mapping<'_>, age: Age) -> Option<BuildId> {
        if mapping.path == VDSO.as_bytes() {
            // A 32-bit process has another vdso than ours.
            let like_ours = (mapping.start >> 32 != 0) == cfg!(target_pointer_width = "64");
            return like_ours.then(|| self.vdso_id())?;
        }
        let key = (mapping.file, mapping.path.to_vec());
        let known = self.memo.get(&key);
        if let Some(known) = known
            && (age == Age::Old || !self.is_overwritten(mapping, known.version))
        {
            return known.id;
        }
        // A miss is not remembered: the next process to map the file may live long enough.
        let Some(file) = open::mapped(&self.machine, mapping) else {
            return match mapping.file {
                FileId::BuildId(id) => Some(id),
                // What took its place has its inode number, but is another file.
                _ => known?.id,
            };
        };
        let version = Version::of(&file.metadata().ok()?);
        let id = elf::of_file(&file);
        if let Some(id) = id {
            self.keep_mapped(mapping, id, file);
        }
        self.memo.insert(key, Known { id, version });
        id
    }

    fn is_overwritten(&self, mapping: &Mapping<'_>, known: Version) -> bool {
        let places = open::places(&self.machine, mapping);
        let now = places.iter().find_map(|path| fs::metadata(path).ok());
        now.is_some_and(|file| Version::of(&file).overwrites(known))
    }

    fn keep_mapped(&self, mapping: &Mapping<'_>, id: BuildId, file: fs::File) {
        let Some(cache) = &self.cache else { return };
        let path = text::as_path(mapping.path);
        let debug_files = match cache.has_debug_file(id) {
            true => Vec::new(),
            false => debug_link::find(&self.machine, mapping, id, &file),
        };
        let places = open::places(&self.machine, mapping).into();
        self.keep_binary(path, id, file, places);
        for (place, source) in debug_files {
            self.keep(id, &place, |_| Some(Job::DebugFile(source)));
        }
    }

    /// `places` may lead to the file later, if there are too many to hold it open.
    fn keep_binary(&self, path: &Path, id: BuildId, file: fs::File, places: Vec<PathBuf>) {
        self.keep(id, path, |cache| {
            let source = (!cache.has_binary(id)).then(|| Source::new(file, places, None));
            source.map(Job::Binary)
        });
    }

    /// `job` says what the cache lacks, if anything.
    fn keep(&self, id: BuildId, name: &Path, job: impl FnOnce(&Cache) -> Option<Job>) {
        if let Some(cache) = &self.cache
            && let Some(job) = job(cache)
        {
            self.copies.push(cache, id, name, job);
            while !self.defers_copies && self.copies.copy_next() {}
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

fn is_binary(mapping: &Mapping<'_>) -> bool {
    // The kernel's names for what is not a file, such as `//anon`, start with two slashes.
    let is_file = mapping.path.starts_with(b"/") && !mapping.path.starts_with(b"//");
    !mapping.kernel && !mapping.data && (is_file || mapping.path == VDSO.as_bytes())
}

fn executable(record: Record<'_>) -> Option<Mapping<'_>> {
    Mapping::parse(record).filter(is_binary)
}

fn code(record: Record<'_>) -> Option<Mapping<'_>> {
    Mapping::parse(record).filter(|mapping| is_binary(mapping) || mapping.is_generated_code())
}

fn ended_process(record: Record<'_>) -> Option<u32> {
    let task = Task::parse(record).filter(|_| record.kind() == Kind::EXIT)?;
    (task.pid == task.tid).then_some(task.pid)
}

/// The process whose mappings a FORK record gives to a child.
fn lending_parent(record: Record<'_>) -> Option<u32> {
    let task = Task::parse(record).filter(|_| record.kind() == Kind::FORK)?;
    (Task::copies_maps(record) && task.pid != task.ppid).then_some(task.ppid)
}
