//! The records that let a reader name every sample of a segment, and the segment's build ids.

use super::policy::{OutputPolicy, Overwriting};
use crate::binaries::BuildIdThread;
use crate::handover::chunk::Chunk;
use crate::handover::context::Context;
use crate::handover::item::Progress;
use crate::handover::requests::Requests;
use crate::handover::time::Moment;
use crate::stages::task_tracker::TaskTracker;
use perf_data::record::records;
use perf_data::{AttrFlags, Event, Layouts};
use perf_synth::{Binaries, DeferredMaps, ExecResets, Machine};
use rustc_hash::FxHashSet;
use std::mem::{replace, take};

pub(super) struct SegmentNames {
    /// Only kept if a later file or snapshot will need it.
    history: Option<History>,
    exec_resets: ExecResets,
    build_ids: Option<BuildIdThread>,
    /// Whether the segment has described all tasks, and side band keeps that true. Between the
    /// snapshots of a flight recorder it has not.
    has_task_records: bool,
    is_flight_recorder: bool,
}

/// What a segment needs to know of the time before it. The model stands where the output does,
/// which is behind the sequencer's.
struct History {
    tasks: TaskTracker,
    deferred: DeferredMaps,
    all_maps_at_once: bool,
    binaries: Binaries,
    /// Whether chunks hold context switches, whose times are in no tally.
    has_switches: bool,
    /// The time of the newest record at the last round marker, and at the one before. A reader may
    /// have delivered all records up to the latter.
    at_marker: u64,
    delivered: u64,
}

/// Side band on its way into the segment.
#[derive(Default)]
pub(super) struct SideBand {
    /// The mappings that its forks hand on, which go first.
    pub(super) deferred: Vec<u8>,
    pub(super) records: Vec<u8>,
}

impl SegmentNames {
    /// `existing` describes the tasks at the start. Returns the records that the first segment
    /// begins with, too.
    pub(super) fn new(
        policy: &OutputPolicy,
        events: &[Event],
        existing: Vec<u8>,
        machine: Machine,
        mut build_ids: Option<BuildIdThread>,
    ) -> (Self, Vec<u8>) {
        let is_flight_recorder = policy.is_flight_recorder();
        let history = (policy.rotation.is_some() || is_flight_recorder).then(|| History {
            tasks: TaskTracker::new(
                events,
                &existing,
                machine,
                policy.overwriting != Overwriting::None,
            ),
            deferred: DeferredMaps::default(),
            all_maps_at_once: policy.all_maps_at_once,
            binaries: Binaries::default(),
            has_switches: events
                .iter()
                .any(|event| event.attr.has(AttrFlags::CONTEXT_SWITCH)),
            at_marker: 0,
            delivered: 0,
        });
        if let Some(build_ids) = &mut build_ids {
            build_ids.start_over(&existing);
        }
        let mut exec_resets = ExecResets::new(events);
        let opening = Some(exec_resets.insert(existing)).filter(|_| !is_flight_recorder);
        let names = Self {
            history,
            exec_resets,
            build_ids,
            has_task_records: !is_flight_recorder,
            is_flight_recorder,
        };
        (names, opening.unwrap_or_default())
    }

    pub(super) fn build_ids(&self) -> Option<&BuildIdThread> {
        self.build_ids.as_ref()
    }

    /// The records that a later segment begins with.
    pub(super) fn for_next_segment(&mut self) -> Vec<u8> {
        self.has_task_records = false;
        let opening = match self.is_flight_recorder {
            true => Vec::new(),
            false => self.before_samples(),
        };
        if let Some(history) = &mut self.history {
            history.tasks.tidy_soon();
            if let Some(build_ids) = &mut self.build_ids {
                let mut mapped = Vec::new();
                history.binaries = Binaries::list(&history.tasks.model, &mut mapped);
                build_ids.start_over(&mapped);
                build_ids.sampled(history.binaries.holders_for(&mapped).into_iter().collect());
            }
        }
        opening
    }

    /// The records that describe all tasks, unless the segment has them.
    pub(super) fn before_samples(&mut self) -> Vec<u8> {
        let has_them = replace(&mut self.has_task_records, true);
        let Some(history) = self.history.as_mut().filter(|_| !has_them) else {
            return Vec::new();
        };
        (history.at_marker, history.delivered) = (0, 0);
        let mut out = Vec::new();
        history.deferred.open(&history.tasks.model, &mut out);
        if history.all_maps_at_once {
            history.deferred.append_all(&history.tasks.model, &mut out);
        }
        self.exec_resets.insert(out)
    }

    pub(super) fn snapshot_has_ended(&mut self) {
        self.has_task_records = !self.is_flight_recorder;
        self.history
            .iter_mut()
            .for_each(|history| history.tasks.tidy_soon());
    }

    /// Whether side band is written now.
    pub(super) fn has_task_records(&self) -> bool {
        self.has_task_records
    }

    /// Follows the tasks in `records`, and returns what of it belongs in the segment.
    pub(super) fn for_side_band(
        &mut self,
        layouts: &Layouts,
        records: Vec<u8>,
        sealed: Moment,
    ) -> SideBand {
        let mut deferred = Vec::new();
        if let Some(history) = &mut self.history {
            if self.has_task_records {
                let model = &mut history.tasks.model;
                history
                    .deferred
                    .append_for(model, &records, history.delivered, &mut deferred);
            }
            history.tasks.observe(layouts, &records, sealed);
            let lenders = history.binaries.holders_for(&records);
            if let Some(build_ids) = self.build_ids.as_mut().filter(|_| !lenders.is_empty()) {
                build_ids.sampled(lenders.into_iter().collect());
            }
        }
        if records.is_empty() {
            return SideBand::default();
        }
        let records = self.exec_resets.insert(records);
        self.build_ids
            .iter()
            .for_each(|build_ids| build_ids.observe(&records));
        match self.has_task_records {
            true => SideBand { deferred, records },
            false => SideBand::default(),
        }
    }

    /// The mappings that the segment still lacks for the processes of `chunk`.
    pub(super) fn for_chunk(&mut self, layouts: &Layouts, chunk: &mut Chunk) -> Vec<u8> {
        let newest = match self
            .history
            .as_ref()
            .is_some_and(|history| history.has_switches)
        {
            true => records(&chunk.batch)
                .filter_map(|record| layouts.time(record))
                .max(),
            false => chunk.tally.span().map(|(_, last)| last),
        };
        self.for_samples(take(&mut chunk.pids), newest, chunk.sealed)
    }

    /// The same for any samples of `pids`, of which the `newest` has this time.
    pub(super) fn for_samples(
        &mut self,
        mut pids: FxHashSet<u32>,
        newest: Option<u64>,
        sealed: Moment,
    ) -> Vec<u8> {
        let mut deferred = Vec::new();
        if let Some(history) = &mut self.history {
            history.tasks.observe_samples(newest, sealed);
            let model = &mut history.tasks.model;
            history.deferred.append(
                model,
                pids.iter().copied(),
                history.delivered,
                &mut deferred,
            );
            pids.extend(history.binaries.holders(pids.iter().copied()));
        }
        if let Some(build_ids) = &mut self.build_ids {
            build_ids.sampled(pids);
        }
        deferred
    }

    pub(super) fn advance(
        &mut self,
        progress: &Progress,
        marked_round: bool,
        context: &Context,
        requests: &mut Requests,
    ) {
        let Some(history) = &mut self.history else {
            return;
        };
        if marked_round {
            history.delivered = replace(&mut history.at_marker, history.tasks.newest_time());
        }
        history
            .tasks
            .advance(progress.until, progress.scan.as_ref(), context, requests);
    }
}
