//! The lanes and the output thread, from rings to a finished recording.

use crate::backend::Backend;
use crate::coordinator::Message;
use crate::delivery::Delivery;
use crate::handoff::{self, Receiver};
use crate::lane::{self, Ring, Sorting};
use crate::limits::Limits;
use crate::memory::{self, Governor, MemoryWatch};
use crate::output::{Begun, Overwriting};
use crate::preface::Preface;
use crate::shared::Shared;
use crate::{Config, Ending, Error, Handle, Notice, Summary, panics};
use perf_aio::Pool;
use perf_data::{Attr, AttrFlags, Event, Format, Layouts};
use perf_evsel::Role;
use perf_synth::Machine;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::time::Duration;

/// Twice the largest record.
const SMALLEST_BATCH: usize = 128 << 10;
const LARGEST_BATCH: usize = 1 << 20;

/// The least that `Config::buffer_bytes` may be.
pub(crate) const SMALLEST_BUFFER: usize = 2 * SMALLEST_BATCH;

/// With fewer tasks than this left in the cgroup, the workload may need them all.
const PLENTY_OF_TASKS: u64 = 32;

/// Running lanes. Dropping it stops them.
pub(crate) struct Lanes {
    pub(crate) shared: Arc<Shared>,
    pub(crate) memory: MemoryWatch,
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
    /// The output thread is started early, before the workload can use up a limit on threads.
    go: mpsc::Sender<Begun>,
    running: Running,
}

/// Dropping it finishes the recording.
pub(crate) struct Running {
    pub(crate) lanes: Lanes,
    output: Option<JoinHandle<Result<Summary, Error>>>,
}

impl Pipeline {
    pub(crate) fn start(
        rings: Vec<Ring>,
        events: &[Event],
        excludes_recorder: Vec<bool>,
        config: &Config,
        backend: &Backend,
        limits: Limits,
        handle: Handle,
    ) -> Result<Self, Error> {
        let format = backend.data.format();
        let overwriting = overwriting(&rings, events);
        let spare = limits.memory.spare();
        let affordable = memory::affordable(config, spare.as_ref(), 0);
        let buffer_warning = snapshot_exceeds_buffer(&rings, config, affordable);
        let stack_bytes = events
            .iter()
            .map(|event| event.attr.sample_stack_user)
            .max();
        let stack_bytes = stack_bytes.unwrap_or(0) as usize;
        let (assignments, streams) =
            lane::assign(rings, config, format, stack_bytes, &Machine::current())?;
        let wanted_lanes = assignments.len();
        let most_lanes = limits
            .spare_tasks
            .map_or(usize::MAX, |spare| (spare as usize / 4).max(1));
        let assignments = lane::merge(assignments, most_lanes);
        let open_batches = streams.max(assignments.len());
        let batch_len = batch_len(config, affordable, open_batches);
        let warnings = [
            buffer_warning,
            limit_prevents_rotation(config, batch_len),
            fewer_lanes(assignments.len(), wanted_lanes),
        ];
        for text in warnings.into_iter().flatten() {
            handle.tell(Message::Notice(Notice::Warning(text)));
        }
        let mut shared = Shared::new(
            handle,
            Layouts::new(events),
            Pool::new(batch_len, config.buffer_bytes),
            memory::floor(config, open_batches, batch_len),
            assignments.len(),
            streams,
            format,
        )?;
        shared.threads_are_scarce = limits
            .spare_tasks
            .is_some_and(|spare| spare < PLENTY_OF_TASKS);
        let shared = Arc::new(shared);
        let mut governor = Governor::new(limits.memory, config);
        governor.apply(spare, &shared);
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
                memory: MemoryWatch::start(governor, shared.clone()),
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
        let (go, begun) = mpsc::channel::<Begun>();
        let farewell = Farewell(lanes.shared.handle.clone());
        let body = move || {
            let _farewell = farewell;
            panics::caught(|| Ok(begun.recv().map(Begun::run).unwrap_or_default()))
        };
        let thread = thread::Builder::new().name("output".into()).spawn(body);
        let thread = match thread {
            Ok(thread) => thread,
            Err(cause) => {
                // The lanes must not wait for it while they are joined.
                drop(receiver);
                return Err(Error::no_thread(cause));
            }
        };
        let output = Begun::new(
            lanes.shared.clone(),
            receiver,
            config,
            overwriting,
            backend,
            preface,
        )?;
        let running = Running {
            lanes,
            output: Some(thread),
        };
        Ok(Connected {
            output,
            go,
            running,
        })
    }
}

impl Connected {
    pub(crate) fn threads_are_scarce(&self) -> bool {
        self.running.lanes.shared.threads_are_scarce
    }

    pub(crate) fn publish(mut self) -> Result<Running, Error> {
        self.output.publish()?;
        // The thread does nothing but wait for this.
        let _ = self.go.send(self.output);
        Ok(self.running)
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
        let ended = self
            .output
            .take()
            .map(|output| output.join().unwrap_or_else(|panic| resume_unwind(panic)));
        let mut summary = ended.transpose().map_or_else(
            |panic| Summary {
                ending: Ending::Failed,
                failure: Some(panic),
                ..Summary::default()
            },
            Option::unwrap_or_default,
        );
        let shared = &self.lanes.shared;
        summary.wakeups = shared.handle.gauges.wakeups.load(Relaxed);
        summary.peak_buffer_bytes = shared.pool.peak_bytes();
        summary.memory_limit = self.lanes.memory.stop();
        summary
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.lanes.shared.order_stop();
        drop(self.output.take().map(JoinHandle::join));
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

fn snapshot_exceeds_buffer(rings: &[Ring], config: &Config, affordable: usize) -> Option<String> {
    let overwritten = rings.iter().filter(|ring| ring.role == Role::Overwrite);
    let bytes: usize = overwritten.map(|ring| ring.bytes).sum();
    (bytes > affordable).then(|| {
        let (what, cure) = match affordable < config.buffer_bytes {
            true => ("the memory that can be spared", "a smaller -m".into()),
            false => (
                "the buffer",
                format!("--buffer-size {}M", bytes.div_ceil(1 << 20)),
            ),
        };
        format!(
            "the overwrite rings hold more than {what}, so a snapshot may lose samples; try {cure}"
        )
    })
}

fn fewer_lanes(lanes: usize, wanted: usize) -> Option<String> {
    let plural = if lanes == 1 { "" } else { "s" };
    (lanes < wanted).then(|| {
        format!("using {lanes} draining thread{plural} instead of {wanted}, to stay under the cgroup's pids.max")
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
fn batch_len(config: &Config, buffer_bytes: usize, streams: usize) -> usize {
    let rotation = config
        .rotation
        .and_then(|rotation| rotation.bytes)
        .map_or(usize::MAX, |bytes| (bytes / 4) as usize);
    let wanted = (buffer_bytes / (8 * streams)).min(rotation);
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

#[cfg(test)]
mod tests;
