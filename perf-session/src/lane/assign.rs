//! Which lane drains which ring, on which CPUs, and into which stream.

use super::Ring;
use super::overflow::OverflowWatch;
use crate::{Affinity, Config, Error};
use perf_data::Format;
use perf_evsel::Role;
use perf_synth::Machine;
use std::cell::LazyCell;

#[derive(Default)]
pub(crate) struct Assignment {
    pub(super) rings: Vec<AssignedRing>,
    /// Where the lane's thread runs; anywhere if empty.
    pub(super) cpus: Vec<u32>,
}

pub(super) struct AssignedRing {
    pub(super) ring: Ring,
    pub(super) stream: usize,
    /// Where the thread moves to read this ring; it stays put if empty.
    pub(super) read_from: Vec<u32>,
    pub(super) overflow: OverflowWatch,
}

/// Splits `rings` among lanes, and returns those with the number of streams.
pub(crate) fn assign(
    mut rings: Vec<Ring>,
    config: &Config,
    format: Format,
    stack_bytes: usize,
    machine: &Machine,
) -> Result<(Vec<Assignment>, usize), Error> {
    let topology = LazyCell::new(|| machine.topology());
    // A snapshot reads the samples first, so that the side band after it covers them.
    rings.sort_by_key(|ring| ring.role != Role::Overwrite);
    let mut cpus: Vec<u32> = rings.iter().filter_map(|ring| ring.cpu).collect();
    if cpus.is_empty() {
        cpus = super::scheduling::allowed_cpus();
    }
    cpus.sort_unstable();
    cpus.dedup();
    let groups = match &config.threads {
        Some(spec) => topology
            .groups(spec, &cpus)
            .map_err(|error| Error::Config(error.to_string()))?,
        None => Vec::new(),
    };
    let mut lanes: Vec<_> = groups
        .iter()
        .map(|group| Assignment {
            rings: Vec::new(),
            cpus: group.affinity.clone(),
        })
        .collect();
    lanes.resize_with(lanes.len().max(1), Assignment::default);

    let mut streams = 0;
    for (index, ring) in rings.into_iter().enumerate() {
        let own_group = ring
            .cpu
            .and_then(|cpu| groups.iter().position(|group| group.cpus.contains(&cpu)));
        let lane = own_group.unwrap_or(index % lanes.len());
        let read_from = match (config.affinity, ring.cpu) {
            (Some(Affinity::Cpu), Some(cpu)) => vec![cpu],
            (Some(Affinity::Node), Some(cpu)) => topology.node_cpus(cpu),
            _ => Vec::new(),
        };
        let own_stream = format == Format::Directory && ring.role != Role::Trigger;
        let stream = if own_stream { streams } else { 0 };
        streams += usize::from(own_stream);
        lanes[lane].rings.push(AssignedRing {
            overflow: OverflowWatch::new(ring.bytes, stack_bytes),
            ring,
            stream,
            read_from,
        });
    }
    lanes.retain(|lane| !lane.rings.is_empty());
    Ok((lanes, streams.max(1)))
}

/// Joins neighbours until there are at most `most` lanes.
pub(crate) fn merge(lanes: Vec<Assignment>, most: usize) -> Vec<Assignment> {
    let each = lanes.len().div_ceil(most);
    let mut merged: Vec<Assignment> = Vec::new();
    for (index, lane) in lanes.into_iter().enumerate() {
        match merged.last_mut().filter(|_| index % each > 0) {
            Some(last) => {
                last.rings.extend(lane.rings);
                last.cpus.extend(lane.cpus);
            }
            None => merged.push(lane),
        }
    }
    for lane in &mut merged {
        lane.rings
            .sort_by_key(|assigned| assigned.ring.role != Role::Overwrite);
    }
    merged
}
