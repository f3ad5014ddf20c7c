//! Follows the files in which JITs name their code, `/tmp/perf-PID.map`, until their processes end.
//!
//! Such a file has no build id, so it gets one that stands for its process. With that it is listed
//! and cached like a binary, and a recording leads to the right map after the pid is used again.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use perf_data::BuildId;
use perf_procfs::Procfs;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::{
    FOREIGN_MAP, Lifetime, MEASURED_SLACK, MOST_MAP_BYTES, STALE_MAP, open_map, perf_map_path,
};
use crate::cache::{Job, Original};
use crate::memo::Version;
use crate::outside::User;
use crate::{Identifier, outside};

/// Each holds up to two descriptors.
const MOST_FOLLOWED: u64 = 256;

/// What to list for a process that generates code.
#[derive(Clone, Copy, Debug)]
pub struct PerfMap {
    /// As the samples have it, which is where readers look.
    pub pid: u32,
    /// When it was first seen to have generated code.
    pub since: u64,
    /// That of its map in the cache, if it has written one.
    pub id: Option<BuildId>,
}

#[derive(Debug)]
struct Followed {
    listed: PerfMap,
    id: BuildId,
    /// Since the boot. `None` if it had ended before it was found.
    started: Option<Duration>,
    lifetime: Lifetime,
    /// Its own `/tmp`, which stays within reach so, even if that goes when the process does.
    tmp: Option<File>,
    /// The pid that it sees.
    inner_pid: u32,
    /// Held, since the name may be removed before the process's end is noticed.
    map: Option<File>,
    copied: Option<Version>,
    /// Its user when it was last seen, who is the one that can have written its map.
    uid: Option<u32>,
}

/// The processes whose maps are kept in the cache.
#[derive(Debug, Default)]
pub struct PerfMaps {
    followed: HashMap<u32, Followed>,
    was_full: bool,
    refused: Option<(u32, io::Error)>,
}

impl PerfMaps {
    /// Notes that a process has generated code at `time`, and keeps its map when that is first found.
    pub fn follow(&mut self, files: &Identifier, pid: u32, time: u64) -> Option<PerfMap> {
        if !self.followed.contains_key(&pid) {
            // The rest of the descriptors are for the events, the output and the binaries.
            let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 16;
            if self.followed.len() as u64 >= MOST_FOLLOWED.min(allowed) {
                self.was_full = true;
                return None;
            }
            self.followed.insert(pid, Followed::new(files, pid, time));
        }
        let process = self.followed.get_mut(&pid)?;
        let listed = (process.map.is_none()).then(|| process.look(files, &mut self.refused));
        listed.filter(|map| map.id.is_some())
    }

    /// Whether a process has a map. A child that it forks can then write its own without a new mapping.
    pub fn has_map(&self, pid: u32) -> bool {
        self.followed.get(&pid).is_some_and(|it| it.map.is_some())
    }

    /// Keeps the last state of the map of a process whose first thread has ended.
    pub fn ended(&mut self, files: &Identifier, pid: u32, time: Option<u64>) -> Option<PerfMap> {
        let mut process = self.followed.remove(&pid)?;
        let is_ending = || started(&files.locator.root, pid) == process.started;
        if process.started.is_none() || !is_ending() {
            process.lifetime.until = Lifetime::new(files.clock, None, time).until;
        }
        Some(process.look(files, &mut self.refused))
    }

    /// Keeps the present state of all maps. It lets go of processes whose end went unreported.
    pub fn all(&mut self, files: &Identifier) -> Vec<PerfMap> {
        let mut maps = Vec::new();
        self.followed.retain(|&pid, process| {
            let started = started(&files.locator.root, pid);
            let is_another = started.is_some() && started != process.started;
            maps.push(match is_another {
                true => process.listed,
                false => process.look(files, &mut self.refused),
            });
            started.is_some() && !is_another
        });
        maps
    }

    /// The trouble so far, each kind once.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let full = "too many processes generate code at once, so not every /tmp/perf-PID.map was kept; record fewer of them";
        let refused = self
            .refused
            .iter()
            .map(|(pid, cause)| format!("{} is not kept: {cause}", perf_map_path(*pid).display()));
        refused.chain(self.was_full.then(|| full.into()))
    }
}

impl Followed {
    fn new(files: &Identifier, pid: u32, time: u64) -> Self {
        let root = &files.locator.root;
        let directory = |path: String| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            rustix::fs::open(root.join(path), flags, Mode::empty())
                .ok()
                .map(File::from)
        };
        let (tmp, inner_pid) = match directory(format!("proc/{pid}/root/tmp")) {
            Some(tmp) => (
                Some(tmp),
                Procfs::at(root).status(pid, "NStgid").unwrap_or(pid),
            ),
            // It has ended already, or is another user's.
            None => (directory("tmp/.".into()), pid),
        };
        let started = started(root, pid);
        let from = match started {
            Some(started) => {
                let uptime = Duration::try_from(clock_gettime(ClockId::Boottime));
                let age = uptime.unwrap_or_default().saturating_sub(started);
                SystemTime::now().checked_sub(age + MEASURED_SLACK)
            }
            // It ended within moments of its first code, and a runtime does not take long to get there.
            None => SystemTime::now().checked_sub(Duration::from_secs(60)),
        };
        Self {
            listed: PerfMap {
                pid,
                since: time,
                id: None,
            },
            id: id_of(root, pid, started),
            started,
            lifetime: Lifetime { from, until: None },
            tmp,
            inner_pid,
            map: None,
            copied: None,
            uid: None,
        }
    }

    fn look(&mut self, files: &Identifier, refused: &mut Option<(u32, io::Error)>) -> PerfMap {
        let found = self
            .tmp
            .as_ref()
            .and_then(|tmp| open_map(tmp, self.inner_pid).ok());
        let owner = found
            .as_ref()
            .and_then(|it| Some(User::owning(&it.metadata().ok()?)));
        let owner = owner.filter(|it| !it.is_ours_or_root()).map(User::uid);
        if owner.is_some() {
            self.uid = Procfs::at(&files.locator.root)
                .status(self.listed.pid, "Uid")
                .or(self.uid);
        }
        let is_foreign = owner.zip(self.uid).is_some_and(|(owner, uid)| owner != uid);
        if found.is_some() && self.listed.id.is_none() {
            self.listed.id = Some(BuildId::new(if is_foreign {
                FOREIGN_MAP
            } else {
                STALE_MAP
            }));
        }
        let is_its_own = |map: &File| self.lifetime.covers(map);
        self.map = found
            .filter(|_| !is_foreign)
            .filter(is_its_own)
            .or(self.map.take().filter(is_its_own));
        if let Err(cause) = self.copy(files) {
            refused.get_or_insert((self.listed.pid, cause));
        }
        self.listed
    }

    fn copy(&mut self, files: &Identifier) -> io::Result<()> {
        let Some((map, queue)) = self.map.as_ref().zip(files.locator.queue.as_ref()) else {
            return Ok(());
        };
        let version = Some(Version::of(&map.metadata()?));
        if self.copied != version {
            // With a position of its own, since it is copied on another thread.
            let path = perf_map_path(self.listed.pid);
            let map = outside::reopen(map, &path)?;
            outside::check_size(&map, MOST_MAP_BYTES)?;
            queue.push(
                self.id,
                &path,
                Job::PerfMap(Original::new(map, Vec::new(), &path)),
            );
            (self.copied, self.listed.id) = (version, Some(self.id));
        }
        Ok(())
    }
}

fn started(root: &Path, pid: u32) -> Option<Duration> {
    Procfs::at(root).thread_stat(pid, pid).ok()?.started()
}

/// The same for one process in every recording, so that the cache has its map once.
fn id_of(root: &Path, pid: u32, started: Option<Duration>) -> BuildId {
    let birth = started.or(SystemTime::UNIX_EPOCH.elapsed().ok());
    let boot = std::fs::read(root.join("proc/sys/kernel/random/boot_id")).unwrap_or_default();
    let parts = [
        &crc32fast::hash(&boot).to_be_bytes()[..],
        &pid.to_be_bytes(),
        &(birth.unwrap_or_default().as_nanos() as u64).to_be_bytes(),
        // Older readers take every id for 20 bytes long.
        b"jit\0",
    ];
    BuildId::new(&parts.concat())
}
