//! The count of what is missing, and the records that tell a reader so.

use crate::handover::backlog::Dropped;
use crate::handover::causes::{Evidence, Totals};
use crate::prelude::ReadLosses;
use crate::summary::{Loss, Summary};
use perf_data::record::{Kind, records};
use perf_data::{AttrFlags, Encoder, Event, Layouts, Lost};
use std::sync::atomic::Ordering::Relaxed;

struct EventLosses {
    name: String,
    encoder: Encoder,
    id: u64,
    overwrites: bool,
    /// By the kernel's own LOST_SAMPLES records, which go into the file as they are.
    before_the_rings: u64,
    /// In the rings, by the kernel's counter.
    in_rings: u64,
    /// In the rings, by LOST records. They count all kinds of record, and miss a final loss.
    announced: u64,
    just_announced: bool,
    dropped: u64,
    /// What finished files have recorded.
    recorded: u64,
}

pub(super) struct Losses {
    read: ReadLosses,
    /// What it said last, and how often rings had been full by then.
    counted: Option<(Vec<u64>, u64)>,
    overflows_counted: u64,
    rings_may_have_lost: bool,
    events: Vec<EventLosses>,
    side_band_in_rings: u64,
    side_band_dropped: u64,
    throttles: u64,
}

impl Losses {
    pub(super) fn new(events: &[Event], read: ReadLosses) -> Self {
        let losses_of = |event: &Event| {
            let id = event.ids.first().copied().unwrap_or(0);
            let encoder = Encoder::new(&event.attr).id(id);
            EventLosses {
                name: event.name.clone(),
                encoder,
                id,
                overwrites: event.attr.has(AttrFlags::WRITE_BACKWARD),
                before_the_rings: 0,
                in_rings: 0,
                announced: 0,
                just_announced: false,
                dropped: 0,
                recorded: 0,
            }
        };
        Self {
            read,
            counted: Some((vec![0; events.len()], 0)),
            overflows_counted: 0,
            rings_may_have_lost: false,
            events: events.iter().map(losses_of).collect(),
            side_band_in_rings: 0,
            side_band_dropped: 0,
            throttles: 0,
        }
    }

    /// Notes the kernel's reports in `side_band`, and returns how many records they say were lost.
    pub(super) fn observe(&mut self, layouts: &Layouts, side_band: &[u8]) -> u64 {
        let mut count = 0;
        for record in records(side_band) {
            self.throttles += u64::from(record.kind() == Kind::THROTTLE);
            if let Some(lost) = Lost::parse(record).filter(|_| record.kind() == Kind::LOST) {
                let event = &mut self.events[layouts.event_with_id(lost.id).unwrap_or(0)];
                event.announced += lost.count;
                event.just_announced = true;
                count += lost.count;
            } else if let Some(&lost) = record
                .body()
                .first_chunk()
                .filter(|_| record.kind() == Kind::LOST_SAMPLES)
            {
                let event = &mut self.events[layouts.event_of(record).unwrap_or(0)];
                event.before_the_rings = event
                    .before_the_rings
                    .saturating_add(u64::from_ne_bytes(lost));
                count = count.saturating_add(u64::from_ne_bytes(lost));
            }
        }
        count
    }

    /// Notes what we dropped ourselves, and returns LOST records as the kernel would.
    pub(super) fn note_dropped(&mut self, dropped: &Dropped) -> Vec<u8> {
        let mut out = Vec::new();
        self.side_band_dropped += dropped.side_band;
        for (event, &count) in self
            .events
            .iter_mut()
            .zip(&dropped.samples)
            .filter(|(_, count)| **count > 0)
        {
            event.dropped += count;
            event.encoder.lost(&mut out, event.id, count);
        }
        out
    }

    /// Whether records may really be missing, or a ring only came close to full. After the first loss
    /// the kernel's counters no longer tell, since they do not say when.
    pub(super) fn confirms(&mut self, dropped: &Dropped) -> bool {
        if !dropped.samples.is_empty() || dropped.side_band > 0 {
            return true;
        }
        self.rings_may_have_lost = self.rings_may_have_lost
            || (self.read)()
                .is_none_or(|(by_event, side_band)| side_band + by_event.iter().sum::<u64>() > 0);
        self.rings_may_have_lost
    }

    /// The LOST_SAMPLES records that end a file: exact, and for all that was lost since the last.
    ///
    /// Counting takes a system call for each descriptor, so between files it needs a sign of loss.
    pub(super) fn closing_records(&mut self, is_last: bool, evidence: &Evidence) -> Vec<u8> {
        let overflows = evidence.overflows.load(Relaxed);
        let may_have_lost = |event: &EventLosses| event.just_announced || event.overwrites;
        if std::mem::replace(&mut self.overflows_counted, overflows) != overflows
            || is_last
            || self.events.iter().any(may_have_lost)
        {
            self.counted = (self.read)();
        }
        let counted = self.counted.as_ref();
        let mut out = Vec::new();
        for (index, event) in self.events.iter_mut().enumerate() {
            let in_rings = counted.and_then(|(by_event, _)| by_event.get(index).copied());
            event.in_rings = in_rings.unwrap_or(event.announced).max(event.in_rings);
            let total = event.in_rings + event.dropped;
            // A LOST record can come in the file after the one that counted its loss. A zero
            // tells readers not to count it again.
            if std::mem::take(&mut event.just_announced) || total > event.recorded {
                event.encoder.lost_samples(&mut out, total - event.recorded);
            }
            event.recorded = total;
        }
        self.side_band_in_rings = counted.map_or(0, |(_, side_band)| *side_band);
        out
    }

    /// An upper bound on the length of `closing_records`.
    pub(super) fn closing_len(&self) -> u64 {
        self.events.len() as u64 * 64
    }

    pub(super) fn summarize(&self, evidence: &Evidence, summary: &mut Summary) {
        let mut totals = Totals::default();
        for event in &self.events {
            *match event.overwrites {
                true => &mut totals.in_overwrite_rings,
                false => &mut totals.in_forward_rings,
            } += event.in_rings;
            totals.before_the_rings += event.before_the_rings;
            totals.dropped += event.dropped;
            if let samples @ 1.. = event.in_rings + event.dropped + event.before_the_rings {
                let event = event.name.clone();
                summary.losses.push(Loss { event, samples });
            }
        }
        summary.causes = evidence.explain(&totals);
        summary.side_band_lost = self.side_band_in_rings + self.side_band_dropped;
        summary.throttles = self.throttles;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use perf_data::Attr;

    #[test]
    fn every_loss_has_one_cause_and_stands_once_in_the_file() {
        let events = [Event::new(
            Attr::new(Attr::TYPE_SOFTWARE, 0),
            "clock",
            vec![1],
        )];
        let (encoder, mut file) = (Encoder::new(&events[0].attr), Vec::new());
        let mut losses = Losses::new(&events, Box::new(|| Some((vec![100], 0))));
        encoder.lost_samples(&mut file, 7);
        assert_eq!(losses.observe(&Layouts::new(&events), &file), 7);
        let mut dropped = Dropped::default();
        dropped.count_samples(0, 50);
        file.extend(losses.note_dropped(&dropped));
        file.extend(losses.closing_records(true, &Evidence::default()));
        let totals = records(&file).filter(|record| record.kind() == Kind::LOST_SAMPLES);
        let in_file =
            totals.map(|record| u64::from_ne_bytes(*record.body().first_chunk().unwrap()));
        assert_eq!(in_file.sum::<u64>(), 157);

        let evidence = Evidence::default();
        evidence.lost_with_room.store(4, Relaxed);
        evidence.short_of_memory.store(20, Relaxed);
        for (was_full, full_ring, kernel) in [(false, 0, 107), (true, 96, 11)] {
            evidence.overflows.store(was_full.into(), Relaxed);
            let mut summary = Summary::default();
            losses.summarize(&evidence, &mut summary);
            let causes = summary.causes;
            assert_eq!(
                (summary.lost(), causes.full_ring, causes.kernel),
                (157, full_ring, kernel)
            );
            assert_eq!((causes.full_buffer, causes.short_of_memory), (30, 20));
        }
    }
}
