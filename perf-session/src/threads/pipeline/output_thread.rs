//! The thread of the sequencer and the output: the only one that all lanes share.

use super::priority::{Urgency, thread_cpu_time};
use crate::durations::LONGEST_GATHERING;
use crate::error::Error;
use crate::handover::delivery::Delivery;
use crate::handover::handle::Handle;
use crate::handover::handoff::Receiver;
use crate::handover::message::Message;
use crate::summary::{Ending, Summary};
use crate::system::panics;
use crate::threads::relay::{Relay, Turn};
use crate::threads::shared::Shared;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// With this many lanes, deliveries gather for a moment: waking for each would cost the shared
/// thread more than dealing with it.
const MANY_LANES: usize = 4;

/// An output whose first segment is begun, under a temporary name.
pub(super) struct UnpublishedOutput {
    pub(super) relay: Relay,
    pub(super) receiver: Receiver<Delivery>,
    /// Whether deliveries must be dealt with as they come.
    pub(super) is_live: bool,
}

pub(super) type OutputThread = JoinHandle<Result<Summary, Error>>;

/// Starts the thread, which waits to be sent its output.
pub(super) fn spawn(
    shared: Arc<Shared>,
    urgency: Arc<Urgency>,
) -> Result<(mpsc::Sender<UnpublishedOutput>, OutputThread), Error> {
    let (go, output) = mpsc::channel();
    let guard = ExitGuard(shared.handle.clone());
    let body = move || {
        let _guard = guard;
        let write = || {
            Ok(output
                .recv()
                .map(|output| run(output, &shared))
                .unwrap_or_default())
        };
        urgency.during(|| panics::caught(write))
    };
    let thread = thread::Builder::new().name("output".into()).spawn(body);
    Ok((go, thread.map_err(Error::no_thread)?))
}

/// Tells the coordinator that the thread is gone, even if it panicked.
struct ExitGuard(Handle);

impl Drop for ExitGuard {
    fn drop(&mut self) {
        let nanoseconds = thread_cpu_time().as_nanos() as u64;
        self.0
            .gauges
            .output_cpu_nanoseconds
            .store(nanoseconds, Relaxed);
        self.0.tell(Message::OutputEnded);
    }
}

/// Writes until the lanes end or something fails, and finishes the last segment either way.
fn run(mut output: UnpublishedOutput, shared: &Shared) -> Summary {
    let ending = panics::caught(|| relay_deliveries(&mut output, shared));
    output.relay.end(ending)
}

fn relay_deliveries(output: &mut UnpublishedOutput, shared: &Shared) -> Result<Ending, Error> {
    let UnpublishedOutput {
        relay,
        receiver,
        is_live,
    } = output;
    let (mut inbox, mut is_busy) = (VecDeque::new(), false);
    loop {
        let mut deadline = match relay.turn()? {
            Turn::Moved => continue,
            Turn::FinishedDelivery => {
                receiver.handled();
                continue;
            }
            Turn::Idle(deadline) => deadline,
            Turn::Ended(ending) => return Ok(ending),
        };
        let mut has_lanes = true;
        if let Some(due) = relay.extra_pass_due() {
            // The names may be on their way already.
            has_lanes = receiver.receive(&mut inbox, 0, None);
            if inbox.is_empty() && due <= shared.now() {
                relay.order_extra_pass();
            }
            deadline = Some(deadline.unwrap_or(due).min(due));
        }
        if inbox.is_empty() && has_lanes {
            let mut patience = deadline.map(|at| at.saturating_sub(shared.now()));
            let mut enough = 1;
            if is_busy && !*is_live && shared.lanes >= MANY_LANES {
                // A delivery holds about a MiB, and a pass by all lanes brings one from each.
                let most = if relay.output.awaited_names().is_some() {
                    shared.lanes
                } else {
                    2 * shared.lanes
                };
                enough = (shared.buffer.pool.cap_bytes() >> 20)
                    .div_ceil(8)
                    .clamp(1, most);
                patience = Some(patience.unwrap_or(Duration::MAX).min(LONGEST_GATHERING));
            }
            has_lanes = receiver.receive(&mut inbox, enough, patience);
        }
        is_busy = !inbox.is_empty();
        inbox
            .drain(..)
            .for_each(|delivery| relay.sequencer.receive(delivery));
        if !has_lanes {
            relay.sequencer.lanes_are_gone();
        }
    }
}
