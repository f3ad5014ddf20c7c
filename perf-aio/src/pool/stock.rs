//! Lending a capped number of items among threads. loom checks this file as it is.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

use crate::sync::{Arc, Condvar, Mutex, MutexGuard};

/// Makes items on demand, up to a cap, and lends the most recently returned one first.
///
/// The lock is never held while an item is made, since that takes system calls.
pub(crate) struct Stock<T>(Arc<Shared<T>>);

struct Shared<T> {
    cap: usize,
    shelf: Mutex<Shelf<T>>,
    restocked: Condvar,
}

struct Shelf<T> {
    free: Vec<T>,
    /// Items that exist or are being made.
    made: usize,
    /// Counted so that a return makes no system call when nobody waits.
    waiters: usize,
}

impl<T> Stock<T> {
    pub(crate) fn new(cap: usize) -> Self {
        let shelf = Shelf {
            free: Vec::new(),
            made: 0,
            waiters: 0,
        };
        Self(Arc::new(Shared {
            cap,
            shelf: Mutex::new(shelf),
            restocked: Condvar::new(),
        }))
    }

    /// `None` at the cap, or if `make` fails.
    pub(crate) fn try_take(&self, make: impl FnOnce() -> io::Result<T>) -> Option<Loan<T>> {
        let shelf = self.0.lock();
        if self.is_exhausted(&shelf) {
            return None;
        }
        self.lend(shelf, make).ok()
    }

    /// Waits at the cap. Fails only if `make` does.
    pub(crate) fn take(&self, make: impl FnOnce() -> io::Result<T>) -> io::Result<Loan<T>> {
        let mut shelf = self.0.lock();
        while self.is_exhausted(&shelf) {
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

    fn is_exhausted(&self, shelf: &Shelf<T>) -> bool {
        shelf.free.is_empty() && shelf.made >= self.0.cap
    }

    fn lend(
        &self,
        mut shelf: MutexGuard<'_, Shelf<T>>,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Loan<T>> {
        let item = match shelf.free.pop() {
            Some(item) => item,
            None => {
                shelf.made += 1;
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
        self.lender
            .restock(|shelf| shelf.free.extend(self.item.take()));
    }
}
