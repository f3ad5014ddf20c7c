//! Plays records through simulated rings into the real lanes and output, without privileges.

mod kernel;

use crate::config::check_sizes;
use crate::control::coordinator::{self, Target};
use crate::prelude::Prelude;
use crate::stages::output::OutputPolicy;
use crate::threads::pipeline::{Pipeline, Sources};
use crate::{Backend, Config, Error, Handle, Summary};
use perf_data::record::{Kind, Record, records};
use perf_data::{Feature, Header};
use perf_synth::Machine;
use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// A load for a writer: given records, at a chosen rate.
///
/// The records keep their times, so a replay that repeats them is for measuring, not for reading.
pub struct Replay {
    header: Header,
    records: Vec<u8>,
    rings: usize,
    ring_bytes: usize,
    lanes: Option<usize>,
    bytes_per_second: Option<u64>,
    total_bytes: Option<u64>,
}

/// What a [`Replay`] measured.
#[derive(Debug)]
#[non_exhaustive]
pub struct ReplaySummary {
    /// As for a live recording: samples, losses, the slowest submit.
    pub recording: Summary,
    /// The bytes that were offered to the rings.
    pub offered_bytes: u64,
    /// The time from the first record to the finished file.
    pub elapsed: Duration,
    /// This process's CPU time meanwhile, without the thread that plays the kernel.
    pub cpu_time: Duration,
    /// The part of it that more lanes could not spread: that of the sequencer, the output and the
    /// coordinator. With one stream or one lane, it includes the writing.
    pub shared_cpu_time: Duration,
    /// The time that it took to start the threads and to begin the recording.
    pub set_up_time: Duration,
}

impl Replay {
    /// Replays the kernel's records among `recorded`, once, as fast as they are drained.
    pub fn new(header: Header, recorded: &[u8]) -> Self {
        let from_kernel = |record: &Record<'_>| {
            record.kind() < Kind::HEADER_ATTR
                && ![Kind::LOST, Kind::LOST_SAMPLES].contains(&record.kind())
                && record.bytes().len().is_multiple_of(8)
        };
        let records = records(recorded)
            .filter(from_kernel)
            .map(Record::bytes)
            .collect::<Vec<_>>()
            .concat();
        Self {
            header,
            records,
            rings: 1,
            ring_bytes: 16 << 20,
            lanes: None,
            bytes_per_second: None,
            total_bytes: None,
        }
    }

    /// Spreads the records over `count` rings of `bytes` each, at least 256 KiB.
    #[must_use]
    pub fn rings(self, count: usize, bytes: usize) -> Self {
        Self {
            rings: count.max(1),
            ring_bytes: bytes.max(256 << 10).next_power_of_two(),
            ..self
        }
    }

    /// Spreads the rings over this many lanes, whatever `Config::threads` says and however few
    /// CPUs there are.
    #[must_use]
    pub fn lanes(self, count: usize) -> Self {
        Self {
            lanes: Some(count.max(1)),
            ..self
        }
    }

    /// Offers this many bytes a second. A full ring then loses records, as the kernel's would.
    #[must_use]
    pub fn rate(self, bytes_per_second: u64) -> Self {
        Self {
            bytes_per_second: Some(bytes_per_second.max(1)),
            ..self
        }
    }

    /// Repeats or cuts the records to offer about this many bytes.
    #[must_use]
    pub fn total(self, bytes: u64) -> Self {
        Self {
            total_bytes: Some(bytes),
            ..self
        }
    }

    /// Runs the replay. Of `config`, only what concerns draining and writing applies.
    pub fn run(&self, config: &Config, backend: Backend) -> Result<ReplaySummary, Error> {
        let format = backend.data.format();
        check_sizes(config).and(OutputPolicy::check(format, config))?;
        if self.header.events.is_empty() || self.records.is_empty() {
            return Err(Error::Config("there are no records to replay".into()));
        }
        // Each simulated ring has an eventfd.
        crate::threads::pipeline::make_room_for_descriptors(self.rings, 0);
        let (feeds, rings): (Vec<_>, Vec<_>) = (0..self.rings)
            .map(|_| self.ring())
            .collect::<Result<_, _>>()?;
        let lost: Arc<[AtomicU64]> = self
            .header
            .events
            .iter()
            .map(|_| AtomicU64::new(0))
            .collect();
        let (handle, messages) = Handle::new();
        let (began, cpu_before) = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
        let own_before = cpu_time(ClockId::ThreadCPUTime);
        let sources = Sources {
            rings,
            events: &self.header.events,
            copying: Default::default(),
            lanes: self.lanes,
            pace: crate::threads::pipeline::Pace::Easy,
        };
        let pipeline = Pipeline::start(
            sources,
            config,
            &backend,
            crate::limits::Limits::current(),
            handle.clone(),
        )?;
        let pipeline = pipeline
            .connect(config, backend, self.prelude(lost.clone()))?
            .publish()?;
        let (set_up_time, set_up_cpu_time) = (
            began.elapsed(),
            cpu_time(ClockId::ThreadCPUTime) - own_before,
        );
        thread::scope(|scope| {
            let kernel = scope.spawn(|| {
                let offered = self.feed(feeds, &lost, &handle);
                handle.stop();
                (offered, cpu_time(ClockId::ThreadCPUTime))
            });
            let target = Target {
                events: None,
                ends_with_tasks: false,
                terminate: &|| (),
                unwatched: None,
            };
            let recording = coordinator::run(pipeline, config, target, messages, &mut drop);
            let (offered_bytes, kernel_time) = kernel
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let coordinator_time = cpu_time(ClockId::ThreadCPUTime) - own_before - set_up_cpu_time;
            let output_time =
                Duration::from_nanos(handle.gauges.output_cpu_nanoseconds.load(Relaxed));
            let cpu_time =
                cpu_time(ClockId::ProcessCPUTime).saturating_sub(cpu_before + kernel_time);
            Ok(ReplaySummary {
                recording,
                offered_bytes,
                elapsed: began.elapsed(),
                cpu_time,
                shared_cpu_time: coordinator_time + output_time,
                set_up_time,
            })
        })
    }

    fn prelude(&self, lost: Arc<[AtomicU64]>) -> Prelude {
        let mut header = self.header.clone();
        for layout in [Feature::COMPRESSED, Feature::DIR_FORMAT] {
            header.features.remove(layout);
        }
        let read_losses = move || Some((lost.iter().map(|count| count.load(Relaxed)).collect(), 0));
        Prelude::bare(header, Machine::current(), Box::new(read_losses))
    }
}

fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}
