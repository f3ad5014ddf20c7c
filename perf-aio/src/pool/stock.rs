//! Lending a capped number of items among threads. loom checks this file as it is.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

use crate::sync::{Arc, Condvar, Mutex, MutexGuard};

/// Makes items on demand, up to a cap, and lends the most recently returned one first.
///
/// The lock is never held while an item is made or dropped, since that takes system calls.
pub(crate) struct Stock<T>(Arc<Shared<T>>);

struct Shared<T> {
    shelf: Mutex<Shelf<T>>,
    restocked: Condvar,
}

struct Shelf<T> {
    cap: usize,
    /// The most recently returned is last.
    free: Vec<T>,
    /// How many of `free` nobody has taken since the last `shed_idle`.
    idle: usize,
    most_made: usize,
    /// Items that exist or are being made.
    made: usize,
    /// Counted so that a return makes no system call when nobody waits.
    waiters: usize,
}

impl<T> Stock<T> {
    pub(crate) fn new(cap: usize) -> Self {
        let shelf = Shelf {
            cap,
            free: Vec::new(),
            idle: 0,
            most_made: 0,
            made: 0,
            waiters: 0,
        };
        Self(Arc::new(Shared {
            shelf: Mutex::new(shelf),
            restocked: Condvar::new(),
        }))
    }

    /// `None` at the cap, or if `make` fails.
    pub(crate) fn try_take(&self, make: impl FnOnce() -> io::Result<T>) -> Option<Loan<T>> {
        let shelf = self.0.lock();
        if shelf.is_exhausted() {
            return None;
        }
        self.lend(shelf, make).ok()
    }

    /// Waits at the cap. Fails only if `make` does.
    pub(crate) fn take(&self, make: impl FnOnce() -> io::Result<T>) -> io::Result<Loan<T>> {
        let mut shelf = self.0.lock();
        while shelf.is_exhausted() {
            shelf.waiters += 1;
            shelf = self
                .0
                .restocked
                .wait(shelf)
                .unwrap_or_else(PoisonError::into_inner);
            shelf.waiters -= 1;
        }
        self.lend(shelf, make)
    }

    pub(crate) fn made(&self) -> usize {
        self.0.lock().made
    }

    pub(crate) fn on_loan(&self) -> usize {
        let shelf = self.0.lock();
        shelf.made - shelf.free.len()
    }

    pub(crate) fn most_made(&self) -> usize {
        self.0.lock().most_made
    }

    pub(crate) fn cap(&self) -> usize {
        self.0.lock().cap
    }

    /// Items over the new cap are dropped: free ones now, and the others as they come back.
    pub(crate) fn set_cap(&self, cap: usize) {
        let mut shelf = self.0.lock();
        shelf.cap = cap;
        let excess = shelf.made.saturating_sub(cap);
        let unwanted = shelf.remove_oldest(excess);
        drop(shelf);
        drop(unwanted);
        self.0.restocked.notify_all();
    }

    /// Drops the items that nobody has taken since the last call, as long as `keep` remain.
    pub(crate) fn shed_idle(&self, keep: usize) {
        let mut shelf = self.0.lock();
        let excess = shelf.idle.min(shelf.made.saturating_sub(keep));
        let unwanted = shelf.remove_oldest(excess);
        shelf.idle = shelf.free.len();
        drop(shelf);
        drop(unwanted);
    }

    fn lend(
        &self,
        mut shelf: MutexGuard<'_, Shelf<T>>,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Loan<T>> {
        let item = match shelf.free.pop() {
            Some(item) => {
                shelf.idle = shelf.idle.min(shelf.free.len());
                item
            }
            None => {
                shelf.made += 1;
                shelf.most_made = shelf.most_made.max(shelf.made);
                drop(shelf);
                make().inspect_err(|_| self.0.restock(|shelf| shelf.made -= 1))?
            }
        };
        Ok(Loan {
            item: Some(item),
            lender: Arc::clone(&self.0),
        })
    }
}

impl<T> Shelf<T> {
    fn is_exhausted(&self) -> bool {
        self.free.is_empty() && self.made >= self.cap
    }

    /// The caller drops them once the lock is released.
    fn remove_oldest(&mut self, count: usize) -> Vec<T> {
        let count = count.min(self.free.len());
        self.made -= count;
        self.idle = self.idle.saturating_sub(count);
        self.free.drain(..count).collect()
    }
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, Shelf<T>> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies a change that lets one more taker succeed, and wakes one.
    fn restock(&self, change: impl FnOnce(&mut Shelf<T>)) {
        let mut shelf = self.lock();
        change(&mut shelf);
        let awaited = shelf.waiters > 0;
        drop(shelf);
        if awaited {
            self.restocked.notify_one();
        }
    }
}

/// An item that goes back to its stock when dropped, and keeps the stock alive until then.
pub(crate) struct Loan<T> {
    item: Option<T>,
    lender: Arc<Shared<T>>,
}

impl<T> Deref for Loan<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.item.as_ref().expect("only drop takes the item")
    }
}

impl<T> DerefMut for Loan<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.item.as_mut().expect("only drop takes the item")
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        self.lender.restock(|shelf| {
            if shelf.made > shelf.cap {
                shelf.made -= 1;
            } else {
                shelf.free.extend(self.item.take());
            }
        });
    }
}
