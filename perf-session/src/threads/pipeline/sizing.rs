//! The sizes and counts that a pipeline is built with, and the warnings that they call for.

use crate::config::Config;
use crate::handover::ring::Ring;
use crate::stages::output::Overwriting;
use perf_data::{Attr, AttrFlags, Event};
use perf_evsel::Role;
use rustix::process::{Resource, getrlimit, setrlimit};

/// Twice the largest record.
const SMALLEST_BATCH: usize = 128 << 10;
const LARGEST_BATCH: usize = 1 << 20;

/// How many workers a few lanes may have.
const MOST_WORKERS: usize = 8;

/// A stream's file is open twice, once more for direct writes, and may have an io_uring.
const DESCRIPTORS_FOR_A_STREAM: usize = 4;

pub(super) fn overwriting(rings: &[Ring], events: &[Event]) -> Overwriting {
    const DUMMY: (u32, u64) = (Attr::TYPE_SOFTWARE, 9);
    let samples_forward =
        |attr: &Attr| !attr.has(AttrFlags::WRITE_BACKWARD) && (attr.kind, attr.config) != DUMMY;
    if !rings.iter().any(|ring| ring.role == Role::Overwrite) {
        Overwriting::None
    } else if events.iter().any(|event| samples_forward(&event.attr)) {
        Overwriting::Some
    } else {
        Overwriting::All
    }
}

pub(super) fn snapshot_exceeds_buffer(
    rings: &[Ring],
    config: &Config,
    affordable: usize,
) -> Option<String> {
    let overwritten = rings.iter().filter(|ring| ring.role == Role::Overwrite);
    let bytes: usize = overwritten.map(|ring| ring.bytes).sum();
    (bytes > affordable).then(|| {
        let (what, cure) = match affordable < config.buffer_bytes {
            true => ("the memory that can be spared", "a smaller -m".into()),
            false => (
                "the buffer",
                format!("--buffer-size {}M", bytes.div_ceil(1 << 20)),
            ),
        };
        format!(
            "the overwrite rings hold more than {what}, so a snapshot may lose samples; try {cure}"
        )
    })
}

pub(super) fn fewer_lanes(lanes: usize, wanted: usize) -> Option<String> {
    let plural = if lanes == 1 { "" } else { "s" };
    (lanes < wanted).then(|| {
        format!("using {lanes} draining thread{plural} instead of {wanted}, to stay under the cgroup's pids.max")
    })
}

pub(super) fn limit_prevents_rotation(config: &Config, batch_len: usize) -> Option<String> {
    let largest_file = config.rotation?.bytes?.saturating_add(batch_len as u64);
    (config.max_bytes? < largest_file).then(|| {
        let size = largest_file.div_ceil(1 << 10);
        format!(
            "a file can reach {size}K before it is rotated, so --max-size may end the recording first; to bound the disk, use --switch-max-files"
        )
    })
}

/// Large batches make cheap writes; but each stream needs a few under the cap, and a file passes
/// its rotation size by up to one.
pub(super) fn batch_len(config: &Config, buffer_bytes: usize, streams: usize) -> usize {
    let rotation = config
        .rotation
        .and_then(|rotation| rotation.bytes)
        .map_or(usize::MAX, |bytes| (bytes / 4) as usize);
    let wanted = (buffer_bytes / (4 * streams.max(2))).min(rotation);
    1 << wanted.clamp(SMALLEST_BATCH, LARGEST_BATCH).ilog2()
}

pub(super) fn most_workers(lanes: usize) -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    lanes.max(MOST_WORKERS).min(cpus)
}

/// Raises the soft limit on open files by what many lanes and streams take. The events have seen
/// to their own, and to a few more.
pub(crate) fn make_room_for_descriptors(lanes: usize, streams: usize) {
    let needed = (lanes + DESCRIPTORS_FOR_A_STREAM * streams) as u64;
    let mut limit = getrlimit(Resource::Nofile);
    if let Some(soft) = limit.current.filter(|_| needed > 16) {
        limit.current = Some(
            soft.saturating_add(needed)
                .min(limit.maximum.unwrap_or(u64::MAX)),
        );
        // If that is not enough, opening a file will say so.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
