//! The mappings of one process at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use perf_data::Mapping;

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

    fn end(&self) -> u64 {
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

/// Regions that do not overlap, by their start. A clone shares them until either side changes.
#[derive(Clone, Debug, Default)]
pub(super) struct Space(Arc<BTreeMap<u64, Region>>);

impl Space {
    /// Adds a region and returns those that it overlaps. Their uncovered ends stay as new regions,
    /// because readers differ in what they make of a partial overlap.
    pub(super) fn place(&mut self, new: Region) -> Vec<Region> {
        let (start, end) = (new.shape.start, new.end());
        let is_known = |old: &Region| old.shape == new.shape && old.path == new.path;
        if start == end || self.0.get(&start).is_some_and(is_known) {
            return Vec::new();
        }
        let regions = Arc::make_mut(&mut self.0);
        let below_end = regions.range(..end).rev().map(|(_, old)| old);
        let covered: Vec<Region> = below_end
            .take_while(|old| old.end() > start)
            .cloned()
            .collect();
        for old in &covered {
            regions.remove(&old.shape.start);
            let before = old.part(old.shape.start, start, new.since);
            let after = old.part(end, old.end(), new.since);
            regions.extend(
                before
                    .into_iter()
                    .chain(after)
                    .map(|part| (part.shape.start, part)),
            );
        }
        regions.insert(start, new);
        covered
    }

    pub(super) fn regions(&self) -> impl Iterator<Item = &Region> {
        self.0.values()
    }
}
