//! Follows the files in which JITs name their code, `/tmp/perf-PID.map`, until their processes end.
//!
//! Such a file has no build id, so it gets one that stands for its process. With that it is listed
//! and cached like a binary, and a recording leads to the right map after the pid is used again.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::SystemTime;

use perf_data::BuildId;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use super::memo::Version;
use super::open;
use crate::{Machine, text};

/// Each holds up to two descriptors.
const MOST_FOLLOWED: u64 = 256;

/// A process's map as it is now.
pub(super) struct PerfMap {
    pub(super) id: BuildId,
    /// Where readers look for it: under the pid that the samples have.
    pub(super) path: PathBuf,
    /// Only if it has changed since it was last given out.
    pub(super) changed: Option<File>,
}

#[derive(Debug)]
struct Process {
    id: BuildId,
    /// Its own `/tmp`, which stays within reach so, even if that goes when the process does.
    tmp: Option<OwnedFd>,
    /// Under the pid that it sees.
    name: String,
    /// Held, since the name may be removed before the process's end is noticed.
    map: Option<File>,
    given_out: Option<Version>,
}

#[derive(Debug, Default)]
pub(super) struct PerfMaps {
    followed: HashMap<u32, Process>,
    was_full: bool,
}

impl PerfMaps {
    /// Notes that a process has generated code. Returns its map when that is first found.
    pub(super) fn follow(&mut self, machine: &Machine, pid: u32) -> Option<PerfMap> {
        if !self.followed.contains_key(&pid) {
            // The rest of the descriptors are for the events, the output and the binaries.
            let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 16;
            if self.followed.len() as u64 >= MOST_FOLLOWED.min(allowed) {
                self.was_full = true;
                return None;
            }
            self.followed.insert(pid, Process::new(machine, pid));
        }
        let process = self.followed.get_mut(&pid)?;
        process.map.is_none().then(|| process.look(pid))?
    }

    /// The last state of an ended process's map.
    pub(super) fn ended(&mut self, pid: u32) -> Option<PerfMap> {
        self.followed.remove(&pid)?.look(pid)
    }

    /// The present state of all maps. It lets go of processes whose end went unreported.
    pub(super) fn all(&mut self, machine: &Machine) -> Vec<PerfMap> {
        let mut maps = Vec::new();
        self.followed.retain(|&pid, process| {
            let lives = machine.path(format!("proc/{pid}")).exists();
            maps.extend(process.look(pid));
            lives
        });
        maps
    }

    pub(super) fn warning(&self) -> Option<String> {
        let text = "too many processes generate code at once, so not every /tmp/perf-PID.map was kept; record fewer of them";
        self.was_full.then(|| text.into())
    }
}

impl Process {
    fn new(machine: &Machine, pid: u32) -> Self {
        let directory = |path: String| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            rustix::fs::open(machine.path(path), flags, Mode::empty()).ok()
        };
        let own_pid = text::lines(machine.path(format!("proc/{pid}/status")))
            .find_map(|line| text::decimal(text::words(line.strip_prefix(b"NSpid:")?).last()?));
        let (tmp, own_pid) = match directory(format!("proc/{pid}/root/tmp")) {
            Some(tmp) => (Some(tmp), own_pid.unwrap_or(pid)),
            // It has ended already, or is another user's.
            None => (directory("tmp/.".into()), pid),
        };
        Self {
            id: id_of(machine, pid),
            tmp,
            name: format!("perf-{own_pid}.map"),
            map: None,
            given_out: None,
        }
    }

    fn look(&mut self, pid: u32) -> Option<PerfMap> {
        self.map = self.open().or(self.map.take());
        let map = self.map.as_ref()?;
        let version = Version::of(&map.metadata().ok()?);
        let has_changed = self.given_out.replace(version) != Some(version);
        Some(PerfMap {
            id: self.id,
            path: format!("/tmp/perf-{pid}.map").into(),
            changed: has_changed.then(|| map.try_clone().ok()).flatten(),
        })
    }

    /// Follows no link: one made in a container would lead to a file outside it.
    fn open(&self) -> Option<File> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = File::from(
            rustix::fs::openat(self.tmp.as_ref()?, &self.name, flags, Mode::empty()).ok()?,
        );
        handle.metadata().ok().filter(|found| found.is_file())?;
        open::regular(&open::descriptor_path(&handle)).ok()
    }
}

/// The same for one process in every recording, so that the cache has its map once.
fn id_of(machine: &Machine, pid: u32) -> BuildId {
    let stat = text::read(machine.path(format!("proc/{pid}/stat"))).unwrap_or_default();
    let started = text::stat_fields(&stat).nth(19).and_then(text::decimal);
    let now = || {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as u64
    };
    let boot = text::read(machine.path("proc/sys/kernel/random/boot_id")).unwrap_or_default();
    let parts = [
        &crc32fast::hash(&boot).to_be_bytes()[..],
        &pid.to_be_bytes(),
        &started.unwrap_or_else(now).to_be_bytes(),
        // Older readers take every id for 20 bytes long.
        b"jit\0",
    ];
    BuildId::new(&parts.concat())
}
