//! The files that are identified, and wait to be copied into the cache.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use perf_data::BuildId;
use rustix::process::{Resource, getrlimit};

use super::copy::{Allowance, Kept, Original};
use super::{Cache, KALLSYMS_LEAF, VDSO_LEAF};
use crate::debug_files::Proof;
use crate::{elf, outside};

/// Beyond either of these, a file is closed and waits by its name.
const MAX_HELD_FILES: u64 = 256;
const MAX_HELD_BYTES: u64 = 4 << 30;
/// The most memory that the queue takes: some 8,000 files.
const MAX_QUEUE_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) enum Job {
    Binary(Original),
    DebugFile(Original, Proof),
    /// With its name in its entry.
    JitFile(Original, &'static str),
    Kallsyms(PathBuf),
    Vdso(&'static [u8]),
}

#[derive(Debug)]
struct Waiting {
    id: BuildId,
    name: PathBuf,
    job: Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Failed,
    Skipped,
    Overwritten,
    Linked,
}

/// The first file that had some trouble, what to say of it, and how many others had it.
#[derive(Debug)]
struct Tally {
    name: PathBuf,
    detail: String,
    others: usize,
}

#[derive(Debug, Default)]
struct State {
    waiting: VecDeque<Waiting>,
    /// The ids and lengths of the binaries among them, so that one with many names waits once.
    binaries: HashSet<(BuildId, u64)>,
    /// The binary that has left the queue and is not yet in the cache.
    copying: Option<(BuildId, File)>,
    queue_bytes: usize,
    held_files: u64,
    held_bytes: u64,
    deadline: Option<Instant>,
    copied_bytes: u64,
    troubles: BTreeMap<Trouble, Tally>,
}

/// The files that wait to be copied into the cache.
///
/// Up to 256 files and 4 GiB are held open, and so may be deleted meanwhile. Some thousands more
/// wait by name. Clones share the queue, and only [`copy_next`](Self::copy_next) waits for a disk.
#[derive(Clone, Debug)]
pub struct CacheQueue {
    pub(crate) cache: Cache,
    state: Arc<Mutex<State>>,
}

impl CacheQueue {
    /// An empty queue for the cache at `directory` if that is [ours](Cache::is_ours), or else for
    /// the one in our own user's home.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            cache: Cache::at(directory).or_our_own(),
            state: Arc::default(),
        }
    }

    /// Whether no file waits. One may still be being copied.
    pub fn is_empty(&self) -> bool {
        self.state().waiting.is_empty()
    }

    /// Copies the file that has waited longest, or returns false if there is none.
    pub fn copy_next(&self) -> bool {
        let Some(Waiting { id, name, job }) = self.state().pop() else {
            return false;
        };
        let cache = &self.cache;
        let outcome = match job {
            Job::Binary(source) => cache.store_binary(&name, id, source, self),
            Job::DebugFile(source, proof) => cache.store_debug_file(source, proof, self),
            Job::JitFile(source, leaf) => cache.store_jit_file((&name, leaf), id, source, self),
            Job::Kallsyms(path) => File::open(path)
                .and_then(|symbols| cache.store_special(&name, KALLSYMS_LEAF, id, symbols)),
            Job::Vdso(image) => cache.store_special(&name, VDSO_LEAF, id, image),
        };
        let mut state = self.state();
        let copied = state.copying.take();
        state.note(cache, &name, outcome);
        // Closing a deleted file frees its blocks, which nobody should wait for.
        drop(state);
        drop(copied);
        true
    }

    /// After this time, a file of over 8 MiB is hard linked if it can be, rather than copied.
    /// The next recording of it tries again.
    pub fn hurry_after(&self, time: Duration) {
        let mut state = self.state();
        state.deadline = state.deadline.or(Instant::now().checked_add(time));
    }

    /// The trouble so far, each kind once.
    pub fn warnings(&self) -> Vec<String> {
        let describe = |(trouble, tally): (&Trouble, &Tally)| {
            let Tally {
                name,
                detail,
                others,
            } = tally;
            let files = match others {
                0 => format!("{name:?}"),
                _ => format!("{name:?} and {others} more"),
            };
            match trouble {
                Trouble::Failed => format!(
                    "cannot keep {files} in the build-id cache {detail}; \
                     set PERF_BUILDID_DIR to another place, or do without by -N"
                ),
                Trouble::Skipped => format!(
                    "the build-id cache lacks {files}: binaries came faster than they could be copied"
                ),
                Trouble::Overwritten => format!(
                    "the build-id cache lacks {files}: it was overwritten before it could be copied"
                ),
                Trouble::Linked => format!(
                    "the build-id cache has only a hard link to {files} ({detail}); \
                     to keep the symbols, delete such a file before you write a new one"
                ),
            }
        };
        self.state().troubles.iter().map(describe).collect()
    }

    /// Opens a binary that is held for the cache, with a position of its own.
    pub(crate) fn open_held(&self, id: BuildId) -> Option<File> {
        let state = self.state();
        let waiting = state.waiting.iter().filter_map(|next| match &next.job {
            Job::Binary(source) => Some((next.id, source.held()?)),
            _ => None,
        });
        let copying = state.copying.iter().map(|(id, file)| (*id, file));
        let (_, held) = copying.chain(waiting).find(|(held, _)| *held == id)?;
        let held = held.try_clone().ok()?;
        drop(state);
        let file = outside::open_following(&outside::descriptor_path(&held)).ok()?;
        elf::has_id(&file, id).then_some(file)
    }

    /// Has the running kernel's symbols, which are in the file `list`, kept under its `id`.
    pub fn keep_kernel_symbols(&self, id: BuildId, list: PathBuf) {
        let name = Path::new("[kernel.kallsyms]");
        if !self.cache.has_special(name, KALLSYMS_LEAF, id) {
            self.push(id, name, Job::Kallsyms(list));
        }
    }

    pub(crate) fn keep_vdso(&self, id: BuildId, image: &'static [u8]) {
        let name = Path::new("[vdso]");
        if !self.cache.has_special(name, VDSO_LEAF, id) {
            self.push(id, name, Job::Vdso(image));
        }
    }

    pub(crate) fn push(&self, id: BuildId, name: &Path, mut job: Job) {
        // The rest of the descriptors are for the events and the output.
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8;
        let mut state = self.state();
        if state.queue_bytes >= MAX_QUEUE_BYTES {
            return state.note(&self.cache, name, Ok(Kept::Gone));
        }
        if let Job::Binary(source) = &job
            && !state.binaries.insert((id, source.len))
        {
            return;
        }
        if let Job::Binary(source) | Job::DebugFile(source, _) | Job::JitFile(source, _) = &mut job
        {
            if state.held_files < MAX_HELD_FILES.min(allowed) && state.held_bytes < MAX_HELD_BYTES {
                state.held_files += 1;
                state.held_bytes += source.held_len().unwrap_or(0);
            } else {
                source.close();
            }
        }
        state.queue_bytes += footprint(name);
        let name = name.to_owned();
        state.waiting.push_back(Waiting { id, name, job });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Allowance for CacheQueue {
    fn is_late(&self) -> bool {
        self.state()
            .deadline
            .is_some_and(|end| end <= Instant::now())
    }

    /// All copies together take at most a tenth of what would be free without them.
    fn grants(&self, len: u64, free: u64) -> bool {
        let copied = &mut self.state().copied_bytes;
        let fits = copied.saturating_add(len) <= free.saturating_add(*copied) / 10;
        *copied += if fits { len } else { 0 };
        fits
    }
}

impl State {
    fn pop(&mut self) -> Option<Waiting> {
        let next = self.waiting.pop_front()?;
        self.queue_bytes -= footprint(&next.name);
        if let Job::Binary(source) = &next.job {
            self.copying = source
                .held()
                .and_then(|file| Some((next.id, file.try_clone().ok()?)));
            self.binaries.remove(&(next.id, source.len));
        }
        if let Job::Binary(source) | Job::DebugFile(source, _) | Job::JitFile(source, _) = &next.job
            && let Some(len) = source.held_len()
        {
            self.held_files -= 1;
            self.held_bytes -= len;
        }
        Some(next)
    }

    fn note(&mut self, cache: &Cache, name: &Path, outcome: io::Result<Kept>) {
        let (trouble, detail) = match outcome {
            Ok(Kept::Safely | Kept::Needless) => return,
            Ok(Kept::Gone) => (Trouble::Skipped, String::new()),
            Ok(Kept::Overwritten) => (Trouble::Overwritten, String::new()),
            Ok(Kept::Linked(reason)) => (Trouble::Linked, reason),
            Err(cause) => (Trouble::Failed, format!("{:?}: {cause}", cache.directory)),
        };
        self.troubles
            .entry(trouble)
            .and_modify(|tally| tally.others += 1)
            .or_insert_with(|| Tally {
                name: name.into(),
                detail,
                others: 0,
            });
    }
}

/// About what a waiting file takes, with its name and the two places where it may be.
fn footprint(name: &Path) -> usize {
    768 + 3 * name.as_os_str().len()
}
