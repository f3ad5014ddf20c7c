//! The queue from the lanes to the sequencer.
//!
//! It has no limit of its own: the pool bounds what can be in it. It uses a plain lock because a
//! real-time lane must never spin on a thread that it has preempted.

use super::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::collections::VecDeque;
use std::sync::PoisonError;
use std::time::Duration;

struct State<T> {
    queue: VecDeque<T>,
    senders: usize,
    sent: u64,
    /// How many items the receiver has finished with, which is later than taking them.
    handled: u64,
    closed: bool,
    waiting_senders: usize,
    /// The receiver sleeps until this many are queued. With 0 it is awake, and needs no system call.
    wake_at: usize,
    /// It has been woken for something other than an item, and not yet noticed.
    is_roused: bool,
}

struct Channel<T> {
    state: Mutex<State<T>>,
    for_receiver: Condvar,
    for_senders: Condvar,
}

impl<T> Channel<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake_receiver(&self, mut state: MutexGuard<'_, State<T>>) {
        if std::mem::take(&mut state.wake_at) > 0 {
            drop(state);
            self.for_receiver.notify_one();
        }
    }
}

/// The receiver is gone, and nothing more will be written.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Closed;

pub(crate) struct Sender<T>(Arc<Channel<T>>);

/// Dropping it drops what is queued and wakes every sender.
pub(crate) struct Receiver<T>(Arc<Channel<T>>);

/// Ends the receiver's sleep, or its next one, for news that comes another way.
pub(crate) struct Rouser<T>(Arc<Channel<T>>);

impl<T> Rouser<T> {
    pub(crate) fn rouse(&self) {
        let mut state = self.0.lock();
        state.is_roused = true;
        self.0.wake_receiver(state);
    }
}

pub(crate) fn channel<T>(senders: usize) -> (Vec<Sender<T>>, Receiver<T>) {
    let state = State {
        queue: VecDeque::new(),
        senders,
        sent: 0,
        handled: 0,
        closed: false,
        waiting_senders: 0,
        wake_at: 0,
        is_roused: false,
    };
    let channel = Arc::new(Channel {
        state: Mutex::new(state),
        for_receiver: Condvar::new(),
        for_senders: Condvar::new(),
    });
    (
        (0..senders).map(|_| Sender(channel.clone())).collect(),
        Receiver(channel),
    )
}

impl<T> Sender<T> {
    /// Queues `item` without waiting.
    pub(crate) fn send(&self, item: T) -> Result<(), Closed> {
        let mut state = self.0.lock();
        if state.closed {
            return Err(Closed);
        }
        state.queue.push_back(item);
        state.sent += 1;
        if state.queue.len() >= state.wake_at {
            self.0.wake_receiver(state);
        }
        Ok(())
    }

    /// Waits until the receiver has handled all that was sent so far.
    pub(crate) fn wait_until_handled(&self) -> Result<(), Closed> {
        let state = self.0.lock();
        let sent = state.sent;
        // It may be waiting for more to gather.
        self.0.wake_receiver(state);
        let mut state = self.0.lock();
        state.waiting_senders += 1;
        while state.handled < sent && !state.closed {
            state = self
                .0
                .for_senders
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        }
        state.waiting_senders -= 1;
        if state.closed { Err(Closed) } else { Ok(()) }
    }

    /// How many items the receiver has yet to handle.
    pub(crate) fn backlog(&self) -> u64 {
        let state = self.0.lock();
        state.sent - state.handled
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.senders -= 1;
        if state.senders == 0 {
            state.is_roused = true;
            self.0.wake_receiver(state);
        }
    }
}

impl<T> Receiver<T> {
    pub(crate) fn rouser(&self) -> Rouser<T> {
        Rouser(self.0.clone())
    }

    /// Moves all that is queued to `inbox`. If that is less than `enough`, it first waits for
    /// `patience`, or without limit. Returns whether more can come.
    pub(crate) fn receive(
        &self,
        inbox: &mut VecDeque<T>,
        enough: usize,
        patience: Option<Duration>,
    ) -> bool {
        let mut state = self.0.lock();
        if state.queue.len() < enough && !state.is_roused {
            state.wake_at = enough;
            let wake = &self.0.for_receiver;
            state = match patience {
                None => wake.wait(state).unwrap_or_else(PoisonError::into_inner),
                Some(Duration::ZERO) => state,
                Some(limit) => {
                    wake.wait_timeout(state, limit)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
            };
        }
        // A mere look must not use up the news, since its caller may go to sleep next.
        state.is_roused &= enough == 0;
        state.wake_at = 0;
        inbox.append(&mut state.queue);
        state.senders > 0
    }

    /// Reports that one more item has been dealt with.
    pub(crate) fn handled(&self) {
        let mut state = self.0.lock();
        state.handled += 1;
        // Waking them all for each item would cost their number squared.
        if state.waiting_senders > 0 && state.handled == state.sent {
            self.0.for_senders.notify_all();
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.closed = true;
        let unwritten = std::mem::take(&mut state.queue);
        drop(state);
        drop(unwritten);
        self.0.for_senders.notify_all();
    }
}
