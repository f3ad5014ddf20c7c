//! Which binaries are mapped, told once for each family of processes.

use std::collections::{HashMap, HashSet};

use perf_data::Task;
use perf_data::record::{Kind, records};

use super::TaskModel;
use super::image::Serial;

/// Lists a model's binaries for [`BuildIds::observe_existing`](crate::BuildIds::observe_existing).
///
/// Processes that were forked from one another have most binaries in common. Each is listed under
/// one of them, its *holder*, which has to count as [`sampled`](crate::BuildIds::sampled) when any
/// of them is.
#[derive(Debug, Default)]
pub struct Binaries {
    families: HashMap<u32, Vec<Serial>>,
    holders: HashMap<Serial, Vec<u32>>,
}

impl Binaries {
    /// Appends a mapping of each binary of each family, and the unsettled records.
    pub fn list(model: &TaskModel, out: &mut Vec<u8>) -> Self {
        let (mut binaries, mut listed) = (Self::default(), HashSet::new());
        for (_, image) in model.tasks.images() {
            binaries
                .families
                .entry(image.pid)
                .or_default()
                .push(image.family);
            let before = out.len();
            for region in image.past_regions(0).chain(image.space.binaries()) {
                if let (Some(encoder), Some(file)) = (model.encoder, region.binary())
                    && listed.insert((image.family, file))
                {
                    encoder.mmap(out, &region.mapping(image.pid));
                }
            }
            if out.len() > before {
                binaries
                    .holders
                    .entry(image.family)
                    .or_default()
                    .push(image.pid);
            }
        }
        out.extend_from_slice(&model.unsettled);
        binaries
    }

    /// The holders of these processes' binaries, except those that were returned before.
    pub fn holders(&mut self, pids: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let families = pids
            .into_iter()
            .filter_map(|pid| self.families.remove(&pid));
        let holders = families
            .flatten()
            .filter_map(|family| self.holders.remove(&family));
        holders.flatten().collect()
    }

    /// Like [`holders`](Self::holders), for the parents in these records.
    pub fn holders_for(&mut self, side_band: &[u8]) -> Vec<u32> {
        self.holders(lending_parents(side_band))
    }
}

/// The processes whose mappings FORK records give to a child.
pub(super) fn lending_parents(side_band: &[u8]) -> impl Iterator<Item = u32> {
    records(side_band)
        .filter(|&record| record.kind() == Kind::FORK && Task::copies_maps(record))
        .filter_map(Task::parse)
        .filter(|task| task.pid != task.ppid)
        .map(|task| task.ppid)
}
