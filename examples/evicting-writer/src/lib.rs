//! A writer that goes through the page cache, but asks the kernel not to keep the pages.

use perf_aio::{AsyncWriter, Batch, Destination};
use rustix::fs::{Advice, fadvise};
use rustix::io::{Errno, pwrite, retry_on_intr};
use std::fs::File;
use std::io;

/// Dirty pages cannot be dropped, only sent on their way, so the advice reaches this far back.
const REACH: u64 = 64 << 20;

struct Evicting {
    file: File,
    written: u64,
    failure: Option<Errno>,
}

/// Opens the writer. The conformance suite, the benchmark and the recorder all take this function.
pub fn open(destination: Destination) -> io::Result<Box<dyn AsyncWriter>> {
    if !destination.file().metadata()?.is_file() {
        return Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "this writer needs a regular file",
        ));
    }
    let written = destination.offset();
    Ok(Box::new(Evicting {
        file: destination.into_file(),
        written,
        failure: None,
    }))
}

impl AsyncWriter for Evicting {
    fn submit(&mut self, batch: Batch) -> io::Result<()> {
        let mut rest = &batch[..];
        while !rest.is_empty() && self.failure.is_none() {
            match retry_on_intr(|| pwrite(&self.file, rest, self.written)) {
                Ok(0) => self.failure = Some(Errno::IO),
                Ok(len) => (rest, self.written) = (&rest[len..], self.written + len as u64),
                Err(errno) => self.failure = Some(errno),
            }
        }
        // It is only advice.
        let _ = fadvise(
            &self.file,
            self.written.saturating_sub(REACH),
            None,
            Advice::DontNeed,
        );
        self.flush()
    }

    /// Nothing is ever in flight, so this only repeats a failure.
    fn flush(&mut self) -> io::Result<()> {
        self.failure.map_or(Ok(()), |errno| Err(errno.into()))
    }

    fn written(&self) -> u64 {
        self.written
    }
}
