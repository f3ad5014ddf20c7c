//! Carries messages between the sequencer, the workers and the output. It has no thread of its own.

use crate::durations::{EXTRA_PASS_PACE, PATIENCE_WITH_NAMES};
use crate::error::Error;
use crate::handover::chunk::Chunk;
use crate::handover::item::Item;
use crate::handover::time::Moment;
use crate::stages::lane::BEHIND;
use crate::stages::output::Output;
use crate::stages::sequencer::Sequencer;
use crate::stages::worker::{Job, Ticket};
use crate::summary::{Ending, Summary};
use crate::threads::shared::Shared;
use std::sync::Arc;

/// The way to the workers, wherever they run.
pub(crate) trait Workers: Send {
    fn submit(&mut self, job: Job);

    /// In any order.
    fn next_done(&mut self) -> Option<Result<(Ticket, Chunk), Error>>;

    /// Does a job on this thread if no other will, and says whether it did.
    fn lend_a_hand(&mut self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// Something moved, and more may.
    Moved,
    /// The same, and that was the last of a delivery.
    FinishedDelivery,
    /// Nothing can move before a delivery, a result or this moment comes.
    Idle(Option<Moment>),
    Ended(Ending),
}

pub(crate) struct Relay {
    pub(crate) sequencer: Sequencer,
    workers: Option<Box<dyn Workers>>,
    pub(crate) output: Output,
    shared: Arc<Shared>,
    last_extra_pass: Option<Moment>,
}

impl Relay {
    pub(crate) fn new(
        sequencer: Sequencer,
        workers: Option<Box<dyn Workers>>,
        output: Output,
        shared: Arc<Shared>,
    ) -> Self {
        Self {
            sequencer,
            workers,
            output,
            shared,
            last_extra_pass: None,
        }
    }

    pub(crate) fn turn(&mut self) -> Result<Turn, Error> {
        let turn = self.move_on();
        self.shared.fulfil(&mut self.sequencer.requests);
        self.shared.fulfil(self.output.requests());
        turn
    }

    fn move_on(&mut self) -> Result<Turn, Error> {
        if let Some(ending) = self.output.ending() {
            return Ok(Turn::Ended(ending));
        }
        while let Some(done) = self
            .workers
            .as_mut()
            .and_then(|workers| workers.next_done())
        {
            let (ticket, chunk) = done?;
            self.sequencer.job_is_done(ticket, chunk);
        }
        if let Some(workers) = &mut self.workers {
            self.sequencer.start_jobs(|job| workers.submit(job));
        } else {
            self.sequencer.start_jobs(drop);
        }
        let awaits_names = self.output.awaited_names().is_some();
        let item = match awaits_names {
            true => self.sequencer.next_names(),
            false => self.sequencer.next_item(),
        };
        if let Some(item) = item {
            let finishes_delivery = matches!(item, Item::Progress(_));
            self.output.take(item)?;
            return Ok(if finishes_delivery {
                Turn::FinishedDelivery
            } else {
                Turn::Moved
            });
        }
        let deadline = self.output.pause()?;
        let has_moved = awaits_names != self.output.awaited_names().is_some()
            || self
                .workers
                .as_mut()
                .is_some_and(|workers| workers.lend_a_hand());
        Ok(if has_moved {
            Turn::Moved
        } else {
            Turn::Idle(deadline)
        })
    }

    /// When the lanes should make an extra pass, if names are awaited that none yet ordered will bring.
    pub(crate) fn extra_pass_due(&mut self) -> Option<Moment> {
        let paced = self
            .last_extra_pass
            .map_or(Moment::ZERO, |last| last + EXTRA_PASS_PACE);
        let (until, due) = match (self.output.awaited_names(), self.sequencer.awaited_names()) {
            (Some(awaited), _) if awaited.will_recur => (awaited.until, paced),
            (Some(awaited), _) => (awaited.until, Moment::ZERO),
            (None, Some(until)) if self.sequencer.is_in_a_hurry(BEHIND * self.shared.lanes) => {
                (until, Moment::ZERO)
            }
            (None, Some(until)) => (until, until + PATIENCE_WITH_NAMES),
            (None, None) => return None,
        };
        self.last_extra_pass
            .is_none_or(|last| last < until)
            .then_some(due)
    }

    pub(crate) fn order_extra_pass(&mut self) {
        self.last_extra_pass = Some(self.shared.now());
        self.shared.orders.order_pass();
    }

    /// Stops the workers, and finishes the last segment, also after a failure.
    pub(crate) fn end(self, ending: Result<Ending, Error>) -> Summary {
        drop((self.workers, self.sequencer));
        let (summary, mut requests) = self.output.end(ending);
        self.shared.fulfil(&mut requests);
        summary
    }
}

#[cfg(test)]
mod tests;
