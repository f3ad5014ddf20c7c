//! The caller's thread while a recording runs: timers, requests and the end of the target.

use crate::durations::{CPU_POLL, WORKLOAD_POLL};
use crate::handover::command::Action;
use crate::handover::message::{Completion, Message};
use crate::threads::pipeline::Running;
use crate::{Config, Delay, Ending, Error, Notice, Summary, Workload};
use perf_evsel::OpenEvents;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// More requests for a snapshot than this, while one is being written, are answered together.
const MOST_QUEUED_SNAPSHOTS: usize = 16;

/// What is being recorded.
pub(crate) struct Target<'a> {
    /// None in a replay.
    pub(crate) events: Option<&'a OpenEvents>,
    /// Whether the recording ends when the last task that feeds the rings does.
    pub(crate) ends_with_tasks: bool,
    /// Called when the recording ends before the workload.
    pub(crate) terminate: &'a dyn Fn(),
    /// The workload, if no thread waits for its exit.
    pub(crate) unwatched: Option<&'a Workload>,
}

struct Coordinator<'a> {
    pipeline: Running,
    target: Target<'a>,
    notify: &'a mut dyn FnMut(Notice),
    began: Instant,
    /// When to switch the events on (true) or off.
    switches: VecDeque<(Duration, bool)>,
    rotation_period: Option<Duration>,
    next_rotation: Duration,
    next_look_at_cpus: Duration,
    /// The first is being taken.
    snapshots: VecDeque<Vec<Completion>>,
    lanes_hung_up: usize,
    workload_exited: bool,
    ended: Option<(Ending, Duration)>,
    failure: Option<Error>,
}

/// Returns once the recording is finished.
pub(crate) fn run<'a>(
    pipeline: Running,
    config: &Config,
    target: Target<'a>,
    messages: mpsc::Receiver<Message>,
    notify: &'a mut dyn FnMut(Notice),
) -> Summary {
    let rotation_period = config.rotation.and_then(|rotation| rotation.period);
    let switches = match &config.delay {
        Some(Delay::Until(start)) => [(*start, true)].into(),
        Some(Delay::Ranges(ranges)) => ranges
            .iter()
            .flat_map(|range| [(range.start, true), (range.end, false)])
            .collect(),
        Some(Delay::UntilEnabled) | None => VecDeque::new(),
    };
    let mut coordinator = Coordinator {
        pipeline,
        target,
        notify,
        began: Instant::now(),
        switches,
        rotation_period,
        next_rotation: rotation_period.unwrap_or(Duration::MAX),
        next_look_at_cpus: CPU_POLL,
        snapshots: VecDeque::new(),
        lanes_hung_up: 0,
        workload_exited: false,
        ended: None,
        failure: None,
    };
    loop {
        let patience = (coordinator.pipeline.lanes.memory.run_if_threadless())
            .min(coordinator.poll_workload())
            .min(coordinator.run_timers());
        match messages.recv_timeout(patience) {
            Ok(Message::OutputEnded) | Err(RecvTimeoutError::Disconnected) => {
                return coordinator.finish();
            }
            Ok(message) => coordinator.handle(message),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

impl Coordinator<'_> {
    /// Returns the time until the next look.
    fn poll_workload(&mut self) -> Duration {
        if self
            .target
            .unwatched
            .take_if(|workload| workload.has_exited())
            .is_some()
        {
            self.handle(Message::WorkloadExited);
        }
        self.target
            .unwatched
            .map_or(Duration::MAX, |_| WORKLOAD_POLL)
    }

    /// Does what is due, and returns the time until more is.
    fn run_timers(&mut self) -> Duration {
        if self.ended.is_some() {
            return Duration::MAX;
        }
        let now = self.began.elapsed();
        while let Some((_, on)) = self.switches.pop_front_if(|(at, _)| *at <= now) {
            self.switch(None, on);
        }
        if let Some(period) = self.rotation_period.filter(|_| self.next_rotation <= now) {
            // Keep the beat, unless a whole period was missed.
            let on_the_beat = self.next_rotation.saturating_add(period);
            self.next_rotation = if on_the_beat > now {
                on_the_beat
            } else {
                now.saturating_add(period)
            };
            self.snapshot(None, 1);
        }
        if self.next_look_at_cpus <= now {
            self.next_look_at_cpus = now + CPU_POLL;
            self.follow_cpus();
        }
        let next = self.next_rotation.min(self.next_look_at_cpus);
        self.switches.front().map_or(next, |(at, _)| next.min(*at)) - now
    }

    fn follow_cpus(&mut self) {
        for warning in self
            .target
            .events
            .into_iter()
            .flat_map(OpenEvents::follow_cpus)
        {
            (self.notify)(Notice::Warning(warning));
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Request(action, completion) if self.ended.is_none() => {
                self.act(action, completion)
            }
            Message::Request(..) | Message::PoolGrew | Message::OutputEnded => {}
            Message::FindSleepers(threads) => {
                (self.pipeline.waits.iter()).for_each(|it| it.find_sleepers(&threads))
            }
            Message::Notice(notice) => (self.notify)(notice),
            Message::WorkloadExited => {
                self.workload_exited = true;
                self.end(Ending::TargetExited);
            }
            Message::Triggered => self.snapshot(None, 1),
            Message::LaneHungUp => {
                self.lanes_hung_up += 1;
                if self.target.ends_with_tasks
                    && self.lanes_hung_up == self.pipeline.lanes.shared.lanes
                {
                    self.end(Ending::TargetExited);
                }
            }
            Message::Failed(error) => {
                self.failure.get_or_insert(error);
                self.end(Ending::Failed);
            }
            Message::SnapshotDone { saved } => {
                let waiting = self.snapshots.pop_front().filter(|_| saved);
                waiting.into_iter().flatten().for_each(confirm);
                if !self.snapshots.is_empty() && self.ended.is_none() {
                    self.pipeline.lanes.shared.orders.order_snapshot();
                }
            }
        }
    }

    fn act(&mut self, action: Action, completion: Option<Completion>) {
        match action {
            Action::Stop => self.end(Ending::Stopped),
            Action::Snapshot => self.snapshot(completion, MOST_QUEUED_SNAPSHOTS),
            Action::Enable(event) => self.switch(event, true),
            Action::Disable(event) => self.switch(event, false),
            Action::ListEvents(style) => self
                .target
                .events
                .into_iter()
                .for_each(|events| (self.notify)(Notice::EventList(events.evlist(style)))),
            Action::Ping => {}
        }
    }

    /// Takes a snapshot, or queues one if fewer than `most_queued` wait already.
    fn snapshot(&mut self, completion: Option<Completion>, most_queued: usize) {
        if self.ended.is_some() {
            return;
        }
        if self.snapshots.is_empty() {
            self.pipeline.lanes.shared.orders.order_snapshot();
        }
        if self.snapshots.len() <= most_queued {
            self.snapshots.push_back(Vec::new());
        }
        if let Some(waiting) = self.snapshots.back_mut() {
            waiting.extend(completion);
        }
    }

    fn switch(&mut self, event: Option<String>, on: bool) {
        let Some(events) = self.target.events else {
            return;
        };
        self.note_switch(event.as_deref(), on);
        let switched = if on {
            events.enable(event.as_deref())
        } else {
            events.disable(event.as_deref())
        };
        (self.notify)(match switched {
            Ok(()) if on => Notice::Enabled(event),
            Ok(()) => Notice::Disabled(event),
            Err(error) => Notice::Warning(error.to_string()),
        });
    }

    fn note_switch(&self, event: Option<&str>, on: bool) {
        if self
            .target
            .events
            .is_some_and(|events| events.name_includes_off_cpu(event))
        {
            self.pipeline
                .waits
                .iter()
                .for_each(|it| it.note_switched(on));
        }
    }

    /// Stops sampling, so that the lanes' last pass leaves nothing behind.
    fn end(&mut self, ending: Ending) {
        if self.ended.is_some() {
            return;
        }
        self.ended = Some((ending, self.began.elapsed()));
        self.note_switch(None, false);
        if let Some(events) = self.target.events
            && let Err(error) = events.disable(None).and_then(|()| events.stop_tracking())
        {
            (self.notify)(Notice::Warning(error.to_string()));
        }
        // Too late for samples, but not for saying so.
        self.follow_cpus();
        let shared = &self.pipeline.lanes.shared;
        shared.handle.gauges.finishing.store(true, Relaxed);
        shared.orders.order_stop();
        (self.notify)(Notice::Finishing);
        if !self.workload_exited {
            (self.target.terminate)();
        }
    }

    fn finish(mut self) -> Summary {
        self.end(Ending::Failed);
        let mut summary = self.pipeline.join();
        summary.cpu_time = self.target.events.and_then(OpenEvents::cpu_time);
        if let Some((ending, duration)) = self.ended {
            summary.duration = duration;
            // The output only knows better if it was the one to give up.
            if summary.ending == Ending::TargetExited {
                summary.ending = ending;
            }
        }
        summary.failure = summary.failure.or(self.failure);
        // The end of a recording is a snapshot too.
        let is_whole = matches!(summary.ending, Ending::TargetExited | Ending::Stopped);
        if is_whole && summary.failure.is_none() && !summary.deleted.includes_last {
            self.snapshots.into_iter().flatten().for_each(confirm);
        }
        summary
    }
}

fn confirm(completion: Completion) {
    // Nobody need be waiting any more.
    let _ = completion.send(());
}
