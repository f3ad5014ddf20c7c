//! Keeps the model of tasks in step with the recording, and small.

use super::rounds::PUBLISHING_DELAY;
use crate::delivery::{Census, Moment};
use crate::shared::Shared;
use perf_data::Layouts;
use perf_data::record::records;
use perf_synth::{Machine, TaskModel};
use std::time::Duration;

/// How often the model is tidied. The dead are kept for one more step, because a task can be
/// sampled for a moment after its EXIT record.
const STEP: Duration = Duration::from_millis(100);

/// How often `/proc` is asked about tasks whose EXIT record may have been lost.
const ROLL_CALL: Duration = Duration::from_secs(10);

/// A census copies the overwrite rings, so it waits until there is this much to forget.
const WORTH_A_CENSUS: usize = 1024;

pub(super) struct Tasks {
    model: TaskModel,
    machine: Machine,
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
    pub(super) fn new(model: TaskModel, machine: Machine, overwrites: bool) -> Self {
        let overwrites = overwrites.then_some(Overwrites {
            census_above: WORTH_A_CENSUS,
            open_census: None,
        });
        Self {
            model,
            machine,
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
        self.latest = times.fold(self.latest, u64::max);
        self.sealed = self.sealed.max(sealed);
        self.model.observe(side_band);
    }

    /// Records that name every task that a sample yet to be written can belong to.
    pub(super) fn replay(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.model.replay(&mut out);
        out
    }

    /// Moves on, now that all up to `complete_until` is written.
    pub(super) fn advance(&mut self, complete_until: Moment, shared: &Shared) {
        let (began, latest) = self.step;
        if complete_until <= began + STEP.max(PUBLISHING_DELAY) {
            return;
        }
        let forgettable = std::mem::replace(&mut self.settled, latest + 1);
        self.step = (self.sealed, self.latest);
        self.model.settle(self.settled);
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
