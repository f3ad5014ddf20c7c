//! What all built-in writers share: errors stick, and nothing happens after the finish.

use std::fs::File;
use std::io;

use super::writeback;
use crate::{AsyncWriter, Batch};

/// A way of writing. After an error, only `written` and `trim` are called.
pub(crate) trait Method: Send + 'static {
    /// Takes a batch that is not empty. On failure, leaves nothing in flight.
    fn append(&mut self, batch: Batch) -> io::Result<()>;

    /// Writes what is held back, and leaves nothing in flight.
    fn drain(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn written(&self) -> u64;

    fn file(&self) -> &File;

    /// Cuts the file at `written`.
    fn trim(&mut self) -> io::Result<()>;
}

pub(crate) fn boxed(method: impl Method) -> Box<dyn AsyncWriter> {
    Box::new(Sticky {
        method,
        failure: None,
        finished: false,
    })
}

struct Sticky<M: Method> {
    method: M,
    failure: Option<io::Error>,
    finished: bool,
}

impl<M: Method> Sticky<M> {
    fn attempt(&mut self, step: impl FnOnce(&mut M) -> io::Result<()>) -> io::Result<()> {
        if self.failure.is_none() && !self.finished {
            self.failure = step(&mut self.method).err();
        }
        self.failure
            .as_ref()
            .map_or(Ok(()), |error| Err(duplicate(error)))
    }
}

impl<M: Method> AsyncWriter for Sticky<M> {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        if self.finished && self.failure.is_none() {
            return Err(io::Error::other(
                "a batch was submitted after the writer had finished",
            ));
        }
        self.attempt(|method| {
            if batch.is_empty() {
                Ok(())
            } else {
                method.append(batch)
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|method| {
            method
                .drain()
                .and_then(|()| writeback::check(method.file()))
        })
    }

    fn written(&self) -> u64 {
        self.method.written()
    }

    fn finish(&mut self) -> io::Result<()> {
        let flushed = self.flush();
        if self.finished {
            return flushed;
        }
        let trimmed = self.method.trim();
        let outcome = self.attempt(|_| trimmed);
        self.finished = true;
        outcome
    }
}

impl<M: Method> Drop for Sticky<M> {
    fn drop(&mut self) {
        // Whoever wants to hear of an error calls `finish` first.
        let _ = self.finish();
    }
}

fn duplicate(error: &io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(errno) => io::Error::from_raw_os_error(errno),
        None => io::Error::new(error.kind(), error.to_string()),
    }
}
