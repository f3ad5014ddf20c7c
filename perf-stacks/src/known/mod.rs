//! What is known of running processes without a look at any file, for unwinding in the kernel's ring.
//!
//! Threads that may read files tell what they found, as of some time. Threads that drain rings tell of
//! each later mapping before they walk a sample that may have seen it. An address is known unless such
//! a change covers it.

mod changes;

use crate::regions::{Contents, Recent, Region};
use crate::space::{LastRuntime, ProcessSpace};
use changes::{Change, Changes};
use perf_data::record::{Kind, records};
use perf_data::{Backing, Layouts, Mapping};
use perf_synth::ProcessMaps;
use perf_unwind::{AddressSpace, Binary, Code};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The kernel stamps a record before it publishes it, so a snapshot may lack one from its last moments.
const DOUBTFUL_NANOSECONDS: u64 = 10_000_000;
/// A process that is not sampled for this long is forgotten.
const KEPT_NANOSECONDS: u64 = 2_000_000_000;
const MOST_PROCESSES: usize = 8192;
/// With more changes than this since its snapshot, a look-up would cost more than a copy.
const MOST_CHANGES: usize = 512;

struct Process {
    maps: ProcessMaps,
    /// They are complete up to here.
    as_of: u64,
    /// Its mappings of files, as far as stacks have led through them, by address and time.
    files: FxHashMap<(u64, u64), KnownFile>,
}

#[derive(Clone)]
enum KnownFile {
    /// The library alone decides which tables stay in memory.
    Binary(Weak<Binary>),
    /// A memfd that holds no binary.
    Generated,
}

impl KnownFile {
    /// A file that could not be read is not known, and so gets another try.
    fn of(contents: &Contents) -> Option<Self> {
        match contents {
            Contents::Binary(binary) => Some(Self::Binary(Arc::downgrade(binary))),
            Contents::Generated => Some(Self::Generated),
            Contents::Unreadable => None,
        }
    }

    fn contents(&self) -> Option<Contents> {
        match self {
            Self::Binary(binary) => binary.upgrade().map(Contents::Binary),
            Self::Generated => Some(Contents::Generated),
        }
    }
}

#[derive(Default)]
struct Processes {
    by_pid: FxHashMap<u32, Arc<Process>>,
    last_tidied: u64,
}

/// The code of the processes that were sampled lately, for all threads.
#[derive(Default)]
pub struct KnownCode {
    processes: Mutex<Processes>,
    changes: Mutex<Changes>,
}

impl KnownCode {
    /// Whether [`observe`](Self::observe) must get the records of this type.
    pub fn needs(kind: u32) -> bool {
        Change::KINDS.contains(&Kind(kind))
    }

    /// Takes records in any order, and the same ones any number of times.
    pub fn observe(&self, layouts: &Layouts, bytes: &[u8]) {
        for record in records(bytes) {
            let time = layouts.time(record);
            if let Some((pid, change)) = Change::parse(record, time.unwrap_or(0)) {
                let mut changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
                match time {
                    Some(_) => changes.add(pid, change),
                    None => changes.give_up(),
                }
            }
        }
    }

    /// Keeps what `space` has found out. Its mappings must be complete up to `as_of`.
    pub fn learn(&self, pid: u32, space: &ProcessSpace<'_>, as_of: u64) {
        let lock = || {
            self.processes
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let before = lock().by_pid.get(&pid).cloned();
        let newer = before.as_deref().filter(|it| it.as_of > as_of);
        let (maps, as_of) = newer.map_or((space.maps, as_of), |it| (&it.maps, it.as_of));
        let kept = (before.iter().flat_map(|it| &it.files)).map(|(&key, it)| (key, it.clone()));
        let found = space.recent.regions.iter().filter_map(|it| {
            Some((
                (it.addresses.start, it.times.start),
                KnownFile::of(&it.contents)?,
            ))
        });
        let is_mapped = |&(start, since): &(u64, u64)| {
            let now = maps.lasting_at(start, as_of);
            now.is_some_and(|(it, times)| {
                (it.start, times.start) == (start, since) && !has_no_file(&it)
            })
        };
        let files = kept.chain(found).filter(|(key, _)| is_mapped(key));
        let process = Process {
            maps: maps.clone(),
            as_of,
            files: files.collect(),
        };

        let Processes {
            by_pid,
            last_tidied,
        } = &mut *lock();
        let oldest = as_of.saturating_sub(KEPT_NANOSECONDS);
        if *last_tidied < oldest {
            by_pid.retain(|_, it| it.as_of >= oldest);
            *last_tidied = as_of;
        }
        if by_pid.len() < MOST_PROCESSES || before.is_some() {
            by_pid.insert(pid, process.into());
        }
    }

    /// For samples that were taken before the last records that it has observed were looked for.
    /// It does not wait for a thread that is [learning](Self::learn).
    pub fn space_of(&self, pid: u32) -> Option<KnownSpace> {
        let process = self.processes.try_lock().ok()?.by_pid.get(&pid)?.clone();
        let sure = process.as_of.saturating_sub(DOUBTFUL_NANOSECONDS);
        let changes = self.changes.lock().ok()?.after(sure, pid)?;
        (changes.len() <= MOST_CHANGES).then(|| KnownSpace {
            process,
            changes,
            time: 0,
            recent: Recent::default(),
            runtime: LastRuntime::default(),
            has_missed: false,
        })
    }
}

fn has_no_file(mapping: &Mapping<'_>) -> bool {
    matches!(mapping.backing(), Backing::Anonymous | Backing::Nothing)
}

/// One process's code, as far as that is in memory.
pub struct KnownSpace {
    process: Arc<Process>,
    changes: Vec<Change>,
    time: u64,
    recent: Recent,
    runtime: LastRuntime,
    /// Whether it has given an answer for lack of a better one.
    pub(crate) has_missed: bool,
}

struct Unknown;

impl KnownSpace {
    pub(crate) fn begin_walk(&mut self, time: u64) {
        (self.time, self.has_missed) = (time, time < self.process.as_of);
    }

    pub(crate) fn maps(&self) -> &ProcessMaps {
        &self.process.maps
    }

    pub(crate) fn path_at(&self, address: u64) -> &[u8] {
        let covers = |it: &Change| it.addresses.contains(&address) && it.time <= self.time;
        match self.changes.iter().any(covers) {
            true => b"//anon",
            false => (self.process.maps.at(address, self.time)).map_or(&[], |it| it.path),
        }
    }
}

/// The region holds only for addresses and times that no other change concerns.
#[cold]
fn look_up(
    process: &Process,
    changes: &[Change],
    address: u64,
    time: u64,
) -> Result<Option<Region>, Unknown> {
    let (mut addresses, mut until, mut latest) = (0..u64::MAX, u64::MAX, None::<&Change>);
    for change in changes {
        match &change.addresses {
            it if it.end <= address => addresses.start = addresses.start.max(it.end),
            it if it.start > address => addresses.end = addresses.end.min(it.start),
            _ if change.time > time => until = until.min(change.time),
            _ if latest.is_none_or(|it| it.time <= change.time) => latest = Some(change),
            _ => {}
        }
    }
    let mut region = match latest {
        // Over a binary, it can be that binary's own code in huge pages.
        Some(change)
            if change.is_anonymous_code
                && process
                    .maps
                    .at(address, time)
                    .is_none_or(|it| has_no_file(&it)) =>
        {
            let Range { start, end } = change.addresses;
            let mapping = Mapping {
                start,
                len: end - start,
                ..Mapping::default()
            };
            Region::new(&mapping, change.time..u64::MAX, Contents::Generated)
        }
        Some(_) => return Err(Unknown),
        None => match process
            .maps
            .lasting_at(address, time)
            .filter(|(it, _)| !it.data)
        {
            None => return Ok(None),
            Some((it, times)) if has_no_file(&it) => Region::new(&it, times, Contents::Generated),
            Some((it, times)) => {
                let file = process.files.get(&(it.start, times.start));
                Region::new(
                    &it,
                    times,
                    file.and_then(KnownFile::contents).ok_or(Unknown)?,
                )
            }
        },
    };
    region.addresses =
        region.addresses.start.max(addresses.start)..region.addresses.end.min(addresses.end);
    region.times.end = region.times.end.min(until);
    Ok(Some(region))
}

impl AddressSpace for KnownSpace {
    #[inline]
    fn code_at(&mut self, address: u64) -> Code<'_> {
        self.recent.code_at(address, self.time, || {
            let found = look_up(&self.process, &self.changes, address, self.time);
            self.has_missed |= found.is_err();
            found.ok().flatten()
        })
    }

    fn aligns_generated_frames(&mut self) -> bool {
        self.runtime.is_dotnet(&self.process.maps, self.time)
    }

    fn load_code(&mut self, _: u64) {
        self.has_missed = true;
    }
}

#[cfg(test)]
mod tests;
