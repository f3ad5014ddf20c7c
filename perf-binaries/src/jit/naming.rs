//! Runtimes that were told to name their code, and the files that they have written for us alone.

use super::Runtime;
use crate::Cache;
use crate::outside::inode;
use perf_data::BuildId;
use perf_procfs::Procfs;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MOST_PROCESSES: usize = 65_536;
const MOST_LEFTOVERS: usize = 4096;

#[derive(Debug)]
struct Leftover {
    path: PathBuf,
    inode: (u64, u64),
    copy: (Cache, BuildId, &'static str),
    /// The pid and the start of the process that may still write to it.
    writer: Option<(u32, Duration)>,
}

#[derive(Debug, Default)]
struct State {
    told: Vec<Runtime>,
    launched: HashSet<u32>,
    runtimes: HashMap<u32, Runtime>,
    leftovers: HashMap<PathBuf, Leftover>,
}

/// With one of these, running JVMs are asked for their maps, and what runtimes write because they were
/// [told to](Self::launch) is removed from `/tmp` once it is in the cache. Its clones share all that.
#[derive(Clone, Debug, Default)]
pub struct JitNaming(Arc<Mutex<State>>);

impl JitNaming {
    /// Says that the environment of the process `pid` has these runtimes name their code.
    pub fn launch(&self, pid: u32, told: Vec<Runtime>) {
        let mut state = self.state();
        state.told = told;
        state.launched.insert(pid);
    }

    /// Whether a word of a command line asks for names itself, so that the files are the user's.
    pub fn asks_for_names(word: &[u8]) -> bool {
        let python = word.strip_prefix(b"-X").unwrap_or(word);
        word.starts_with(b"--perf-")
            || word.ends_with(b"PerfMapAtExit")
            || python == b"perf"
            || python == b"perf_jit"
    }

    /// Removes the files whose processes have ended. Call it last when the recording is over and the command has ended.
    pub fn tidy(&self) {
        self.state().leftovers.retain(|_, it| {
            let Leftover {
                path,
                inode,
                copy: (cache, id, leaf),
                writer,
            } = it;
            let Some(found) = path
                .symlink_metadata()
                .ok()
                .filter(|found| (found.dev(), found.ino()) == *inode)
            else {
                return false;
            };
            let runs = |(pid, started)| {
                let stat = Procfs::current().stat(pid);
                stat.is_ok_and(|it| {
                    it.started() == Some(started)
                        && (it.state() != Some('Z') || it.threads() > Some(1))
                })
            };
            // A JVM writes its map once more when it ends.
            let is_kept = |copy: File| {
                copy.metadata()
                    .is_ok_and(|it| it.len() >= found.len() || *leaf == crate::cache::PERF_MAP_LEAF)
            };
            writer.is_some_and(runs)
                || !cache.open(*id, leaf).is_some_and(is_kept)
                || std::fs::remove_file(path).is_err()
        });
    }

    pub(super) fn note_binary(&self, pid: u32, runtime: Runtime) {
        let mut state = self.state();
        if state.runtimes.len() < MOST_PROCESSES {
            state.runtimes.insert(pid, runtime);
        }
    }

    pub(super) fn note_fork(&self, parent: u32, child: u32) {
        let mut state = self.state();
        if state.launched.contains(&parent) && state.launched.len() < MOST_PROCESSES {
            state.launched.insert(child);
        }
        let runtime = state.runtimes.get(&parent).copied();
        drop(state);
        runtime.inspect(|&runtime| self.note_binary(child, runtime));
    }

    pub(super) fn note_end(&self, pid: u32) {
        let mut state = self.state();
        state.launched.remove(&pid);
        state.runtimes.remove(&pid);
    }

    pub(super) fn runtime_of(&self, pid: u32) -> Option<Runtime> {
        self.state().runtimes.get(&pid).copied()
    }

    pub(super) fn has_told(&self, pid: u32) -> bool {
        let state = self.state();
        state.launched.contains(&pid)
            && state
                .runtimes
                .get(&pid)
                .is_some_and(|it| state.told.contains(it))
    }

    /// `path` counts only while it leads to `file`, which it does not in a container.
    pub(super) fn remove_later(
        &self,
        path: PathBuf,
        file: &File,
        copy: (Cache, BuildId, &'static str),
        writer: Option<(u32, Duration)>,
    ) {
        let mut state = self.state();
        if let Some(inode) = inode(file).filter(|_| state.leftovers.len() < MOST_LEFTOVERS) {
            state.leftovers.insert(
                path.clone(),
                Leftover {
                    path,
                    inode,
                    copy,
                    writer,
                },
            );
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
