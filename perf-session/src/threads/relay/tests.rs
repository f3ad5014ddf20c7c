//! All stages together on one thread, in a random order that a seed fixes.

use super::*;
use crate::config::{Config, Rotation};
use crate::handover::delivery::Delivery;
use crate::handover::handoff::Receiver;
use crate::handover::message::Message;
use crate::stages::lane::{AfterPass, Lane, Settings, Wake};
use crate::stages::sequencer::Work;
use crate::stages::task_tracker::TaskTracker;
use crate::stages::worker::Worker;
use crate::testing::disk::{Disk, zstd};
use crate::testing::kernel::{Kernel, Process, SAMPLE_LEN, TEXT};
use crate::testing::reading::{Named, Recording, assert_beginning, assert_series};
use crate::testing::world::{BATCH_LEN, World, ms, queued};
use perf_aio::Pool;
use perf_data::Format;
use perf_synth::Machine;
use std::sync::Mutex;
use std::time::Duration;
use testkit::Rng;

const CASES: u64 = 200;
const STEPS: usize = 250;
const RING_LEN: usize = 256 << 10;
const PROGRAMS: [&str; 4] = ["/bin/as", "/bin/cc", "/bin/ld", "/bin/make"];

#[derive(Debug)]
struct Case {
    lanes: usize,
    cpus: usize,
    batch_len: usize,
    format: Format,
    /// Chunks are compressed, unless it is 0.
    window: usize,
    needs_maps: bool,
    rotation: Option<Rotation>,
    max_bytes: Option<u64>,
    checkpoint: Option<Duration>,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let lanes = rng.usize(1..=6);
        let format = [Format::File, Format::File, Format::Directory, Format::Pipe][rng.usize(..4)];
        let window = if rng.bool() { rng.usize(1..6) } else { 0 };
        Self {
            lanes,
            cpus: lanes + rng.usize(..3),
            batch_len: [16 << 10, BATCH_LEN][rng.usize(..2)],
            format,
            window,
            needs_maps: window > 0 && rng.bool(),
            rotation: (format != Format::Pipe && rng.bool()).then(|| Rotation {
                bytes: rng.bool().then(|| rng.u64(8_000..60_000)),
                period: None,
            }),
            max_bytes: (rng.u8(..4) == 0).then(|| rng.u64(8_000..160_000)),
            checkpoint: rng.bool().then(|| ms(rng.u64(20..200))),
        }
    }
}

/// Jobs stay here until the test picks one to finish.
#[derive(Default)]
struct Jobs {
    started: Vec<Job>,
    done: Vec<Result<(Ticket, Chunk), Error>>,
}

impl Workers for Arc<Mutex<Jobs>> {
    fn submit(&mut self, job: Job) {
        self.lock().unwrap().started.push(job);
    }

    fn next_done(&mut self) -> Option<Result<(Ticket, Chunk), Error>> {
        self.lock().unwrap().done.pop()
    }

    fn lend_a_hand(&mut self) -> bool {
        false
    }
}

struct Run {
    rng: Rng,
    case: Case,
    world: World,
    processes: Vec<Process>,
    /// A lane that has stopped is gone.
    lanes: Vec<Option<Lane>>,
    is_ordered: Vec<bool>,
    receiver: Receiver<Delivery>,
    relay: Relay,
    jobs: Arc<Mutex<Jobs>>,
    worker: Worker,
    disk: Disk,
    awaits_snapshot: bool,
    ending: Option<Ending>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let case = Case::new(&mut rng);
        println!("seed {seed}: {case:?}");
        let kernel = Kernel::with_rings(case.cpus as u32, RING_LEN);
        let mut world = World::of(kernel, case.lanes, Pool::new(case.batch_len, 256 << 20));
        let config = Config {
            rotation: case.rotation,
            max_bytes: case.max_bytes,
            checkpoint: case.checkpoint,
            ..Config::default()
        };
        let (disk, output) = Disk::begin(&world, case.format, &config, case.window > 0);
        disk.log().is_slow = case.format == Format::Directory && rng.bool();
        let settings = Settings {
            lingers: rng.bool(),
            flush_bytes: [1, 1, 4 << 10][rng.usize(..3)],
            tick_drains_all: case.checkpoint.is_some(),
            ..Settings::default()
        };
        let (lanes, receiver) = world.lanes(&settings, case.format == Format::Directory);
        let Kernel { events, scan, .. } = &world.kernel;
        let work = Work {
            window: case.window,
            tasks: (case.needs_maps)
                .then(|| TaskTracker::new(events, scan, Machine::current(), false)),
        };
        let (shared, jobs) = (&world.shared, Arc::<Mutex<Jobs>>::default());
        let workers = (case.window > 0).then(|| Box::new(jobs.clone()) as Box<dyn Workers>);
        let sequencer = shared.sequencer(work);
        Self {
            relay: Relay::new(sequencer, workers, output, shared.clone()),
            processes: vec![world.shell],
            lanes: lanes.into_iter().map(Some).collect(),
            is_ordered: vec![false; case.lanes],
            worker: Worker::compressing(zstd()),
            awaits_snapshot: false,
            ending: None,
            rng,
            case,
            world,
            receiver,
            jobs,
            disk,
        }
    }

    fn step(&mut self) {
        // The first lanes run most, so that the others fall far behind.
        let lane = (self.rng.usize(..self.case.lanes)).min(self.rng.usize(..self.case.lanes));
        match self.rng.u8(..40) {
            0..12 => self.play_kernel(),
            12..22 => {
                let tick = self.rng.bool();
                self.pass(lane, tick);
            }
            22..26 => self.receive(),
            26..32 => (0..self.rng.u8(1..30)).for_each(|_| _ = self.turn()),
            32..34 => _ = self.finish_a_job(),
            34..37 => {
                let pause = ms(self.rng.u64(..60));
                self.let_pass(pause);
            }
            37 => self.disk.log().catch_up(),
            38 => self.settle(),
            _ if self.awaits_snapshot => {}
            _ => {
                self.awaits_snapshot = true;
                self.world.shared.orders.order_snapshot();
                self.is_ordered.fill(true);
            }
        }
    }

    fn let_pass(&self, time: Duration) {
        self.world.set_clock(self.world.shared.now() + time);
    }

    fn play_kernel(&mut self) {
        self.let_pass(Duration::from_micros(1));
        let (rng, kernel) = (&mut self.rng, &mut self.world.kernel);
        let (cpu, index) = (
            rng.usize(..self.case.cpus),
            rng.usize(..self.processes.len()),
        );
        let (mut process, name) = (self.processes[index], PROGRAMS[rng.usize(..4)]);
        // Now and then a batch is large enough to be padded.
        let count = if rng.u8(..150) == 0 {
            520
        } else {
            rng.usize(1..16)
        };
        if kernel.unread(cpu) + (count + 4) * SAMPLE_LEN > RING_LEN {
            return;
        }
        match rng.u8(..11) {
            0 => process = kernel.fork(cpu, process),
            1 | 2 => process = kernel.spawn(cpu, process, name),
            3 => kernel.rename(cpu, &mut process, name),
            4 if index > 0 => return kernel.exit(cpu, self.processes.swap_remove(index)),
            5 => kernel.exec(cpu, &mut process, name),
            6 => kernel.map_over(cpu, &mut process, name),
            _ => return kernel.run(cpu, process, count),
        }
        match process.pid == self.processes[index].pid {
            true => self.processes[index] = process,
            false => self.processes.push(process),
        }
        // Its first sample is in another ring than its name, as a rule.
        let cpu = rng.usize(..self.case.cpus);
        if kernel.unread(cpu) + SAMPLE_LEN < RING_LEN {
            kernel.run(cpu, process, 1);
        }
    }

    fn pass(&mut self, index: usize, tick: bool) {
        let ordered = std::mem::take(&mut self.is_ordered[index]);
        self.lanes[index].take_if(|lane| {
            self.world
                .shared
                .pass(lane, Wake { ordered, tick })
                .unwrap()
                == AfterPass::Stop
        });
    }

    fn receive(&mut self) {
        for delivery in queued(&self.receiver) {
            self.relay.sequencer.receive(delivery);
        }
        if self.lanes.iter().all(Option::is_none) {
            self.relay.sequencer.lanes_are_gone();
        }
    }

    /// Returns whether anything moved.
    fn turn(&mut self) -> bool {
        let turn = self.relay.turn().unwrap();
        let is_done = |message| matches!(message, Message::SnapshotDone { saved: true });
        self.awaits_snapshot &= !self.world.messages.try_iter().any(is_done);
        match turn {
            Turn::FinishedDelivery => self.receiver.handled(),
            Turn::Ended(ending) => self.ending = Some(ending),
            Turn::Moved | Turn::Idle(_) => {}
        }
        matches!(turn, Turn::Moved | Turn::FinishedDelivery)
    }

    fn finish_a_job(&mut self) -> bool {
        let mut jobs = self.jobs.lock().unwrap();
        let Some(index) = self.rng.choice(0..jobs.started.len()) else {
            return false;
        };
        let job = jobs.started.swap_remove(index);
        for sample in
            crate::handover::chunk::samples(&job.chunk.batch).filter(|_| self.case.needs_maps)
        {
            let truth = self.truth_at(self.world.shared.context.layouts.time(sample).unwrap());
            let found = job.maps[&truth.pid].at(TEXT, truth.time).map(|it| it.path);
            assert_eq!(
                found,
                truth.binary.as_deref().map(str::as_bytes),
                "{truth:?}"
            );
        }
        jobs.done.push(self.worker.work(job));
        true
    }

    fn truth_at(&self, time: u64) -> &Named {
        let all = &self.world.kernel.samples;
        &all[all.binary_search_by_key(&time, |it| it.time).unwrap()]
    }

    /// Does only what the threads would be woken for, with no tick. That must finish all work.
    fn settle(&mut self) {
        for _ in 0..10_000 {
            for lane in 0..self.case.lanes {
                if self.is_ordered[lane] {
                    self.pass(lane, false);
                }
            }
            self.receive();
            while self.turn() || self.finish_a_job() {}
            if self.ending.is_some() {
                return;
            }
            let Some(due) = self.relay.extra_pass_due() else {
                assert_eq!(
                    self.backlog_bytes(),
                    0,
                    "work is left, and nothing will move it"
                );
                assert_eq!(self.relay.output.awaited_names(), None);
                assert!(!self.awaits_snapshot, "a snapshot was never finished");
                return;
            };
            self.let_pass(due.saturating_sub(self.world.shared.now()));
            self.relay.order_extra_pass();
            self.is_ordered.fill(true);
        }
        panic!("extra passes chase one another");
    }

    fn backlog_bytes(&self) -> u64 {
        self.world.shared.handle.progress().backlog_bytes
    }

    /// Returns the files, how many checkpoints were read, and why it ended.
    fn check(mut self) -> (Vec<Recording>, usize, Ending) {
        for _ in 0..STEPS {
            if self.ending.is_none() {
                self.step();
            }
        }
        self.world.shared.orders.order_stop();
        self.is_ordered.fill(true);
        self.settle();
        let checkpoints = std::mem::take(&mut self.disk.log().checkpoints);
        // A directory's checkpoint does not wait for names.
        let is_named = self.case.format == Format::File;
        for sample in checkpoints.iter().flat_map(|copy| &copy.samples) {
            let truth = self.truth_at(sample.time);
            assert!(sample == truth || !is_named, "{sample:?} is {truth:?}");
        }

        let ending = self.ending.expect("the recording does not end");
        let files = self.disk.read(&self.relay.end(Ok(ending)));
        let (case, all) = (&self.case, &self.world.kernel.samples);
        if ending == Ending::SizeLimit {
            let found: Vec<_> = files.iter().flat_map(|it| it.samples.clone()).collect();
            assert_beginning(&found, all);
            let (last, max) = (files.last().unwrap().bytes, case.max_bytes.unwrap());
            assert!(last + 4096 > max, "it stopped early, at {last}");
        } else {
            assert_series(&files, all);
        }
        let rotated = case.rotation.and_then(|rotation| rotation.bytes);
        for file in &files {
            let bytes = file.bytes;
            assert!(case.max_bytes.is_none_or(|max| bytes <= max), "{bytes}");
            assert!(
                rotated.is_none_or(|size| bytes <= size + 2 * case.batch_len as u64),
                "{bytes}"
            );
        }
        (files, checkpoints.len(), ending)
    }
}

#[test]
fn any_interleaving_keeps_every_sample_its_name_and_its_round() {
    let (mut rotations, mut markers, mut checkpoints, mut limits) = (0, 0, 0, 0);
    for seed in 0..CASES {
        let (files, copies, ending) = Run::new(seed).check();
        rotations += files.len() - 1;
        markers += files.iter().map(|file| file.markers).sum::<usize>();
        checkpoints += copies;
        limits += usize::from(ending == Ending::SizeLimit);
    }
    let seen = [rotations, markers, checkpoints, limits];
    println!("rotations, markers, checkpoints and limits: {seen:?}");
    assert!(seen.iter().all(|&count| count as u64 > CASES / 20));
}
