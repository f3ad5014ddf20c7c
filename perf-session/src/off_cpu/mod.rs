//! Time spent waiting. Workers take the context switches out of their chunks; the output joins
//! them into waits once the samples' watermark has passed them, and writes those as samples.

mod clock;
mod extract;
mod joiner;
mod ledger;
mod runs;
mod samples;
mod sleepers;

pub(crate) use extract::Extractor;

use crate::backlog::Dropped;
use crate::config::Config;
use crate::error::Error;
use crate::prelude::Prelude;
use crate::shared::Shared;
use crate::summary::OffCpuTotals;
use crate::switches::{Happening, Stacks, Thread, What};
use crate::time::{Moment, PUBLISHING_DELAY, Watermark};
use clock::EventClock;
use extract::is_of_interest;
use joiner::{Joiner, MOST_PENDING, Scope};
use ledger::Ledger;
use perf_data::record::{Kind, Record, records};
use perf_data::{AttrFlags, Comm, CpuTime, Encoder, Event, Layouts, Mapping, Spent, Task};
use perf_evsel::{CallGraph, OpenEvents};
use runs::Runs;
use rustc_hash::FxHashSet;
use sleepers::Lookout;
use std::sync::Arc;
use std::time::Duration;

/// How often sums are written where there are no checkpoints.
const USUAL_INTERVAL: Duration = Duration::from_millis(500);

/// Looks at `/proc` hold up the output, so they get only this part of its time.
const REST_PER_LOOK: u32 = 20;

/// Asks for the samples that waits are made of.
pub(crate) fn prepare(config: &mut Config) -> Result<(), Error> {
    let sampling = &mut config.request.sampling;
    let refuse = |what: &str| {
        Err(Error::Config(format!(
            "--off-cpu does not work with {what}"
        )))
    };
    match sampling.call_graph {
        Some(CallGraph::FramePointer { .. }) => {}
        Some(CallGraph::Lbr | CallGraph::Off) => {
            return refuse("a call graph other than fp or dwarf; use -g or --unwind");
        }
        Some(CallGraph::Deferred { .. }) => {
            return refuse("--call-graph fp,defer, whose frames come only after the wait; use -g");
        }
        _ if sampling.kernel_callchains => return refuse("--kernel-callchains alone; add -g"),
        _ => config.unwind = true,
    }
    if sampling.timestamps == Some(false) {
        return refuse("--no-timestamp; leave out one of them");
    }
    let clock = sampling.clock.map_or_else(|| "monotonic".parse(), Ok)?;
    if EventClock::new(clock.id()).is_none() {
        return refuse("a clock that can be set; use -k monotonic");
    }
    (sampling.clock, sampling.off_cpu) = (Some(clock), true);
    config.request.default_to_clock();
    Ok(())
}

/// Samples of `offcpu-time`.
pub(crate) struct WaitSamples {
    pub(crate) records: Vec<u8>,
    pub(crate) pids: FxHashSet<u32>,
}

/// The output's part.
pub(crate) struct Waits {
    shared: Arc<Shared>,
    clock: EventClock,
    joiner: Joiner,
    lookout: Lookout,
    next_look: Moment,
    encoder: Encoder,
    own_pid: u32,
    interval: Duration,
    sums_closed: Moment,
    has_ordered_pass: bool,
}

impl Waits {
    /// Also makes `prelude` describe the samples as they will be stored. The switch records must be on.
    pub(crate) fn begin(
        config: &Config,
        (events, scope): (&OpenEvents, perf_evsel::Scope),
        prelude: &mut Prelude,
        shared: &Arc<Shared>,
    ) -> Option<(Self, Extractor)> {
        let (sampling, coverage) = (&config.request.sampling, events.off_cpu()?);
        let (clock, stacks) = (
            EventClock::new(sampling.clock?.id())?,
            Arc::<Stacks>::default(),
        );
        let own_pid = own_pid(scope);
        let has_all_switches = coverage.cpus.is_none() && coverage.cgroup.is_none();
        let times_runs = has_all_switches && !prelude.header.events.iter().any(tells_all_time);
        let mut joiner = Joiner::new(
            Scope {
                has_all_switches,
                follows_new_threads: coverage.follows_new_threads,
            },
            Ledger::new(config.off_cpu?.threshold),
        );
        joiner.runs = times_runs.then(Runs::default);
        let event = coverage.event;
        let lookout = Lookout {
            machine: prelude.machine.clone(),
            events: prelude.header.events.clone(),
            scope,
            coverage,
            stacks: stacks.clone(),
        };
        let asleep = lookout.first_look(&events.processes(), &prelude.task_records, &clock);
        joiner.push(
            asleep
                .into_iter()
                .filter(|it| is_of_interest(it.thread, own_pid)),
        );
        shared.note_off_cpu_switched(!sampling.start_disabled);

        let stored = &mut prelude.header.events;
        if !sampling.switch_events {
            stored
                .iter_mut()
                .for_each(|event| event.attr.set(AttrFlags::CONTEXT_SWITCH, false));
        }
        samples::name_causes(&Encoder::new(&stored[0].attr), &mut prelude.machine_records);
        let extractor = Extractor {
            layouts: shared.layouts.clone(),
            event,
            stacks,
            keeps_switches: sampling.switch_events,
            own_pid,
            times_runs,
        };
        let encoder = samples::describe(&mut stored[event]);
        if times_runs {
            // It tells readers that a file with no other such record is one in which nothing ran.
            let nothing = CpuTime {
                spent: Spent::ByThread { pid: 0, tid: 0 },
                nanoseconds: 0,
                since: 0,
            };
            encoder.cpu_time(&mut prelude.machine_records, &nothing);
        }
        let waits = Self {
            shared: shared.clone(),
            clock,
            joiner,
            lookout,
            next_look: shared.now(),
            encoder,
            own_pid,
            interval: config.checkpoint.unwrap_or(USUAL_INTERVAL),
            sums_closed: shared.now(),
            has_ordered_pass: false,
        };
        Some((waits, extractor))
    }

    pub(crate) fn observe_switches(&mut self, switches: Vec<Happening>) {
        self.joiner.push(switches);
        // An idle lane holds the watermark back until its next tick.
        if self.joiner.pending_len() > MOST_PENDING / 4
            && !std::mem::replace(&mut self.has_ordered_pass, true)
        {
            self.shared.orders.order_pass();
        }
    }

    pub(crate) fn observe_names(&mut self, side_band: &[u8]) {
        let happenings =
            records(side_band).filter_map(|record| happening_of(&self.shared.layouts, record));
        self.joiner
            .push(happenings.filter(|it| is_of_interest(it.thread, self.own_pid)));
    }

    /// For what a delivery that was `sealed` then lacks.
    pub(crate) fn observe_dropped(&mut self, dropped: &Dropped, sealed: Moment) {
        if let Some(time) = dropped.since {
            let until = self.clock.at(sealed, &self.shared);
            self.joiner.push([to_all(time, What::Gap { until })]);
        }
    }

    /// Ends the waits up to `until`. It goes further than a round marker then lets readers go.
    pub(crate) fn advance(&mut self, until: Watermark) {
        let now = self.shared.now();
        let complete = match until {
            Watermark::Until(moment) => moment.saturating_sub(PUBLISHING_DELAY / 2),
            Watermark::Finished => now,
        };
        for (moment, on) in self.shared.take_off_cpu_switched() {
            let time = self.clock.at(moment, &self.shared);
            self.joiner
                .push([to_all(time, What::SamplingSwitched { on })]);
        }
        self.joiner.advance(self.clock.at(complete, &self.shared));
        if now >= self.next_look
            && until != Watermark::Finished
            && let Some(threads) = self.joiner.take_look()
        {
            let asleep = self.lookout.look_again(&threads, &self.clock);
            self.joiner.push(
                asleep
                    .into_iter()
                    .filter(|it| is_of_interest(it.thread, self.own_pid)),
            );
            let spent = self.shared.now().saturating_sub(now);
            self.next_look = now.saturating_add(spent * REST_PER_LOOK);
        }
        self.has_ordered_pass &= self.joiner.pending_len() > MOST_PENDING / 4;
        if now >= self.sums_closed.saturating_add(self.interval) {
            self.close_sums();
        }
    }

    pub(crate) fn close_sums(&mut self) {
        self.sums_closed = self.shared.now();
        self.joiner.close_sums();
    }

    /// For the end of a file: also accounts for the open waits, up to now.
    pub(crate) fn cut(&mut self) {
        self.joiner.cut();
    }

    /// The most that the samples of a [`cut`](Self::cut) would take now.
    pub(crate) fn cut_len(&self) -> u64 {
        self.joiner.cut_len() as u64
    }

    pub(crate) fn take_samples(&mut self) -> Option<WaitSamples> {
        let (mut records, mut pids) = (Vec::new(), FxHashSet::default());
        for waited in std::mem::take(&mut self.joiner.ledger.ready) {
            samples::encode(&self.encoder, &waited, &mut records);
            pids.insert(waited.thread.pid);
        }
        for (ran, time) in self
            .joiner
            .runs
            .iter_mut()
            .flat_map(|runs| runs.ready.drain(..))
        {
            self.encoder.at(time).cpu_time(&mut records, &ran);
            if let Spent::ByThread { pid, .. } = ran.spent {
                pids.insert(pid);
            }
        }
        (!records.is_empty()).then_some(WaitSamples { records, pids })
    }

    pub(crate) fn totals(&self) -> OffCpuTotals {
        self.joiner.ledger.totals
    }
}

fn tells_all_time(Event { attr, .. }: &Event) -> bool {
    attr.is_clock() && !attr.has(AttrFlags::EXCLUDE_KERNEL) && !attr.has(AttrFlags::EXCLUDE_USER)
}

/// A program that records its own threads by their ids wants to see them.
fn own_pid(scope: perf_evsel::Scope) -> u32 {
    match scope {
        perf_evsel::Scope::System => std::process::id(),
        _ => 0,
    }
}

fn to_all(time: u64, what: What) -> Happening {
    Happening {
        time,
        thread: Thread::default(),
        what,
    }
}

fn happening_of(layouts: &Layouts, record: Record<'_>) -> Option<Happening> {
    let (thread, what) = match record.kind() {
        Kind::FORK => Task::parse(record).map(|task| ((task.pid, task.tid), What::Born))?,
        Kind::EXIT => Task::parse(record).map(|task| ((task.pid, task.tid), What::Exited))?,
        Kind::COMM => Comm::parse(record).map(|comm| ((comm.pid, comm.tid), What::Renamed))?,
        _ => {
            let mapping =
                Mapping::parse(record).filter(|it| !it.data && !it.is_generated_code())?;
            ((mapping.pid, mapping.tid), What::Mapped)
        }
    };
    Some(Happening {
        time: layouts.time(record)?,
        thread: thread.into(),
        what,
    })
}
