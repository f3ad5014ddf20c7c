//! Turns a panic into an error, so that the recording still ends with a valid file.

use crate::Error;
use perf_aio::{AsyncWriter, Batch};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`. After a panic, the caller may only wind up what `work` was using.
pub(crate) fn caught<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(Error::Panic(text.unwrap_or("no message").into()))
    })
}

/// A writer whose panic is a failed write, which the file is then mended from.
pub(crate) struct GuardedWriter {
    writer: Option<Box<dyn AsyncWriter>>,
    written: u64,
    panic: String,
}

impl GuardedWriter {
    pub(crate) fn new(writer: Box<dyn AsyncWriter>) -> Self {
        Self {
            written: writer.written(),
            writer: Some(writer),
            panic: String::new(),
        }
    }

    fn call(
        &mut self,
        step: impl FnOnce(&mut dyn AsyncWriter) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(writer) = &mut self.writer {
            match caught(|| Ok((step(writer), writer.written()))) {
                Ok((outcome, written)) => {
                    self.written = written;
                    return outcome;
                }
                Err(panic) => self.panic = panic.to_string(),
            }
            // It must be gone before the file is mended.
            let writer = self.writer.take();
            let _ = catch_unwind(AssertUnwindSafe(|| drop(writer)));
        }
        Err(io::Error::other(self.panic.clone()))
    }
}

impl AsyncWriter for GuardedWriter {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        self.call(|writer| writer.submit(batch))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.call(|writer| writer.flush())
    }

    fn written(&self) -> u64 {
        self.written
    }

    fn finish(&mut self) -> io::Result<()> {
        self.call(|writer| writer.finish())
    }
}
