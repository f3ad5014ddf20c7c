//! Time spent waiting. Workers take the context switches out of their chunks; the output joins
//! them into waits once the samples' watermark has passed them, and writes those as samples.

mod clock;
mod outsiders;
mod sleepers;

use crate::config::Config;
use crate::durations::{PUBLISHING_DELAY, USUAL_WAIT_INTERVAL};
use crate::error::Error;
use crate::handover::backlog::Dropped;
use crate::handover::context::Context;
use crate::handover::message::Message;
use crate::handover::requests::{Request, Requests};
use crate::handover::time::{Moment, Watermark};
use crate::prelude::Prelude;
use clock::EventClock;
use outsiders::Outsiders;
use perf_data::{AttrFlags, CpuTime, Encoder, Event, SampleType, Spent};
use perf_evsel::{CallGraph, OpenEvents};
use perf_offcpu::{
    Change, Coverage, Extractor, MOST_PENDING, Thread, ThreadEvent, Totals, WaitEncoder,
    WaitTracker, WakeEvents,
};
use rustc_hash::FxHashSet;
use sleepers::SleeperSearch;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Looks at `/proc` hold up the coordinator, so they get only this part of its time.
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
        _ if sampling.stacks.kernel_callchains => {
            return refuse("--kernel-callchains alone; add -g");
        }
        _ => config.unwind = true,
    }
    if sampling.fields.timestamps == Some(false) {
        return refuse("--no-timestamp; leave out one of them");
    }
    let clock = sampling.clock.map_or_else(|| "monotonic".parse(), Ok)?;
    if EventClock::new(clock.id()).is_none() {
        return refuse("a clock that can be set; use -k monotonic");
    }
    (sampling.clock, sampling.off_cpu) = (Some(clock), true);
    sampling.wakers = config.off_cpu.is_some_and(|it| it.wakers);
    config.request.default_to_clock();
    Ok(())
}

/// Samples of `offcpu-time`.
pub(crate) struct WaitSamples {
    pub(crate) records: Vec<u8>,
    pub(crate) pids: FxHashSet<u32>,
}

/// What the coordinator has for the output.
#[derive(Default)]
struct News {
    events: Vec<ThreadEvent>,
    next_look: Option<Instant>,
}

fn lock(news: &Mutex<News>) -> MutexGuard<'_, News> {
    news.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The coordinator's part.
pub(crate) struct WaitReporter {
    search: SleeperSearch,
    news: Arc<Mutex<News>>,
}

impl WaitReporter {
    pub(crate) fn note_switched(&self, on: bool) {
        let mut news = lock(&self.news);
        // The time is taken under the lock, so that the output cannot have passed it.
        let now = self.search.clock.now();
        news.events
            .push(ThreadEvent::for_all(now, Change::SamplingSwitched { on }));
    }

    pub(crate) fn find_sleepers(&self, threads: &FxHashSet<Thread>) {
        let (began, asleep) = (Instant::now(), self.search.look_again(threads));
        let mut news = lock(&self.news);
        let ended = ThreadEvent::for_all(self.search.clock.now(), Change::LookEnded);
        news.events.extend(asleep.into_iter().chain([ended]));
        news.next_look = began.checked_add(began.elapsed() * REST_PER_LOOK);
    }
}

/// The output's part.
pub(crate) struct Waits {
    context: Context,
    clock: EventClock,
    tracker: WaitTracker,
    /// The workers get clones of it.
    pub(crate) extractor: Extractor,
    news: Arc<Mutex<News>>,
    encoder: WaitEncoder,
    outsiders: Outsiders,
    interval: Duration,
    sums_closed: Moment,
    has_asked_for_pass: bool,
}

impl Waits {
    /// Also makes `prelude` describe the samples as they will be stored. The switch records must be on.
    pub(crate) fn begin(
        config: &Config,
        (events, scope): (&OpenEvents, perf_evsel::Scope),
        prelude: &mut Prelude,
        context: &Context,
    ) -> Option<(Self, WaitReporter)> {
        let (sampling, coverage) = (&config.request.sampling, events.off_cpu()?);
        let (clock, event) = (EventClock::new(sampling.clock?.id())?, coverage.event);
        let has_all_switches = coverage.cpus.is_none() && coverage.cgroup.is_none();
        let mut extractor = Extractor::new(context.layouts.clone(), Some(event));
        extractor.keeps_switches = sampling.records.switch_events;
        extractor.times_runs =
            has_all_switches && !prelude.header.events.iter().any(tells_all_time);
        // A program that records its own threads by their ids wants to see them.
        if scope == perf_evsel::Scope::System {
            extractor.ignored_pid = std::process::id();
        }
        let covered = Coverage {
            has_all_switches,
            follows_new_threads: coverage.follows_new_threads,
        };
        let mut tracker = WaitTracker::new(covered, config.off_cpu?.threshold);
        if config.off_cpu?.times_short_waits {
            tracker.time_short_waits();
        }
        extractor.wakes = coverage.woken_offset.map(|woken_offset| WakeEvents {
            by_tasks: event + 1,
            by_any: event + 2,
            attr: prelude.header.events[event + 2].attr,
            woken_offset,
            is_in_namespace: prelude.header.events[event]
                .attr
                .sample_type()
                .contains(SampleType::RAW),
        });
        if extractor.wakes.is_some_and(|it| it.is_in_namespace) {
            tracker.is_in_pid_namespace();
        }
        let search = SleeperSearch {
            machine: prelude.machine.clone(),
            events: prelude.header.events.clone(),
            scope,
            coverage,
            extractor: extractor.clone(),
            clock,
        };
        tracker.push(search.first_look(&events.processes(), &prelude.task_records));
        let reporter = WaitReporter {
            search,
            news: Arc::default(),
        };
        reporter.note_switched(!sampling.start_disabled);

        let stored = &mut prelude.header.events;
        if !sampling.records.switch_events {
            stored
                .iter_mut()
                .for_each(|event| event.attr.set(AttrFlags::CONTEXT_SWITCH, false));
        }
        WaitEncoder::name_causes(&Encoder::new(&stored[0].attr), &mut prelude.machine_records);
        let mut encoder = WaitEncoder::replacing(&mut stored[event]);
        if let (Some(_), [by_tasks, by_any, ..]) = (extractor.wakes, &mut stored[event + 1..]) {
            encoder.store_wakers(by_tasks, by_any);
        }
        let outsiders = Outsiders::new(Encoder::new(&stored[0].attr));
        if extractor.times_runs {
            tracker.time_runs();
            // It tells readers that a file with no other such record is one in which nothing ran.
            let nothing = CpuTime {
                spent: Spent::ByThread { pid: 0, tid: 0 },
                nanoseconds: 0,
                since: 0,
            };
            encoder.ran(&(nothing, 0), &mut prelude.machine_records);
        }
        let waits = Self {
            context: context.clone(),
            clock,
            tracker,
            extractor,
            news: reporter.news.clone(),
            encoder,
            outsiders,
            interval: config.checkpoint.unwrap_or(USUAL_WAIT_INTERVAL),
            sums_closed: context.now(),
            has_asked_for_pass: false,
        };
        Some((waits, reporter))
    }

    pub(crate) fn observe_switches(&mut self, switches: Vec<ThreadEvent>, requests: &mut Requests) {
        self.tracker.push(switches);
        // An idle lane holds the watermark back until its next tick.
        if self.tracker.pending_len() > MOST_PENDING / 4
            && !std::mem::replace(&mut self.has_asked_for_pass, true)
        {
            requests.push(Request::Pass);
        }
    }

    pub(crate) fn observe_names(&mut self, side_band: &[u8]) {
        self.tracker.push(self.extractor.side_band(side_band));
    }

    /// For what a delivery that was `sealed` then lacks.
    pub(crate) fn observe_dropped(&mut self, dropped: &Dropped, sealed: Moment) {
        if let Some(time) = dropped.since {
            let until = self.clock.at(sealed, &self.context);
            self.tracker
                .push([ThreadEvent::for_all(time, Change::Gap { until })]);
        }
    }

    /// Ends the waits up to `until`. It goes further than a round marker then lets readers go.
    pub(crate) fn advance(&mut self, until: Watermark, requests: &mut Requests) {
        let now = self.context.now();
        let complete = match until {
            Watermark::Until(moment) => moment.saturating_sub(PUBLISHING_DELAY / 2),
            Watermark::Finished => now,
        };
        let mut news = lock(&self.news);
        self.tracker.push(news.events.drain(..));
        let may_look = news.next_look.is_none_or(|next| next <= Instant::now());
        drop(news);
        self.tracker.advance(self.clock.at(complete, &self.context));
        if may_look
            && until != Watermark::Finished
            && let Some(threads) = self.tracker.take_look()
        {
            requests.tell(Message::FindSleepers(threads));
        }
        self.has_asked_for_pass &= self.tracker.pending_len() > MOST_PENDING / 4;
        if now >= self.sums_closed.saturating_add(self.interval) {
            self.close_sums();
        }
    }

    pub(crate) fn close_sums(&mut self) {
        self.sums_closed = self.context.now();
        self.tracker.enter_long_waits();
        self.tracker.close_sums();
    }

    /// For the end of a file: also accounts for the open waits, up to now.
    pub(crate) fn cut(&mut self) {
        self.tracker.cut();
        self.outsiders.forget();
    }

    /// The most that the samples of a [`cut`](Self::cut) would take now.
    pub(crate) fn cut_len(&self) -> u64 {
        self.tracker.cut_len() as u64
    }

    pub(crate) fn take_samples(&mut self) -> Option<WaitSamples> {
        let (mut records, mut pids) = (Vec::new(), FxHashSet::default());
        for waited in self.tracker.take_waits() {
            if let Some(waker) = &waited.waker {
                self.outsiders.name(waker, &mut records);
                pids.insert(waker.thread.pid);
            }
            self.encoder.waited(&waited, &mut records);
            pids.insert(waited.thread.pid);
        }
        for ran in self.tracker.take_runs() {
            self.encoder.ran(&ran, &mut records);
            if let Spent::ByThread { pid, .. } = ran.0.spent {
                pids.insert(pid);
            }
        }
        (!records.is_empty()).then_some(WaitSamples { records, pids })
    }

    pub(crate) fn totals(&self) -> Totals {
        self.tracker.totals()
    }
}

fn tells_all_time(Event { attr, .. }: &Event) -> bool {
    attr.is_clock() && !attr.has(AttrFlags::EXCLUDE_KERNEL) && !attr.has(AttrFlags::EXCLUDE_USER)
}
