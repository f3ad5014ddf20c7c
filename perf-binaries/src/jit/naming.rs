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

/// What has a runtime name its code.
#[derive(Clone, Copy, Debug)]
pub struct JitSetting {
    /// Which one.
    pub runtime: Runtime,
    /// A variable of the environment.
    pub variable: &'static str,
    /// How its value starts.
    pub value: &'static str,
}

impl JitSetting {
    /// A script in between may have set the variable anew, or added a wish of its own.
    fn is_overruled_in(&self, environment: &[u8]) -> bool {
        let theirs = environment.split(|&byte| byte == 0).find_map(|entry| {
            entry
                .strip_prefix(self.variable.as_bytes())?
                .strip_prefix(b"=")
        });
        let mut words = Vec::from_iter(theirs.unwrap_or_default().split(u8::is_ascii_whitespace));
        let has_ours = self.value.split(' ').all(|ours| {
            let place = words.iter().position(|&word| word == ours.as_bytes());
            place.map(|place| words.swap_remove(place)).is_some()
        });
        !has_ours || words.into_iter().any(JitNaming::asks_for_names)
    }
}

#[derive(Debug, Default)]
struct State {
    told: Vec<JitSetting>,
    launched: HashSet<u32>,
    runtimes: HashMap<u32, Runtime>,
    leftovers: HashMap<PathBuf, Leftover>,
}

/// With one of these, running JVMs are asked for their maps, and what runtimes write because they were
/// [told to](Self::launch) is removed from `/tmp` once it is in the cache. Its clones share all that.
#[derive(Clone, Debug, Default)]
pub struct JitNaming(Arc<Mutex<State>>);

impl JitNaming {
    /// Says that the environment of the process `pid` has these settings.
    pub fn launch(&self, pid: u32, told: Vec<JitSetting>) {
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

    /// The runtimes that would write for someone else in a process with this environment.
    pub(super) fn overruled_in(&self, environment: &[u8]) -> Vec<Runtime> {
        let told = &self.state().told;
        let overruled = told.iter().filter(|it| it.is_overruled_in(environment));
        overruled.map(|it| it.runtime).collect()
    }

    pub(super) fn has_told(&self, pid: u32, overruled: &[Runtime]) -> bool {
        let state = self.state();
        state.launched.contains(&pid)
            && state
                .runtimes
                .get(&pid)
                .filter(|it| !overruled.contains(it))
                .is_some_and(|&runtime| state.told.iter().any(|it| it.runtime == runtime))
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
