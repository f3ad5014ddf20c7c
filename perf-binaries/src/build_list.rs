//! Which build each path held, and when: what a recording's list of build ids says.
//!
//! perf's list has one id for each path, and perf refuses a file that lacks the listed id. So where
//! a path held several builds, or one with a made-up id, each gets a further entry under a name that
//! no mapping has: `PATH (inode I, from TIME)`.

use std::collections::BTreeMap;

use perf_data::{BuildId, BuildIdEntry, FileId};

use crate::elf;

/// The most that the list takes in a recording: some 25,000 files.
const MOST_BYTES: usize = 3 << 20;
/// What an entry takes besides its path.
const ENTRY_BYTES: usize = 48;
/// The same for one with an inode and a time.
const DATED_ENTRY_BYTES: usize = 112;
/// Stands for a file that could not be identified.
const UNKNOWN: &[u8; 20] = b"could not identify\0\0";

/// By inode, and then by the time of the first mapping. `None` is a file that was not identified.
type Builds = BTreeMap<(u64, u64), Option<BuildId>>;

/// What became of a build that was [entered](BuildList::enter).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entered {
    /// The list said so already.
    Before,
    /// It is new.
    Now,
    /// It is new, and perf will take it for an earlier build at that path too.
    OverAnother,
    /// The list is full.
    Never,
}

/// The builds of a recording's binaries, and the maps of its JITs.
#[derive(Clone, Debug, Default)]
pub struct BuildList {
    /// What perf goes by: the build that was entered last.
    latest: BTreeMap<Vec<u8>, BuildId>,
    builds: BTreeMap<Vec<u8>, Builds>,
    bytes: usize,
}

impl BuildList {
    /// Reads a recording's list.
    pub fn of(entries: impl IntoIterator<Item = BuildIdEntry>) -> Self {
        let mut list = Self::default();
        for BuildIdEntry { id, path, .. } in entries {
            match undate(&path) {
                Some((path, key)) => {
                    let id = Some(id).filter(|id| id.as_bytes() != UNKNOWN);
                    list.builds.entry(path.into()).or_default().insert(key, id);
                }
                None => drop(list.latest.insert(path, id)),
            }
        }
        list
    }

    /// Notes that `path` was mapped at `time`, and had `id`, or could not be identified.
    pub fn enter(&mut self, path: &[u8], file: FileId, time: u64, id: Option<BuildId>) -> Entered {
        if self.dated(path, file, time) == Some(id) {
            return Entered::Before;
        }
        let len = match self.builds.contains_key(path) || id.is_some_and(elf::is_made_up) {
            // A second build also dates the first.
            true => 2 * (DATED_ENTRY_BYTES + path.len()),
            false => ENTRY_BYTES + path.len(),
        };
        if self.bytes + len > MOST_BYTES {
            return Entered::Never;
        }
        self.bytes += len;
        let builds = self.builds.entry(path.into()).or_default();
        builds.insert((inode_of(file), time), id);
        let for_perf = id.filter(|&id| !elf::is_made_up(id));
        match for_perf.and_then(|id| self.latest.insert(path.into(), id)) {
            Some(earlier) if Some(earlier) != id => Entered::OverAnother,
            _ => Entered::Now,
        }
    }

    /// How many paths it has.
    pub fn paths(&self) -> usize {
        self.builds.len()
    }

    /// What a recording stores.
    pub fn entries(&self) -> impl Iterator<Item = BuildIdEntry> {
        let plain = self.latest.iter();
        let plain = plain.map(|(path, &id)| BuildIdEntry::new(id, path.clone()));
        let needs_dates = |(path, builds): &(&Vec<u8>, &Builds)| {
            builds.values().any(Option::is_some)
                && (builds.len() > 1 || !self.latest.contains_key(*path))
        };
        let dated = self.builds.iter().filter(needs_dates);
        plain.chain(dated.flat_map(|(path, builds)| {
            builds.iter().map(|((inode, time), id)| {
                let suffix = format!(" (inode {inode}, from {time})");
                let id = id.unwrap_or(BuildId::new(UNKNOWN));
                BuildIdEntry::new(id, [path, suffix.as_bytes()].concat())
            })
        }))
    }

    /// Whether it knows from when `path` held which build.
    pub fn has_dates_for(&self, path: &[u8]) -> bool {
        self.builds.contains_key(path)
    }

    /// What it says of a mapping, if anything: its id, or that it could not be identified.
    pub(crate) fn dated(&self, path: &[u8], file: FileId, time: u64) -> Option<Option<BuildId>> {
        let inode = inode_of(file);
        let mut until_then = self.builds.get(path)?.range((inode, 0)..=(inode, time));
        until_then.next_back().map(|(_, &id)| id)
    }

    /// The first that it has for `path` from `time` on, with its own time.
    pub(crate) fn first_from(&self, path: &[u8], time: u64) -> Option<(u64, Option<BuildId>)> {
        let (&(_, since), &id) = self.builds.get(path)?.range((0, time)..).next()?;
        Some((since, id))
    }

    /// The id that perf takes for all mappings of `path`.
    pub(crate) fn latest(&self, path: &[u8]) -> Option<BuildId> {
        self.latest.get(path).copied()
    }
}

pub(crate) fn inode_of(file: FileId) -> u64 {
    match file {
        FileId::Inode { inode, .. } => inode,
        _ => 0,
    }
}

fn undate(name: &[u8]) -> Option<(&[u8], (u64, u64))> {
    let (path, suffix) = name.split_at(name.iter().rposition(|&byte| byte == b'(')?);
    let suffix = str::from_utf8(suffix).ok()?.strip_prefix("(inode ")?;
    let (inode, time) = suffix.strip_suffix(')')?.split_once(", from ")?;
    Some((
        path.strip_suffix(b" ")?,
        (inode.parse().ok()?, time.parse().ok()?),
    ))
}
