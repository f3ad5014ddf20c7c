//! The events and terms that have the same name on every machine.

use perf_data::Attr;

use crate::text::{fold, hex};

/// The terms that any event takes.
pub(super) const COMMON_TERMS: [&str; 21] = [
    "period",
    "freq",
    "name",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "branch_type",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "cpu",
    "ratio-to-prev",
    "legacy-hardware-config",
    "legacy-cache-config",
    "config",
    "config1",
    "config2",
    "config3",
    "config4",
];

/// Names by config; the first is the usual one.
pub(crate) const HARDWARE: [&[&str]; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

pub(crate) const SOFTWARE: [&[&str]; 12] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

pub(crate) const CPU_CLOCK: u64 = 0;
pub(crate) const TASK_CLOCK: u64 = 1;
pub(crate) const CONTEXT_SWITCHES: u64 = 3;
pub(crate) const DUMMY: u64 = 9;

const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "l1-data"],
    &["L1-icache", "l1-i", "l1i", "l1-instruction"],
    &["LLC", "l2"],
    &["dTLB", "d-tlb", "data-tlb"],
    &["iTLB", "i-tlb", "instruction-tlb"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: [&[&str]; 3] = [
    &["loads", "load", "read"],
    &["stores", "store", "write"],
    &[
        "prefetches",
        "prefetch",
        "speculative-read",
        "speculative-load",
    ],
];
const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// The attr of a hardware, software, cache or raw (`r1a8`) event.
pub(crate) fn generic(name: &str) -> Option<Attr> {
    let name = fold(name);
    let among = |table: &[&[&str]]| {
        (0..)
            .zip(table)
            .find(|(_, names)| names.contains(&&*name))
            .map(|(config, _)| config)
    };
    let of_kind = |kind| move |config| Attr::new(kind, config);
    (among(&HARDWARE).map(of_kind(Attr::TYPE_HARDWARE)))
        .or_else(|| among(&SOFTWARE).map(of_kind(Attr::TYPE_SOFTWARE)))
        .or_else(|| cache(&name).map(of_kind(Attr::TYPE_HW_CACHE)))
        .or_else(|| raw(&name).map(of_kind(Attr::TYPE_RAW)))
}

/// Whether the kernel has a hardware or cache event of this number.
pub(super) fn is_generic(kind: u32, config: u64) -> bool {
    let below = |number: u64, table: &[&[&str]]| number < table.len() as u64;
    match kind {
        Attr::TYPE_HARDWARE => below(config, &HARDWARE),
        _ => {
            below(config & 0xff, &CACHES)
                && below(config >> 8 & 0xff, &OPERATIONS)
                && below(config >> 16, &RESULTS)
        }
    }
}

fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    hex(digits.strip_prefix("0x").unwrap_or(digits))
}

/// Reads a cache, then optionally an operation and a result in either order.
fn cache(name: &str) -> Option<u64> {
    let mut rest = name;
    let cache = take(&mut rest, &CACHES)?;
    let early_result = take(&mut rest, &RESULTS);
    let operation = take(&mut rest, &OPERATIONS).unwrap_or(0);
    let result = early_result.or_else(|| take(&mut rest, &RESULTS));
    (rest.is_empty() && exists(cache, operation))
        .then(|| cache | operation << 8 | result.unwrap_or(0) << 16)
}

/// Takes one of a table's words off the front, and gives its row.
fn take(rest: &mut &str, table: &[&[&str]]) -> Option<u64> {
    for (row, words) in (0..).zip(table) {
        for word in *words {
            match rest.strip_prefix(&fold(word)) {
                Some(after) if after.is_empty() || after.starts_with('-') => {
                    *rest = after.strip_prefix('-').unwrap_or(after);
                    return Some(row);
                }
                _ => {}
            }
        }
    }
    None
}

/// Nothing stores to the instruction cache; its TLB and the branch predictor are only read.
fn exists(cache: u64, operation: u64) -> bool {
    !matches!((cache, operation), (1, 1) | (4 | 5, 1 | 2))
}

/// The usual name of every cache event.
pub(crate) fn cache_events() -> Vec<String> {
    let mut names = Vec::new();
    for (cache, cache_names) in (0..).zip(CACHES) {
        for (_, words) in (0..).zip(OPERATIONS).filter(|(op, _)| exists(cache, *op)) {
            names.push(format!("{}-{}", cache_names[0], words[0]));
            names.push(format!("{}-{}-misses", cache_names[0], words[1]));
        }
    }
    names
}

/// Every spelling of the hardware and software events, and the usual one of the cache events.
pub(crate) fn all() -> Vec<String> {
    let named = HARDWARE.iter().chain(&SOFTWARE).copied().flatten();
    named
        .map(|&name| name.into())
        .chain(cache_events())
        .collect()
}

/// What Arm's PMUs call a generic event in sysfs, the better name first.
pub(super) fn on_arm(attr: &Attr) -> &'static [&'static str] {
    // A cache event's config is its cache, its operation times 256, and 65,536 for a miss.
    match (attr.kind, attr.config) {
        (Attr::TYPE_HARDWARE, 0) => &["cpu_cycles"],
        (Attr::TYPE_HARDWARE, 1) => &["inst_retired"],
        (Attr::TYPE_HARDWARE, 2) | (Attr::TYPE_HW_CACHE, 0) => &["l1d_cache"],
        (Attr::TYPE_HARDWARE, 3) | (Attr::TYPE_HW_CACHE, 0x1_0000) => &["l1d_cache_refill"],
        (Attr::TYPE_HARDWARE, 4) => &["br_retired", "pc_write_retired"],
        (Attr::TYPE_HARDWARE, 5) | (Attr::TYPE_HW_CACHE, 0x1_0005) => &["br_mis_pred"],
        (Attr::TYPE_HARDWARE, 6) => &["bus_cycles"],
        (Attr::TYPE_HARDWARE, 7) => &["stall_frontend"],
        (Attr::TYPE_HARDWARE, 8) => &["stall_backend"],
        (Attr::TYPE_HW_CACHE, 1) => &["l1i_cache"],
        (Attr::TYPE_HW_CACHE, 0x1_0001) => &["l1i_cache_refill"],
        (Attr::TYPE_HW_CACHE, 2) => &["ll_cache_rd"],
        (Attr::TYPE_HW_CACHE, 0x1_0002) => &["ll_cache_miss_rd"],
        (Attr::TYPE_HW_CACHE, 3) => &["l1d_tlb"],
        (Attr::TYPE_HW_CACHE, 0x1_0003) => &["l1d_tlb_refill"],
        (Attr::TYPE_HW_CACHE, 4) => &["l1i_tlb"],
        (Attr::TYPE_HW_CACHE, 0x1_0004) => &["l1i_tlb_refill"],
        (Attr::TYPE_HW_CACHE, 5) => &["br_pred"],
        _ => &[],
    }
}
