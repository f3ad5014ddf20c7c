//! Rewrites a recording through a [`Backend`].

mod pipe;
mod rounds;
mod sink;

use crate::{Backend, Error, Summary};
use perf_binaries::{Locator, Stored};
use perf_data::read::WholeRecords;
use perf_data::record::{Kind, Record};
use perf_data::{AttrFlags, Event, Format, Header, Layouts, Reaches, SampleType};
use perf_stacks::{History, RecordedCode, RecordedStacks};
use rounds::RoundCheck;
use sink::Sink;
use std::path::PathBuf;
use std::sync::Arc;

/// Rewrites a recording: in another layout, compressed or not, or with its stacks unwound.
///
/// The new one takes its name only when it is complete. Memory does not grow with the samples.
#[must_use]
pub struct Conversion<'r> {
    input: WholeRecords<'r>,
    layouts: Layouts,
    keeps_rounds: bool,
    trims_stacks: bool,
    stacks: Option<RecordedStacks>,
    locator: Option<Arc<Locator>>,
    output: Option<PathBuf>,
}

/// What a [`Conversion`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Converted {
    /// The new recording's path, size, samples, compression and stack quality.
    pub recording: Summary,
    /// What was left out, and what else the user should know, a line each.
    pub warnings: Vec<String>,
}

impl<'r> Conversion<'r> {
    /// A conversion that trims stack copies and changes nothing else.
    pub fn new(input: WholeRecords<'r>) -> Self {
        let events = &input.header().events;
        let overwrites = |event: &Event| event.attr.has(AttrFlags::WRITE_BACKWARD);
        Self {
            layouts: Layouts::new(events),
            // Such rings are read less often than the markers claim.
            keeps_rounds: !events.iter().any(overwrites),
            trims_stacks: true,
            stacks: None,
            locator: None,
            output: None,
            input,
        }
    }

    /// Whether to drop the unfilled part of each stack copy.
    pub fn trim_stacks(mut self, trim: bool) -> Self {
        self.trims_stacks = trim;
        self
    }

    /// Says where the new recording will be, so that it replaces no binary that unwinding has read.
    pub fn written_to(mut self, output: impl Into<PathBuf>) -> Self {
        self.output = Some(output.into());
        self
    }

    /// Reads `again`, the same recording, to its end. Round markers are then kept only if all hold.
    pub fn check_rounds(mut self, again: WholeRecords<'_>) -> Result<Self, Error> {
        self.survey(again, |_| {})?;
        Ok(self)
    }

    /// Like [`check_rounds`](Self::check_rounds), and then stack copies and user registers give way
    /// to call chains. `cache` is the build-id cache to look for binaries in.
    pub fn unwind(
        mut self,
        again: WholeRecords<'_>,
        cache: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let lacks_chain = |event: &&Event| {
            let fields = event.attr.sample_type();
            fields.contains(SampleType::STACK_USER) && !fields.contains(SampleType::CALLCHAIN)
        };
        if let Some(event) = self.input.header().events.iter().find(lacks_chain) {
            return Err(Error::Config(format!(
                "the samples of {} have stack copies, but no place for a call chain",
                perf_data::Escaped::new(&event.name)
            )));
        }
        let mut history = History::new(&self.input.header().events);
        let (layouts, mut last_time) = (self.layouts.clone(), None);
        self.survey(again, |record| {
            history.observe(record);
            last_time = last_time.max(layouts.time(record));
        })?;
        let (header, locator) = (self.input.header(), Arc::new(Locator::new(cache)));
        let stored = Stored::at(self.input.origin(), last_time.unwrap_or(0));
        let code = RecordedCode::new(header, history, locator.clone(), stored);
        let stacks = RecordedStacks::of(header, code);
        self.locator = Some(locator);
        self.stacks = Some(stacks.map_err(|refusal| Error::Config(refusal.to_string()))?);
        Ok(self)
    }

    fn survey(
        &mut self,
        mut again: WholeRecords<'_>,
        mut observe: impl FnMut(Record<'_>),
    ) -> Result<(), Error> {
        let mut rounds = RoundCheck::default();
        while let Some(record) = again.next_record()? {
            rounds.observe(record, self.layouts.time(record));
            observe(record);
        }
        self.keeps_rounds = rounds.all_hold();
        Ok(())
    }

    /// Writes the new recording. After an error there is none, except in a pipe.
    pub fn run(mut self, backend: Backend) -> Result<Converted, Error> {
        let keeps_rounds = self.keeps_rounds && backend.data.format() != Format::Directory;
        let mut sink = Sink::begin(backend, self.header())?;
        let (mut rewritten, mut garbled, mut reaches) = (Vec::new(), 0, Reaches::default());
        while let Some(record) = self.input.next_record()? {
            rewritten.clear();
            let unwound = (self.stacks.as_mut())
                .map(|stacks| Some((stacks.unwind(record)?.0, stacks.last())));
            match (unwound, self.layouts.user_stack(record)) {
                (Some(Some((sample, frames))), _) => {
                    reaches.add(sample.write_unwound(frames, false, &mut rewritten), 1)
                }
                // Its stack must not reach the file.
                (Some(None), _) if self.layouts.has_place_for_stack(record) => garbled += 1,
                (_, Some(stack)) if self.trims_stacks => {
                    stack.trim(record, |piece| rewritten.extend_from_slice(piece))
                }
                _ if record.kind() == Kind::FINISHED_ROUND && !keeps_rounds => {}
                _ => rewritten.extend_from_slice(record.bytes()),
            }
            // Readers act on the others at once, and must meet them in their order.
            let is_timed = || self.layouts.time(record).is_some_and(|time| time != 0);
            match record.kind() == Kind::SAMPLE || is_timed() {
                true => sink.push_compressible(&rewritten)?,
                false => sink.push_plain(&rewritten)?,
            }
        }
        if let Some((locator, output)) = self.locator.zip(self.output) {
            let spared = locator.inputs().refuse_recording(&output);
            spared.map_err(|refusal| Error::Config(refusal.to_string()))?;
        }
        let samples = self.input.samples() - garbled;
        let (late, mut warnings) = self.input.finish();
        let (finished, compression) = sink.finish(late)?;
        if garbled > 0 {
            warnings.push(format!(
                "samples left out because they are too short for their fields: {garbled}"
            ));
        }
        warnings.extend(finished.warnings);
        let recording = Summary {
            path: finished.path,
            bytes: finished.bytes,
            samples,
            compression,
            stacks: crate::StackSummary {
                reaches,
                quality: self.stacks.map(RecordedStacks::into_quality),
                ..Default::default()
            },
            ..Summary::default()
        };
        Ok(Converted {
            recording,
            warnings,
        })
    }

    fn header(&self) -> Header {
        let mut header = self.input.header().clone();
        if self.stacks.is_some() {
            let attrs = header.events.iter_mut().map(|event| &mut event.attr);
            attrs.for_each(|attr| attr.describe_unwound(false));
        }
        header
    }
}
