//! All that follows from the format and the flags. Nothing else branches on the format.

use crate::config::{Config, Rotation};
use crate::durations::{PIPE_TICK, SHORTEST_TICK, USUAL_TICK};
use crate::error::Error;
use perf_data::{Event, Format, SampleType};
use std::time::Duration;

/// Which events write to overwrite rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overwriting {
    None,
    Some,
    /// A flight recorder: nothing is written between snapshots.
    All,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputPolicy {
    /// Otherwise all rings share one stream.
    pub(crate) stream_for_each_ring: bool,
    /// Whether large batches are [padded](super::padding) to whole blocks.
    pub(crate) pads: bool,
    /// Whether a stream must never be longer than its records.
    pub(crate) exact_length: bool,
    /// How many round markers follow a record; see [`Rounds`](super::rounds::Rounds).
    pub(crate) markers_per_record: u8,
    /// Whether a reader is made to deliver all that it has after each snapshot.
    pub(crate) markers_after_snapshot: bool,
    /// The time between checkpoints, if there are any.
    pub(crate) checkpoint_interval: Option<Duration>,
    /// Whether a checkpoint waits for the names of its samples.
    pub(crate) checkpoint_needs_names: bool,
    /// Whether a checkpoint is a record in the stream. Otherwise flushing the streams makes one.
    pub(crate) checkpoint_is_a_record: bool,
    pub(crate) rotation: Option<Rotation>,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) overwriting: Overwriting,
    pub(crate) has_build_ids: bool,
    /// Whether the tasks that are older than a file are described at its end.
    pub(crate) tasks_at_end: bool,
    /// Whether those get all their mappings at once, and not when they are first sampled.
    pub(crate) all_maps_at_once: bool,
    /// The longest that a record waits in a ring below its wake-up mark, or in an unfilled batch.
    pub(crate) tick: Duration,
    /// Whether a tick drains even the rings that hold less than `Config::flush_bytes`.
    pub(crate) tick_drains_all: bool,
}

impl OutputPolicy {
    /// A pipe has the ids of all events in one record, beside their attrs and names.
    pub(crate) fn most_ids(format: Format) -> usize {
        if format == Format::Pipe {
            7000
        } else {
            usize::MAX
        }
    }

    pub(crate) fn check(format: Format, config: &Config) -> Result<(), Error> {
        if config.rotation.is_some() && format == Format::Pipe {
            return Err(Error::Config(
                "a pipe cannot rotate; write to a file, or do without rotation".into(),
            ));
        }
        Ok(())
    }

    pub(crate) fn new(
        format: Format,
        config: &Config,
        events: &[Event],
        overwriting: Overwriting,
    ) -> Self {
        let (is_file, is_pipe) = (format == Format::File, format == Format::Pipe);
        let is_directory = format == Format::Directory;
        let tasks_at_end = config.synthesis.at_end;
        let checkpoint_interval = config.checkpoint.filter(|_| !is_pipe);
        let has_time = |event: &Event| event.attr.sample_type().contains(SampleType::TIME);
        Self {
            stream_for_each_ring: is_directory,
            pads: !is_pipe,
            // Only a file has a checkpoint that says where to stop reading, and a limit is on the length.
            exact_length: !is_file || config.max_bytes.is_some(),
            markers_per_record: match format {
                // Old samples, or their names, are still to come: a reader has to sort all at once.
                _ if tasks_at_end || overwriting != Overwriting::None => 0,
                Format::File => 1,
                Format::Pipe => 2,
                _ => 0,
            },
            markers_after_snapshot: match overwriting {
                Overwriting::None => false,
                // With forward rings too, late samples can follow. Only a live reader is worth that.
                Overwriting::Some => is_pipe,
                Overwriting::All => is_pipe || is_file,
            },
            checkpoint_interval,
            // A killed file ends at its last checkpoint. But without times, names that overtake
            // samples would be taken for theirs.
            checkpoint_needs_names: is_file && events.iter().all(has_time),
            checkpoint_is_a_record: is_file,
            rotation: config.rotation,
            max_bytes: config.max_bytes,
            overwriting,
            has_build_ids: !is_pipe,
            tasks_at_end,
            // The snapshots in one directory are sorted as one, so each begins the tasks of the
            // others again, and must bring their maps back.
            all_maps_at_once: tasks_at_end || (is_directory && config.rotation.is_none()),
            tick: match checkpoint_interval {
                _ if config.request.sampling.rings.no_buffering => SHORTEST_TICK,
                Some(interval) => (interval / 2).clamp(SHORTEST_TICK, USUAL_TICK),
                None if is_pipe => PIPE_TICK,
                None => USUAL_TICK,
            },
            tick_drains_all: checkpoint_interval.is_some(),
        }
    }

    pub(crate) fn is_flight_recorder(&self) -> bool {
        self.overwriting == Overwriting::All
    }
}
