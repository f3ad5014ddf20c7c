//! Follows the files in which JITs name their code, `/tmp/perf-PID.map` and `jit-PID.dump`, until their processes end.
//!
//! Such a file has no build id, so it gets one that stands for its process. With that it is listed
//! and cached like a binary, and a recording leads to the right map after the pid is used again.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perf_data::{BuildId, Escaped, Mapping};
use perf_procfs::Procfs;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::unwritten::Unwritten;
use super::{
    FOREIGN_MAP, JitNaming, Lifetime, MEASURED_SLACK, MOST_MAP_BYTES, Runtime, STALE_MAP,
    is_jitdump, jitdump_name, jvm, open_map, perf_map_path,
};
use crate::cache::{JITDUMP_LEAF, Job, Original, PERF_MAP_LEAF};
use crate::memo::Version;
use crate::outside::User;
use crate::{Identifier, outside};

/// Each holds up to three descriptors.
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
    /// The same for its jitdump.
    pub dump: Option<BuildId>,
}

impl PerfMap {
    /// The name and the id of each of the two.
    pub fn entries(&self) -> [(PathBuf, Option<BuildId>); 2] {
        [
            (perf_map_path(self.pid), self.id),
            (jitdump_name(self.pid), self.dump),
        ]
    }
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
    /// With its path.
    dump: Option<(File, PathBuf)>,
    /// Of the map and the dump.
    copied: [Option<Version>; 2],
    /// For the dump's next copy.
    unwritten: Option<Unwritten>,
    origin: Origin,
    /// By its own command line.
    asks_for_names: bool,
    /// The runtimes whose setting is not ours in its environment.
    overruled: Vec<Runtime>,
    /// Its user when it was last seen, who is the one that can have written its map.
    uid: Option<u32>,
}

/// Why a process has written its files.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    User,
    /// We have put a switch in its environment.
    Told,
    /// It is a JVM, and has none but the map that we asked for.
    Asked,
}

/// What goes for all processes.
#[derive(Debug, Default)]
struct Common {
    naming: Option<JitNaming>,
    refused: Option<String>,
    /// The JVMs that could not be asked, and why the first could not.
    unasked: Option<(Vec<u32>, io::Error)>,
}

/// The processes whose maps are kept in the cache.
#[derive(Debug, Default)]
pub struct PerfMaps {
    followed: HashMap<u32, Followed>,
    was_full: bool,
    common: Common,
}

impl PerfMaps {
    /// Those that also do what `naming` says.
    pub fn with(naming: Option<JitNaming>) -> Self {
        Self {
            common: Common {
                naming,
                ..Common::default()
            },
            ..Self::default()
        }
    }

    /// Takes each executable mapping of a file, since it can be a runtime or a jitdump.
    pub fn note_file(
        &mut self,
        files: &Identifier,
        mapping: &Mapping<'_>,
        time: u64,
    ) -> Option<PerfMap> {
        if let Some(naming) = &self.common.naming
            && let Some(runtime) = Runtime::of_binary(mapping.path)
        {
            naming.note_binary(mapping.pid, runtime);
        }
        (is_jitdump(mapping) && files.locator.queue.is_some()).then_some(())?;
        self.follow(files, mapping.pid, time);
        let process = self.followed.get_mut(&mapping.pid)?;
        let dump = crate::mapped::open_mapped(&files.locator.root, mapping)?;
        (process.dump, process.copied[1]) =
            (Some((dump, outside::as_path(mapping.path).into())), None);
        Some(process.look(files, &mut self.common))
    }

    /// Takes each birth of a process.
    pub fn note_fork(&self, parent: u32, child: u32) {
        self.common
            .naming
            .iter()
            .for_each(|it| it.note_fork(parent, child));
    }

    /// Notes that a process has generated code at `time`, and keeps its map when that is first found.
    pub fn follow(&mut self, files: &Identifier, pid: u32, time: u64) -> Option<PerfMap> {
        if !self.followed.contains_key(&pid) {
            // The rest of the descriptors are for the events, the output and the binaries.
            let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 16;
            if self.followed.len() as u64 >= MOST_FOLLOWED.min(allowed) {
                self.was_full = true;
                return None;
            }
            let mut process = Followed::new(files, pid, time);
            if let Some(naming) = &self.common.naming {
                let proc = Procfs::at(&files.locator.root);
                let read = |name| std::fs::read(proc.path(format!("proc/{pid}/{name}")));
                let [words, environment] =
                    ["cmdline", "environ"].map(|it| read(it).unwrap_or_default());
                process.asks_for_names = words
                    .split(|&byte| byte == 0)
                    .any(JitNaming::asks_for_names);
                // That of a process which has ended is empty.
                if !environment.is_empty() {
                    process.overruled = naming.overruled_in(&environment);
                }
            }
            self.followed.insert(pid, process);
        }
        let process = self.followed.get_mut(&pid)?;
        let listed = (process.map.is_none()).then(|| process.look(files, &mut self.common));
        listed.filter(|map| map.id.is_some())
    }

    /// Whether a process has a map. A child that it forks can then write its own without a new mapping.
    pub fn has_map(&self, pid: u32) -> bool {
        self.followed.get(&pid).is_some_and(|it| it.map.is_some())
    }

    /// Keeps the last state of the map of a process whose first thread has ended.
    pub fn ended(&mut self, files: &Identifier, pid: u32, time: Option<u64>) -> Option<PerfMap> {
        let mut process = self.followed.remove(&pid);
        process
            .iter_mut()
            .for_each(|it| it.settle_origin(&self.common));
        self.common.naming.iter().for_each(|it| it.note_end(pid));
        let mut process = process?;
        self.common.naming.iter().for_each(JitNaming::tidy);
        let is_ending = || started(&files.locator.root, pid) == process.started;
        if process.started.is_none() || !is_ending() {
            process.lifetime.until = Lifetime::new(files.clock, None, time).until;
        }
        Some(process.look(files, &mut self.common))
    }

    /// Keeps the present state of all maps. It lets go of processes whose end went unreported.
    pub fn all(&mut self, files: &Identifier) -> Vec<PerfMap> {
        let mut maps = Vec::new();
        self.common.naming.iter().for_each(JitNaming::tidy);
        self.followed.retain(|&pid, process| {
            let started = started(&files.locator.root, pid);
            let is_another = started.is_some() && started != process.started;
            maps.push(match is_another {
                true => process.listed,
                false => {
                    process.settle_origin(&self.common);
                    process.ask_jvm(files, &mut self.common);
                    process.find_unwritten(files);
                    process.look(files, &mut self.common)
                }
            });
            started.is_some() && !is_another
        });
        maps
    }

    /// The trouble so far, each kind once.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let full = "too many processes generate code at once, so not every /tmp/perf-PID.map was kept; record fewer of them";
        let unasked = self.common.unasked.iter().map(|(pids, cause)| {
            format!("the JVM {} cannot be asked for its names: {cause}; start it under the recorder instead", pids[0])
        });
        unasked
            .chain(self.common.refused.clone())
            .chain(self.was_full.then(|| full.into()))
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
                dump: None,
            },
            id: id_of(root, pid, started),
            started,
            lifetime: Lifetime { from, until: None },
            tmp,
            inner_pid,
            map: None,
            dump: None,
            copied: [None; 2],
            unwritten: None,
            origin: Origin::User,
            asks_for_names: false,
            overruled: Vec::new(),
            uid: None,
        }
    }

    /// Its runtime's binary may be seen only after its first code, from another CPU.
    fn settle_origin(&mut self, common: &Common) {
        if !self.asks_for_names
            && common
                .naming
                .as_ref()
                .is_some_and(|it| it.has_told(self.listed.pid, &self.overruled))
        {
            self.origin = Origin::Told;
        }
    }

    /// One that could not be asked is not troubled again.
    fn ask_jvm(&mut self, files: &Identifier, common: &mut Common) {
        let (pid, proc) = (self.listed.pid, Procfs::at(&files.locator.root));
        let is_jvm = common
            .naming
            .as_ref()
            .is_some_and(|it| it.runtime_of(pid) == Some(Runtime::Jvm));
        let runs = || proc.stat(pid).is_ok_and(|it| it.threads() > Some(1));
        let has_failed = common
            .unasked
            .as_ref()
            .is_some_and(|(pids, _)| pids.contains(&pid));
        let Some(tmp) = self
            .tmp
            .as_ref()
            .filter(|_| is_jvm && !has_failed && runs())
        else {
            return;
        };
        if self.origin == Origin::User
            && !self.asks_for_names
            && open_map(tmp, self.inner_pid).is_err()
        {
            self.origin = Origin::Asked;
        }
        match jvm::ask_for_map(&proc, pid, tmp, self.inner_pid) {
            Err(cause) if runs() => common
                .unasked
                .get_or_insert((Vec::new(), cause))
                .0
                .push(pid),
            _ => {}
        }
    }

    fn find_unwritten(&mut self, files: &Identifier) {
        let (proc, pid) = (Procfs::at(&files.locator.root), self.listed.pid);
        self.unwritten = (self.dump.as_ref()).and_then(|(dump, _)| Unwritten::of(dump, &proc, pid));
        self.copied[1].take_if(|_| self.unwritten.is_some());
    }

    fn look(&mut self, files: &Identifier, common: &mut Common) -> PerfMap {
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
        let pid = self.listed.pid;
        let map = self.map.as_ref().map(|map| (map, perf_map_path(pid)));
        let dump = self.dump.as_ref().map(|(dump, path)| (dump, path.clone()));
        // Its id differs from the map's in the mark at its end.
        let dump_id = BuildId::new(&[&self.id.as_bytes()[..16], b"dmp\0"].concat());
        let kinds = [
            (
                map,
                (perf_map_path(pid), PERF_MAP_LEAF, self.id, MOST_MAP_BYTES),
                &mut self.listed.id,
            ),
            (
                dump,
                (
                    jitdump_name(pid),
                    JITDUMP_LEAF,
                    dump_id,
                    outside::MOST_BYTES,
                ),
                &mut self.listed.dump,
            ),
        ];
        for ((file, (name, leaf, id, most_bytes), listed), copied) in
            kinds.into_iter().zip(&mut self.copied)
        {
            let Some(((file, path), queue)) = file.zip(files.locator.queue.as_ref()) else {
                continue;
            };
            match changed(file, &path, (copied, most_bytes)) {
                Ok(None) => {}
                Ok(Some(mut source)) => {
                    if let Some(end) = self.unwritten.take_if(|_| leaf == JITDUMP_LEAF) {
                        source = source.continued(end.offset, end.bytes);
                    }
                    queue.push(id, &name, Job::JitFile(source, leaf));
                }
                Err(cause) => {
                    common.refused.get_or_insert_with(|| {
                        format!("{} is not kept: {cause}", Escaped::path(&path))
                    });
                    continue;
                }
            }
            *listed = Some(id);
            if let Some(naming) = common
                .naming
                .as_ref()
                .filter(|_| self.origin != Origin::User && path.parent() == Some(Path::new("/tmp")))
            {
                let writer = self
                    .started
                    .filter(|_| self.origin == Origin::Told)
                    .map(|started| (pid, started));
                naming.remove_later(path, file, (queue.cache.clone(), id, leaf), writer);
            }
        }
        self.listed
    }
}

/// What to copy, unless `file` is as it was when it was last `copied`.
fn changed(
    file: &File,
    path: &Path,
    (copied, most_bytes): (&mut Option<Version>, u64),
) -> io::Result<Option<Original>> {
    let version = Some(Version::of(&file.metadata()?));
    if *copied == version {
        return Ok(None);
    }
    // With a position of its own, since it is copied on another thread.
    let file = outside::reopen(file, path)?;
    outside::check_size(&file, most_bytes)?;
    *copied = version;
    Ok(Some(Original::new(file, Vec::new(), path)))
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
