//! What a stage has around it: a made-up kernel, a clock that the test sets, and a coordinator's inbox.

use super::kernel::{Kernel, Process};
use crate::handover::chunk::{Chunk, Tally, samples};
use crate::handover::delivery::Delivery;
use crate::handover::handle::Handle;
use crate::handover::handoff::{self, Receiver};
use crate::handover::message::Message;
use crate::handover::time::{Clock, Moment, Watermark};
use crate::stages::lane::{Lane, LaneRing, Settings};
use crate::threads::shared::Shared;
use perf_aio::Pool;
use perf_data::Layouts;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};

pub(crate) const BATCH_LEN: usize = 128 << 10;

pub(crate) fn ms(milliseconds: u64) -> Moment {
    Moment::from_millis(milliseconds)
}

pub(crate) fn until(milliseconds: u64) -> Watermark {
    Watermark::Until(ms(milliseconds))
}

pub(crate) struct World {
    pub(crate) kernel: Kernel,
    /// It ran before the recording.
    pub(crate) shell: Process,
    pub(crate) shared: Arc<Shared>,
    pub(crate) messages: mpsc::Receiver<Message>,
    now: Arc<Mutex<Moment>>,
}

impl World {
    pub(crate) fn new(lanes: usize) -> Self {
        Self::of(Kernel::new(), lanes, Pool::new(BATCH_LEN, 256 << 20))
    }

    pub(crate) fn of(mut kernel: Kernel, lanes: usize, pool: Pool) -> Self {
        let (handle, messages) = Handle::new();
        let now = Arc::<Mutex<Moment>>::default();
        let shown = now.clone();
        let clock = Clock(Arc::new(move || *shown.lock().unwrap()));
        let layouts = Layouts::new(&kernel.events);
        Self {
            shell: kernel.existing("/bin/sh"),
            kernel,
            shared: Arc::new(
                Shared::new(handle, layouts, (pool, usize::MAX), lanes, clock).unwrap(),
            ),
            messages,
            now,
        }
    }

    pub(crate) fn set_clock(&self, now: Moment) {
        *self.now.lock().unwrap() = now;
    }

    /// Deals the kernel's rings out to lanes, by CPU.
    pub(crate) fn lanes(
        &mut self,
        settings: &Settings,
        stream_for_each_ring: bool,
    ) -> (Vec<Lane>, Receiver<Delivery>) {
        let count = self.shared.lanes;
        let mut rings: Vec<Vec<LaneRing>> = (0..count).map(|_| Vec::new()).collect();
        for (index, ring) in self.kernel.take_rings().into_iter().enumerate() {
            rings[ring.cpu.unwrap() as usize % count].push(LaneRing {
                ring,
                stream: if stream_for_each_ring { index } else { 0 },
                read_from: Arc::new([]),
            });
        }
        let (senders, receiver) = handoff::channel(count);
        let lanes = (rings.into_iter().zip(senders).enumerate()).map(|(index, (rings, sender))| {
            Lane::new(index, rings, settings.clone(), self.shared.links(), sender)
        });
        (lanes.collect(), receiver)
    }

    /// Empties a ring, in place of a lane.
    pub(crate) fn drain(&mut self, cpu: usize) -> Vec<u8> {
        let (reader, mut all) = (&mut self.kernel.ring_ends[cpu].reader, Vec::new());
        let len = reader.begin_pass().unwrap();
        while all.len() < len {
            let pending = reader.pending().unwrap().to_vec();
            reader.release(pending.len()).unwrap();
            all.extend(pending);
        }
        all
    }

    /// Samples `process` on the first CPU, and drains that into a chunk.
    pub(crate) fn chunk(&mut self, process: Process, count: usize, sealed: Moment) -> Chunk {
        self.kernel.run(0, process, count);
        self.drain_chunk(sealed)
    }

    /// The first CPU's ring must hold nothing but samples.
    pub(crate) fn drain_chunk(&mut self, sealed: Moment) -> Chunk {
        let records = self.drain(0);
        let layouts = &self.shared.context.layouts;
        let mut chunk = Chunk::new(0, self.shared.buffer.pool.take().unwrap());
        chunk.batch.extend_from_slice(&records);
        (chunk.tally, chunk.sealed) = (Tally::of(layouts, &records), sealed);
        chunk.pids = samples(&records).filter_map(|it| layouts.pid(it)).collect();
        chunk
    }
}

/// What is queued, without waiting. It is not yet reported as handled.
pub(crate) fn queued(receiver: &Receiver<Delivery>) -> VecDeque<Delivery> {
    let mut inbox = VecDeque::new();
    receiver.receive(&mut inbox, 0, None);
    inbox
}
