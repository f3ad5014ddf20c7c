//! A snapshot of what one process has mapped, and had mapped of late.

use std::ops::Range;

use perf_data::Mapping;

use super::image::Image;
use super::space::{Region, Space};

/// The mappings of one process over a span of time, from [`TaskModel::maps_of`](crate::TaskModel::maps_of).
///
/// It shares them with the model, which can go on changing, and can be sent to another thread.
#[derive(Clone, Debug, Default)]
pub struct ProcessMaps {
    pid: u32,
    /// Newest first. There are several after an exec, or when the pid was used again.
    programs: Vec<Program>,
}

#[derive(Clone, Debug)]
struct Program {
    began: u64,
    space: Space,
    /// With the time at which each ended, and in that order.
    replaced: Vec<(Region, u64)>,
}

impl ProcessMaps {
    /// `images` are those of the pid, newest first.
    pub(super) fn new<'a>(pid: u32, images: impl Iterator<Item = &'a Image>, since: u64) -> Self {
        let mut programs = Vec::new();
        for image in images {
            programs.push(Program {
                began: image.began,
                space: image.space.clone(),
                replaced: image
                    .replaced_since(since)
                    .map(|(region, ended)| (region.clone(), ended))
                    .collect(),
            });
            if image.began <= since {
                break;
            }
        }
        Self { pid, programs }
    }

    /// What was mapped at `address` at `time`. For records without times, give `u64::MAX`.
    pub fn at(&self, address: u64, time: u64) -> Option<Mapping<'_>> {
        self.lasting_at(address, time).map(|(mapping, _)| mapping)
    }

    /// The same, with a span of time around `time` for all of which that holds.
    pub fn lasting_at(&self, address: u64, time: u64) -> Option<(Mapping<'_>, Range<u64>)> {
        let (region, times) = self.region_at(address, time)?;
        Some((region.mapping(self.pid), times))
    }

    /// When that mapping was made, which may have been in a parent.
    pub fn made_at(&self, address: u64, time: u64) -> Option<u64> {
        Some(self.region_at(address, time)?.0.since)
    }

    /// Since when the program that ran at `time` did.
    pub fn program_began(&self, time: u64) -> u64 {
        self.programs
            .iter()
            .map(|program| program.began)
            .find(|&began| began <= time)
            .unwrap_or(0)
    }

    /// The code that the program which ran at `time` has mapped from files, as it last was.
    pub fn binaries(&self, time: u64) -> impl Iterator<Item = Mapping<'_>> {
        let program = self.programs.iter().find(|program| program.began <= time);
        let regions = program.into_iter().flat_map(|it| it.space.binaries());
        regions.map(|region| region.mapping(self.pid))
    }

    fn region_at(&self, address: u64, time: u64) -> Option<(&Region, Range<u64>)> {
        let index = self
            .programs
            .iter()
            .position(|program| program.began <= time)?;
        let program = &self.programs[index];
        let present = program
            .space
            .at(address)
            .filter(|region| region.since <= time);
        let (region, ended) = present.map(|region| (region, u64::MAX)).or_else(|| {
            let held_it = |(region, ended): &&(Region, u64)| {
                (region.start()..region.end()).contains(&address)
                    && (region.since..*ended).contains(&time)
            };
            let first = program
                .replaced
                .partition_point(|(_, ended)| *ended <= time);
            program.replaced[first..]
                .iter()
                .find(held_it)
                .map(|(region, ended)| (region, *ended))
        })?;
        let next_began = self.programs[..index]
            .last()
            .map_or(u64::MAX, |next| next.began);
        Some((
            region,
            region.since.max(program.began)..ended.min(next_began),
        ))
    }
}
