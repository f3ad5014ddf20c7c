//! The wiring: builds the stages, and gives them their threads.

mod assign;
mod lane_thread;
mod memory_thread;
mod output_thread;
mod plan;
mod priority;
mod sizing;
mod wait;
mod worker_threads;
mod writer_threads;

pub(crate) use plan::{Pace, Sources};
pub(crate) use sizing::make_room_for_descriptors;

use crate::backend::Backend;
use crate::binaries::{self, BuildIdThread};
use crate::config::Config;
use crate::error::Error;
use crate::handover::context::Context;
use crate::handover::delivery::Delivery;
use crate::handover::handle::Handle;
use crate::handover::handoff::{self, Receiver};
use crate::handover::requests::Requests;
use crate::handover::time::Clock;
use crate::limits::Limits;
use crate::memory::Governor;
use crate::prelude::Prelude;
use crate::stages::off_cpu::{WaitReporter, Waits};
use crate::stages::output::{Destinations, Output, OutputPolicy, Overwriting, Parts};
use crate::stages::sequencer::Work;
use crate::stages::task_tracker::TaskTracker;
use crate::stages::unwinding::{ChunkUnwinder, InRings, Unwinding};
use crate::stages::worker::Worker;
use crate::stages::writer::{Writer, Writers};
use crate::summary::{Ending, Summary};
use crate::threads::relay::{Relay, Workers};
use crate::threads::shared::Shared;
use lane_thread::LanePlan;
use memory_thread::MemoryWatch;
use output_thread::{OutputThread, UnpublishedOutput};
use perf_aio::Pool;
use perf_data::Layouts;
use perf_synth::Machine;
use plan::{Plan, Room};
use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use worker_threads::{NewWorker, WorkerThreads};
use writer_threads::WriterThreads;

/// How many chunks may be out for each worker: enough that none runs dry while the output writes.
const CHUNKS_FOR_A_WORKER: usize = 4;

/// With tight rings, this much of the pool is made before the start.
const WARM_BYTES: usize = 24 << 20;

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
    waits: Option<(Waits, WaitReporter)>,
    in_rings: Option<Arc<InRings>>,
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
    pub(crate) waits: Option<WaitReporter>,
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
        let (layouts, pace, spare) = (
            Layouts::new(sources.events),
            sources.pace,
            limits.memory.spare(),
        );
        let room = Room {
            memory: spare.as_ref(),
            tasks: limits.spare_tasks,
        };
        let plan = Plan::new(
            sources,
            config,
            backend.data.format(),
            &room,
            &Machine::current(),
        )?;
        let (lanes, threads_are_scarce) = (plan.lanes.len(), plan.threads_are_scarce);
        plan.warnings.into_iter().for_each(|text| handle.warn(text));

        make_room_for_descriptors(lanes, plan.lane_of_stream.len());
        let pool = (Pool::new(plan.batch_len, config.buffer_bytes), plan.floor);
        let shared = Arc::new(Shared::new(handle, layouts, pool, lanes, Clock::start())?);
        let mut governor = Governor::new(limits.memory, config);
        governor.apply(spare, &shared.buffer, &shared.context);
        if pace != Pace::Easy && !shared.buffer.memory.is_short.load(Relaxed) {
            warm_up(&shared);
        }
        let common = LanePlan {
            shared: shared.clone(),
            settings: plan.settings,
            tick: plan.policy.tick,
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
            policy: plan.policy,
            urgency: common.urgency.clone(),
            most_helpers: plan.most_helpers,
            lane_of_stream: plan.lane_of_stream,
            nearby: plan.lanes.iter().map(|lane| lane.nearby.clone()).collect(),
            waits: None,
            in_rings: common.settings.copying.in_rings.clone(),
        };
        for (index, (assignment, sender)) in plan.lanes.into_iter().zip(senders).enumerate() {
            let thread = lane_thread::spawn(common.clone(), index, assignment, sender)?;
            pipeline.lanes.threads.push(thread);
        }
        Ok(pipeline)
    }

    pub(crate) fn context(&self) -> &Context {
        &self.lanes.shared.context
    }

    pub(crate) fn with_waits(self, waits: Option<(Waits, WaitReporter)>) -> Self {
        Self { waits, ..self }
    }

    pub(crate) fn connect(
        mut self,
        config: &Config,
        backend: Backend,
        mut prelude: Prelude,
    ) -> Result<Connected, Error> {
        let (waits, reporter) = self.waits.take().unzip();
        let extractor = waits.as_ref().map(|waits| waits.extractor.clone());
        let shared = &self.lanes.shared;
        let (go, thread) = output_thread::spawn(shared.clone(), self.urgency.clone())?;
        let mut new_compressor = backend.new_compressor;
        let compressor = new_compressor.as_mut().map(|new| new()).transpose()?;
        let mut work = Work::default();
        let unwinding = (config.unwind && shared.context.layouts.copies_stacks())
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
            batch_len: shared.buffer.pool.batch_len(),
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
        let output = Output::begin(shared.context.clone(), self.policy, parts, prelude)?;
        let sequencer = shared.sequencer(work);
        Ok(Connected {
            output: UnpublishedOutput {
                relay: Relay::new(sequencer, workers, output, shared.clone()),
                receiver: self.receiver,
                is_live: config.request.sampling.rings.no_buffering,
            },
            go,
            running: Running {
                lanes: self.lanes,
                waits: reporter,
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
        let keeps_registers = config.keeps_registers();
        events
            .iter_mut()
            .for_each(|event| event.attr.describe_unwound(keeps_registers));
        let files = match &prelude.build_ids {
            Some(build_ids) => build_ids.identifier().clone(),
            None => binaries::uncached(machine, prelude.header.features.wall_clock()),
        };
        Arc::new(Unwinding::new(
            self.lanes.shared.context.layouts.clone(),
            keeps_registers,
            perf_stacks::Library::new(files),
            self.in_rings.clone(),
        ))
    }

    fn workers(&self, new_worker: NewWorker, work: &mut Work) -> Result<Box<dyn Workers>, Error> {
        let shared = &self.lanes.shared;
        let most = sizing::most_workers(shared.lanes).min(self.most_helpers);
        work.window = CHUNKS_FOR_A_WORKER * most.max(1);
        let threads = WorkerThreads::new(
            new_worker,
            most,
            shared.buffer.pool.batch_len(),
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
    let pool = &shared.buffer.pool;
    let batches = std::iter::from_fn(|| pool.try_take()).take(WARM_BYTES / pool.batch_len());
    let _all_at_once = Vec::from_iter(batches);
    let mut requests = Requests::default();
    shared.buffer.note_batch_taken(&mut requests);
    shared.fulfil(&mut requests);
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
        summary.effort.wakeups = shared.handle.gauges.wakeups.load(Relaxed);
        summary.peak_buffer_bytes = shared.buffer.pool.peak_bytes();
        summary.stacks.quality = self.unwinding.as_deref().map(Unwinding::take_quality);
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
