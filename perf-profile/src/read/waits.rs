//! When each wait was, and who ended it.

use crate::event::Event;
use crate::sink::Wait;
use perf_data::record::Record;
use perf_data::{Layouts, SampleFields};
use perf_offcpu::{StoredWaker, Timing};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Recordings that do not tell when a sum was waited have one about this often.
const USUAL_CHECKPOINT: u64 = 500_000_000;
/// The sums of one checkpoint have nearly the same time.
const SAME_CHECKPOINT: u64 = 1_000_000;

#[derive(Clone)]
pub(super) struct Waker {
    pub(super) stored: StoredWaker,
    pub(super) ids: (u32, u32),
    pub(super) chain: Vec<u64>,
    pub(super) reach: perf_data::Reach,
    /// When it had that stack.
    pub(super) time: u64,
}

/// Reads the samples of waits and wakers, in the order of a recording.
#[derive(Default)]
pub(super) struct WaitReader {
    pub(super) waits: Option<usize>,
    pub(super) wakers: Option<usize>,
    last_waker: Option<Waker>,
    /// For each thread, the times of its last two checkpoints.
    checkpoints: FxHashMap<u32, [u64; 2]>,
}

impl WaitReader {
    pub(super) fn new(events: &[perf_data::Event]) -> Self {
        Self {
            waits: events.iter().position(|event| Event::new(event).is_wait),
            wakers: events
                .iter()
                .position(|event| event.name == perf_data::WAKERS_EVENT),
            ..Self::default()
        }
    }

    pub(super) fn take_waker(
        &mut self,
        attr: &perf_data::Attr,
        fields: &SampleFields<'_>,
        ids: (u32, u32),
    ) {
        self.last_waker = fields.addr.and_then(StoredWaker::of).map(|stored| Waker {
            stored,
            ids,
            chain: fields.chain.entries().collect(),
            reach: perf_data::Reach::of_chain(attr, fields.chain.entries()),
            time: 0,
        });
    }

    pub(super) fn take_wait(
        &mut self,
        fields: &SampleFields<'_>,
        tid: u32,
        time: u64,
    ) -> (Timing, Option<Waker>) {
        let timing = match fields.addr {
            Some(address) => Timing::of(address, time, fields.period),
            // Stock perf's have raw bytes, and are single.
            None if !fields.raw.is_empty() => Timing::of(0, time, fields.period),
            None => {
                let [before, last] = self.checkpoints.entry(tid).or_default();
                if time > last.saturating_add(SAME_CHECKPOINT) {
                    (*before, *last) = (*last, time);
                }
                Timing::of(
                    0,
                    time,
                    time.saturating_sub(*before)
                        .min(USUAL_CHECKPOINT)
                        .max(fields.period),
                )
            }
        };
        let waker = self
            .last_waker
            .take()
            .filter(|waker| waker.stored.woken == tid);
        let time = timing.span.end;
        (timing, waker.map(|waker| Waker { time, ..waker }))
    }
}

#[derive(Default)]
struct Sleeper {
    /// When its last wait began, whose parts may be in several samples.
    began: u64,
    longest: u64,
    /// The waits in several parts, of which only the last has its waker beside it.
    ended: Vec<(Range<u64>, Waker)>,
}

/// What a first reading finds out about all waits.
#[derive(Default)]
pub(super) struct Waits {
    reader: WaitReader,
    by_thread: FxHashMap<u32, Sleeper>,
    /// When the earliest began, as far as that is sure.
    pub(super) first: Option<u64>,
}

impl Waits {
    pub(super) fn new(events: &[perf_data::Event]) -> Self {
        Self {
            reader: WaitReader::new(events),
            ..Self::default()
        }
    }

    pub(super) fn has_wakers(&self) -> bool {
        self.reader.wakers.is_some()
    }

    pub(super) fn observe(
        &mut self,
        events: &[perf_data::Event],
        layouts: &Layouts,
        record: Record<'_>,
        time: u64,
    ) -> Option<()> {
        let event = layouts
            .event_of(record)
            .filter(|&it| [self.reader.waits, self.reader.wakers].contains(&Some(it)))?;
        let (attr, ids) = (&events[event].attr, layouts.thread(record)?);
        let fields = SampleFields::parse(attr, record)?;
        if Some(event) == self.reader.wakers {
            self.reader.take_waker(attr, &fields, ids);
            return Some(());
        }
        let (
            Timing {
                span, is_continued, ..
            },
            waker,
        ) = self.reader.take_wait(&fields, ids.1, time);
        let start = span.end.saturating_sub(fields.period);
        self.first = Some(self.first.unwrap_or(start).min(if fields.addr.is_some() {
            span.start
        } else {
            start
        }));
        let sleeper = self.by_thread.entry(ids.1).or_default();
        if !is_continued || sleeper.began == 0 {
            sleeper.began = start;
        }
        sleeper.longest = sleeper.longest.max(span.end.saturating_sub(sleeper.began));
        sleeper.ended.extend(
            waker
                .filter(|_| is_continued)
                .map(|waker| (sleeper.began..span.end, waker)),
        );
        Some(())
    }

    /// Who ends the wait in which a thread is at `time`, if that comes in several parts.
    pub(super) fn later_waker(&self, tid: u32, time: u64) -> Option<&Waker> {
        let ended = &self.by_thread.get(&tid)?.ended;
        let (span, waker) = ended.get(ended.partition_point(|(span, _)| span.end <= time))?;
        span.contains(&time).then_some(waker)
    }

    /// `recorded` is the recording's span, and `chosen` the part of the wait that counts.
    pub(super) fn describe(
        &self,
        tid: u32,
        timing: &Timing,
        chosen: Range<u64>,
        recorded: (u64, u64),
    ) -> Wait {
        let longest = self.by_thread.get(&tid).map_or(0, |it| it.longest);
        Wait {
            start: chosen.start,
            end: chosen.end,
            goes_on: timing.goes_on,
            is_idle: longest / 9 >= (recorded.1 - recorded.0) / 10,
        }
    }
}
