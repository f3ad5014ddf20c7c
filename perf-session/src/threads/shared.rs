//! What the threads have in common. Each stage gets only its part, and returns requests for the rest.

use crate::binaries::Spotter;
use crate::error::Error;
use crate::handover::backlog::Backlog;
use crate::handover::buffer::{Buffer, MemoryState};
use crate::handover::context::Context;
use crate::handover::handle::Handle;
use crate::handover::orders::Orders;
use crate::handover::requests::{Request, Requests};
use crate::handover::time::{Clock, Moment};
use crate::stages::lane::{AfterPass, Lane, Links, Wake};
use crate::stages::sequencer::{Sequencer, Work};
use perf_aio::Pool;
use perf_data::Layouts;
use std::io;
use std::sync::{Arc, OnceLock};

pub(crate) struct Shared {
    pub(crate) handle: Handle,
    pub(crate) context: Context,
    pub(crate) lanes: usize,
    pub(crate) orders: Orders,
    pub(crate) buffer: Arc<Buffer>,
    /// Set once there is a thread that identifies binaries.
    pub(crate) spotter: Arc<OnceLock<Spotter>>,
}

impl Shared {
    /// The pool may always hold `floor` bytes.
    pub(crate) fn new(
        handle: Handle,
        layouts: Layouts,
        (pool, floor): (Pool, usize),
        lanes: usize,
        clock: Clock,
    ) -> Result<Self, Error> {
        let (layouts, gauges) = (Arc::new(layouts), handle.gauges.clone());
        let memory = MemoryState {
            floor,
            ..MemoryState::default()
        };
        let backlog = Backlog::new(gauges.clone());
        Ok(Self {
            handle,
            context: Context {
                layouts,
                gauges,
                clock,
            },
            lanes,
            orders: Orders::new(lanes)?,
            buffer: Arc::new(Buffer {
                pool,
                backlog,
                memory,
            }),
            spotter: Arc::default(),
        })
    }

    pub(crate) fn now(&self) -> Moment {
        self.context.now()
    }

    pub(crate) fn links(&self) -> Links {
        Links {
            context: self.context.clone(),
            buffer: self.buffer.clone(),
            spotter: self.spotter.clone(),
            lanes: self.lanes,
        }
    }

    pub(crate) fn sequencer(&self, work: Work) -> Sequencer {
        Sequencer::new(self.context.clone(), self.buffer.clone(), self.lanes, work)
    }

    pub(crate) fn fulfil(&self, requests: &mut Requests) {
        for request in requests.drain() {
            match request {
                Request::Pass => self.orders.order_pass(),
                Request::Scan => self.orders.order_scan(),
                Request::ScanIsDone => self.orders.scan_is_done(),
                Request::Tell(message) => self.handle.tell(message),
            }
        }
    }

    /// Has `lane` make a pass under the present orders.
    pub(crate) fn pass(&self, lane: &mut Lane, wake: Wake) -> io::Result<AfterPass> {
        let next = lane.pass(wake, self.orders.so_far());
        self.fulfil(lane.requests());
        next
    }
}
