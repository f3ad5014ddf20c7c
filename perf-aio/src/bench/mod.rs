//! Measures a writer beside the built-in ones.
//!
//! ```
//! use perf_aio::{WriterKind, bench::Bench};
//!
//! let table = Bench::new()
//!     .bytes(4 << 20)
//!     .compare("mine", |destination| Ok(WriterKind::Write.open(destination)?.writer))?;
//! println!("{table}");
//! # Ok::<(), std::io::Error>(())
//! ```

mod producer;
mod table;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub use table::{Measurement, Table};

use crate::{AsyncWriter, Batch, Destination, WriterKind};

/// Like a real header, not a whole block.
const HEADER_LEN: u64 = 1000;

/// A load to put on writers: one thread fills batches, and the caller's submits them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bench {
    directory: PathBuf,
    bytes: u64,
    batch_len: usize,
    pool_bytes: usize,
    recording: Option<PathBuf>,
    rate: Option<u64>,
}

impl Default for Bench {
    fn default() -> Self {
        Self {
            directory: ".".into(),
            bytes: 256 << 20,
            batch_len: 1 << 20,
            pool_bytes: 64 << 20,
            recording: None,
            rate: None,
        }
    }
}

impl Bench {
    /// 256 MiB at full speed, in 1 MiB batches from a 64 MiB pool, to the current directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to make the scratch file, which has no name and vanishes after each run.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            ..self
        }
    }

    /// How many made-up bytes to offer.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// The length of a batch. Each is filled to a few bytes less, as whole records would.
    pub fn batch_len(self, batch_len: usize) -> Self {
        Self {
            batch_len: batch_len.max(1),
            ..self
        }
    }

    /// The pool's cap, which decides how long a stall a paced run rides out.
    pub fn pool_bytes(self, pool_bytes: usize) -> Self {
        Self { pool_bytes, ..self }
    }

    /// Offers the whole of this file in place of made-up bytes.
    pub fn replay(self, recording: impl Into<PathBuf>) -> Self {
        Self {
            recording: Some(recording.into()),
            ..self
        }
    }

    /// Offers bytes at this pace, like a source that cannot wait: what finds no batch is lost.
    pub fn rate(self, bytes_per_second: u64) -> Self {
        Self {
            rate: Some(bytes_per_second.max(1)),
            ..self
        }
    }

    /// Measures one run of the writer that `open` makes, from opening to `finish`.
    ///
    /// # Errors
    /// If reading or writing fails, or the file does not end up as long as what was submitted.
    pub fn measure(
        &self,
        name: &str,
        open: impl Fn(Destination) -> io::Result<Box<dyn AsyncWriter>>,
    ) -> io::Result<Measurement> {
        self.run(|destination| Ok((name.to_owned(), open(destination)?)))
    }

    /// Measures one run of a built-in writer. The name tells if it fell back to another.
    pub fn measure_kind(&self, kind: WriterKind) -> io::Result<Measurement> {
        self.run(|destination| {
            let opened = kind.open(destination)?;
            let name = match opened.fallback {
                Some(_) => format!("{kind} (as {})", opened.kind),
                None => kind.to_string(),
            };
            Ok((name, opened.writer))
        })
    }

    /// Measures each built-in writer once.
    pub fn built_in(&self) -> io::Result<Table> {
        WriterKind::ALL
            .iter()
            .map(|&kind| self.measure_kind(kind))
            .collect()
    }

    /// Measures each built-in writer once, and then yours.
    pub fn compare(
        &self,
        name: &str,
        open: impl Fn(Destination) -> io::Result<Box<dyn AsyncWriter>>,
    ) -> io::Result<Table> {
        let built_in = WriterKind::ALL.iter().map(|&kind| self.measure_kind(kind));
        built_in
            .chain(std::iter::once_with(|| self.measure(name, open)))
            .collect()
    }

    fn run(
        &self,
        open: impl FnOnce(Destination) -> io::Result<(String, Box<dyn AsyncWriter>)>,
    ) -> io::Result<Measurement> {
        let file = tempfile::tempfile_in(&self.directory).map_err(about(&self.directory))?;
        file.set_len(HEADER_LEN)?;
        let (started, cpu_before) = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
        let (name, writer) = open(Destination::new(file.try_clone()?, HEADER_LEN))?;
        let (sender, batches) = channel();
        let (slowest_submit, produced) = thread::scope(|scope| {
            let producer = scope.spawn(|| producer::produce(self, sender));
            (
                consume(writer, batches),
                producer.join().expect("the producer does not panic"),
            )
        });
        let (slowest_submit, produced) = (slowest_submit?, produced?);
        let elapsed = started.elapsed();
        let cpu = (cpu_time(ClockId::ProcessCPUTime) - cpu_before).saturating_sub(produced.cpu);
        let (len, expected) = (file.metadata()?.len(), HEADER_LEN + produced.sent);
        if len != expected {
            return Err(io::Error::other(format!(
                "{name} left {len} bytes, not {expected}"
            )));
        }
        let (bytes, lost_bytes) = (produced.sent, produced.lost);
        Ok(Measurement {
            name,
            bytes,
            lost_bytes,
            elapsed,
            cpu,
            slowest_submit,
        })
    }
}

/// Writes every batch, and returns the time of the slowest submit.
fn consume(mut writer: Box<dyn AsyncWriter>, batches: Receiver<Batch>) -> io::Result<Duration> {
    let mut slowest = Duration::ZERO;
    for batch in batches {
        let started = Instant::now();
        writer.submit(batch)?;
        slowest = slowest.max(started.elapsed());
    }
    writer.finish()?;
    Ok(slowest)
}

fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

fn about(path: &std::path::Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
