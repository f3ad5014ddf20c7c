//! The first reading of a recording: all that its samples will be looked up in.

use super::jitdump::Jitdumps;
use super::kernel_map::{KernelMap, KernelRecords};
use super::notes::Notes;
use super::threads::{ThreadNames, ThreadRecords};
use super::waits::Waits;
use crate::binary::Binaries;
use crate::error::Error;
use crate::source::Source;
use crate::text::Numbered;
use perf_binaries::{Locator, Stored};
use perf_data::read::{Cause, Report, check_each};
use perf_data::record::Kind;
use perf_data::{Escaped, Feature, Header, Layouts, WallClock};
use perf_stacks::{History, RecordedCode};
use std::sync::Arc;

/// The times of the first and the last sample.
pub(super) type Span = (u64, u64);

pub(super) struct Survey {
    pub(super) notes: Notes,
    pub(super) header: Header,
    pub(super) layouts: Layouts,
    pub(super) code: RecordedCode,
    pub(super) threads: ThreadNames,
    pub(super) kernel: KernelMap,
    pub(super) jitdumps: Jitdumps,
    pub(super) samples: u64,
    pub(super) lost: u64,
    pub(super) span: Option<Span>,
    pub(super) waits: Waits,
    pub(super) date: Option<WallClock>,
    pub(super) warnings: Vec<String>,
    name: String,
}

impl Survey {
    pub(super) fn take(
        source: &Source,
        locator: &Arc<Locator>,
        binaries: &Binaries,
        texts: &mut Numbered<Box<[u8]>>,
        progress: impl Fn(u64),
    ) -> Result<Self, Error> {
        let mut reader = source.reader()?.skimming();
        let mut history = History::new(&reader.header().events);
        let (mut threads, mut kernel) = (ThreadRecords::default(), KernelRecords::default());
        let mut jitdumps = Jitdumps::default();
        let (mut samples, mut span) = (0_u64, None::<Span>);
        let mut waits = Waits::new(&reader.header().events);
        let (known, mut notes) = (reader.header().events.clone(), Notes::default());
        let report = check_each(&mut reader, |record, layouts| {
            let stored = layouts.time(record);
            if record.kind() == Kind::SAMPLE {
                if samples.is_multiple_of(1024) {
                    progress(samples);
                }
                samples += 1;
                if let Some(time) = layouts.real_time(record) {
                    span = Some(span.map_or((time, time), |(first, last)| {
                        (first.min(time), last.max(time))
                    }));
                    notes.last_time = time;
                    waits.observe(&known, layouts, record, time);
                }
                return;
            }
            notes.observe(&known, layouts, record);
            history.observe(record);
            let time = history.clock().time_of(stored.or(Some(0)));
            threads.observe(record, time, texts);
            kernel.observe(record, time, texts);
            jitdumps.observe(record, time);
        });
        let header = reader.header().clone();
        let stored = Stored::at(source.path(), span.map_or(0, |(_, last)| last));
        let code = RecordedCode::new(&header, history, locator.clone(), stored);
        let is_this_release = header
            .features
            .get(Feature::OSRELEASE)
            .map(|_| code.library().files().is_of_this_kernel());
        let ids = header.features.build_id_entries();
        let mut survey = Self {
            notes,
            layouts: Layouts::new(&header.events),
            threads: threads.finish(),
            kernel: kernel.finish(&ids, is_this_release, binaries),
            warnings: jitdumps.load(&header, &code, source, texts),
            jitdumps,
            samples,
            lost: report.lost,
            span,
            waits,
            date: header.features.wall_clock().or(stored.clock),
            name: Escaped::path(source.name()).to_string(),
            code,
            header,
        };
        survey.warn_of_gaps(&report);
        Ok(survey)
    }

    /// The span of its samples, with the waits that they stand for.
    pub(super) fn time_covered(&self) -> Option<Span> {
        let (first, last) = self.span?;
        Some((first.min(self.waits.first.unwrap_or(first)), last))
    }

    /// Whether a second opening found the same recording. A pipe may announce more events later.
    pub(super) fn is_of(&self, header: &Header) -> bool {
        let mut pairs = self.header.events.iter().zip(&header.events);
        pairs.all(|(ours, theirs)| ours.attr == theirs.attr && ours.ids == theirs.ids)
    }

    fn warn_of_gaps(&mut self, report: &Report) {
        let name = &self.name;
        self.warnings.extend(match &report.damage {
            Some(damage) if damage.cause == Cause::NoDataSize => Some(format!("{damage}; all that is whole is shown")),
            Some(damage) => Some(format!("{damage}; all that could be read is shown")),
            None if !report.finished => Some(format!(
                "{name} is unfinished, and is shown up to its last checkpoint; if its recorder was killed, perf-record --repair can save more"
            )),
            None => None,
        });
        if self.code.has_forgotten() {
            self.warnings.push(format!(
                "over 524,288 tasks and mappings ended in {name}, so the earliest samples lack their names; record with --switch-output"
            ));
        }
        if let Err(arch) = self.code.arch()
            && self.layouts.copies_stacks()
        {
            self.warnings.push(format!(
                "{name}: {arch}, so callers are missing; record with -g"
            ));
        }
    }

    pub(super) fn warn_of_unreadable_samples(&mut self, count: u64) {
        if count > 0 {
            self.warnings.push(format!(
                "{}: {count} damaged samples are left out",
                self.name
            ));
        }
    }
}
