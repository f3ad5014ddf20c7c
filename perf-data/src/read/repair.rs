//! Copies what is whole into a conventional file.

use std::path::Path;

use super::samples::{Span, event_of_sample, time_of};
use super::{Cause, Damage, Error, Reader};
use crate::record::{Kind, Record};
use crate::{Attr, Event, Feature, Features, Format, Recording};

mod header;
mod overlap;
mod tail;

use tail::TailGuard;

/// The most damaged places that get a sentence each.
const MAX_PLACES: u64 = 10;
/// The newest type that the kernel writes: a deferred call chain.
const LAST_KERNEL_KIND: u32 = 22;
/// Sets up the decoder for AUXTRACE records.
const AUXTRACE_INFO: Kind = Kind(70);
/// Describes a BPF program. perf 6.12 does not know it.
const BPF_METADATA: Kind = Kind(84);

/// What [`repair`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// The samples in the new file.
    pub samples: u64,
    /// Its size.
    pub bytes: u64,
    /// What could not be recovered, a sentence for each thing. Empty if nothing is missing.
    pub unrecovered: Vec<String>,
}

/// Writes a finished, uncompressed, single file from all that is whole in `input`, a reader that
/// has not been read from. That includes the records after a killed file's last checkpoint.
///
/// If the input has lost its features, as a killed stock recording has, `supply` is asked for those
/// that it can give for these events: ARCH, and TRACING_DATA for the tracepoints, whose ids are in
/// `attr.config`. Tracepoints that stay without a format become raw events, so that perf opens them.
///
/// `output` follows the rules of [`Output`](crate::Output). The input is never changed, so an output
/// that is the input under any name, or that would move onto it as `<output>.old`, is refused.
///
/// ```no_run
/// use perf_data::Features;
/// use perf_data::read::{Reader, repair};
///
/// let repaired = repair(Reader::open("killed.data")?, "perf.data", |_| Features::default())?;
/// println!("kept {} samples", repaired.samples);
/// # Ok::<(), perf_data::read::Error>(())
/// ```
pub fn repair(
    mut input: Reader<'_>,
    output: impl AsRef<Path>,
    supply: impl FnOnce(&[Event]) -> Features,
) -> Result<Repaired, Error> {
    let output = output.as_ref();
    overlap::refuse_overlap(&input, output)?;
    let mut unrecovered = Vec::new();
    let header = header::rebuild(&input, supply, &mut unrecovered);
    let mut copier = Copier {
        recording: Recording::create(output, &header)?,
        event_count: header.events.len(),
        needs_new_perf: header.attr_len() > size_of::<Attr>(),
        guard: TailGuard::new(),
        samples: 0,
        span: Span::default(),
        misfits: 0,
        foreign: 0,
        places: 0,
        unrecovered,
    };
    input.salvage();
    copier.copy_all(&mut input)?;
    copier.describe_losses(&input);

    let mut late = header::late_features(input.header(), &header);
    if let Span(Some((first, last))) = copier.span {
        late.sample_time(first, last);
    }
    let bytes = copier.recording.finish(&late)?.bytes;
    Ok(Repaired {
        samples: copier.samples,
        bytes,
        unrecovered: copier.unrecovered,
    })
}

struct Copier {
    recording: Recording,
    /// The events of the new file. A pipe may announce more when it is too late for that.
    event_count: usize,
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
    /// Fits none of the events.
    Misfit,
    /// Hardware trace, or a type that stops perf 6.12.
    Foreign,
}

impl Copier {
    fn copy_all(&mut self, input: &mut Reader<'_>) -> Result<(), Error> {
        // A file's header is apart from its records, so damage there costs none of them.
        let harmless = input
            .header_damage
            .clone()
            .filter(|_| input.format() != Format::Pipe);
        loop {
            match input.advance() {
                Ok(false) => return Ok(()),
                Ok(true) => self.copy(input)?,
                Err(damage) if damage.cause == Cause::NoDecompressor => return Err(damage.into()),
                Err(damage) if harmless.as_ref() == Some(&damage) => {
                    self.unrecovered.push(damage.to_string())
                }
                Err(damage) => self.note(&damage),
            }
        }
    }

    fn copy(&mut self, input: &mut Reader<'_>) -> Result<(), Error> {
        let record = input.record();
        let verdict = self.judge(input, record);
        let time = time_of(input, record);
        let is_new = self.guard.observe(record, time);
        if input.is_past_checkpoint() && !(is_new && verdict == Verdict::Keep) {
            self.note(&input.damage(Cause::Stale));
            input.abandon_file();
            return Ok(());
        }
        match verdict {
            Verdict::Keep => self.recording.append(record.bytes())?,
            Verdict::Needless => {}
            Verdict::Misfit => self.misfits += 1,
            Verdict::Foreign => self.foreign += 1,
        }
        if verdict == Verdict::Keep && record.kind() == Kind::SAMPLE {
            self.samples += 1;
            self.span.include(time);
        }
        Ok(())
    }

    fn judge(&self, input: &Reader<'_>, record: Record<'_>) -> Verdict {
        let owned_by = |event: Option<usize>| match event {
            Some(index) if index < self.event_count => Verdict::Keep,
            _ => Verdict::Misfit,
        };
        match record.kind() {
            Kind::SAMPLE => owned_by(event_of_sample(input, record).ok()),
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

    fn describe_losses(&mut self, input: &Reader<'_>) {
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
