//! Proving that each numbered call is in a recording exactly once.

use std::collections::BTreeMap;

/// The tracepoint that sees the workload's numbered calls.
pub const NUMBERED_EVENT: &str = "syscalls:sys_enter_lseek";

/// The tracepoint that sees the workload's `getppid` calls.
pub const GETPPID_EVENT: &str = "syscalls:sys_enter_getppid";

/// The numbers of the numbered calls in `perf script` output, in its order. Other `lseek` calls are left out.
pub fn numbers(script: &str) -> Vec<u64> {
    script.lines().filter_map(number).collect()
}

fn number(line: &str) -> Option<u64> {
    let (_, after_fd) = line.split_once("fd: 0xffffffff")?;
    let (_, offset) = after_fd.split_once("offset: 0x")?;
    u64::from_str_radix(offset.split_once(',')?.0, 16).ok()
}

/// Asserts that `found` holds each of `expected` exactly once, in any order, and nothing else.
#[track_caller]
pub fn assert_exactly(found: &[u64], expected: impl IntoIterator<Item = u64>) {
    let mut surplus = BTreeMap::<u64, i64>::new();
    let wanted = expected.into_iter().map(|number| (number, -1));
    for (number, change) in found.iter().map(|&number| (number, 1)).chain(wanted) {
        *surplus.entry(number).or_default() += change;
    }
    let with_sign = |sign: i64| -> Vec<u64> {
        let entries = surplus.iter().filter(|(_, count)| count.signum() == sign);
        entries.map(|(&number, _)| number).collect()
    };
    let (missing, extra) = (with_sign(-1), with_sign(1));
    assert!(
        missing.is_empty() && extra.is_empty(),
        "found {} calls: {} missing, from {:?}; {} repeated or unexpected, from {:?}",
        found.len(),
        missing.len(),
        &missing[..missing.len().min(8)],
        extra.len(),
        &extra[..extra.len().min(8)],
    );
}

/// Asserts that stock perf reads the recording without a warning, and finds exactly these numbered calls.
#[track_caller]
pub fn assert_numbered(path: impl AsRef<std::path::Path>, expected: impl IntoIterator<Item = u64>) {
    assert_exactly(&numbers(&crate::script(path, &[])), expected);
}
