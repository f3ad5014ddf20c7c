//! The chunks that wait for the output, which can be taken back when memory runs short, even while
//! the output is stuck in a write.

use crate::handover::chunk::Chunk;
use crate::handover::handle::Gauges;
use crate::handover::time::Moment;
use perf_data::Layouts;
use perf_data::record::{Kind, records};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Records that we dropped ourselves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dropped {
    /// By event. Empty if there were none.
    pub(crate) samples: Vec<u64>,
    pub(crate) side_band: u64,
    /// The time on the events' clock from which records may be missing, also for a full ring.
    pub(crate) since: Option<u64>,
}

impl Dropped {
    pub(crate) fn count_samples(&mut self, event: usize, count: u64) {
        self.samples.resize(self.samples.len().max(event + 1), 0);
        self.samples[event] += count;
    }

    pub(crate) fn note_gap(&mut self, since: Option<u64>) {
        self.since = self.since.into_iter().chain(since).min();
    }

    /// Counts all of `bytes`, and returns how many samples they hold.
    pub(crate) fn count_records(&mut self, layouts: &Layouts, bytes: &[u8]) -> u64 {
        let mut samples = 0;
        for record in records(bytes) {
            self.note_gap(layouts.time(record));
            if record.kind() == Kind::SAMPLE {
                self.count_samples(layouts.event_of(record).unwrap_or(0), 1);
                samples += 1;
            } else {
                self.side_band += 1;
            }
        }
        samples
    }

    fn add(&mut self, other: &Self) {
        for (event, &count) in other.samples.iter().enumerate() {
            self.count_samples(event, count);
        }
        self.side_band += other.side_band;
        self.note_gap(other.since);
    }
}

#[derive(Default)]
struct Contents {
    chunks: Vec<Chunk>,
    dropped: Dropped,
}

/// The chunks of one delivery, until the output claims them.
#[derive(Default)]
pub(crate) struct Parked(Option<Arc<Mutex<Contents>>>);

impl Parked {
    /// Whether there never were any.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The chunks that are left. What was taken back is added to `dropped`.
    pub(crate) fn claim(&mut self, dropped: &mut Dropped) -> Vec<Chunk> {
        let contents = self
            .0
            .take()
            .map(|shared| std::mem::take(&mut *lock(&shared)));
        let contents = contents.unwrap_or_default();
        dropped.add(&contents.dropped);
        contents.chunks
    }
}

pub(crate) struct Backlog {
    /// Oldest first.
    parked: Mutex<VecDeque<Weak<Mutex<Contents>>>>,
    side_band_bytes: AtomicUsize,
    gauges: Arc<Gauges>,
}

impl Backlog {
    pub(crate) fn new(gauges: Arc<Gauges>) -> Self {
        Self {
            parked: Mutex::default(),
            side_band_bytes: AtomicUsize::new(0),
            gauges,
        }
    }

    /// The memory that delivered side band takes until the output has it.
    pub(crate) fn side_band_bytes(&self) -> usize {
        self.side_band_bytes.load(Relaxed)
    }

    pub(crate) fn side_band_came(&self, len: usize) {
        self.side_band_bytes.fetch_add(len, Relaxed);
    }

    pub(crate) fn side_band_left(&self, len: usize) {
        self.side_band_bytes.fetch_sub(len, Relaxed);
    }

    pub(crate) fn chunk_left(&self, chunk: &Chunk) {
        self.gauges
            .backlog_bytes
            .fetch_sub(chunk.delivered_len as u64, Relaxed);
    }

    pub(crate) fn park(&self, mut chunks: Vec<Chunk>, sealed: Moment) -> Parked {
        if chunks.is_empty() {
            return Parked(None);
        }
        for chunk in &mut chunks {
            (chunk.sealed, chunk.delivered_len) = (sealed, chunk.batch.len());
        }
        self.gauges.backlog_bytes.fetch_add(len(&chunks), Relaxed);
        let dropped = Dropped::default();
        let contents = Arc::new(Mutex::new(Contents { chunks, dropped }));
        let mut parked = lock(&self.parked);
        while parked
            .pop_front_if(|claimed| claimed.strong_count() == 0)
            .is_some()
        {}
        parked.push_back(Arc::downgrade(&contents));
        Parked(Some(contents))
    }

    /// Frees the chunks of one delivery, and returns how many samples that cost; or `None` if the
    /// output has claimed all.
    pub(crate) fn drop_newest(&self, layouts: &Layouts) -> Option<u64> {
        let newest =
            std::iter::from_fn(|| lock(&self.parked).pop_back()).find_map(|weak| weak.upgrade())?;
        let Contents { chunks, dropped } = &mut *lock(&newest);
        self.gauges.backlog_bytes.fetch_sub(len(chunks), Relaxed);
        let counts = chunks
            .drain(..)
            .map(|chunk| dropped.count_records(layouts, &chunk.batch));
        Some(counts.sum())
    }
}

fn len(chunks: &[Chunk]) -> u64 {
    chunks.iter().map(|chunk| chunk.batch.len() as u64).sum()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
