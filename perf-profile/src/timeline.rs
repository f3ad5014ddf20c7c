//! The sink that keeps each thread's samples in order of time.

use crate::error::Error;
use crate::names::Line;
use crate::options::Options;
use crate::profile::Profile;
use crate::reason::Reason;
use crate::sink::{Sample, Sink, StackId, Thread};
use crate::source::Source;
use crate::trie::NO_NODE;
use crate::view::Choice;
use perf_data::Layouts;
use rustc_hash::FxHashMap;

/// What a sample of an event that is no clock stands for, if no thread has two.
const USUAL_INTERVAL: u64 = 250_000;

/// What a thread did for some time.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// How much of that time it did so. It is less than all for a sum of short waits.
    pub(crate) weight: u64,
    pub(crate) leaf: u32,
    /// `None` while it ran.
    pub(crate) reason: Reason,
}

pub(crate) struct Lane {
    /// With its last name.
    pub(crate) thread: Thread,
    pub(crate) is_idle: bool,
    /// By start. The parts of one wait are joined.
    pub(crate) pieces: Vec<Piece>,
}

/// What each thread of some recordings did, and when. Its memory grows with the samples.
pub struct Timeline {
    pub(crate) profile: Profile,
    /// By process, in the order in which they began.
    pub(crate) lanes: Vec<Lane>,
    /// The usual time between two samples of a running thread.
    pub(crate) interval: u64,
}

struct Kept {
    start: u64,
    end: u64,
    weight: u64,
    stack: StackId,
    event: u32,
    goes_on: bool,
}

#[derive(Default)]
struct ByThread(FxHashMap<(u32, u32), Collected>);

#[derive(Default)]
struct Collected {
    last: (u64, Thread),
    is_idle: bool,
    samples: Vec<Kept>,
}

impl Collected {
    /// `seen` is a time, and the thread as it was named then.
    fn note(&mut self, seen: (u64, Thread), is_idle: bool) {
        if seen.0 >= self.last.0 {
            self.last = seen;
        }
        self.is_idle |= is_idle;
    }
}

impl Sink for ByThread {
    fn take(&mut self, sample: &Sample) {
        let &Sample {
            time: Some(time),
            thread,
            weight,
            stack,
            event,
            wait,
            ..
        } = sample
        else {
            return;
        };
        if time >= Layouts::FIRST_MADE_UP_TIME {
            return;
        }
        let lane = self.0.entry((thread.pid, thread.tid)).or_default();
        let (start, end, goes_on) =
            wait.map_or((time, time, false), |it| (it.start, it.end, it.goes_on));
        lane.note((time, thread), wait.is_some_and(|it| it.is_idle));
        lane.samples.push(Kept {
            start,
            end,
            weight,
            stack,
            event,
            goes_on,
        });
    }
}

impl Timeline {
    /// Reads recordings of one boot of one machine. Of the events, `choice` counts; any but a clock stands for running time.
    pub fn read(sources: &[Source], options: &Options, choice: Choice) -> Result<Self, Error> {
        let (profile, sinks) = Profile::stream(sources, options, ByThread::default)?;
        let (view, events) = (profile.view(choice)?, &profile.events);
        let counts = Vec::from_iter(
            events
                .iter()
                .map(|event| view.events().any(|it| std::ptr::eq(it, event))),
        );
        let mut threads = FxHashMap::<_, Collected>::default();
        for (ids, mut more) in sinks.into_iter().flat_map(|sink| sink.0) {
            let lane = threads.entry(ids).or_default();
            lane.note(more.last, more.is_idle);
            more.samples.retain(|it| {
                counts[it.event as usize] && profile.stacks.leaf_of(it.stack) != NO_NODE
            });
            lane.samples.append(&mut more.samples);
        }
        threads.retain(|_, lane| !lane.samples.is_empty());
        if threads.is_empty() && view.shown() > 0 {
            return Err(Error::Choice(format!(
                "the samples of {} have no times; record with -T",
                profile.title
            )));
        }
        threads
            .values_mut()
            .for_each(|lane| lane.samples.sort_by_key(|it| it.start));
        let interval = usual_interval(threads.values(), |sample| {
            !events[sample.event as usize].is_wait
        });
        let lane = |it: Collected| {
            let pieces = pieces(&profile, it.samples, interval);
            Lane {
                thread: it.last.1,
                // One that worked and then hung also waits nearly all the time.
                is_idle: it.is_idle && hardly_ran(&pieces),
                pieces,
            }
        };
        let mut lanes = Vec::from_iter(threads.into_values().map(lane));
        lanes.sort_by_key(|lane| (lane.pieces[0].start, lane.thread.tid));
        let began = FxHashMap::from_iter(
            lanes
                .iter()
                .rev()
                .map(|lane| (lane.thread.pid, lane.pieces[0].start)),
        );
        lanes.sort_by_key(|lane| {
            (
                began[&lane.thread.pid],
                lane.thread.pid,
                lane.thread.tid != lane.thread.pid,
            )
        });
        Ok(Self {
            profile,
            lanes,
            interval,
        })
    }

    /// The sums of the same samples, with what is known against them.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Innermost first.
    pub(crate) fn lines(&self, leaf: u32) -> Vec<Line> {
        self.profile.lines_of(leaf).copied().collect()
    }

    /// In seconds, as spans of time are given.
    pub(crate) fn seconds(&self, time: u64) -> f64 {
        time.saturating_sub(self.profile.origin) as f64 / 1e9
    }
}

fn hardly_ran(pieces: &[Piece]) -> bool {
    let weight = |is_running: bool| -> u128 {
        let chosen = pieces
            .iter()
            .filter(|it| (it.reason == Reason::None) == is_running);
        chosen.map(|it| u128::from(it.weight)).sum()
    };
    weight(true) * 50 < weight(false)
}

fn usual_interval<'a>(
    lanes: impl Iterator<Item = &'a Collected>,
    is_running: impl Fn(&&Kept) -> bool,
) -> u64 {
    let mut gaps = Vec::new();
    for lane in lanes {
        let times = || lane.samples.iter().filter(&is_running).map(|it| it.start);
        gaps.extend(
            times()
                .zip(times().skip(1))
                .take(1000)
                .map(|(first, next)| next - first),
        );
    }
    // A thread that naps has longer ones.
    let quarter = gaps.len() / 4;
    if gaps.is_empty() {
        USUAL_INTERVAL
    } else {
        (*gaps.select_nth_unstable(quarter).1).max(1)
    }
}

fn pieces(profile: &Profile, samples: Vec<Kept>, interval: u64) -> Vec<Piece> {
    let (mut pieces, mut open) = (Vec::<Piece>::with_capacity(samples.len()), false);
    for Kept {
        start,
        end,
        weight,
        stack,
        event,
        goes_on,
    } in samples
    {
        let (event, leaf) = (
            &profile.events[event as usize],
            profile.stacks.leaf_of(stack),
        );
        match pieces.last_mut() {
            Some(last) if open && event.is_wait && last.end == start => {
                (last.end, last.weight) = (end, last.weight.saturating_add(weight));
                // Across a rotation, only the last part knows the waker.
                if last.reason == profile.stacks.reason_of(stack) {
                    last.leaf = leaf;
                }
            }
            _ if event.is_wait => pieces.push(Piece {
                start,
                end,
                weight,
                leaf,
                reason: profile.stacks.reason_of(stack),
            }),
            last => {
                let weight = if event.is_time { weight } else { interval };
                let floor = last.map_or(0, |last| last.start);
                pieces.push(Piece {
                    start: end.saturating_sub(weight).max(floor),
                    end,
                    weight,
                    leaf,
                    reason: Reason::None,
                });
            }
        }
        open = goes_on;
    }
    pieces
}
