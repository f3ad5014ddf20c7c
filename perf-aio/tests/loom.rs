//! Every interleaving of the code that lends the pool's buffers.
#![allow(dead_code)]

#[path = "../src/pool/stock.rs"]
mod stock;

mod sync {
    pub(crate) use loom::sync::{Arc, Condvar, Mutex, MutexGuard};
}

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::cell::UnsafeCell;
use loom::thread;
use stock::Stock;

/// Not loom's atomics: counting must add no synchronisation to the model.
#[derive(Default)]
struct Census {
    made: AtomicUsize,
    freed: AtomicUsize,
}

struct Buffer {
    /// loom fails the model if two accesses to this are not ordered.
    bytes: UnsafeCell<()>,
    census: Arc<Census>,
}

impl Buffer {
    fn fill(&self) {
        self.bytes.with_mut(|_| ());
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.fill();
        self.census.freed.fetch_add(1, Relaxed);
    }
}

#[derive(Clone)]
struct Pool {
    stock: Arc<Stock<Buffer>>,
    census: Arc<Census>,
}

impl Pool {
    fn new(cap: usize) -> Self {
        Self {
            stock: Arc::new(Stock::new(cap)),
            census: Arc::default(),
        }
    }

    fn make(&self) -> io::Result<Buffer> {
        self.census.made.fetch_add(1, Relaxed);
        Ok(Buffer {
            bytes: UnsafeCell::new(()),
            census: Arc::clone(&self.census),
        })
    }

    fn take(&self) -> stock::Loan<Buffer> {
        self.stock.take(|| self.make()).unwrap()
    }

    fn try_take(&self) -> Option<stock::Loan<Buffer>> {
        self.stock.try_take(|| self.make())
    }

    fn spawn(&self, work: impl FnOnce(&Self) + 'static) -> thread::JoinHandle<()> {
        let pool = self.clone();
        thread::spawn(move || work(&pool))
    }

    /// Every buffer is back exactly once: the pool lends `cap` of them, no more and no fewer.
    fn assert_whole(&self, cap: usize) {
        assert_eq!(self.stock.on_loan(), 0);
        let loans: Vec<_> = std::iter::from_fn(|| self.try_take())
            .take(cap + 1)
            .collect();
        assert_eq!((loans.len(), self.stock.made()), (cap, cap));
        assert_eq!(
            (
                self.census.made.load(Relaxed),
                self.census.freed.load(Relaxed)
            ),
            (cap, 0)
        );
    }
}

#[test]
fn racing_takers_respect_the_cap_and_return_each_buffer_once() {
    loom::model(|| {
        let pool = Pool::new(2);
        let held = pool.take();
        let other = pool.spawn(|pool| pool.try_take().iter().for_each(|buffer| buffer.fill()));
        pool.try_take().iter().for_each(|buffer| buffer.fill());
        drop(held);
        other.join().unwrap();
        pool.assert_whole(2);
    });
}

#[test]
fn every_waiter_is_woken() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let pool = Pool::new(1);
        let held = pool.take();
        let waiters = [(); 2].map(|()| pool.spawn(|pool| pool.take().fill()));
        held.fill();
        drop(held);
        waiters
            .into_iter()
            .for_each(|waiter| waiter.join().unwrap());
        pool.assert_whole(1);
    });
}

#[test]
fn a_failed_allocation_passes_its_place_to_a_waiter() {
    loom::model(|| {
        let pool = Pool::new(1);
        let waiter = pool.spawn(|pool| pool.take().fill());
        drop(
            pool.stock
                .try_take(|| Err(io::ErrorKind::OutOfMemory.into())),
        );
        waiter.join().unwrap();
        pool.assert_whole(1);
    });
}

#[test]
fn a_buffer_in_flight_outlives_its_pool() {
    loom::model(|| {
        let pool = Pool::new(2);
        let census = Arc::clone(&pool.census);
        let (in_flight, idle) = (pool.take(), pool.take());
        let writer = thread::spawn(move || in_flight.fill());
        drop((idle, pool));
        writer.join().unwrap();
        assert_eq!(census.freed.load(Relaxed), 2);
    });
}

#[test]
fn a_cap_that_moves_loses_no_waiter_and_frees_the_excess() {
    loom::model(|| {
        let pool = Pool::new(2);
        let held = [pool.take(), pool.take()];
        let waiter = pool.spawn(|pool| pool.take().fill());
        pool.stock.set_cap(1);
        drop(held);
        waiter.join().unwrap();
        assert_eq!((pool.stock.made(), pool.census.freed.load(Relaxed)), (1, 1));
    });
}
