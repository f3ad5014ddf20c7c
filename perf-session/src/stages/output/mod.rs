//! The output: decides, on final sizes, when to make a checkpoint, to rotate and to stop.
//!
//! A sample can be drained before the record that names it, which is in another ring. So whatever
//! could be the end of a file first waits until the names have caught up with its samples.

mod chain_survey;
mod cpu_times;
mod jitdump;
mod losses;
mod names;
mod padding;
mod policy;
mod recording;
mod rounds;
mod segment;
mod store;
mod stream;
mod totals;

pub(crate) use policy::{OutputPolicy, Overwriting};
pub(crate) use recording::Parts;
pub(crate) use store::Destinations;

use crate::durations::{CHECKPOINT_LEEWAY, PATIENCE_WITH_BUILD_IDS};
use crate::error::Error;
use crate::handover::chunk::Chunk;
use crate::handover::context::Context;
use crate::handover::item::{Item, Progress};
use crate::handover::message::Message;
use crate::handover::requests::Requests;
use crate::handover::time::{Moment, Watermark};
use crate::prelude::Prelude;
use crate::summary::{Ending, Notice, Summary};
use recording::Recording;

/// Further than this from the size limit, neither names nor the build ids' size are worth waiting for.
const NEAR_LIMIT: usize = 4 << 20;

/// What is to be done once the names are in.
enum Step {
    Checkpoint,
    EndSnapshot,
    /// Write a chunk that may be the last to fit under the size limit.
    WriteNearLimit(Chunk),
    /// Go on in a new file, with this chunk if it was too much for the old one.
    RotateAtSize(Option<Chunk>),
    RotateAtSnapshot,
    End(Ending),
}

/// The names that the output waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AwaitedNames {
    pub(crate) until: Moment,
    /// Whether each chunk will wait like this, so that extra passes could chase one another.
    pub(crate) will_recur: bool,
}

pub(crate) struct Output {
    policy: OutputPolicy,
    recording: Recording,
    names_until: Watermark,
    postponed: Option<Step>,
    last_checkpoint: Moment,
    /// A checkpoint waits for the writers to flush.
    checkpoint_is_open: bool,
    ending: Option<Ending>,
}

impl Output {
    /// Begins the first segment, under a temporary name. Dropping the output then undoes that.
    pub(crate) fn begin(
        context: Context,
        policy: OutputPolicy,
        parts: Parts,
        prelude: Prelude,
    ) -> Result<Self, Error> {
        Ok(Self {
            recording: Recording::begin(context.clone(), policy, parts, prelude)?,
            last_checkpoint: context.now(),
            policy,
            names_until: Watermark::default(),
            postponed: None,
            checkpoint_is_open: false,
            ending: None,
        })
    }

    pub(crate) fn requests(&mut self) -> &mut Requests {
        &mut self.recording.requests
    }

    /// Moves the recording to its place, and an older one out of it.
    pub(crate) fn publish(&mut self) -> Result<(), Error> {
        self.recording.publish()
    }

    /// While it waits for names, it takes no other item.
    pub(crate) fn awaited_names(&self) -> Option<AwaitedNames> {
        Some(AwaitedNames {
            will_recur: matches!(self.postponed.as_ref()?, Step::WriteNearLimit(_)),
            until: self.recording.segment().contents.newest_sample?,
        })
    }

    /// Once there is one, only [`end`](Self::end) is left to do.
    pub(crate) fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub(crate) fn take(&mut self, item: Item) -> Result<(), Error> {
        match item {
            Item::Names(names) => {
                self.names_until = names.until;
                self.recording.write_names(names)?;
                if let Some(step) = self.postponed.take() {
                    self.once_names_are_in(step)?;
                }
            }
            Item::Chunk(chunk) => self.take_chunk(chunk)?,
            Item::Progress(progress) => self.take_progress(&progress)?,
            Item::End => self.once_names_are_in(Step::End(Ending::TargetExited))?,
        }
        self.recording.hand_over()
    }

    fn take_chunk(&mut self, mut chunk: Chunk) -> Result<(), Error> {
        let len = chunk.stored().len();
        if self.recording.segment().ends_before(len) {
            return self.once_names_are_in(Step::RotateAtSize(Some(chunk)));
        }
        self.recording.prepare_for(&mut chunk)?;
        match self.recording.segment().room() < len + NEAR_LIMIT {
            true => self.once_names_are_in(Step::WriteNearLimit(chunk)),
            false => self.write_chunk(chunk),
        }
    }

    fn write_chunk(&mut self, chunk: Chunk) -> Result<(), Error> {
        self.recording.write_chunk(chunk)?;
        match self.recording.segment().is_full() {
            true => self.once_names_are_in(Step::End(Ending::SizeLimit)),
            false => Ok(()),
        }
    }

    fn take_progress(&mut self, progress: &Progress) -> Result<(), Error> {
        self.commit_flushed_checkpoint()?;
        let has_rotation_size = self.recording.advance(progress)?;
        let step = match progress {
            _ if self.recording.segment().is_full() => Step::End(Ending::SizeLimit),
            // Nothing more will come, so another file would be empty.
            Progress {
                until: Watermark::Finished,
                ..
            } => return Ok(()),
            Progress {
                ends_snapshot: true,
                ..
            } if self.policy.rotation.is_some() => Step::RotateAtSnapshot,
            Progress {
                ends_snapshot: true,
                ..
            } => Step::EndSnapshot,
            _ if has_rotation_size => Step::RotateAtSize(None),
            // A moment early, rather than wake again for it.
            _ if self
                .checkpoint_due()
                .is_some_and(|due| due <= self.recording.context.now() + CHECKPOINT_LEEWAY) =>
            {
                return self.start_checkpoint();
            }
            _ => return Ok(()),
        };
        self.once_names_are_in(step)
    }

    /// Does what is due when no item is ready. Returns when to call it again, if no item comes.
    pub(crate) fn pause(&mut self) -> Result<Option<Moment>, Error> {
        if self.postponed.is_none()
            && self
                .checkpoint_due()
                .is_some_and(|due| due <= self.recording.context.now())
        {
            self.start_checkpoint()?;
        }
        self.recording.pause()?;
        self.commit_flushed_checkpoint()?;
        let can_start_one = self.postponed.is_none() && !self.checkpoint_is_open;
        Ok(self.checkpoint_due().filter(|_| can_start_one))
    }

    fn checkpoint_due(&self) -> Option<Moment> {
        let interval = self
            .policy
            .checkpoint_interval
            .filter(|_| self.recording.segment().is_dirty())?;
        Some(self.last_checkpoint.saturating_add(interval))
    }

    fn start_checkpoint(&mut self) -> Result<(), Error> {
        match self.policy.checkpoint_needs_names {
            _ if self.checkpoint_is_open => Ok(()),
            true => self.once_names_are_in(Step::Checkpoint),
            false => self.checkpoint(false),
        }
    }

    /// Unless it `waits`, the writers of a directory flush while the output goes on.
    fn checkpoint(&mut self, waits: bool) -> Result<(), Error> {
        (self.last_checkpoint, self.checkpoint_is_open) = (self.recording.context.now(), true);
        self.recording.begin_checkpoint(waits)?;
        self.commit_flushed_checkpoint()
    }

    fn commit_flushed_checkpoint(&mut self) -> Result<(), Error> {
        if self.checkpoint_is_open && !self.recording.is_flushing() {
            self.checkpoint_is_open = false;
            self.recording.commit_checkpoint()?;
        }
        Ok(())
    }

    fn once_names_are_in(&mut self, step: Step) -> Result<(), Error> {
        let newest_sample = self.recording.segment().contents.newest_sample;
        if newest_sample.is_some_and(|newest| !self.names_until.has_reached(newest)) {
            self.postponed = Some(step);
            return Ok(());
        }
        match step {
            Step::Checkpoint => self.checkpoint(false),
            Step::EndSnapshot => self.end_snapshot(),
            Step::WriteNearLimit(chunk) => {
                self.recording.settle_limit();
                self.write_chunk(chunk)
            }
            Step::RotateAtSize(chunk) => {
                self.rotate()?;
                chunk.map_or(Ok(()), |chunk| self.take_chunk(chunk))
            }
            Step::RotateAtSnapshot => {
                let saved = self.rotate()?;
                self.requests().tell(Message::SnapshotDone { saved });
                Ok(())
            }
            Step::End(ending) => {
                self.ending = Some(ending);
                self.checkpoint_if_build_ids_are_slow()
            }
        }
    }

    fn end_snapshot(&mut self) -> Result<(), Error> {
        self.recording.end_snapshot()?;
        if self.recording.segment().is_dirty() || self.checkpoint_is_open {
            self.checkpoint(true)?;
        }
        let saved = !self.recording.is_lost();
        self.requests().tell(Message::SnapshotDone { saved });
        Ok(())
    }

    /// Returns whether the old file was saved. The new one gets its names from the model.
    fn rotate(&mut self) -> Result<bool, Error> {
        self.checkpoint_if_build_ids_are_slow()?;
        let saved = self.recording.finish_segment(false)?;
        if let Some(path) = saved.clone() {
            self.requests().tell(Message::Notice(Notice::Rotated(path)));
        }
        self.recording.begin_next_segment()?;
        (self.last_checkpoint, self.checkpoint_is_open) = (self.recording.context.now(), false);
        Ok(saved.is_some())
    }

    /// Finishing waits for the build ids, which a slow file system can take seconds to give.
    /// A kill meanwhile should not hide the last samples.
    fn checkpoint_if_build_ids_are_slow(&mut self) -> Result<(), Error> {
        if self.checkpoint_due().is_some()
            && self
                .recording
                .build_ids_take_longer_than(PATIENCE_WITH_BUILD_IDS)
        {
            self.checkpoint(true)?;
        }
        Ok(())
    }

    /// Finishes the last segment, also after a failure.
    pub(crate) fn end(self, ending: Result<Ending, Error>) -> (Summary, Requests) {
        self.recording.end(ending)
    }
}

#[cfg(test)]
mod tests;
