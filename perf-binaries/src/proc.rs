//! The little that this crate asks of `/proc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

/// How long after the boot a process started.
pub(crate) fn started(root: &Path, pid: u32) -> Option<Duration> {
    let stat = fs::read(root.join(format!("proc/{pid}/stat"))).ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let ticks: u64 = fields.split_whitespace().nth(19)?.parse().ok()?;
    Some(Duration::from_millis(
        ticks.checked_mul(1000)? / rustix::param::clock_ticks_per_second(),
    ))
}

/// The pid that a process sees as its own.
pub(crate) fn inner_pid(root: &Path, pid: u32) -> Option<u32> {
    let status = fs::read(root.join(format!("proc/{pid}/status"))).ok()?;
    let status = String::from_utf8_lossy(&status);
    let pids = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))?;
    pids.split_whitespace().last()?.parse().ok()
}

/// The address and the length of this process's vdso.
pub(crate) fn own_vdso() -> Option<(usize, usize)> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let is_vdso = |line: &&str| line.split_whitespace().skip(5).eq(["[vdso]"]);
    let range = maps.lines().find(is_vdso)?.split(' ').next()?;
    let (start, end) = range.split_once('-')?;
    let [start, end] = [start, end].map(|word| usize::from_str_radix(word, 16).ok());
    Some((start?, end? - start?))
}
