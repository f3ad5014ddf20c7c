//! Dates the events' clock. No system call reads the kernel's default one, but each record shows it.

use perf_data::{Attr, AttrFlags, SampleType, WallClock};
use perf_evsel::{Clock, Scope};
use perf_mmap::{Ring, RingReader};
use std::time::SystemTime;

const DUMMY: u64 = 9;

pub(crate) fn measure(clock: Option<Clock>, scope: Scope) -> Option<WallClock> {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, DUMMY);
    attr.set_sample_type(SampleType::TIME);
    let unprivileged = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    attr.set(
        unprivileged | AttrFlags::MMAP_DATA | AttrFlags::SAMPLE_ID_ALL,
        true,
    );
    attr.set(AttrFlags::USE_CLOCKID, clock.is_some());
    attr.clockid = clock.map_or(0, |clock| clock.id());
    // The first event on a task makes the kernel wait for all CPUs, which a recording of CPUs need not.
    let cpu = (scope == Scope::System).then(|| rustix::thread::sched_getcpu() as u32);
    // We may have left that CPU.
    (cpu.and_then(|cpu| read(&attr, Some(cpu)))).or_else(|| read(&attr, None))
}

/// The mapping of an event's ring is the first record in that ring.
fn read(attr: &Attr, cpu: Option<u32>) -> Option<WallClock> {
    let event = perf_evsel::open_plain(attr, cpu).ok()?;
    let mut ring = Ring::forward(&event, rustix::param::page_size()).ok()?;
    let date = SystemTime::now();
    ring.begin_pass().ok()?;
    let time = u64::from_ne_bytes(*ring.next_record().ok()??.bytes().last_chunk()?);
    Some(WallClock::measured(time, date))
}
