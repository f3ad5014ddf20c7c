//! The lanes and the output thread, from rings to a finished recording.

use crate::backend::Backend;
use crate::coordinator::Message;
use crate::delivery::Delivery;
use crate::handoff::{self, Receiver};
use crate::lane::{self, Ring, Sorting};
use crate::output::{Begun, Overwriting};
use crate::preface::Preface;
use crate::shared::Shared;
use crate::{Config, Error, Handle, Notice, Summary};
use perf_data::{Attr, AttrFlags, Event, Format, Layouts};
use perf_evsel::Role;
use perf_synth::Machine;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::time::Duration;

/// Twice the largest record.
const SMALLEST_BATCH: usize = 128 << 10;
const LARGEST_BATCH: usize = 1 << 20;

/// The least that `Config::buffer_bytes` may be.
pub(crate) const SMALLEST_BUFFER: usize = 2 * SMALLEST_BATCH;

/// Running lanes. Dropping it stops them.
pub(crate) struct Lanes {
    pub(crate) shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

/// Lanes that buffer what they drain until there is an output.
pub(crate) struct Pipeline {
    // Dropped first, so that no lane waits for an output that never comes.
    receiver: Receiver<Delivery>,
    lanes: Lanes,
    overwriting: Overwriting,
}

/// A pipeline whose recording is begun but not yet in its place.
pub(crate) struct Connected {
    output: Begun,
    lanes: Lanes,
}

pub(crate) struct Running {
    pub(crate) lanes: Lanes,
    output: JoinHandle<Summary>,
}

impl Pipeline {
    pub(crate) fn start(
        rings: Vec<Ring>,
        events: &[Event],
        excludes_recorder: Vec<bool>,
        config: &Config,
        backend: &Backend,
        handle: Handle,
    ) -> Result<Self, Error> {
        let format = backend.data.format();
        let overwriting = overwriting(&rings, events);
        let buffer_warning = snapshot_exceeds_buffer(&rings, config);
        let (assignments, streams) = lane::assign(rings, config, format, &Machine::current())?;
        let batch_len = batch_len(config, streams.max(assignments.len()));
        for text in [buffer_warning, limit_prevents_rotation(config, batch_len)]
            .into_iter()
            .flatten()
        {
            handle.tell(Message::Notice(Notice::Warning(text)));
        }
        let shared = Arc::new(Shared::new(
            handle,
            Layouts::new(events),
            batch_len,
            config.buffer_bytes,
            assignments.len(),
            streams,
            format,
        )?);
        let settings = lane::Settings {
            tick: tick(config, format),
            linger_below: linger_below(config, backend, batch_len),
            flush_bytes: config.flush_bytes,
            tick_flushes: config.checkpoint.is_some() && format != Format::Pipe,
            realtime: config.realtime,
            sorting: Sorting {
                trim_stacks: config.trim_stacks,
                excludes_recorder,
            },
        };
        let (senders, receiver) = handoff::channel(assignments.len());
        let mut pipeline = Self {
            receiver,
            lanes: Lanes {
                shared,
                threads: Vec::new(),
            },
            overwriting,
        };
        for (index, (assignment, sender)) in assignments.into_iter().zip(senders).enumerate() {
            let lanes = &mut pipeline.lanes;
            lanes.threads.push(lane::spawn(
                index,
                assignment,
                settings.clone(),
                lanes.shared.clone(),
                sender,
            )?);
        }
        Ok(pipeline)
    }

    pub(crate) fn connect(
        self,
        config: &Config,
        backend: Backend,
        preface: Preface,
    ) -> Result<Connected, Error> {
        let Self {
            receiver,
            lanes,
            overwriting,
        } = self;
        let output = Begun::new(
            lanes.shared.clone(),
            receiver,
            config,
            overwriting,
            backend,
            preface,
        )?;
        Ok(Connected { output, lanes })
    }
}

impl Connected {
    pub(crate) fn publish(mut self) -> Result<Running, Error> {
        self.output.publish()?;
        let Self { output, lanes } = self;
        let farewell = Farewell(lanes.shared.handle.clone());
        let body = move || {
            let _farewell = farewell;
            output.run()
        };
        let output = thread::Builder::new()
            .name("output".into())
            .spawn(body)
            .map_err(Error::system("start a thread"))?;
        Ok(Running { lanes, output })
    }
}

/// Tells the coordinator that the output thread is gone, even if it panicked.
struct Farewell(Handle);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.tell(Message::OutputEnded);
    }
}

impl Running {
    pub(crate) fn join(mut self) -> Summary {
        let mut summary = self
            .output
            .join()
            .unwrap_or_else(|panic| resume_unwind(panic));
        self.lanes.shared.order_stop();
        for lane in self.lanes.threads.drain(..) {
            lane.join().unwrap_or_else(|panic| resume_unwind(panic));
        }
        summary.wakeups = self.lanes.shared.handle.gauges.wakeups.load(Relaxed);
        summary.peak_buffer_bytes = self.lanes.shared.pool.peak_bytes();
        summary
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.shared.order_stop();
        self.threads.drain(..).for_each(|lane| drop(lane.join()));
    }
}

pub(crate) fn join_scoped<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

fn overwriting(rings: &[Ring], events: &[Event]) -> Overwriting {
    const DUMMY: (u32, u64) = (Attr::TYPE_SOFTWARE, 9);
    let samples_forward =
        |attr: &Attr| !attr.has(AttrFlags::WRITE_BACKWARD) && (attr.kind, attr.config) != DUMMY;
    if !rings.iter().any(|ring| ring.role == Role::Overwrite) {
        Overwriting::None
    } else if events.iter().any(|event| samples_forward(&event.attr)) {
        Overwriting::Some
    } else {
        Overwriting::All
    }
}

fn snapshot_exceeds_buffer(rings: &[Ring], config: &Config) -> Option<String> {
    let overwritten = rings.iter().filter(|ring| ring.role == Role::Overwrite);
    let bytes: usize = overwritten.map(|ring| ring.bytes).sum();
    (bytes > config.buffer_bytes).then(|| {
        let size = bytes.div_ceil(1 << 20);
        format!(
            "the overwrite rings hold more than the buffer, so a snapshot may lose samples; try --buffer-size {size}M"
        )
    })
}

fn limit_prevents_rotation(config: &Config, batch_len: usize) -> Option<String> {
    let largest_file = config.rotation?.bytes?.saturating_add(batch_len as u64);
    (config.max_bytes? < largest_file).then(|| {
        let size = largest_file.div_ceil(1 << 10);
        format!(
            "a file can reach {size}K before it is rotated, so --max-size may end the recording first; to bound the disk, use --switch-max-files"
        )
    })
}

/// Large batches make cheap writes; but each stream needs a few under the cap, and a file passes
/// its rotation size by up to one.
fn batch_len(config: &Config, streams: usize) -> usize {
    let rotation = config
        .rotation
        .and_then(|rotation| rotation.bytes)
        .map_or(usize::MAX, |bytes| (bytes / 4) as usize);
    let wanted = (config.buffer_bytes / (8 * streams)).min(rotation);
    1 << wanted.clamp(SMALLEST_BATCH, LARGEST_BATCH).ilog2()
}

/// Full batches compress better and take fewer writes. But after a large pass that saves little,
/// and the round marker that would follow within the next pass puts its batches out of alignment.
fn linger_below(config: &Config, backend: &Backend, batch_len: usize) -> usize {
    match backend.new_compressor {
        _ if config.request.sampling.no_buffering => 0,
        Some(_) => usize::MAX,
        None => batch_len,
    }
}

/// A record waits up to one tick in its ring, and a pipe's reader needs two more to deliver it.
fn tick(config: &Config, format: Format) -> Duration {
    let (shortest, usual) = (Duration::from_millis(15), Duration::from_millis(250));
    match (format, config.checkpoint) {
        _ if config.request.sampling.no_buffering => shortest,
        (Format::Pipe, _) => Duration::from_millis(100),
        (_, Some(interval)) => (interval / 2).clamp(shortest, usual),
        (_, None) => usual,
    }
}
