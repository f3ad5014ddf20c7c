//! Plays records through simulated rings into the real lanes and output, without privileges.

use crate::coordinator::{self, Target};
use crate::lane::Ring;
use crate::pipeline::{Pipeline, join_scoped};
use crate::preface::Preface;
use crate::session::{check_format, check_sizes};
use crate::{Backend, Config, Error, Handle, Summary};
use perf_data::record::{Kind, Record, records};
use perf_data::{Feature, Header, Layouts};
use perf_evsel::Role;
use perf_mmap::simulate::{self, ForwardKernel};
use perf_synth::Machine;
use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{ClockId, clock_gettime};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// How much goes to one ring before the next has its turn.
const TURN: usize = 16 << 10;

/// A load for a writer: given records, at a chosen rate.
///
/// The records keep their times, so a replay that repeats them is for measuring, not for reading.
pub struct Replay {
    header: Header,
    records: Vec<u8>,
    rings: usize,
    ring_bytes: usize,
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
}

struct Feed {
    kernel: ForwardKernel,
    wake: Arc<OwnedFd>,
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
        check_sizes(config).and(check_format(config, format))?;
        if self.header.events.is_empty() || self.records.is_empty() {
            return Err(Error::Config("there are no records to replay".into()));
        }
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
        let pipeline = Pipeline::start(
            rings,
            &self.header.events,
            Vec::new(),
            config,
            format,
            handle.clone(),
        )?;
        let pipeline = pipeline
            .connect(config, backend, self.preface(lost.clone()))?
            .publish()?;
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
            };
            let recording = coordinator::run(pipeline, config, target, messages, &mut drop);
            let (offered_bytes, kernel_time) = join_scoped(kernel);
            let cpu_time =
                cpu_time(ClockId::ProcessCPUTime).saturating_sub(cpu_before + kernel_time);
            Ok(ReplaySummary {
                recording,
                offered_bytes,
                elapsed: began.elapsed(),
                cpu_time,
            })
        })
    }

    fn ring(&self) -> Result<(Feed, Ring), Error> {
        let (kernel, reader) = simulate::forward(self.ring_bytes, 0);
        let wake = Arc::new(
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
                .map_err(Error::system("create an eventfd"))?,
        );
        let reader = Box::new(WakeClearing {
            reader,
            wake: wake.clone(),
        });
        let ring = Ring {
            reader,
            role: Role::Forward,
            bytes: self.ring_bytes,
            cpu: None,
            descriptors: vec![wake.clone()],
        };
        Ok((Feed { kernel, wake }, ring))
    }

    fn preface(&self, lost: Arc<[AtomicU64]>) -> Preface {
        let mut header = self.header.clone();
        for layout in [Feature::COMPRESSED, Feature::DIR_FORMAT] {
            header.features.remove(layout);
        }
        Preface {
            header,
            machine: Machine::current(),
            machine_records: Vec::new(),
            task_records: Vec::new(),
            build_ids: None,
            read_losses: Box::new(move || {
                Some((lost.iter().map(|count| count.load(Relaxed)).collect(), 0))
            }),
        }
    }

    /// Plays the kernel, and returns how many bytes it offered.
    fn feed(&self, mut feeds: Vec<Feed>, lost: &[AtomicU64], handle: &Handle) -> u64 {
        let layouts = Layouts::new(&self.header.events);
        let total = self.total_bytes.unwrap_or(self.records.len() as u64);
        let (began, mut offered) = (Instant::now(), 0);
        let running = || !handle.progress().finishing;
        for (turn, ring) in turns(&self.records)
            .into_iter()
            .cycle()
            .zip((0..feeds.len()).cycle())
        {
            if offered >= total || !running() {
                break;
            }
            let Feed { kernel, wake } = &mut feeds[ring];
            match self.bytes_per_second {
                Some(rate) => thread::sleep(
                    Duration::from_secs_f64(offered as f64 / rate as f64)
                        .saturating_sub(began.elapsed() + Duration::from_millis(1)),
                ),
                // Wait for the output as well, or all that it cannot take would be dropped.
                None => {
                    while running()
                        && (kernel.unread() + turn.len() > self.ring_bytes
                            || handle.progress().backlog_bytes > 64 << 20)
                    {
                        thread::sleep(Duration::from_micros(200));
                    }
                }
            }
            let below_mark = kernel.unread() < self.ring_bytes / 2;
            if !kernel.write(turn) {
                crate::delivery::samples(turn).for_each(|sample| {
                    _ = lost[layouts.event_of(sample).unwrap_or(0)].fetch_add(1, Relaxed)
                });
            }
            if below_mark && kernel.unread() >= self.ring_bytes / 2 {
                let _ = rustix::io::write(wake, &1u64.to_ne_bytes());
            }
            offered += turn.len() as u64;
        }
        offered
    }
}

/// `bytes` in runs of whole records, each just over `TURN` long.
fn turns(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut turns = Vec::new();
    while !bytes.is_empty() {
        let mut len = 0;
        records(bytes).find(|record| {
            len += record.bytes().len();
            len >= TURN
        });
        let (turn, rest) = bytes.split_at(len);
        turns.push(turn);
        bytes = rest;
    }
    turns
}

/// Polling a perf descriptor clears its wake-up; an eventfd has to be read.
struct WakeClearing {
    reader: Box<dyn perf_mmap::RingReader>,
    wake: Arc<OwnedFd>,
}

impl perf_mmap::RingReader for WakeClearing {
    fn begin_pass(&mut self) -> std::io::Result<usize> {
        let _ = rustix::io::read(&self.wake, &mut [0; 8]);
        self.reader.begin_pass()
    }

    fn pending(&mut self) -> std::io::Result<&[u8]> {
        self.reader.pending()
    }

    fn release(&mut self, len: usize) -> std::io::Result<()> {
        self.reader.release(len)
    }
}

fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}
