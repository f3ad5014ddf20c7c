//! What of a recording can go into a new one.

use std::fmt;

use super::header;
use super::tail::TailGuard;
use crate::read::samples::{Span, event_of_sample};
use crate::read::{Cause, Damage, Reader};
use crate::record::{Kind, Record};
use crate::{Attr, Event, Feature, Features, Format, Header, Lost};

/// The most damaged places that get a sentence each.
const MAX_PLACES: u64 = 10;
/// The newest type that the kernel writes: a deferred call chain.
const LAST_KERNEL_KIND: u32 = 22;
/// Sets up the decoder for AUXTRACE records.
const AUXTRACE_INFO: Kind = Kind(70);
/// Describes a BPF program. perf 6.12 does not know it.
const BPF_METADATA: Kind = Kind(84);

/// All that is whole in a recording, made fit for a new, uncompressed file: what [`repair`](super::repair) writes.
pub struct WholeRecords<'r> {
    input: Reader<'r>,
    /// Of the new file. A pipe may announce more events when it is too late for that.
    header: Header,
    /// A file's header is apart from its records, so damage there costs none of them.
    harmless: Option<Damage>,
    /// The attrs are too long for perf 6.12, so nothing is gained by sparing it newer records.
    needs_new_perf: bool,
    guard: TailGuard,
    samples: u64,
    span: Span,
    /// How many records were left out as [`Verdict::Misfit`] and as [`Verdict::Foreign`].
    misfits: u64,
    foreign: u64,
    /// How many damaged places there were.
    places: u64,
    unrecovered: Vec<String>,
}

#[derive(PartialEq, Eq)]
enum Verdict {
    Keep,
    /// Means nothing in the new file.
    Needless,
    /// Fits none of the events, or is too short for its count of losses.
    Misfit,
    /// Hardware trace, or a type that stops perf 6.12.
    Foreign,
}

impl<'r> WholeRecords<'r> {
    /// Both arguments are as for [`repair`](super::repair).
    pub fn new(mut input: Reader<'r>, supply: impl FnOnce(&[Event]) -> Features) -> Self {
        let mut unrecovered = Vec::new();
        let header = header::rebuild(&input, supply, &mut unrecovered);
        input.salvage();
        Self {
            harmless: input
                .header_damage
                .clone()
                .filter(|_| input.format() != Format::Pipe),
            needs_new_perf: header.attr_len() > size_of::<Attr>(),
            guard: TailGuard::new(),
            samples: 0,
            span: Span::default(),
            misfits: 0,
            foreign: 0,
            places: 0,
            unrecovered,
            header,
            input,
        }
    }

    /// The header for the new file.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The path of the input, unless it is a stream.
    pub fn origin(&self) -> Option<&std::path::Path> {
        self.input.origin.as_deref()
    }

    /// The next record to keep. The only error is that the reader has no decompressor.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Damage> {
        loop {
            match self.input.advance() {
                Ok(false) => return Ok(None),
                Ok(true) if self.admit() => return Ok(Some(self.input.record())),
                Ok(true) => {}
                Err(damage) if damage.cause == Cause::NoDecompressor => return Err(damage),
                Err(damage) if self.harmless.as_ref() == Some(&damage) => {
                    self.unrecovered.push(damage.to_string())
                }
                Err(damage) => self.note(&damage),
            }
        }
    }

    /// How many samples were handed out.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// After the last record: the features that override the header's, and a sentence for each
    /// thing that could not be recovered.
    pub fn finish(mut self) -> (Features, Vec<String>) {
        self.describe_losses();
        let mut late = header::late_features(self.input.header(), &self.header);
        if let Span(Some((first, last))) = self.span {
            late.sample_time(first, last);
        }
        (late, self.unrecovered)
    }

    /// Counts the current record, and says whether to keep it.
    fn admit(&mut self) -> bool {
        let record = self.input.record();
        let verdict = self.judge(record);
        let time = self.input.layouts().real_time(record);
        let is_new = self.guard.observe(record, time);
        if self.input.is_past_checkpoint() && !(is_new && verdict == Verdict::Keep) {
            self.note(&self.input.damage(Cause::Stale));
            self.input.abandon_file();
            return false;
        }
        match verdict {
            Verdict::Keep if record.kind() == Kind::SAMPLE => {
                self.samples += 1;
                self.span.include(time);
            }
            Verdict::Keep | Verdict::Needless => {}
            Verdict::Misfit => self.misfits += 1,
            Verdict::Foreign => self.foreign += 1,
        }
        verdict == Verdict::Keep
    }

    fn judge(&self, record: Record<'_>) -> Verdict {
        let input = &self.input;
        let owned_by = |event: Option<usize>| match event {
            Some(index) if index < self.header.events.len() => Verdict::Keep,
            _ => Verdict::Misfit,
        };
        match record.kind() {
            Kind::SAMPLE => owned_by(event_of_sample(input, record).ok()),
            Kind::LOST if Lost::parse(record).is_none() => Verdict::Misfit,
            Kind::LOST_SAMPLES if record.body().len() < size_of::<u64>() => Verdict::Misfit,
            Kind(..=LAST_KERNEL_KIND) => owned_by(input.layouts().event_of(record)),
            // The files of a directory follow one another, so readers must sort them all as one round.
            Kind::FINISHED_ROUND if input.format() == Format::Directory => Verdict::Needless,
            Kind::HEADER_ATTR | Kind::HEADER_FEATURE | Kind::HEADER_TRACING_DATA => {
                Verdict::Needless
            }
            BPF_METADATA if self.needs_new_perf => Verdict::Keep,
            AUXTRACE_INFO | Kind::AUXTRACE => Verdict::Foreign,
            kind if (Kind::HEADER_ATTR..=Kind::FINISHED_INIT).contains(&kind) => Verdict::Keep,
            _ => Verdict::Foreign,
        }
    }

    fn note(&mut self, damage: &Damage) {
        self.places += 1;
        if self.places <= MAX_PLACES {
            self.unrecovered
                .push(format!("{damage}; the rest of that file is left out"));
        }
    }

    fn describe_losses(&mut self) {
        let input = &self.input;
        let counts = [
            (
                self.places.saturating_sub(MAX_PLACES),
                "further damaged places",
            ),
            (
                self.misfits,
                "records left out because they fit none of the events",
            ),
            (
                self.foreign,
                "records left out as hardware trace or of a type that perf 6.12 cannot read",
            ),
        ];
        let counts = counts.into_iter().filter(|&(count, _)| count > 0);
        self.unrecovered
            .extend(counts.map(|(count, what)| format!("{what}: {count}")));
        if !input.is_finished() {
            self.unrecovered.push("the recording ends early: its last moments and its final count of lost samples are missing".into());
            if !input.has(Feature::BUILD_ID) {
                self.unrecovered.push("there is no list of build ids: keep the recorded programs unchanged for their symbols".into());
            }
        }
    }
}

impl fmt::Debug for WholeRecords<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WholeRecords")
            .field("input", &self.input)
            .finish_non_exhaustive()
    }
}
