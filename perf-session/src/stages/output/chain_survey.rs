//! Counts the stored chains that the unwinder has found whole, and estimates how many others are short.

use crate::handover::chunk::{Chunk, samples};
use perf_data::{AttrFlags, Event, Layouts, Reach, Reaches, SampleType};

/// So many samples are all looked at. After them, only the first few of each chunk are.
const EXAMINED_FIRST: u64 = 4096;
const EXAMINED_IN_A_CHUNK: usize = 4;

/// A whole stack has a program's entry point, its start-up code and at least one function of its own.
const LONGEST_SHORT_CHAIN: usize = 2;

pub(super) struct ChainSurvey {
    /// Of the samples as they are stored.
    layouts: Layouts,
    /// By event.
    has_verdicts: Vec<bool>,
    pub(super) reaches: Reaches,
    has_user_chains: bool,
    examined: u64,
    /// The samples with user frames, and those among them with few.
    pub(super) chains: u64,
    pub(super) short_chains: u64,
}

impl ChainSurvey {
    pub(super) fn new(events: &[Event]) -> Self {
        let has_user_chain = |event: &Event| {
            event.attr.sample_type().contains(SampleType::CALLCHAIN)
                && !event.attr.has(AttrFlags::EXCLUDE_CALLCHAIN_USER)
        };
        Self {
            has_user_chains: events.iter().any(has_user_chain),
            layouts: Layouts::new(events),
            has_verdicts: events.iter().map(|it| it.attr.has_verdicts()).collect(),
            reaches: Reaches::default(),
            examined: 0,
            chains: 0,
            short_chains: 0,
        }
    }

    pub(super) fn count_reaches(&mut self, records: &[u8]) {
        if !self.has_verdicts.contains(&true) {
            return;
        }
        for sample in samples(records) {
            let event = self.layouts.event_of(sample);
            if event.is_some_and(|event| self.has_verdicts[event])
                && let Some(chain) = self.layouts.call_chain(sample)
            {
                self.reaches.add(Reach::marked_in(chain.entries()), 1);
            }
        }
    }

    pub(super) fn observe(&mut self, chunk: &Chunk) {
        self.count_reaches(&chunk.batch);
        if !self.has_user_chains {
            return;
        }
        let most = EXAMINED_IN_A_CHUNK.max(EXAMINED_FIRST.saturating_sub(self.examined) as usize);
        let (mut examined, mut chains, mut short) = (0, 0, 0);
        for sample in samples(&chunk.batch).take(most) {
            let frames = self
                .layouts
                .call_chain(sample)
                .unwrap_or_default()
                .user_frames();
            let len = frames.take(LONGEST_SHORT_CHAIN + 1).count();
            examined += 1;
            chains += u64::from(len > 0);
            short += u64::from((1..=LONGEST_SHORT_CHAIN).contains(&len));
        }
        self.examined += examined;
        self.chains += chains * chunk.tally.samples / examined.max(1);
        self.short_chains += short * chunk.tally.samples / examined.max(1);
    }
}
