//! Keeps the model of tasks in step with the recording, and small.

use super::rounds::PUBLISHING_DELAY;
use crate::Notice;
use crate::coordinator::Message;
use crate::delivery::{Census, Chunk, Moment};
use crate::shared::Shared;
use perf_data::record::records;
use perf_data::{AttrFlags, Event, Layouts};
use perf_synth::{Binaries, Machine, OwedMaps, TaskModel};
use rustc_hash::FxHashSet;
use std::time::Duration;

/// How often the model is tidied. The dead are kept for one more step, because a task can be
/// sampled for a moment after its EXIT record.
const STEP: Duration = Duration::from_millis(100);

/// How often `/proc` is asked about tasks whose EXIT record may have been lost.
const ROLL_CALL: Duration = Duration::from_secs(10);

/// A census copies the overwrite rings, so it waits until there is this much to forget.
const WORTH_A_CENSUS: usize = 1024;

const GAVE_UP: &str = "there were more tasks and mappings than the recorder keeps track of, so it \
    dropped the oldest; samples in later files or snapshots may lack their names";

pub(super) struct Tasks {
    model: TaskModel,
    machine: Machine,
    owed: OwedMaps,
    binaries: Binaries,
    /// Whether chunks hold context switches, whose times are in no tally.
    switches: bool,
    /// `latest` at the open segment's last round marker.
    latest_at_marker: u64,
    /// The same at the marker before: a reader may have delivered all records up to this time.
    delivered: u64,
    /// All that is yet to be observed is newer than this moment.
    complete_until: Moment,
    /// A time on the events' clock, and a moment at which the clock had not passed it.
    anchor: (u64, Moment),
    warned: bool,
    /// The time of the newest record, on the events' clock.
    latest: u64,
    /// When the newest delivery so far was sealed, which is long ago if the output is behind.
    sealed: Moment,
    /// When the current step began, and `latest` then.
    step: (Moment, u64),
    /// All records up to this time are in the model, and written unless an overwrite ring has them.
    settled: u64,
    last_roll_call: Moment,
    overwrites: Option<Overwrites>,
}

/// With overwrite rings, the dead are needed for as long as those hold a sample of theirs.
struct Overwrites {
    census_above: usize,
    open_census: Option<OpenCensus>,
}

struct OpenCensus {
    settled: u64,
    lanes_left: usize,
    oldest: Census,
}

impl Tasks {
    pub(super) fn new(events: &[Event], scan: &[u8], machine: Machine, overwrites: bool) -> Self {
        let mut model = TaskModel::new(events);
        model.observe(scan);
        let overwrites = overwrites.then_some(Overwrites {
            census_above: WORTH_A_CENSUS,
            open_census: None,
        });
        Self {
            model,
            machine,
            owed: OwedMaps::default(),
            binaries: Binaries::default(),
            switches: events
                .iter()
                .any(|event| event.attr.has(AttrFlags::CONTEXT_SWITCH)),
            latest_at_marker: 0,
            delivered: 0,
            complete_until: Moment::ZERO,
            anchor: (0, Moment::ZERO),
            warned: false,
            latest: 0,
            sealed: Moment::ZERO,
            step: (Moment::ZERO, 0),
            settled: 0,
            last_roll_call: Moment::ZERO,
            overwrites,
        }
    }

    pub(super) fn observe(&mut self, layouts: &Layouts, side_band: &[u8], sealed: Moment) {
        // Without timestamps, our own clock dates what has ended.
        let times = records(side_band)
            .map(|record| layouts.time(record).unwrap_or(sealed.as_nanos() as u64));
        let newest = times.max().unwrap_or(0);
        if newest > self.latest {
            self.anchor = (newest, self.complete_until.saturating_sub(PUBLISHING_DELAY));
        }
        self.note_time(newest, sealed);
        self.model.observe(side_band);
    }

    fn note_time(&mut self, time: u64, sealed: Moment) {
        self.latest = self.latest.max(time);
        self.sealed = self.sealed.max(sealed);
    }

    pub(super) fn note_marker(&mut self) {
        self.delivered = std::mem::replace(&mut self.latest_at_marker, self.latest);
    }

    /// Records that name every task that a sample yet to be written can belong to. Unless
    /// `all_maps`, each process gets its maps when it turns out to need them.
    pub(super) fn open(&mut self, all_maps: bool) -> Vec<u8> {
        (self.latest_at_marker, self.delivered) = (0, 0);
        let mut out = Vec::new();
        self.owed.open(&self.model, &mut out);
        if all_maps {
            self.owed.pay_all(&self.model, &mut out);
        }
        out
    }

    /// The maps to write before `chunk`. Adds those who stand for its binaries to its processes.
    pub(super) fn before_chunk(
        &mut self,
        layouts: &Layouts,
        chunk: &mut Chunk,
        sealed: Moment,
    ) -> Vec<u8> {
        let newest = if self.switches {
            records(&chunk.batch)
                .filter_map(|record| layouts.time(record))
                .max()
        } else {
            chunk.tally.span().map(|(_, last)| last)
        };
        let own_clock = (!self.model.is_timed()).then_some(sealed.as_nanos() as u64);
        self.note_time(own_clock.or(newest).unwrap_or(0), sealed);
        let mut out = Vec::new();
        let pids = chunk.pids.iter().copied();
        self.owed
            .pay(&mut self.model, pids.clone(), self.delivered, &mut out);
        chunk.pids.extend(self.binaries.holders(pids));
        out
    }

    /// The maps to write before `side_band`.
    pub(super) fn before_side_band(&mut self, side_band: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.owed
            .pay_for(&mut self.model, side_band, self.delivered, &mut out);
        out
    }

    /// Records of what is mapped now, and the processes in them whose binaries are needed already.
    pub(super) fn list_binaries(&mut self) -> (Vec<u8>, FxHashSet<u32>) {
        let mut out = Vec::new();
        self.binaries = Binaries::list(&self.model, &mut out);
        let lenders = self.lenders(&out);
        (out, lenders)
    }

    /// The processes that stand for the binaries that the forks in `side_band` hand on.
    pub(super) fn lenders(&mut self, side_band: &[u8]) -> FxHashSet<u32> {
        self.binaries.holders_for(side_band).into_iter().collect()
    }

    /// Moves on, now that all up to `complete_until` is written.
    pub(super) fn advance(&mut self, complete_until: Moment, shared: &Shared) {
        self.complete_until = complete_until;
        let (began, latest) = self.step;
        if complete_until <= began + STEP.max(PUBLISHING_DELAY) {
            return;
        }
        let forgettable = std::mem::replace(&mut self.settled, latest + 1);
        self.step = (self.sealed, self.latest);
        self.model.settle(self.settled);
        let (time, moment) = self.anchor;
        self.model.forget_unmapped(&self.machine, || {
            time.saturating_add(shared.now().saturating_sub(moment).as_nanos() as u64)
        });
        if self.model.given_up() > 0 && !std::mem::replace(&mut self.warned, true) {
            shared
                .handle
                .tell(Message::Notice(Notice::Warning(GAVE_UP.into())));
        }
        if began > self.last_roll_call + ROLL_CALL {
            self.last_roll_call = began;
            self.model.forget_vanished(&self.machine);
        }
        match &mut self.overwrites {
            None => self.model.forget(forgettable, |_| None),
            Some(overwrites)
                if overwrites.open_census.is_none()
                    && self.model.dead_len() > overwrites.census_above =>
            {
                overwrites.open_census = Some(OpenCensus {
                    settled: forgettable,
                    lanes_left: shared.lanes(),
                    oldest: Census::default(),
                });
                shared.order_census();
            }
            Some(_) => {}
        }
    }

    pub(super) fn count_in(&mut self, answer: Census) {
        let Some(overwrites) = &mut self.overwrites else {
            return;
        };
        let Some(census) = &mut overwrites.open_census else {
            return;
        };
        for (pid, time) in answer {
            census
                .oldest
                .entry(pid)
                .and_modify(|oldest| *oldest = time.min(*oldest))
                .or_insert(time);
        }
        census.lanes_left -= 1;
        if let Some(OpenCensus {
            settled, oldest, ..
        }) = overwrites
            .open_census
            .take_if(|census| census.lanes_left == 0)
        {
            // A sample can be a moment younger than its task's EXIT record.
            let grace = STEP.as_nanos() as u64;
            self.model.forget(settled, |pid| {
                oldest.get(&pid).map(|time| time.saturating_sub(grace))
            });
            overwrites.census_above = WORTH_A_CENSUS.max(2 * self.model.dead_len());
        }
    }

    /// A snapshot or a new file is a good time to forget: the next should not repeat the dead.
    pub(super) fn tidy(&mut self) {
        if let Some(overwrites) = &mut self.overwrites {
            overwrites.census_above = 0;
        }
    }
}
