//! Keeps the pool within what can be spared, and gives memory back when the workload needs it.

use crate::Config;
use crate::durations::{IDLE_PERIOD, MEMORY_REVIEW};
use crate::handover::buffer::Buffer;
use crate::handover::context::Context;
use crate::limits::{MemoryGauge, MemoryLimit, Spare};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// However short memory is, we take this much for samples: less than perf needs to start.
const LEAST: usize = 4 << 20;
const PERFS_RING: usize = 512 << 10;
/// Left alone for whatever else we and the kernel allocate.
const RESERVE: u64 = 16 << 20;
/// We take at most one part in so many of what is free, so that a growing workload finds room
/// while we give way.
const SHARE: u64 = 3;
/// About the most bytes a second by which a workload grows.
const FASTEST_GROWTH: f64 = 16e9;

/// The most memory for samples, when `held` bytes are ours already.
pub(crate) fn affordable(config: &Config, spare: Option<&Spare>, held: usize) -> usize {
    share_of(spare, held).max(LEAST).min(config.buffer_bytes)
}

/// What one pass takes from the rings should fit the pool. But rings are charged to no cgroup, so
/// a tight one is no reason to make them smaller than perf's.
pub(crate) fn for_rings(config: &Config, spare: Option<&Spare>) -> usize {
    match affordable(config, spare, 0) {
        all if all == config.buffer_bytes => all,
        less => {
            let cpus = rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count());
            less.max(cpus as usize * PERFS_RING)
                .min(config.buffer_bytes)
        }
    }
}

fn share_of(spare: Option<&Spare>, held: usize) -> usize {
    spare.map_or(usize::MAX, |spare| {
        let share = (spare.bytes + held as u64).saturating_sub(RESERVE) / SHARE;
        usize::try_from(share).unwrap_or(usize::MAX)
    })
}

/// What the pool keeps in any case: a batch for each of `streams` to fill, and some to write.
pub(crate) fn floor(config: &Config, streams: usize, batch_len: usize) -> usize {
    (LEAST + streams * batch_len).min(config.buffer_bytes)
}

/// Watches the limits while the pool is above its floor.
pub(crate) struct Governor {
    gauge: MemoryGauge,
    wanted: usize,
    next_review: Duration,
    next_shrink: Duration,
    /// The limit that last kept the pool under `wanted`.
    pub(crate) limit: Option<MemoryLimit>,
}

impl Governor {
    pub(crate) fn new(gauge: MemoryGauge, config: &Config) -> Self {
        Self {
            gauge,
            wanted: config.buffer_bytes,
            next_review: Duration::ZERO,
            next_shrink: IDLE_PERIOD,
            limit: None,
        }
    }

    /// Does what is due, and returns the time until more is.
    pub(crate) fn run(&mut self, buffer: &Buffer, context: &Context) -> Duration {
        let now = context.now();
        if !buffer.memory.is_watched.load(Relaxed) {
            // A cap that is down at the floor lets no lane call us, but must rise again one day.
            if buffer.pool.cap_bytes() > buffer.memory.floor
                || !buffer.memory.is_short.load(Relaxed)
            {
                return Duration::MAX;
            }
            self.apply(self.gauge.spare(), buffer, context);
            return MEMORY_REVIEW.1;
        }
        if now >= self.next_shrink {
            self.next_shrink = now + IDLE_PERIOD;
            buffer.pool.shrink(buffer.memory.floor);
            if buffer.pool.held_bytes() <= buffer.memory.floor {
                // A lane calls us again when it needs more.
                buffer.memory.is_watched.store(false, Relaxed);
            }
        }
        if now >= self.next_review {
            let spare = self.gauge.spare();
            let seconds = spare
                .as_ref()
                .map_or(f64::MAX, |spare| spare.bytes as f64 / FASTEST_GROWTH);
            let period = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            self.next_review = now + period.clamp(MEMORY_REVIEW.0, MEMORY_REVIEW.1);
            self.apply(spare, buffer, context);
        }
        self.next_review.min(self.next_shrink) - now
    }

    pub(crate) fn apply(&mut self, spare: Option<Spare>, buffer: &Buffer, context: &Context) {
        let cap = share_of(spare.as_ref(), buffer.pool.held_bytes())
            .clamp(buffer.memory.floor, self.wanted);
        buffer.pool.set_cap(cap);
        buffer.memory.is_short.store(cap < self.wanted, Relaxed);
        if cap < self.wanted {
            self.limit = spare.map(|spare| spare.limit);
        }
        // The kernel's figures jitter, which is no reason to drop samples that we have.
        let tolerated = cap + cap / 8;
        while buffer.pool.held_bytes() > tolerated {
            let Some(samples) = buffer.backlog.drop_newest(&context.layouts) else {
                break;
            };
            context.gauges.lost.fetch_add(samples, Relaxed);
            context
                .gauges
                .causes
                .short_of_memory
                .fetch_add(samples, Relaxed);
        }
    }
}
