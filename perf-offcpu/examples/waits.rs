//! Sums each thread's waits in an uncompressed recording that has switch records.
//!
//! `perf record --switch-events -- sleep 1 && cargo run -p perf-offcpu --example waits -- perf.data`

use perf_data::Layouts;
use perf_data::read::Reader;
use perf_offcpu::{Change, Coverage, Extractor, ThreadEvent, WaitTracker};
use std::time::Duration;

fn main() -> Result<(), perf_data::read::Error> {
    let mut reader = Reader::open(std::env::args_os().nth(1).unwrap_or("perf.data".into()))?;
    let extractor = Extractor::new(Layouts::new(&reader.header().events).into(), None);
    let mut tracker = WaitTracker::new(Coverage::WHOLE_TASKS, Duration::MAX);
    tracker.push([ThreadEvent::for_all(
        1,
        Change::SamplingSwitched { on: true },
    )]);
    let mut last = 0;
    while let Some(record) = reader.next_record()? {
        let mut events = extractor.switches(record.bytes(), |_| ());
        events.extend(extractor.side_band(record.bytes()));
        last = events.iter().fold(last, |last, event| event.time.max(last));
        tracker.push(events);
    }
    tracker.advance(last);
    tracker.cut();
    for wait in tracker.take_waits() {
        let time = Duration::from_nanos(wait.nanoseconds);
        println!("{:>7} {time:>10.2?} {:?}", wait.thread.tid, wait.stop.cause);
    }
    Ok(())
}
