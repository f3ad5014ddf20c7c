//! The output thread. It alone owns the open segment, so rounds, checkpoints, limits and rotation
//! need no locks, however many lanes there are.

mod compressors;
mod deliveries;
mod lifecycle;
mod losses;
mod names;
mod rounds;
mod segment;
mod size_limit;
mod stream;
mod tasks;

pub(crate) use losses::ReadLosses;

use crate::backend::Backend;
use crate::binaries::Catalog;
use crate::coordinator::Message;
use crate::delivery::{Delivery, Moment};
use crate::handoff::Receiver;
use crate::preface::Preface;
use crate::shared::Shared;
use crate::{Config, Ending, Error, Notice, Summary, panics};
use compressors::Compressors;
use losses::Losses;
use perf_aio::Pool;
use perf_data::{Format, Header};
use perf_synth::ExecResets;
use segment::Segment;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tasks::Tasks;

/// Which events write to overwrite rings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overwriting {
    None,
    Some,
    /// A flight recorder: nothing is written between snapshots.
    All,
}

/// Why a segment ends.
enum Cut {
    SizeReached,
    SnapshotTaken,
    SizeLimit,
    LanesEnded,
}

/// How far one lane's deliveries have been dealt with; see [`Delivery`].
#[derive(Clone, Copy, Default)]
struct Reach {
    side_band_until: Moment,
    complete_until: Moment,
}

struct Output {
    shared: Arc<Shared>,
    config: Config,
    overwriting: Overwriting,
    backend: Backend,
    format: Format,
    header: Header,
    /// The records that open every segment.
    machine_records: Vec<u8>,
    spare: Pool,

    receiver: Receiver<Delivery>,
    /// Deliveries that are received but not yet handled, oldest first.
    inbox: VecDeque<Delivery>,
    reach: Vec<Reach>,
    lanes_done_with_snapshot: usize,
    /// Where the lanes expect each stream to end, after the chunks that were taken from the inbox.
    foreseen_ends: Vec<u64>,

    compressors: Option<Compressors>,
    /// Only kept if a later file or snapshot will need it.
    tasks: Option<Tasks>,
    exec_resets: ExecResets,
    catalog: Option<Catalog>,
    losses: Losses,
    summary: Summary,
}

/// An output whose first segment is begun, under a temporary name.
pub(crate) struct Begun {
    // Its writers must be gone before the `DataWriter` undoes an unpublished recording.
    segment: Segment,
    output: Output,
}

impl Begun {
    pub(crate) fn new(
        shared: Arc<Shared>,
        receiver: Receiver<Delivery>,
        config: &Config,
        overwriting: Overwriting,
        mut backend: Backend,
        preface: Preface,
    ) -> Result<Self, Error> {
        let Preface {
            mut header,
            machine,
            machine_records,
            task_records,
            build_ids,
            read_losses,
        } = preface;
        let format = backend.data.format();
        let batch_len = shared.pool.batch_len();
        let compressors = backend
            .new_compressor
            .take()
            .map(|new| Compressors::new(new, &shared))
            .transpose()?;
        if let Some(description) = compressors.as_ref().map(Compressors::description) {
            header
                .features
                .compression(description.level, 1, description.max_inflated_len);
        }
        let tasks = (config.rotation.is_some() || overwriting == Overwriting::All).then(|| {
            let overwrites = overwriting != Overwriting::None;
            Tasks::new(&header.events, &task_records, machine, overwrites)
        });
        let catalog = build_ids
            .filter(|_| format != Format::Pipe)
            .map(|build_ids| Catalog::new(build_ids, shared.threads_are_scarce));
        if let Some(spotter) = catalog.as_ref().and_then(Catalog::spotter) {
            shared.spotter.get_or_init(|| spotter);
            // They have gone to sleep for a whole tick.
            shared.wake_lanes();
        }
        let mut output = Output {
            config: config.clone(),
            overwriting,
            backend,
            format,
            machine_records,
            spare: Pool::new(batch_len, usize::MAX),
            receiver,
            inbox: VecDeque::new(),
            reach: vec![Reach::default(); shared.lanes()],
            lanes_done_with_snapshot: 0,
            foreseen_ends: vec![0; shared.stream_ends.len()],
            compressors,
            tasks,
            exec_resets: ExecResets::new(&header.events),
            catalog,
            losses: Losses::new(&header.events, read_losses),
            summary: Summary::default(),
            header,
            shared,
        };
        Ok(Self {
            segment: output.begin_segment(Some(task_records))?,
            output,
        })
    }

    /// Moves the recording to its place, and an older one out of it.
    pub(crate) fn publish(&mut self) -> Result<(), Error> {
        Ok(self.output.backend.data.publish()?)
    }

    /// Writes until the lanes end or something fails, and finishes the last segment either way.
    pub(crate) fn run(self) -> Summary {
        let Self {
            segment,
            mut output,
        } = self;
        match output.write_segments(segment) {
            Ok(ending) => output.summary.ending = ending,
            Err(error) => {
                (output.summary.ending, output.summary.failure) = (Ending::Failed, Some(error))
            }
        }
        for warning in output.catalog.iter().flat_map(Catalog::warnings) {
            output.tell(Notice::Warning(warning));
        }
        if let Some(error) = output.catalog.as_ref().and_then(Catalog::failure) {
            output.summary.ending = Ending::Failed;
            output.summary.failure.get_or_insert(error);
        }
        output
            .losses
            .summarize(&output.shared.causes, &mut output.summary);
        output.summary
    }
}

impl Output {
    fn write_segments(&mut self, mut segment: Segment) -> Result<Ending, Error> {
        loop {
            let cut = panics::caught(|| {
                let cut = self.fill(&mut segment)?;
                self.complete_names(&mut segment, Duration::ZERO)?;
                self.checkpoint_if_build_ids_are_slow(&mut segment)?;
                Ok(cut)
            });
            let goes_on = matches!(cut, Ok(Cut::SizeReached | Cut::SnapshotTaken));
            let finished = self.finish_segment(segment, !goes_on);
            let cut = cut?;
            finished?;
            match cut {
                Cut::LanesEnded => return Ok(Ending::TargetExited),
                Cut::SizeLimit => return Ok(Ending::SizeLimit),
                _ if self.summary.last_file_deleted => {}
                Cut::SizeReached | Cut::SnapshotTaken => {
                    self.tell(Notice::Rotated(self.summary.path.clone()))
                }
            }
            self.tasks.iter_mut().for_each(Tasks::tidy);
            segment = self.begin_segment(None)?;
            self.backend.data.publish()?;
            if matches!(cut, Cut::SnapshotTaken) {
                let saved = !self.summary.last_file_deleted;
                self.shared.handle.tell(Message::SnapshotDone { saved });
            }
        }
    }

    /// Handles deliveries until the segment has to end.
    fn fill(&mut self, segment: &mut Segment) -> Result<Cut, Error> {
        loop {
            let due = self
                .checkpoint_due(segment)
                .map(|due| due.saturating_sub(self.shared.now()));
            let patience = if self.inbox.is_empty() {
                due
            } else {
                Some(Duration::ZERO)
            };
            if !self.receiver.receive(&mut self.inbox, patience) && self.inbox.is_empty() {
                return Ok(Cut::LanesEnded);
            }
            if let Some(error) = self.catalog.as_ref().and_then(Catalog::failure) {
                return Err(error);
            }
            if let Some(cut) = self.handle_oldest_delivery(segment)? {
                return Ok(cut);
            }
            if self
                .checkpoint_due(segment)
                .is_some_and(|due| due <= self.shared.now())
            {
                self.complete_names_for_checkpoint(segment)?;
                self.checkpoint(segment)?;
            }
            self.submit(segment)?;
        }
    }

    fn checkpoint_due(&self, segment: &Segment) -> Option<Moment> {
        let interval = self
            .config
            .checkpoint
            .filter(|_| segment.dirty && self.format != Format::Pipe)?;
        Some(segment.last_checkpoint.saturating_add(interval))
    }

    fn tell(&self, notice: Notice) {
        self.shared.handle.tell(Message::Notice(notice));
    }
}
