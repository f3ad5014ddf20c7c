//! Which samples were chosen, and what to say if none were.

use super::survey::{Span, Survey};
use crate::error::Error;
use crate::options::Options;
use crate::source::Source;
use crate::stacks::Thread;
use crate::text::{Numbered, duration, safe, some_of};
use perf_data::Escaped;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::time::Duration;

/// How much of a thread's name the kernel keeps.
const NAME_LEN: usize = 15;
/// How many threads are remembered for the message.
const MOST_REMEMBERED: usize = 4096;

pub(super) struct Filter<'a> {
    options: &'a Options,
    /// Of all recordings so far.
    span: Option<Span>,
    has_chosen: bool,
    /// The samples of threads that were passed over, until one is chosen.
    others: FxHashMap<Thread, u64>,
    was_outside_time: bool,
}

impl<'a> Filter<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        Self {
            options,
            span: None,
            has_chosen: false,
            others: FxHashMap::default(),
            was_outside_time: false,
        }
    }

    pub(super) fn note_span(&mut self, span: Option<Span>) {
        let both = self
            .span
            .zip(span)
            .map(|(old, new)| (old.0.min(new.0), old.1.max(new.1)));
        self.span = both.or(span).or(self.span);
    }

    /// On the recordings' clock.
    fn times(&self) -> Option<Range<u64>> {
        let (chosen, (first, _)) = (self.options.time.as_ref()?, self.span?);
        let at = |offset: Duration| {
            first.saturating_add(offset.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        Some(at(chosen.start)..at(chosen.end))
    }

    /// What spans of time count from.
    pub(super) fn origin(&self) -> u64 {
        self.span.map_or(0, |(first, _)| first)
    }

    /// The chosen part of a wait's span, and of its `weight`.
    pub(super) fn clip(&self, span: &Range<u64>, weight: u64) -> (Range<u64>, u64) {
        let Some(mut times) = self.times() else {
            return (span.clone(), weight);
        };
        // An older recording's first sums can seem to begin before it does.
        let start = span
            .start
            .max(self.origin())
            .min(span.end.saturating_sub(1));
        times.start = times.start.max(start);
        (
            times.start..times.end.min(span.end).max(times.start),
            self.share_of(weight, (start, span.end)),
        )
    }

    pub(super) fn wants_wakers(&self) -> bool {
        self.options.wakers
    }

    /// How many nanoseconds of a recording were chosen.
    pub(super) fn part_of(&self, (first, last): Span) -> u64 {
        let times = self.times().unwrap_or(0..u64::MAX);
        last.min(times.end).saturating_sub(first.max(times.start))
    }

    pub(super) fn keeps_thread_ids(&self) -> bool {
        self.options.thread_ids
    }

    pub(super) fn check_times(&self, survey: &Survey, source: &Source) -> Result<(), Error> {
        if self.options.time.is_some() && survey.samples > 0 && survey.span.is_none() {
            let name = Escaped::path(source.name());
            return Err(Error::Choice(format!(
                "the samples of {name} have no times to choose by; record with -T"
            )));
        }
        Ok(())
    }

    /// The chosen part of `amount`, which is spread evenly over `span`.
    pub(super) fn share_of(&self, amount: u64, (first, last): Span) -> u64 {
        let span = (first.min(last.saturating_sub(1)), last.max(1));
        (u128::from(amount) * u128::from(self.part_of(span)) / u128::from(span.1 - span.0)) as u64
    }

    #[inline]
    pub(super) fn admits_thread(&self, thread: Thread, name: &[u8]) -> bool {
        let Options {
            pids,
            tids,
            thread_names,
            ..
        } = self.options;
        let is_named = |wanted: &Vec<u8>| wanted[..wanted.len().min(NAME_LEN)] == *name;
        (pids.is_empty() || pids.contains(&thread.pid))
            && (tids.is_empty() || tids.contains(&thread.tid))
            && (thread_names.is_empty() || thread_names.iter().any(is_named))
    }

    #[inline]
    pub(super) fn admits(&mut self, thread: Thread, name: &[u8], time: Option<u64>) -> bool {
        if !self.admits_thread(thread, name) {
            if !self.has_chosen
                && (self.others.len() < MOST_REMEMBERED || self.others.contains_key(&thread))
            {
                *self.others.entry(thread).or_default() += 1;
            }
            return false;
        }
        let is_in_time = self
            .times()
            .is_none_or(|times| time.is_some_and(|time| times.contains(&time)));
        self.was_outside_time |= !is_in_time;
        self.has_chosen |= is_in_time;
        is_in_time
    }

    /// Fails if there were samples, and none was chosen.
    pub(super) fn check_chosen(
        &self,
        title: &str,
        texts: &Numbered<Box<[u8]>>,
    ) -> Result<(), Error> {
        let problem = if self.has_chosen {
            return Ok(());
        } else if self.was_outside_time {
            let length = duration(self.span.map_or(0, |(first, last)| last - first));
            format!(
                "no chosen sample of {title} is in that span of time; times count from its start, and its last sample is at {length}"
            )
        } else if !self.others.is_empty() {
            let mut threads: Vec<_> = self.others.iter().collect();
            threads.sort_by_key(|&(thread, &samples)| (u64::MAX - samples, thread.tid));
            let describe = |(Thread { name, pid, tid, .. }, _): (&Thread, _)| {
                format!("{} (pid {pid}, tid {tid})", safe(&texts[*name as usize]))
            };
            format!(
                "{title} has no sample of such a thread; its busiest are {}",
                some_of(threads.into_iter().map(describe), 5)
            )
        } else {
            return Ok(());
        };
        Err(Error::Choice(problem))
    }
}
