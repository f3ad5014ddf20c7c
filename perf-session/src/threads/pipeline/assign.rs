//! Which lane drains which ring, on which CPUs, and into which stream.

use crate::config::{Affinity, Config};
use crate::error::Error;
use crate::handover::ring::Ring;
use crate::stages::lane::LaneRing;
use crate::system::affinity::allowed_cpus;
use perf_evsel::Role;
use perf_synth::{Machine, Topology};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Assignment {
    pub(super) rings: Vec<LaneRing>,
    /// Where the lane's thread runs; anywhere if empty.
    pub(super) cpus: Vec<u32>,
    /// The CPUs of its NUMA node, where its writer runs; anywhere if empty.
    pub(super) nearby: Arc<[u32]>,
}

/// How the rings are split.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub(super) stream_for_each_ring: bool,
    /// So many lanes that run anywhere, whatever the configuration says.
    pub(super) lanes: Option<usize>,
    /// Unless the configuration places the lanes. When a virtual machine's host holds up
    /// a CPU, that CPU's ring then stands still together with its lane.
    pub(super) lane_for_each_cpu: bool,
}

/// Splits `rings` among lanes, and returns those with the number of streams.
pub(super) fn assign(
    mut rings: Vec<Ring>,
    config: &Config,
    split: Split,
    machine: &Machine,
) -> Result<(Vec<Assignment>, usize), Error> {
    let topology = LazyCell::new(|| machine.topology());
    // A snapshot reads the samples first, so that the side band after it covers them.
    rings.sort_by_key(|ring| ring.role != Role::Overwrite);
    let groups = match config.threads.as_ref().filter(|_| split.lanes.is_none()) {
        Some(spec) => {
            let mut cpus: Vec<u32> = rings.iter().filter_map(|ring| ring.cpu).collect();
            if cpus.is_empty() {
                cpus = allowed_cpus();
            }
            let groups = topology.groups(spec, &cpus);
            groups.map_err(|error| Error::Config(error.to_string()))?
        }
        None => Vec::new(),
    };
    let (mut nodes, mut lane_of_cpu, mut lanes) =
        (Nodes::default(), FxHashMap::default(), Vec::new());
    for group in groups {
        lane_of_cpu.extend(group.cpus.iter().map(|&cpu| (cpu, lanes.len())));
        lanes.push(Assignment {
            rings: Vec::new(),
            nearby: group
                .affinity
                .first()
                .map(|&cpu| nodes.around(cpu, &topology))
                .unwrap_or_default(),
            cpus: group.affinity,
        });
    }
    if split.lane_for_each_cpu && config.threads.is_none() && config.affinity.is_none() {
        let recorded: FxHashSet<_> = rings.iter().filter_map(|ring| ring.cpu).collect();
        for cpu in allowed_cpus()
            .into_iter()
            .filter(|cpu| recorded.contains(cpu))
        {
            lane_of_cpu.insert(cpu, lanes.len());
            lanes.push(Assignment {
                cpus: vec![cpu],
                ..Assignment::default()
            });
        }
    }
    lanes.resize_with(
        lanes.len().max(split.lanes.unwrap_or(1)),
        Assignment::default,
    );

    let mut streams = 0;
    for (index, ring) in rings.into_iter().enumerate() {
        let own_lane = ring.cpu.and_then(|cpu| lane_of_cpu.get(&cpu).copied());
        let lane = own_lane.unwrap_or(index % lanes.len());
        let read_from = match (config.affinity, ring.cpu) {
            (Some(Affinity::Cpu), Some(cpu)) => [cpu].into(),
            (Some(Affinity::Node), Some(cpu)) => nodes.around(cpu, &topology),
            _ => Arc::default(),
        };
        let has_own_stream = split.stream_for_each_ring && ring.role != Role::Trigger;
        let stream = if has_own_stream { streams } else { 0 };
        streams += usize::from(has_own_stream);
        lanes[lane].rings.push(LaneRing {
            ring,
            stream,
            read_from,
        });
    }
    lanes.retain(|lane| !lane.rings.is_empty());
    Ok((lanes, streams.max(1)))
}

/// The CPUs of each CPU's NUMA node, one list for each node.
#[derive(Default)]
struct Nodes(FxHashMap<u32, Arc<[u32]>>);

impl Nodes {
    fn around(&mut self, cpu: u32, topology: &Topology) -> Arc<[u32]> {
        if !self.0.contains_key(&cpu) {
            let node: Arc<[u32]> = topology.node_cpus(cpu).into();
            self.0.extend(
                node.iter()
                    .chain([&cpu])
                    .map(|&member| (member, node.clone())),
            );
        }
        self.0[&cpu].clone()
    }
}

/// Joins neighbours until there are at most `most` lanes.
pub(super) fn merge(lanes: Vec<Assignment>, most: usize) -> Vec<Assignment> {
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
        lane.rings.sort_by_key(|it| it.ring.role != Role::Overwrite);
    }
    merged
}
