//! The files in which a JIT names its code. Each belongs to one process, which is a pid and a birth.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perf_data::{BuildId, FileId, Mapping, WallClock};

mod jvm;
mod naming;
mod perf_maps;
mod processes;
mod runtime;
mod unwritten;

pub use naming::{JitNaming, JitSetting};
pub use perf_maps::{PerfMap, PerfMaps};
pub use processes::{Process, Processes};
pub use runtime::Runtime;

use crate::Identifier;
use crate::archive::Question;
use crate::cache::{JITDUMP_LEAF, PERF_MAP_LEAF};
use crate::outside::{self, MOST_BYTES, as_path};

const MOST_MAP_BYTES: u64 = 1 << 30;
/// Listed for a process that found a map at its name, and never wrote one. It ends as made-up ids do.
const STALE_MAP: &[u8; 20] = b"a stale perf mapsum\0";
/// The same for one that found another user's.
const FOREIGN_MAP: &[u8; 20] = b"not its own map sum\0";
/// Files are dated by a coarse clock, and births are counted in ticks.
const MEASURED_SLACK: Duration = Duration::from_millis(25);
/// A recording that is dated only by its file may have been finished, or copied, much later.
const GUESSED_SLACK: Duration = Duration::from_secs(3600);

/// Where a JIT with this pid writes its map.
pub fn perf_map_path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

/// What the copy of that process's jitdump is listed as. No mapping has such a name.
fn jitdump_name(pid: u32) -> PathBuf {
    format!("[jitdump of {pid}]").into()
}

/// Whether `mapping` is how a JIT announces its `jit-PID.dump`.
pub fn is_jitdump(mapping: &Mapping<'_>) -> bool {
    let name = as_path(mapping.path).file_name().unwrap_or_default();
    let name = name.as_encoded_bytes();
    !mapping.data && name.starts_with(b"jit-") && name.ends_with(b".dump")
}

/// Leads to one process's perf map, and to no other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PerfMapKey {
    pid: u32,
    born: Option<u64>,
    /// The id of the recorder's copy.
    copy: Option<BuildId>,
    /// For one in `/tmp`.
    lifetime: Lifetime,
}

/// The dates between which a process can have written to a file, as far as they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Lifetime {
    from: Option<SystemTime>,
    until: Option<SystemTime>,
}

impl Lifetime {
    fn new(clock: Option<WallClock>, born: Option<u64>, ended: Option<u64>) -> Self {
        let date = |time: Option<u64>| {
            let (clock, time) = clock.zip(time)?;
            // NTP changes the date's pace by less than a thousandth.
            let drift = Duration::from_nanos(time.abs_diff(clock.reference()) / 1000);
            Some((clock.date_at(time), MEASURED_SLACK + drift))
        };
        let guess = match clock.is_some_and(WallClock::is_measured) {
            true => Duration::ZERO,
            false => GUESSED_SLACK,
        };
        Self {
            from: date(born).and_then(|(date, slack)| date.checked_sub(slack + guess)),
            until: date(ended).and_then(|(date, slack)| date.checked_add(slack)),
        }
    }

    /// Whether `file` was last written within it.
    fn covers(self, file: &File) -> bool {
        let modified = file.metadata().and_then(|found| found.modified());
        modified.is_ok_and(|date| {
            self.from.is_none_or(|from| from <= date) && self.until.is_none_or(|end| date <= end)
        })
    }
}

/// Follows no link, not even a hard one: whoever can write to `/tmp` could have made it.
fn open_map(tmp: &File, pid: u32) -> io::Result<File> {
    let path = perf_map_path(pid);
    outside::open_unlinked(tmp, path.strip_prefix("/tmp").unwrap_or(&path), &path)
}

impl Identifier {
    /// The id that the recording lists for the file of `process` with this name.
    fn listed_for(&self, process: Process, name: &Path) -> Option<BuildId> {
        let (list, name) = (
            &self.recorded.as_ref()?.list,
            name.as_os_str().as_encoded_bytes(),
        );
        match list.has_dates_for(name) {
            true => {
                (list.first_from(name, process.born.unwrap_or(0)))
                    .filter(|&(since, _)| process.next_born.is_none_or(|next| since < next))?
                    .1
            }
            // The one id is that of the last process to have the pid.
            false => list.latest(name).filter(|_| process.next_born.is_none()),
        }
    }

    /// Which perf map is that of `process`.
    pub fn perf_map_of(&self, process: Process) -> PerfMapKey {
        let listed = self.listed_for(process, &perf_map_path(process.pid));
        let is_stale = listed.is_some_and(|id| id.as_bytes() == STALE_MAP);
        let start = self.clock.map(WallClock::reference).filter(|_| is_stale);
        let began = process.executed.or(process.born).or(start);
        // Stock perf keeps no maps, so its users copy them into place, which gives them a later date.
        let is_bounded =
            process.next_born.is_some() || self.clock.is_some_and(WallClock::is_measured);
        let mut lifetime = Lifetime::new(self.clock, began, process.ended.filter(|_| is_bounded));
        if listed.is_some_and(|id| id.as_bytes() == FOREIGN_MAP) {
            lifetime.until = Some(SystemTime::UNIX_EPOCH);
        }
        PerfMapKey {
            pid: process.pid,
            born: process.born,
            copy: listed.filter(|_| !is_stale),
            lifetime,
        }
    }

    /// Opens the jitdump that `process` announced by `mapping`: where it was written, in the folder `beside`,
    /// or else in the cache, whose copy can lack the last entries after a kill.
    pub fn jitdump_of(
        &self,
        process: Process,
        mapping: &Mapping<'_>,
        beside: &Path,
    ) -> io::Result<File> {
        let question = Question::new(
            "jitdump",
            &[
                mapping.path,
                &process.pid.to_le_bytes(),
                &process.born.unwrap_or(0).to_le_bytes(),
            ],
        );
        self.locator
            .archives
            .or_else(question, as_path(mapping.path), || {
                let copy = self.listed_for(process, &jitdump_name(process.pid));
                let copy = copy.and_then(|id| self.locator.cached(id, JITDUMP_LEAF).next());
                let len = |file: &File| file.metadata().map_or(0, |it| it.len());
                match (self.original_jitdump(process, mapping, beside), copy) {
                    // In a container, another process can have had the same path.
                    (Ok(file), Some(copy)) if !crate::mapped::fits(&file, mapping.file) => Ok(copy),
                    // The copy can have what the process had not yet written.
                    (Ok(file), Some(copy)) if len(&copy) > len(&file) => Ok(copy),
                    (file, copy) => file.or_else(|cause| copy.ok_or(cause)),
                }
            })
    }

    fn original_jitdump(
        &self,
        process: Process,
        mapping: &Mapping<'_>,
        beside: &Path,
    ) -> io::Result<File> {
        let path = as_path(mapping.path);
        let beside = std::path::absolute(beside.join(path.file_name().unwrap_or_default()))?;
        let file = (self.locator.open_here(path))
            .or_else(|cause| self.locator.open_here(&beside).map_err(|_| cause))?;
        // A copy has a later date too, but another inode.
        let inode_now = file.metadata()?.ino();
        if matches!(mapping.file, FileId::Inode { inode, .. } if inode == inode_now)
            && !Lifetime::new(self.clock, None, process.ended).covers(&file)
        {
            return Err(io::Error::other("a later process has written over it"));
        }
        outside::check_size(&file, MOST_BYTES).map(|()| file)
    }
}

impl crate::Locator {
    /// Opens a map that [`Identifier::perf_map_of`] has described.
    pub fn perf_map(&self, key: PerfMapKey) -> Option<File> {
        let PerfMapKey {
            pid,
            born,
            copy,
            lifetime,
        } = key;
        let in_tmp = || {
            let file = open_map(&outside::handle_of(&self.root.join("tmp")).ok()?, pid).ok()?;
            self.note(&file, &perf_map_path(pid));
            lifetime.covers(&file).then_some(file)
        };
        let question = Question::new(
            "map",
            &[&pid.to_le_bytes(), &born.unwrap_or(0).to_le_bytes()],
        );
        let look = || {
            copy.and_then(|id| self.cached(id, PERF_MAP_LEAF).next())
                .or_else(in_tmp)
                .ok_or(())
        };
        let file = self
            .archives
            .or_else(question, &perf_map_path(pid), look)
            .ok()?;
        outside::check_size(&file, MOST_MAP_BYTES)
            .ok()
            .map(|()| file)
    }
}
