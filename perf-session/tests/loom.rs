//! The shipped hand-off from the lanes to the output thread, in every interleaving.
#![allow(dead_code)]

#[path = "../src/handover/handoff.rs"]
mod handoff;
mod sync {
    pub(crate) use loom::sync::{Arc, Condvar, Mutex, MutexGuard};
}

use handoff::{Closed, Receiver};
use loom::thread;
use std::collections::VecDeque;
use std::sync::Arc;

fn receive_all<T>(receiver: &Receiver<T>) -> Vec<T> {
    let (mut inbox, mut all) = (VecDeque::new(), Vec::new());
    let mut more = true;
    while more {
        more = receiver.receive(&mut inbox, 1, None);
        for item in inbox.drain(..) {
            all.push(item);
            receiver.handled();
        }
    }
    all
}

#[test]
fn what_is_queued_at_shutdown_arrives_once_and_in_each_lanes_order() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        let (senders, receiver) = handoff::channel(2);
        for (lane, sender) in senders.into_iter().enumerate() {
            thread::spawn(move || (0..2).for_each(|item| sender.send((lane, item)).unwrap()));
        }
        let mut all = receive_all(&receiver);
        all.sort_by_key(|(lane, _)| *lane);
        assert_eq!(all, [(0, 0), (0, 1), (1, 0), (1, 1)]);
    });
}

/// At shutdown with every batch queued, the lane's last pass waits for the output.
#[test]
fn a_lane_that_waits_on_a_full_queue_goes_on_once_it_is_written() {
    loom::model(|| {
        let (mut senders, receiver) = handoff::channel(1);
        let sender = senders.remove(0);
        thread::spawn(move || {
            sender.send(1).unwrap();
            sender.wait_until_handled().unwrap();
            assert_eq!(sender.backlog(), 0);
            sender.send(2).unwrap();
        });
        assert_eq!(receive_all(&receiver), [1, 2]);
    });
}

#[test]
fn a_write_error_wakes_a_waiting_lane_and_frees_its_batches() {
    loom::model(|| {
        let (mut senders, receiver) = handoff::channel(1);
        let (sender, batch) = (senders.remove(0), Arc::new(()));
        let batches = [batch.clone(), batch.clone()];
        let lane = thread::spawn(move || {
            let sent = batches.into_iter().try_for_each(|batch| sender.send(batch));
            assert_eq!(sent.and_then(|()| sender.wait_until_handled()), Err(Closed));
            sender
        });
        receiver.receive(&mut VecDeque::new(), 1, None);
        drop(receiver);
        let _sender_outlives_the_receiver = lane.join().unwrap();
        assert_eq!(Arc::strong_count(&batch), 1);
    });
}

/// A worker's result comes another way than a delivery, and also after the lanes are gone.
#[test]
fn a_receiver_that_is_roused_never_sleeps_through_it() {
    loom::model(|| {
        let (senders, receiver) = handoff::channel::<()>(1);
        let (rouser, is_done) = (receiver.rouser(), Arc::new(loom::sync::Mutex::new(false)));
        let result = is_done.clone();
        thread::spawn(move || drop(senders));
        thread::spawn(move || {
            *result.lock().unwrap() = true;
            rouser.rouse();
        });
        let mut more = true;
        while more || !*is_done.lock().unwrap() {
            more = receiver.receive(&mut VecDeque::new(), 2, None);
        }
    });
}
