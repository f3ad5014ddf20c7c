//! The wiring: builds the stages, and gives them their threads.

mod assign;
mod lane_thread;
mod memory_thread;
mod output_thread;
mod priority;
mod sizing;
mod wait;
mod worker_threads;
mod writer_threads;

pub(crate) use sizing::make_room_for_descriptors;

use crate::backend::Backend;
use crate::binaries::{self, BuildIdThread};
use crate::config::Config;
use crate::delivery::Delivery;
use crate::error::Error;
use crate::handle::Handle;
use crate::handoff::{self, Receiver};
use crate::lane::{self, Copying};
use crate::limits::Limits;
use crate::memory::{self, Governor};
use crate::off_cpu::{Extractor, Waits};
use crate::output::{Destinations, Output, OutputPolicy, Overwriting, Parts};
use crate::prelude::Prelude;
use crate::relay::{Relay, Workers};
use crate::ring::Ring;
use crate::sequencer::{Sequencer, Work};
use crate::shared::Shared;
use crate::summary::{Ending, Summary};
use crate::task_tracker::TaskTracker;
use crate::time::Clock;
use crate::unwinding::{ChunkUnwinder, Unwinding};
use crate::worker::Worker;
use crate::writer::{Writer, Writers};
use assign::Split;
use lane_thread::LanePlan;
use memory_thread::MemoryWatch;
use output_thread::{OutputThread, UnpublishedOutput};
use perf_aio::Pool;
use perf_data::{Event, Layouts};
use perf_synth::Machine;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use worker_threads::{NewWorker, WorkerThreads};
use writer_threads::WriterThreads;

/// With fewer tasks than this left in the cgroup, the workload may need them all.
const PLENTY_OF_TASKS: u64 = 32;

/// How many chunks may be out for each worker: enough that none runs dry while the output writes.
const CHUNKS_FOR_A_WORKER: usize = 4;

/// With tight rings, this much of the pool is made before the start.
const WARM_BYTES: usize = 24 << 20;

/// Where the records come from.
pub(crate) struct Sources<'a> {
    pub(crate) rings: Vec<Ring>,
    pub(crate) events: &'a [Event],
    /// By event: whether samples of our own process are unwanted.
    pub(crate) excludes_recorder: Vec<bool>,
    pub(crate) aliases: perf_evsel::IdAliases,
    /// By event, its attr if its threads' counts are to be summed.
    pub(crate) summed_counts: Vec<Option<perf_data::Attr>>,
    /// For rings that are on no real CPUs: how many lanes to spread them over.
    pub(crate) lanes: Option<usize>,
    pub(crate) pace: Pace,
}

/// How soon the rings fill.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    Easy,
    /// Within milliseconds.
    Tight,
    /// The same, but a lane that is pinned to its ring's CPU might never get that CPU.
    TightBesideRealtime,
}

/// Running lanes. Dropping it stops them.
pub(crate) struct Lanes {
    pub(crate) shared: Arc<Shared>,
    pub(crate) memory: MemoryWatch,
    /// Whether to do without every thread that only makes things quicker.
    threads_are_scarce: bool,
    threads: Vec<JoinHandle<()>>,
}

/// Lanes that buffer what they drain until there is an output.
pub(crate) struct Pipeline {
    // Dropped first, so that no lane waits for an output that never comes.
    receiver: Receiver<Delivery>,
    lanes: Lanes,
    policy: OutputPolicy,
    urgency: Arc<priority::Urgency>,
    /// The most threads for workers, and as many for writers.
    most_helpers: usize,
    lane_of_stream: Vec<usize>,
    /// The CPUs near each lane.
    nearby: Vec<Arc<[u32]>>,
    waits: Option<(Waits, Extractor)>,
}

/// A pipeline whose recording is begun but not yet in its place.
pub(crate) struct Connected {
    output: UnpublishedOutput,
    /// The output's thread is started early, before the workload can use up a limit on threads.
    go: mpsc::Sender<UnpublishedOutput>,
    running: Running,
}

/// Dropping it finishes the recording.
pub(crate) struct Running {
    pub(crate) lanes: Lanes,
    output: Option<OutputThread>,
    unwinding: Option<Arc<Unwinding>>,
}

impl Pipeline {
    pub(crate) fn start(
        sources: Sources<'_>,
        config: &Config,
        backend: &Backend,
        limits: Limits,
        handle: Handle,
    ) -> Result<Self, Error> {
        let Sources { rings, events, .. } = sources;
        let policy = OutputPolicy::new(
            backend.data.format(),
            config,
            events,
            sizing::overwriting(&rings, events),
        );
        let spare = limits.memory.spare();
        let affordable = memory::affordable(config, spare.as_ref(), 0);
        let buffer_warning = sizing::snapshot_exceeds_buffer(&rings, config, affordable);
        let threads_are_scarce = limits
            .spare_tasks
            .is_some_and(|spare| spare < PLENTY_OF_TASKS);
        let split = Split {
            stream_for_each_ring: policy.stream_for_each_ring,
            lanes: sources.lanes,
            lane_for_each_cpu: sources.pace == Pace::Tight && !threads_are_scarce,
        };
        let (assignments, streams) = assign::assign(rings, config, split, &Machine::current())?;
        let wanted_lanes = assignments.len();
        let most_lanes = limits
            .spare_tasks
            .map_or(usize::MAX, |spare| (spare as usize / 4).max(1));
        let assignments = assign::merge(assignments, most_lanes);
        let lanes = assignments.len();
        let batch_len = sizing::batch_len(config, affordable, streams.max(lanes));
        let warnings = [
            buffer_warning,
            sizing::limit_prevents_rotation(config, batch_len),
            sizing::fewer_lanes(lanes, wanted_lanes).filter(|_| config.threads.is_some()),
        ];
        warnings
            .into_iter()
            .flatten()
            .for_each(|text| handle.warn(text));

        make_room_for_descriptors(lanes, streams);
        let pool = Pool::new(batch_len, config.buffer_bytes);
        let mut shared = Shared::new(handle, Layouts::new(events), pool, lanes, Clock::start())?;
        shared.memory.floor = memory::floor(config, streams.max(lanes), batch_len);
        let shared = Arc::new(shared);
        let mut governor = Governor::new(limits.memory, config);
        governor.apply(spare, &shared);
        if sources.pace != Pace::Easy && !shared.memory.is_short.load(Relaxed) {
            warm_up(&shared);
        }

        let stack_bytes = events
            .iter()
            .map(|event| event.attr.sample_stack_user)
            .max();
        let plan = LanePlan {
            shared: shared.clone(),
            settings: lane::Settings {
                lingers: !config.request.sampling.no_buffering,
                flush_bytes: config.flush_bytes,
                tick_drains_all: policy.tick_drains_all,
                stack_bytes: stack_bytes.unwrap_or(0) as usize,
                copying: Copying {
                    trim_stacks: config.trim_stacks,
                    examines_stacks: !config.unwind,
                    excludes_recorder: sources.excludes_recorder,
                    aliases: sources.aliases,
                    summed_counts: sources.summed_counts,
                },
            },
            tick: policy.tick,
            urgency: Arc::default(),
            realtime: config.realtime,
        };
        let (senders, receiver) = handoff::channel(lanes);
        let mut pipeline = Self {
            receiver,
            lanes: Lanes {
                memory: MemoryWatch::start(governor, shared.clone(), threads_are_scarce),
                shared,
                threads_are_scarce,
                threads: Vec::new(),
            },
            policy,
            urgency: plan.urgency.clone(),
            most_helpers: if threads_are_scarce {
                0
            } else {
                most_lanes / 2
            },
            lane_of_stream: vec![0; streams],
            nearby: assignments.iter().map(|lane| lane.nearby.clone()).collect(),
            waits: None,
        };
        for (index, (assignment, sender)) in assignments.into_iter().zip(senders).enumerate() {
            for ring in assignment.rings.iter().filter(|ring| ring.stream > 0) {
                pipeline.lane_of_stream[ring.stream] = index;
            }
            let thread = lane_thread::spawn(plan.clone(), index, assignment, sender)?;
            pipeline.lanes.threads.push(thread);
        }
        Ok(pipeline)
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.lanes.shared
    }

    pub(crate) fn with_waits(self, waits: Option<(Waits, Extractor)>) -> Self {
        Self { waits, ..self }
    }

    pub(crate) fn connect(
        mut self,
        config: &Config,
        backend: Backend,
        mut prelude: Prelude,
    ) -> Result<Connected, Error> {
        let (waits, extractor) = self.waits.take().unzip();
        let shared = &self.lanes.shared;
        let (go, thread) = output_thread::spawn(shared.clone(), self.urgency.clone())?;
        let mut new_compressor = backend.new_compressor;
        let compressor = new_compressor.as_mut().map(|new| new()).transpose()?;
        let mut work = Work::default();
        let unwinding = (config.unwind && shared.layouts.copies_stacks())
            .then(|| self.unwinding(config, &mut prelude, &mut work));
        let (its_unwinding, has_work) = (
            unwinding.clone(),
            unwinding.is_some() || extractor.is_some() || compressor.is_some(),
        );
        let new_worker = Box::new(move || {
            Ok(Worker {
                unwinder: its_unwinding.clone().map(ChunkUnwinder::new),
                extractor: extractor.clone(),
                compressor: new_compressor.as_mut().map(|new| new()).transpose()?,
            })
        });
        let workers = has_work
            .then(|| self.workers(new_worker, &mut work))
            .transpose()?;
        let build_ids = prelude
            .build_ids
            .take()
            .filter(|_| self.policy.has_build_ids);
        let build_ids = build_ids.map(|ids| BuildIdThread::new(ids, self.lanes.threads_are_scarce));
        if let Some(spotter) = build_ids.as_ref().and_then(BuildIdThread::spotter) {
            shared.spotter.get_or_init(|| spotter);
            // They have gone to sleep for a whole tick.
            shared.orders.order_pass();
        }
        let parts = Parts {
            destinations: Destinations {
                writers: self.writers(compressor.is_some()),
                data: backend.data,
                open_writer: backend.open_writer,
                streams: self.lane_of_stream.len(),
            },
            compressor,
            build_ids,
            waits,
        };
        let output = Output::begin(shared.clone(), self.policy, parts, prelude)?;
        let sequencer = Sequencer::new(shared.clone(), work);
        Ok(Connected {
            output: UnpublishedOutput {
                relay: Relay::new(sequencer, workers, output, shared.clone()),
                receiver: self.receiver,
                is_live: config.request.sampling.no_buffering,
            },
            go,
            running: Running {
                lanes: self.lanes,
                output: Some(thread),
                unwinding,
            },
        })
    }

    /// Also makes `prelude` describe the samples as they will be stored.
    fn unwinding(&self, config: &Config, prelude: &mut Prelude, work: &mut Work) -> Arc<Unwinding> {
        let (events, machine) = (&mut prelude.header.events, &prelude.machine);
        let overwrites = self.policy.overwriting != Overwriting::None;
        work.tasks = Some(TaskTracker::new(
            events,
            &prelude.task_records,
            machine.clone(),
            overwrites,
        ));
        let keeps_registers = config.request.sampling.user_regs.is_some();
        events
            .iter_mut()
            .for_each(|event| event.attr.describe_unwound(keeps_registers));
        let files = match &prelude.build_ids {
            Some(build_ids) => build_ids.identifier().clone(),
            None => binaries::uncached(machine, prelude.header.features.wall_clock()),
        };
        Arc::new(Unwinding::new(
            self.lanes.shared.layouts.clone(),
            keeps_registers,
            perf_stacks::Library::new(files),
        ))
    }

    fn workers(&self, new_worker: NewWorker, work: &mut Work) -> Result<Box<dyn Workers>, Error> {
        let shared = &self.lanes.shared;
        let most = sizing::most_workers(shared.lanes).min(self.most_helpers);
        work.window = CHUNKS_FOR_A_WORKER * most.max(1);
        let threads = WorkerThreads::new(
            new_worker,
            most,
            shared.pool.batch_len(),
            self.receiver.rouser(),
        );
        Ok(Box::new(threads?))
    }

    /// One stream, or one lane's, needs no thread besides the output's. Nor do more, if none can be had.
    fn writers(&self, compresses: bool) -> Box<dyn Writers> {
        let shared = &self.lanes.shared;
        if self.policy.stream_for_each_ring
            && (2..=self.most_helpers).contains(&shared.lanes)
            && let Ok(threads) = WriterThreads::start(
                self.nearby.clone(),
                self.lane_of_stream.clone(),
                shared.clone(),
                compresses,
                self.receiver.rouser(),
            )
        {
            return Box::new(threads);
        }
        Box::new(Writer::default())
    }
}

/// A lane with a tight ring has no time to wait for the kernel to find and clear new pages.
fn warm_up(shared: &Shared) {
    let pool = &shared.pool;
    let batches = std::iter::from_fn(|| pool.try_take()).take(WARM_BYTES / pool.batch_len());
    let _all_at_once = Vec::from_iter(batches);
    shared.note_batch_taken();
}

impl Connected {
    pub(crate) fn threads_are_scarce(&self) -> bool {
        self.running.lanes.threads_are_scarce
    }

    pub(crate) fn publish(mut self) -> Result<Running, Error> {
        self.output.relay.output.publish()?;
        // The thread does nothing but wait for this.
        let _ = self.go.send(self.output);
        Ok(self.running)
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
        summary.stack_quality = self.unwinding.as_deref().map(Unwinding::take_quality);
        summary.memory_limit = self.lanes.memory.stop();
        summary
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.lanes.shared.orders.order_stop();
        drop(self.output.take().map(JoinHandle::join));
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.shared.orders.order_stop();
        self.threads.drain(..).for_each(|lane| drop(lane.join()));
    }
}

#[cfg(test)]
mod tests;
