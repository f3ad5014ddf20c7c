//! What a pipeline will be made of. Planning starts no thread and takes no memory.

use super::assign::{self, Assignment, Split};
use super::sizing;
use crate::config::Config;
use crate::error::Error;
use crate::handover::ring::Ring;
use crate::limits::Spare;
use crate::memory;
use crate::stages::lane::{self, Copying};
use crate::stages::output::OutputPolicy;
use perf_data::{Event, Format};
use perf_synth::Machine;

/// With fewer tasks than this left in the cgroup, the workload may need them all.
const PLENTY_OF_TASKS: u64 = 32;

/// Where the records come from.
pub(crate) struct Sources<'a> {
    pub(crate) rings: Vec<Ring>,
    pub(crate) events: &'a [Event],
    pub(crate) copying: Copying,
    /// For rings that are on no real CPUs: how many lanes to spread them over.
    pub(crate) lanes: Option<usize>,
    pub(crate) pace: Pace,
}

/// How soon the rings fill.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    Easy,
    /// Within milliseconds.
    Tight,
    /// The same, but a lane that is pinned to its ring's CPU might never get that CPU.
    TightBesideRealtime,
}

/// What the machine can spare.
pub(super) struct Room<'a> {
    pub(super) memory: Option<&'a Spare>,
    pub(super) tasks: Option<u64>,
}

pub(super) struct Plan {
    pub(super) policy: OutputPolicy,
    pub(super) lanes: Vec<Assignment>,
    pub(super) settings: lane::Settings,
    pub(super) lane_of_stream: Vec<usize>,
    pub(super) batch_len: usize,
    /// What the pool may hold however short memory is.
    pub(super) floor: usize,
    /// Whether to do without every thread that only makes things quicker.
    pub(super) threads_are_scarce: bool,
    /// The most threads for workers, and as many for writers.
    pub(super) most_helpers: usize,
    pub(super) warnings: Vec<String>,
}

impl Plan {
    pub(super) fn new(
        sources: Sources<'_>,
        config: &Config,
        format: Format,
        room: &Room<'_>,
        machine: &Machine,
    ) -> Result<Self, Error> {
        let Sources { rings, events, .. } = sources;
        let policy = OutputPolicy::new(format, config, events, sizing::overwriting(&rings, events));
        let affordable = memory::affordable(config, room.memory, 0);
        let buffer_warning = sizing::snapshot_exceeds_buffer(&rings, config, affordable);
        let threads_are_scarce = room.tasks.is_some_and(|spare| spare < PLENTY_OF_TASKS);
        let split = Split {
            stream_for_each_ring: policy.stream_for_each_ring,
            lanes: sources.lanes,
            lane_for_each_cpu: sources.pace == Pace::Tight && !threads_are_scarce,
        };
        let (lanes, streams) = assign::assign(rings, config, split, machine)?;
        let wanted_lanes = lanes.len();
        let most_lanes = room
            .tasks
            .map_or(usize::MAX, |spare| (spare as usize / 4).max(1));
        let lanes = assign::merge(lanes, most_lanes);
        let mut lane_of_stream = vec![0; streams];
        for (index, lane) in lanes.iter().enumerate() {
            for ring in lane.rings.iter().filter(|ring| ring.stream > 0) {
                lane_of_stream[ring.stream] = index;
            }
        }
        let open_batches = streams.max(lanes.len());
        let batch_len = sizing::batch_len(config, affordable, open_batches);
        let warnings = [
            buffer_warning,
            sizing::limit_prevents_rotation(config, batch_len),
            sizing::fewer_lanes(lanes.len(), wanted_lanes).filter(|_| config.threads.is_some()),
        ];
        let stack_bytes = events.iter().map(|event| event.attr.sample_stack_user);
        Ok(Self {
            policy,
            lanes,
            settings: lane::Settings {
                lingers: !config.request.sampling.rings.no_buffering,
                flush_bytes: config.flush_bytes,
                tick_drains_all: policy.tick_drains_all,
                stack_bytes: stack_bytes.max().unwrap_or(0) as usize,
                copying: Copying {
                    trim_stacks: config.trim_stacks,
                    examines_stacks: !config.unwind,
                    ..sources.copying
                },
            },
            lane_of_stream,
            batch_len,
            floor: memory::floor(config, open_batches, batch_len),
            threads_are_scarce,
            most_helpers: if threads_are_scarce {
                0
            } else {
                most_lanes / 2
            },
            warnings: warnings.into_iter().flatten().collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::kernel::Kernel;

    /// Eight rings, for which eight lanes are wanted.
    fn plan(format: Format, tasks: Option<u64>, config: &Config) -> Plan {
        let mut kernel = Kernel::with_rings(8, 4096);
        let sources = Sources {
            rings: kernel.take_rings(),
            events: &kernel.events,
            copying: Copying::default(),
            lanes: Some(8),
            pace: Pace::Easy,
        };
        let room = Room {
            memory: None,
            tasks,
        };
        Plan::new(sources, config, format, &room, &Machine::at("/none")).unwrap()
    }

    #[test]
    fn lanes_and_helpers_leave_a_tight_cgroup_most_of_its_tasks() {
        let threads = |tasks| {
            let plan = plan(Format::Directory, tasks, &Config::default());
            (
                plan.lanes.len(),
                plan.most_helpers.min(99),
                plan.lane_of_stream,
            )
        };
        assert_eq!(threads(None), (8, 99, vec![0, 1, 2, 3, 4, 5, 6, 7]));
        assert_eq!(threads(Some(32)), (8, 4, vec![0, 1, 2, 3, 4, 5, 6, 7]));
        assert_eq!(threads(Some(8)), (2, 0, vec![0, 0, 0, 0, 1, 1, 1, 1]));
    }

    #[test]
    fn batches_shrink_so_that_each_lane_has_a_few() {
        let batch_len = |buffer_bytes| {
            let config = Config {
                buffer_bytes,
                ..Config::default()
            };
            plan(Format::File, None, &config).batch_len
        };
        assert_eq!(
            [256 << 20, 8 << 20, 1 << 20].map(batch_len),
            [1 << 20, 256 << 10, 128 << 10]
        );
    }
}
