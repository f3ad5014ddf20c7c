//! A lane's thread: it sleeps after every pass.

use super::assign::Assignment;
use super::priority::{Priority, Urgency};
use super::wait::Waiter;
use crate::durations::SHORTEST_SLEEP;
use crate::error::Error;
use crate::handover::delivery::Delivery;
use crate::handover::handoff::Sender;
use crate::handover::message::Message;
use crate::stages::lane::{AfterPass, Lane, Settings, Wake};
use crate::system::affinity::Pinning;
use crate::system::panics;
use crate::threads::shared::Shared;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// What all lanes' threads have in common.
#[derive(Clone)]
pub(super) struct LanePlan {
    pub(super) shared: Arc<Shared>,
    pub(super) settings: Settings,
    pub(super) tick: Duration,
    pub(super) urgency: Arc<Urgency>,
    pub(super) realtime: Option<u8>,
}

/// Starts lane number `index`, and returns once it runs at its priority.
pub(super) fn spawn(
    plan: LanePlan,
    index: usize,
    assignment: Assignment,
    sender: Sender<Delivery>,
) -> Result<JoinHandle<()>, Error> {
    let (report, setup) = mpsc::channel();
    let body = move || {
        let (shared, Assignment { rings, cpus, .. }) = (plan.shared, assignment);
        if let Err(cause) = Pinning::default().move_to(&cpus) {
            shared.handle.warn(format!(
                "cannot pin thread {index} to CPUs {cpus:?}: {cause}"
            ));
        }
        let priority = match Priority::raise(plan.realtime) {
            Ok(priority) => priority,
            Err(error) => return drop(report.send(error)),
        };
        let waiter = Waiter::new(rings.iter().map(|it| &it.ring), plan.tick);
        let mut lane = Lane::new(index, rings, plan.settings, shared.links(), sender);
        drop(report);
        let passes = || {
            run(&mut lane, index, waiter, priority, &plan.urgency, &shared)
                .map_err(Error::system("read a ring"))
        };
        if let Err(error) = panics::caught(passes) {
            shared.handle.tell(Message::Failed(error));
            lane.give_up();
        }
    };
    let thread = thread::Builder::new()
        .name(format!("lane-{index}"))
        .spawn(body)
        .map_err(Error::no_thread)?;
    setup.recv().map_or(Ok(thread), Err)
}

fn run(
    lane: &mut Lane,
    index: usize,
    mut waiter: Waiter,
    mut priority: Priority,
    urgency: &Urgency,
    shared: &Shared,
) -> io::Result<()> {
    let mut next = AfterPass::Wait;
    while next != AfterPass::Stop {
        if waiter.just_hung_up() {
            shared.handle.tell(Message::LaneHungUp);
        }
        let asleep = shared.now();
        let wake = match next {
            AfterPass::RetrySoon => Wake::default(),
            _ => waiter.wait(shared.orders.waker(index), shared.spotter.get())?,
        };
        let slept = shared.now() - asleep;
        next = shared.pass(lane, wake)?;
        priority.review();
        let pool = &shared.buffer.pool;
        urgency.review(pool.in_use() * pool.batch_len(), pool.cap_bytes());
        if matches!(next, AfterPass::Rest | AfterPass::RetrySoon) {
            thread::sleep(SHORTEST_SLEEP.saturating_sub(slept));
        }
    }
    Ok(())
}
