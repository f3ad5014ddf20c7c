//! The mappings of one process at one moment.

use std::sync::Arc;

use perf_data::Backing;
use perf_data::{FileId, Mapping};
use rpds::{HashTrieMapSync, RedBlackTreeMapSync};

/// Tells one mapped file from another.
pub(super) type FileKey = (FileId, Arc<[u8]>);

const HUGE_PAGE: u64 = 2 << 20;

/// A mapping that owns its path, and belongs to no process in particular.
#[derive(Clone, Debug)]
pub(super) struct Region {
    pub(super) since: u64,
    shape: Mapping<'static>,
    path: Arc<[u8]>,
}

impl Region {
    pub(super) fn new(mapping: &Mapping<'_>, since: u64) -> Self {
        let Mapping {
            start,
            len,
            pgoff,
            file,
            prot,
            flags,
            data,
            ..
        } = *mapping;
        Self {
            since,
            shape: Mapping {
                start,
                len,
                pgoff,
                file,
                prot,
                flags,
                data,
                ..Mapping::default()
            },
            path: mapping.path.into(),
        }
    }

    pub(super) fn mapping(&self, pid: u32) -> Mapping<'_> {
        Mapping {
            pid,
            tid: pid,
            path: &self.path,
            ..self.shape
        }
    }

    /// Whether both map the same thing at the same place, whenever they began.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.shape == other.shape && self.path == other.path
    }

    pub(super) fn is_code(&self) -> bool {
        !self.shape.data
    }

    /// The file whose code it holds, if it has one.
    pub(super) fn binary(&self) -> Option<FileKey> {
        // The kernel's names for what is not a file, such as `//anon`, start with two slashes.
        (self.is_code() && !self.path.starts_with(b"//"))
            .then(|| (self.shape.file, self.path.clone()))
    }

    /// Whether it is code that was made at run time.
    pub(super) fn is_jit(&self) -> bool {
        self.is_code() && *self.path == *b"//anon"
    }

    /// Whether it is a part of a program's code that has been copied to huge pages at the same place.
    /// A library could have been unloaded, which no record tells.
    fn is_moved_from(&self, old: &Self) -> bool {
        let name = || {
            old.path
                .rsplit(|&byte| byte == b'/')
                .next()
                .unwrap_or_default()
        };
        self.mapping(0).backing() == Backing::Anonymous
            && (self.start() | self.end()).is_multiple_of(HUGE_PAGE)
            && old.mapping(0).backing() == Backing::File
            && self.end() <= old.end()
            && !name().windows(3).any(|part| part == b".so")
    }

    pub(super) fn start(&self) -> u64 {
        self.shape.start
    }

    pub(super) fn end(&self) -> u64 {
        self.shape.start.saturating_add(self.shape.len)
    }

    /// What is left of it from `start` to `end`, if anything, as a region that begins at `since`.
    fn part(&self, start: u64, end: u64, since: u64) -> Option<Self> {
        (start < end).then(|| Self {
            since,
            shape: Mapping {
                start,
                len: end - start,
                pgoff: self.shape.pgoff.wrapping_add(start - self.shape.start),
                ..self.shape
            },
            path: self.path.clone(),
        })
    }
}

/// Regions that do not overlap. A clone takes constant time, can go to another thread, and goes on
/// sharing all that neither side changes.
#[derive(Clone, Debug, Default)]
pub(super) struct Space {
    by_start: RedBlackTreeMapSync<u64, Region>,
    /// The newest region of each binary, and how many it has.
    binaries: HashTrieMapSync<FileKey, (Region, usize)>,
    jit_len: usize,
}

impl Space {
    /// Adds a region and returns those that it overlaps. Their uncovered ends stay as new regions,
    /// because readers differ in what they make of a partial overlap.
    pub(super) fn place(&mut self, new: Region) -> Vec<Region> {
        let (start, end) = (new.start(), new.end());
        if start == end
            || self.has(&new)
            || self.at(start).is_some_and(|old| new.is_moved_from(old))
        {
            return Vec::new();
        }
        if let Some(whole) = self.joined_across_moved_code(&new) {
            return self.place(whole);
        }
        let covered: Vec<Region> = self.overlapping(&new).cloned().collect();
        for old in &covered {
            self.remove(old.start());
            let before = old.part(old.start(), start, new.since);
            let after = old.part(end, old.end(), new.since);
            for part in before.into_iter().chain(after) {
                self.insert(part);
            }
        }
        self.insert(new);
        covered
    }

    /// In `/proc`, moved code is a gap between two parts of its program's, of which `last` is the second.
    fn joined_across_moved_code(&self, last: &Region) -> Option<Region> {
        let gap = self
            .at(last.start().checked_sub(1)?)
            .filter(|it| it.is_jit())?;
        let first = self
            .at(gap.start().checked_sub(1)?)
            .filter(|it| it.is_code() && it.binary() == last.binary())?;
        let whole = first.part(first.start(), last.end(), first.since)?;
        (gap.is_moved_from(&whole) && whole.part(last.start(), last.end(), 0)?.is_like(last))
            .then_some(whole)
    }

    fn insert(&mut self, region: Region) {
        if let Some(key) = region.binary() {
            let count = self.binaries.get(&key).map_or(0, |(_, count)| *count);
            self.binaries.insert_mut(key, (region.clone(), count + 1));
        }
        self.jit_len += usize::from(region.is_jit());
        self.by_start.insert_mut(region.start(), region);
    }

    pub(super) fn remove(&mut self, start: u64) -> Option<Region> {
        let region = self.by_start.get(&start)?.clone();
        self.jit_len -= usize::from(region.is_jit());
        self.by_start.remove_mut(&start);
        if let Some(key) = region.binary() {
            match self.binaries.get_mut(&key) {
                Some((_, count @ 2..)) => *count -= 1,
                _ => _ = self.binaries.remove_mut(&key),
            }
        }
        Some(region)
    }

    pub(super) fn at(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.by_start.range(..=address).next_back()?;
        (address < region.end()).then_some(region)
    }

    pub(super) fn has(&self, region: &Region) -> bool {
        let found = self.by_start.get(&region.start());
        found.is_some_and(|old| old.is_like(region))
    }

    pub(super) fn overlapping(&self, region: &Region) -> impl Iterator<Item = &Region> {
        let start = region.start();
        let below_end = self.by_start.range(..region.end()).rev();
        below_end
            .map(|(_, old)| old)
            .take_while(move |old| old.end() > start)
    }

    /// The regions that `other` does not have.
    pub(super) fn without<'a>(&'a self, other: &Self) -> Vec<&'a Region> {
        if self.by_start.ptr_eq(&other.by_start) {
            return Vec::new();
        }
        let mut theirs = other.regions().peekable();
        let mut is_theirs = |ours: &Region| {
            while theirs.next_if(|next| next.start() < ours.start()).is_some() {}
            let next = theirs.peek();
            next.is_some_and(|&next| std::ptr::eq(next, ours) || next.is_like(ours))
        };
        self.regions().filter(|ours| !is_theirs(ours)).collect()
    }

    /// In order of address.
    pub(super) fn regions(&self) -> impl Iterator<Item = &Region> {
        self.by_start.values()
    }

    /// One region of each binary.
    pub(super) fn binaries(&self) -> impl Iterator<Item = &Region> {
        self.binaries.values().map(|(region, _)| region)
    }

    pub(super) fn jit_len(&self) -> usize {
        self.jit_len
    }

    pub(super) fn len(&self) -> usize {
        self.by_start.size()
    }
}
