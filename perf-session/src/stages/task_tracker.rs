//! Keeps a model of the tasks in step with the records that pass a stage, and small.

use crate::durations::{EXIT_STEP, PUBLISHING_DELAY, ROLL_CALL};
use crate::handover::context::Context;
use crate::handover::delivery::RingScan;
use crate::handover::requests::{Request, Requests};
use crate::handover::time::{Moment, Watermark};
use perf_data::record::records;
use perf_data::{Event, Layouts};
use perf_synth::{Machine, TaskModel};

/// A scan copies the overwrite rings, so it waits until there is this much to forget.
const WORTH_A_SCAN: usize = 1024;

const GAVE_UP: &str = "there were more tasks and mappings than the recorder keeps track of, so it \
    dropped the oldest; later samples may lack their names";

/// A time on the events' clock, and a moment of our own that goes with it.
#[derive(Clone, Copy, Default)]
struct Stamp {
    time: u64,
    moment: Moment,
}

pub(crate) struct TaskTracker {
    pub(crate) model: TaskModel,
    machine: Machine,
    /// The newest record so far, and when the newest delivery was sealed.
    newest: Stamp,
    /// `newest` when the current step began.
    step: Stamp,
    /// A record, and a moment at which the events' clock had not yet passed it.
    anchor: Stamp,
    /// All that is yet to be observed is newer than this.
    complete_until: Moment,
    /// All records up to this time are in the model, and have passed unless an overwrite ring has them.
    settled: u64,
    last_roll_call: Moment,
    warned: bool,
    overwrites: Option<Overwrites>,
}

/// With overwrite rings, the dead are needed for as long as those hold a sample of theirs.
struct Overwrites {
    scan_above: usize,
    /// What the awaited scan may let us forget.
    forgettable: Option<u64>,
}

impl TaskTracker {
    /// `existing` describes the tasks at the start.
    pub(crate) fn new(
        events: &[Event],
        existing: &[u8],
        machine: Machine,
        overwrites: bool,
    ) -> Self {
        let mut model = TaskModel::new(events);
        model.observe(existing);
        Self {
            model,
            machine,
            newest: Stamp::default(),
            step: Stamp::default(),
            anchor: Stamp::default(),
            complete_until: Moment::ZERO,
            settled: 0,
            last_roll_call: Moment::ZERO,
            warned: false,
            overwrites: overwrites.then_some(Overwrites {
                scan_above: WORTH_A_SCAN,
                forgettable: None,
            }),
        }
    }

    /// The time of the newest record so far, on the events' clock.
    pub(crate) fn newest_time(&self) -> u64 {
        self.newest.time
    }

    pub(crate) fn observe(&mut self, layouts: &Layouts, side_band: &[u8], sealed: Moment) {
        // Without timestamps, our own clock dates what has ended.
        let times = records(side_band)
            .map(|record| layouts.time(record).unwrap_or(sealed.as_nanos() as u64));
        let time = times.max().unwrap_or(0);
        if time > self.newest.time {
            let moment = self.complete_until.saturating_sub(PUBLISHING_DELAY);
            self.anchor = Stamp { time, moment };
        }
        self.note(time, sealed);
        self.model.observe(side_band);
    }

    /// Notes samples, of which the newest has this time.
    pub(crate) fn observe_samples(&mut self, newest: Option<u64>, sealed: Moment) {
        let own_clock = (!self.model.is_timed()).then_some(sealed.as_nanos() as u64);
        self.note(own_clock.or(newest).unwrap_or(0), sealed);
    }

    fn note(&mut self, time: u64, sealed: Moment) {
        self.newest.time = self.newest.time.max(time);
        self.newest.moment = self.newest.moment.max(sealed);
    }

    /// Moves on, now that all records up to `until` have passed.
    pub(crate) fn advance(
        &mut self,
        until: Watermark,
        scan: Option<&RingScan>,
        context: &Context,
        requests: &mut Requests,
    ) {
        if let Some(scan) = scan {
            self.forget_all_but(scan);
        }
        let Watermark::Until(until) = until else {
            return;
        };
        self.complete_until = until;
        if until <= self.step.moment + EXIT_STEP {
            return;
        }
        let step = std::mem::replace(&mut self.step, self.newest);
        let forgettable = std::mem::replace(&mut self.settled, step.time.saturating_add(1));
        self.model.settle(self.settled);
        self.consult_machine(step.moment, context, requests);
        match &mut self.overwrites {
            None => self.model.forget(forgettable, |_| None),
            Some(overwrites) => {
                if self.model.dead_len() > overwrites.scan_above {
                    overwrites.forgettable.get_or_insert(forgettable);
                    requests.push(Request::Scan);
                }
            }
        }
    }

    /// Ends the mappings and threads that went without a record.
    fn consult_machine(&mut self, at: Moment, context: &Context, requests: &mut Requests) {
        let Stamp { time, moment } = self.anchor;
        self.model.forget_unmapped(&self.machine, || {
            time.saturating_add(context.now().saturating_sub(moment).as_nanos() as u64)
        });
        if self.model.given_up() > 0 && !std::mem::replace(&mut self.warned, true) {
            requests.warn(GAVE_UP.into());
        }
        if at > self.last_roll_call + ROLL_CALL {
            self.last_roll_call = at;
            self.model.forget_vanished(&self.machine);
        }
    }

    fn forget_all_but(&mut self, scan: &RingScan) {
        if let Some(overwrites) = &mut self.overwrites
            && let Some(forgettable) = overwrites.forgettable.take()
        {
            // A sample can be a moment younger than its task's EXIT record.
            let grace = EXIT_STEP.as_nanos() as u64;
            let needed_from = |pid| scan.oldest(pid).map(|time| time.saturating_sub(grace));
            self.model.forget(forgettable, needed_from);
            overwrites.scan_above = WORTH_A_SCAN.max(2 * self.model.dead_len());
        }
    }

    /// A snapshot or a new file is a good time to forget: the next should not repeat the dead.
    pub(crate) fn tidy_soon(&mut self) {
        if let Some(overwrites) = &mut self.overwrites {
            overwrites.scan_above = 0;
        }
    }
}
