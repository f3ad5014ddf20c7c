//! The thread that fills batches.

use std::fs::File;
use std::io::{self, Read};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::ClockId;

use super::{Bench, HEADER_LEN, about, cpu_time};
use crate::{Batch, Pool};

pub(super) struct Produced {
    pub(super) sent: u64,
    pub(super) lost: u64,
    /// Not the writer's doing, so left out of its figure.
    pub(super) cpu: Duration,
}

/// The bytes on offer, a chunk at a time.
struct Supply {
    recording: Option<File>,
    made_up_left: u64,
    chunk: Vec<u8>,
    chunk_len: usize,
}

impl Supply {
    fn open(bench: &Bench) -> io::Result<Self> {
        let recording = bench
            .recording
            .as_ref()
            .map(|path| File::open(path).map_err(about(path)));
        let chunk_len = bench.batch_len - (bench.batch_len / 2).min(24);
        Ok(Self {
            recording: recording.transpose()?,
            made_up_left: bench.bytes,
            chunk: b"made-up bytes".repeat(chunk_len / 13 + 1),
            chunk_len,
        })
    }

    /// Empty at the end.
    fn next(&mut self) -> io::Result<&[u8]> {
        if let Some(file) = &self.recording {
            self.chunk.clear();
            file.take(self.chunk_len as u64)
                .read_to_end(&mut self.chunk)?;
            return Ok(&self.chunk);
        }
        let len = self.made_up_left.min(self.chunk_len as u64);
        self.made_up_left -= len;
        Ok(&self.chunk[..len as usize])
    }
}

pub(super) fn produce(bench: &Bench, batches: Sender<Batch>) -> io::Result<Produced> {
    let pool = Pool::new(bench.batch_len, bench.pool_bytes);
    let mut source = Supply::open(bench)?;
    let (started, mut sent, mut lost) = (Instant::now(), 0, 0);
    while let chunk @ [_, ..] = source.next()? {
        let len = chunk.len() as u64;
        let batch = match bench.rate {
            Some(rate) => {
                let due = Duration::from_secs_f64((sent + lost + len) as f64 / rate as f64);
                thread::sleep(due.saturating_sub(started.elapsed()));
                pool.try_take()
            }
            None => Some(pool.take()?),
        };
        let Some(mut batch) = batch else {
            lost += len;
            continue;
        };
        batch.align_for(HEADER_LEN + sent);
        batch.extend_from_slice(chunk);
        if batches.send(batch).is_err() {
            // The writer failed, and its error is the one to report.
            break;
        }
        sent += len;
    }
    Ok(Produced {
        sent,
        lost,
        cpu: cpu_time(ClockId::ThreadCPUTime),
    })
}
