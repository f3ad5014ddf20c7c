//! Random histories of forks, execs, renames, mappings and reused ids, judged by stock perf.

use std::collections::BTreeMap;

use perf_data::record::FINISHED_ROUND;
use perf_data::{Comm, Features, Mapping, Sample, Task};
use perf_synth::{DeferredMaps, TaskModel};
use testkit::{Rng, Scratch, require};

use crate::common::*;

const PAGE: u64 = 0x1000;
const STEP: u64 = 1000;
const STEPS: u64 = 1500;

#[derive(Clone, Default)]
struct Process {
    names: BTreeMap<u32, String>,
    files_by_page: BTreeMap<u64, String>,
}

/// Stands for the kernel.
struct World {
    rng: Rng,
    time: u64,
    processes: BTreeMap<u32, Process>,
    /// The side-band records of each of three CPUs.
    rings: [Vec<u8>; 3],
    /// Each sample, with what perf should print for it.
    samples: Vec<(Sample<'static>, String)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            time: 0,
            processes: BTreeMap::from([(1, Process::default())]),
            rings: Default::default(),
            samples: Vec::new(),
        };
        world.rename(1, 1, false);
        world.map(1, 1);
        world
    }

    /// Gives process 1 so many mappings that its descendants will share them.
    fn crowd(&mut self) {
        for page in 100..1200 {
            let mapping = Mapping {
                pid: 1,
                tid: 1,
                start: page * PAGE,
                len: PAGE,
                prot: 5,
                path: b"/made-up/crowd",
                ..Mapping::default()
            };
            encoder().mmap(&mut self.rings[0], &mapping);
        }
        self.process(1)
            .files_by_page
            .insert(700, "/made-up/crowd".into());
    }

    fn drain(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.rings).concat()
    }

    fn ring(&mut self) -> &mut Vec<u8> {
        &mut self.rings[self.rng.usize(..3)]
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.get_mut(&pid).unwrap()
    }

    fn step(&mut self) {
        self.time += STEP;
        let threads = self
            .processes
            .iter()
            .flat_map(|(&pid, p)| p.names.keys().map(move |&tid| (pid, tid)));
        let threads: Vec<_> = threads.collect();
        let (pid, tid) = threads[self.rng.usize(..threads.len())];
        // So few ids that they are soon used again.
        let id = self.rng.u32(2..14);
        let is_free = threads.iter().all(|&(pid, tid)| pid != id && tid != id);
        // perf 7 shares no mappings with a thread that is born after its leader's exit.
        let has_leader = threads.contains(&(pid, pid));
        match self.rng.u8(..16) {
            0 | 1 if is_free => self.fork(Task {
                pid: id,
                tid: id,
                ppid: pid,
                ptid: tid,
            }),
            2 if is_free && has_leader => self.fork(Task {
                pid,
                tid: id,
                ppid: pid,
                ptid: tid,
            }),
            3 if pid != 1 => self.exec(pid, tid),
            4 | 5 if tid != 1 => self.exit(pid, tid),
            6 => self.rename(pid, tid, false),
            7..=9 => self.map(pid, tid),
            _ => self.sample(pid, tid),
        }
    }

    fn fork(&mut self, task: Task) {
        encoder().at(self.time).fork(self.ring(), &task, true);
        let parent = self.process(task.ppid).clone();
        let child = self.processes.entry(task.pid).or_default();
        child
            .names
            .insert(task.tid, parent.names[&task.ptid].clone());
        child.files_by_page = parent.files_by_page;
    }

    fn exec(&mut self, pid: u32, tid: u32) {
        let others: Vec<u32> = self
            .process(pid)
            .names
            .keys()
            .copied()
            .filter(|&t| t != tid)
            .collect();
        others.into_iter().for_each(|other| self.exit(pid, other));
        self.time += STEP;
        *self.process(pid) = Process::default();
        self.rename(pid, pid, true);
    }

    fn exit(&mut self, pid: u32, tid: u32) {
        encoder().at(self.time).exit(
            self.ring(),
            &Task {
                pid,
                tid,
                ppid: 1,
                ptid: 1,
            },
        );
        self.process(pid).names.remove(&tid);
        self.processes
            .retain(|_, process| !process.names.is_empty());
    }

    fn rename(&mut self, pid: u32, tid: u32, exec: bool) {
        let name = format!("name{}", self.time / STEP);
        encoder().at(self.time).comm(
            self.ring(),
            &Comm {
                pid,
                tid,
                name: name.as_bytes(),
                exec,
            },
        );
        self.process(pid).names.insert(tid, name);
    }

    fn map(&mut self, pid: u32, tid: u32) {
        let (first, count) = (self.rng.u64(1..12), self.rng.u64(1..6));
        let path = format!("/made-up/file{}", self.time / STEP);
        let (start, len) = (first * PAGE, count * PAGE);
        let mapping = Mapping {
            pid,
            tid,
            start,
            len,
            prot: 5,
            path: path.as_bytes(),
            ..Mapping::default()
        };
        encoder().at(self.time).mmap(self.ring(), &mapping);
        self.process(pid)
            .files_by_page
            .extend((first..first + count).map(|page| (page, path.clone())));
    }

    fn sample(&mut self, pid: u32, tid: u32) {
        let process = &self.processes[&pid];
        if let Some((page, file)) = self.rng.choice(&process.files_by_page) {
            let sample = Sample::new(pid, tid, page * PAGE, self.time);
            let line = format!(
                "{} {pid}/{tid} {:x} ({file})",
                process.names[&tid], sample.ip
            );
            self.samples.push((sample, line));
        }
    }
}

#[test]
fn a_replay_resolves_every_sample_that_was_not_given_up() {
    require!(Perf);
    for seed in 0..8 {
        let (mut world, mut model) = (World::new(seed), TaskModel::new(&[event()]));
        let horizon = seed * STEPS * STEP / 10;
        let is_kept = |pid: u32| pid == 5;
        for step in 1..=STEPS {
            world.step();
            if step % 50 == 0 {
                world
                    .rings
                    .iter_mut()
                    .for_each(|ring| model.observe(&std::mem::take(ring)));
                model.settle(world.time - 10 * STEP);
                model.forget(horizon.min(world.time - 10 * STEP), |pid| {
                    is_kept(pid).then_some(0)
                });
            }
        }
        world
            .samples
            .retain(|(sample, _)| sample.time >= horizon || is_kept(sample.pid));
        assert!(world.samples.len() > 100);

        let (directory, mut data) = (Scratch::new(), replay(&model));
        // Newest first, as a flight recorder writes them.
        world
            .samples
            .iter()
            .rev()
            .for_each(|(sample, _)| encoder().sample(&mut data, sample));
        let file = write_recording(&directory, event(), Features::default(), &data);
        let printed = tidy(&testkit::script(file, &["-F", "comm,pid,tid,ip,dso"]));
        assert_eq!(printed.len(), world.samples.len());
        for (line, (sample, expected)) in printed.iter().zip(&world.samples) {
            assert_eq!(line, expected, "seed {seed}, time {}", sample.time);
        }
    }
}

#[test]
fn maps_that_are_paid_late_resolve_every_sample() {
    require!(Perf);
    let mut copies = 0;
    for seed in 0..24 {
        let (mut world, mut model) = (World::new(seed), TaskModel::new(&[event()]));
        let (marks_rounds, is_snapshot) = (seed % 3 == 0, seed % 3 == 1);
        world.crowd();
        (0..200).for_each(|_| world.step());
        model.observe(&world.drain());
        model.settle(world.time - seed * STEP);
        if !is_snapshot {
            world.samples.clear();
            model.forget(world.time - seed * STEP, |_| None);
        }

        let (mut deferred, mut data) = (DeferredMaps::default(), Vec::new());
        deferred.open(&model, &mut data);
        let (mut written, mut at_marker, mut delivered) = (0, 0, 0);
        for round in 0..40 {
            (0..4).for_each(|_| world.step());
            let side_band = world.drain();
            deferred.append_for(&mut model, &side_band, delivered, &mut data);
            model.observe(&side_band);
            data.extend(side_band);
            for (sample, _) in &world.samples[written..] {
                deferred.append(&mut model, [sample.pid], delivered, &mut data);
                encoder().sample(&mut data, sample);
            }
            written = world.samples.len();
            if marks_rounds {
                data.extend(FINISHED_ROUND);
                delivered = std::mem::replace(&mut at_marker, world.time);
            }
            if round % 7 == 6 {
                model.settle(world.time);
                model.forget(world.time, |_| None);
            }
        }
        copies += usize::from(mappings(&data).iter().any(|mapping| mapping.pid > 1 << 29));

        let directory = Scratch::new();
        let file = write_recording(&directory, event(), Features::default(), &data);
        let printed = tidy(&testkit::script(file, &["-F", "comm,pid,tid,ip,dso"]));
        assert_eq!(printed.len(), world.samples.len());
        for (line, (sample, expected)) in printed.iter().zip(&world.samples) {
            assert_eq!(line, expected, "seed {seed}, time {}", sample.time);
        }
    }
    assert!(copies > 12, "only {copies} files shared mappings");
}

#[test]
fn a_snapshot_of_mappings_answers_as_of_any_time_in_its_span_whatever_follows() {
    let mut found_some = 0;
    for seed in 0..20 {
        let (mut world, mut model) = (World::new(seed), TaskModel::new(&[event()]));
        let mut snapshots = Vec::new();
        for _ in 0..15 {
            let (since, mut states) = (world.time + 1, Vec::new());
            for _ in 0..world.rng.usize(1..60) {
                world.step();
                states.push((world.time, world.processes.clone()));
            }
            model.observe(&world.drain());
            model.settle(world.time + 1);
            model.forget(since, |_| None);
            let maps: Vec<_> = (0..14).map(|pid| model.maps_of(pid, since)).collect();
            snapshots.push((maps, states));
        }
        assert!(model.maps_of(99, 0).at(PAGE, world.time).is_none());
        for (maps, states) in &snapshots {
            for (time, processes) in states {
                for (&pid, process) in processes {
                    for page in 0..18 {
                        let address = page * PAGE + time % PAGE;
                        let found = maps[pid as usize].at(address, *time).map(|it| it.path);
                        let expected = process.files_by_page.get(&page).map(String::as_bytes);
                        assert_eq!(
                            found, expected,
                            "seed {seed}, pid {pid}, page {page} at {time}"
                        );
                        found_some += usize::from(found.is_some());
                    }
                }
            }
        }
    }
    assert!(found_some > 10_000);
}
