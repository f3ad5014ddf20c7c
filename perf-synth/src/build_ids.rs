//! The build ids of what is mapped, collected while the files are still there.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use perf_binaries::{
    BuildList, Cache, CacheQueue, Entered, Identifier, Identity, JitNaming, Locator, PerfMap,
    PerfMaps,
};
use perf_data::record::{self, Kind, Record};
use perf_data::{Backing, BuildIdEntry, Header, Layouts, Mapping, Task, WallClock};

use crate::{Machine, text};

mod kernel;

use kernel::KernelIds;

/// The most MMAP records that wait for their process to run. Further ones are listed at once.
const MAX_WAITING_BYTES: usize = 8 << 20;
const BEFORE_THE_START: Option<u64> = Some(0);

/// Collects the build ids of mapped files, and keeps the files in perf's cache.
///
/// Its methods read and copy files, so call them on a thread that may wait. Nothing here fails:
/// a file that cannot be found has no entry, and other trouble is in [`warnings`](Self::warnings).
#[derive(Debug)]
#[must_use]
pub struct BuildIds {
    machine: Machine,
    all: bool,
    copies: Option<CacheQueue>,
    defers_copies: bool,
    kernel: bool,
    vmlinux: Option<PathBuf>,
    layouts: Layouts,
    clock: Option<WallClock>,

    files: OnceLock<Arc<Identifier>>,
    kernel_ids: OnceLock<KernelIds>,
    perf_maps: PerfMaps,
    list: BuildList,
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
            copies: Self::default_cache().map(CacheQueue::new),
            defers_copies: false,
            kernel: true,
            vmlinux: None,
            layouts: Layouts::new(&[]),
            clock: None,
            files: OnceLock::new(),
            kernel_ids: OnceLock::new(),
            perf_maps: PerfMaps::default(),
            list: BuildList::default(),
            waiting: HashMap::new(),
            revision: 0,
            waiting_bytes: 0,
            list_full: OnceLock::new(),
            conflict: OnceLock::new(),
        }
    }

    /// `$PERF_BUILDID_DIR`, or else `$HOME/.debug`.
    pub fn default_cache() -> Option<PathBuf> {
        Cache::default_directory()
    }

    /// Whether to take in processes that never run too, and to cache uncompressed modules.
    pub fn all(self, all: bool) -> Self {
        Self { all, ..self }
    }

    /// The cache's directory, or `None` to collect only the ids. If it is another user's, our own
    /// user's cache is used.
    pub fn cache(self, directory: Option<PathBuf>) -> Self {
        let copies = directory.map(CacheQueue::new);
        Self { copies, ..self }
    }

    /// The header of the recording whose records it gets. With their times, it can tell that a file
    /// was written over after it was mapped.
    pub fn of_recording(self, header: &Header) -> Self {
        Self {
            layouts: Layouts::new(&header.events),
            clock: header.features.wall_clock(),
            ..self
        }
    }

    /// For runtimes that are to name their code. It needs a cache.
    pub fn jit_naming(self, naming: Option<JitNaming>) -> Self {
        Self {
            perf_maps: PerfMaps::with(naming),
            ..self
        }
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
        // Without a cache, nothing is ever put in it.
        self.copies.clone().unwrap_or_else(|| CacheQueue::new(""))
    }

    /// What it knows of the mapped files, for any thread.
    pub fn identifier(&self) -> &Arc<Identifier> {
        self.files.get_or_init(|| {
            let locator = Locator::keeping(self.copies.clone()).under(self.machine.proc.root());
            Identifier::live(locator.into(), self.clock).into()
        })
    }

    /// Whether a record maps an executable file.
    pub fn maps_binary(record: Record<'_>) -> bool {
        code(record).is_some_and(|mapping| mapping.backing() != Backing::Anonymous)
    }

    /// Whether a record means anything to [`observe`](Self::observe) and its like.
    pub fn needs(record: Record<'_>) -> bool {
        code(record).is_some() || lending_fork(record).is_some() || ended_process(record).is_some()
    }

    /// Identifies the files that these records map while they are still there, and lists nothing.
    /// A later [`observe`](Self::observe) of the same records then needs no file.
    pub fn look_ahead(&mut self, records: &[u8]) {
        for record in record::records(records) {
            if let Some(mapping) = code(record) {
                self.identifier()
                    .identify(&mapping, self.layouts.time(record));
            }
        }
        self.copy_unless_deferred();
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
            let time = self.layouts.time(record);
            if let Some(mapping) = code(record) {
                self.list(&mapping, time);
            } else if let Some(fork) = lending_fork(record) {
                self.sampled(fork.ppid);
                self.perf_maps.note_fork(fork.ppid, fork.pid);
                if self.perf_maps.has_map(fork.ppid) {
                    self.follow(fork.pid, time);
                }
            } else if let Some(pid) = ended_process(record) {
                let files = self.identifier().clone();
                let map = self.perf_maps.ended(&files, pid, time);
                map.into_iter().for_each(|map| self.list_perf_map(map));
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
                self.identifier().remember(&mapping);
                if self.all || self.waiting_bytes >= MAX_WAITING_BYTES {
                    self.list(&mapping, BEFORE_THE_START);
                } else {
                    self.waiting_bytes += record.bytes().len();
                    let waiting = self.waiting.entry(mapping.pid).or_default();
                    waiting.extend(record.bytes());
                }
            }
            running.extend(lending_fork(record).map(|fork| fork.ppid));
        }
        running.into_iter().for_each(|pid| self.sampled(pid));
    }

    /// Says that a sample was taken in this process. Repeating it costs one look-up.
    pub fn sampled(&mut self, pid: u32) {
        let records = self.waiting.remove(&pid).unwrap_or_default();
        self.waiting_bytes -= records.len();
        for mapping in record::records(&records).filter_map(Mapping::parse) {
            self.list(&mapping, BEFORE_THE_START);
        }
    }

    /// Brings the cache up to date with each JIT's `/tmp/perf-PID.map`, and lists them all. Call it
    /// at the end of each file. A map is kept without this when it is found, and when its process ends.
    pub fn keep_perf_maps(&mut self) {
        let files = self.identifier().clone();
        for map in self.perf_maps.all(&files) {
            self.list_perf_map(map);
        }
    }

    /// One entry for each path: the build that was seen last. Where that does not say it all, there
    /// are [further ones](BuildList).
    pub fn entries(&self) -> Vec<BuildIdEntry> {
        let kernel = self.kernel_ids().entries.iter().cloned();
        kernel.chain(self.list.entries()).collect()
    }

    /// The trouble so far, each kind once.
    pub fn warnings(&self) -> Vec<String> {
        let copies = self.copies.as_ref().filter(|_| !self.defers_copies);
        let of_cache = copies.map(CacheQueue::warnings);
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
            .chain(self.perf_maps.warnings())
            .collect()
    }

    /// Begins the list for another file. The kernel stays listed, and the ids of the latest 16,384
    /// files or more stay known, even if the files are gone.
    pub fn start_over(&mut self) {
        self.list = BuildList::default();
        self.waiting.clear();
        self.waiting_bytes = 0;
        self.revision += 1;
    }

    fn list(&mut self, mapping: &Mapping<'_>, time: Option<u64>) {
        let id = match self.identifier().identify(mapping, time) {
            Identity::Binary(id) => Some(id),
            Identity::Unproven if mapping.backing() == Backing::Vdso => return,
            Identity::Unproven => None,
            Identity::Generated => return self.follow(mapping.pid, time),
        };
        let files = self.identifier().clone();
        if let Some(map) = self.perf_maps.note_file(&files, mapping, time.unwrap_or(0)) {
            self.list_perf_map(map);
        }
        self.copy_unless_deferred();
        let entered = (self.list).enter(mapping.path, mapping.file, time.unwrap_or(0), id);
        self.note(entered, mapping.path);
        if entered == Entered::OverAnother {
            self.conflict.get_or_init(|| {
                format!(
                    "different builds of {:?} were mapped, and perf will take one for all; \
                     perf-view tells them apart, and so does perf with --buildid-mmap",
                    text::as_path(mapping.path)
                )
            });
        }
    }

    fn follow(&mut self, pid: u32, time: Option<u64>) {
        let files = self.identifier().clone();
        if self.copies.is_some()
            && let Some(map) = self.perf_maps.follow(&files, pid, time.unwrap_or(0))
        {
            self.list_perf_map(map);
        }
    }

    fn list_perf_map(&mut self, map: PerfMap) {
        self.copy_unless_deferred();
        for (path, id) in map.entries() {
            let path = path.as_os_str().as_encoded_bytes();
            // That it has none matters only beside an earlier process that had one.
            if id.is_some() || self.list.has_dates_for(path) {
                let entered = self.list.enter(path, Default::default(), map.since, id);
                self.note(entered, path);
            }
        }
    }

    fn note(&mut self, entered: Entered, path: &[u8]) {
        match entered {
            Entered::Before => {}
            Entered::Now | Entered::OverAnother => self.revision += 1,
            Entered::Never => {
                self.list_full.get_or_init(|| {
                    format!(
                        "the list of build ids is full at {} files, and lacks {:?} and later ones; \
                         --buildid-mmap needs no list",
                        self.list.paths(),
                        text::as_path(path)
                    )
                });
            }
        }
    }

    fn copy_unless_deferred(&self) {
        if let Some(copies) = self.copies.as_ref().filter(|_| !self.defers_copies) {
            while copies.copy_next() {}
        }
    }
}

fn code(record: Record<'_>) -> Option<Mapping<'_>> {
    Mapping::parse(record).filter(|mapping| mapping.backing() != Backing::Nothing)
}

fn ended_process(record: Record<'_>) -> Option<u32> {
    let task = Task::parse(record).filter(|_| record.kind() == Kind::EXIT)?;
    (task.pid == task.tid).then_some(task.pid)
}

/// A FORK record that gives a process's mappings to a child.
fn lending_fork(record: Record<'_>) -> Option<Task> {
    let task = Task::parse(record).filter(|_| record.kind() == Kind::FORK)?;
    (Task::copies_maps(record) && task.pid != task.ppid).then_some(task)
}
