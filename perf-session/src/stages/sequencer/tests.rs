use super::*;
use crate::handover::time::Drained;
use crate::testing::kernel::TEXT;
use crate::testing::world::{World, ms, until};
use perf_synth::Machine;
use testkit::Rng;

fn sequencer(world: &World, window: usize, needs_maps: bool) -> Sequencer {
    let (events, scan) = (&world.kernel.events, &world.kernel.scan);
    let tasks = needs_maps.then(|| TaskTracker::new(events, scan, Machine::current(), false));
    world.shared.sequencer(Work { window, tasks })
}

/// The end of a whole pass.
fn delivery(world: &World, lane: usize, at: u64, chunks: Vec<Chunk>) -> Delivery {
    Delivery {
        lane,
        sealed: ms(at),
        chunks: world.shared.buffer.backlog.park(chunks, ms(at)),
        drained: Drained {
            names: until(at),
            samples: until(at),
        },
        ..Delivery::default()
    }
}

/// Delivers `count` chunks one by one. Each has as many samples as its time says.
fn deliver_chunks(world: &mut World, sequencer: &mut Sequencer, count: u64) {
    for at in 1..=count {
        let chunk = world.chunk(world.shell, at as usize, ms(at));
        sequencer.receive(delivery(world, 0, at, vec![chunk]));
    }
}

fn ready(sequencer: &mut Sequencer, jobs: &mut Vec<Job>) -> Vec<Item> {
    let next = || {
        sequencer.start_jobs(|job| jobs.push(job));
        sequencer.next_item().filter(|it| !matches!(it, Item::End))
    };
    std::iter::from_fn(next).collect()
}

fn spell(items: impl IntoIterator<Item = Item>) -> String {
    let word = |item| match item {
        Item::Names(names) => format!("N{}", names.sealed.as_millis()),
        Item::Chunk(chunk) => format!("C{}", chunk.tally.samples),
        Item::Progress(progress) => format!("P{}", progress.sealed.as_millis()),
        Item::End => "End".into(),
    };
    items.into_iter().map(word).collect::<Vec<_>>().join(" ")
}

fn last_progress(sequencer: &mut Sequencer) -> Progress {
    match ready(sequencer, &mut Vec::new()).pop() {
        Some(Item::Progress(progress)) => progress,
        _ => panic!("a delivery ends with its progress"),
    }
}

#[test]
fn the_lowest_watermark_is_the_minimum_for_any_number_of_lanes() {
    let mut rng = Rng::with_seed(1);
    for lanes in (1..=33).chain([100]) {
        let (mut lowest, mut naive) = (Lowest::new(lanes), vec![Watermark::default(); lanes]);
        for step in 0..30 * lanes as u64 {
            let lane = rng.usize(..lanes);
            let mark = match rng.u8(..50) {
                0 => Watermark::Finished,
                _ => until(step + rng.u64(..20)),
            };
            naive[lane] = naive[lane].max(mark);
            assert_eq!(Some(&lowest.raise(lane, mark)), naive.iter().min());
        }
    }
}

#[test]
fn order_is_kept_when_workers_finish_backwards() {
    let (mut world, mut jobs) = (World::new(1), Vec::new());
    let mut sequencer = sequencer(&world, 8, false);
    deliver_chunks(&mut world, &mut sequencer, 3);
    assert_eq!(spell(ready(&mut sequencer, &mut jobs)), "N1");
    for expected in ["", "", "C1 P1 N2 C2 P2 N3 C3 P3"] {
        let job = jobs.pop().unwrap();
        sequencer.job_is_done(job.ticket, job.chunk);
        assert_eq!(spell(ready(&mut sequencer, &mut jobs)), expected);
    }
    assert_eq!(world.shared.handle.progress().backlog_bytes, 0);
}

#[test]
fn a_chunk_keeps_its_place_in_the_window_until_the_output_has_it() {
    let (mut world, mut jobs) = (World::new(1), Vec::new());
    let mut sequencer = sequencer(&world, 2, false);
    deliver_chunks(&mut world, &mut sequencer, 5);
    ready(&mut sequencer, &mut jobs);
    assert_eq!(jobs.len(), 2);
    for started in [1, 2] {
        let job = jobs.pop().unwrap();
        sequencer.job_is_done(job.ticket, job.chunk);
        ready(&mut sequencer, &mut jobs);
        assert_eq!(jobs.len(), started);
    }
}

#[test]
fn names_that_overtake_come_exactly_once() {
    let mut world = World::new(1);
    let mut sequencer = sequencer(&world, 0, false);
    deliver_chunks(&mut world, &mut sequencer, 3);
    assert_eq!(
        spell((0..2).filter_map(|_| sequencer.next_names())),
        "N1 N2"
    );
    assert_eq!(
        spell(ready(&mut sequencer, &mut Vec::new())),
        "C1 P1 C2 P2 N3 C3 P3"
    );
    assert!(sequencer.next_names().is_none() && sequencer.next_item().is_none());

    sequencer.lanes_are_gone();
    let last = sequencer.next_item();
    assert!(matches!(last, Some(Item::Names(it)) if it.until == Watermark::Finished));
    assert_eq!(spell(sequencer.next_item()), "End");
}

#[test]
fn snapshots_and_scans_end_with_the_last_lane() {
    let world = World::new(3);
    let mut sequencer = sequencer(&world, 0, false);
    for round in [100, 200] {
        for lane in [2, 0, 1] {
            let mut scan = RingScan::default();
            scan.note(7, round + lane as u64);
            sequencer.receive(Delivery {
                ends_snapshot: true,
                scan: Some(scan),
                ..delivery(&world, lane, round, Vec::new())
            });
            let (progress, is_last) = (last_progress(&mut sequencer), lane == 1);
            assert_eq!(progress.ends_snapshot, is_last);
            assert_eq!(progress.until.has_reached(ms(round)), is_last);
            assert_eq!(
                progress.scan.and_then(|it| it.oldest(7)),
                is_last.then_some(round)
            );
        }
    }
}

#[test]
fn chunks_that_are_taken_back_or_abandoned_are_counted() {
    let mut world = World::new(1);
    let mut sequencer = sequencer(&world, 0, false);
    deliver_chunks(&mut world, &mut sequencer, 2);
    let shared = &world.shared;
    assert_eq!(
        shared.buffer.backlog.drop_newest(&shared.context.layouts),
        Some(2)
    );
    shared.handle.abandon();
    let items = ready(&mut sequencer, &mut Vec::new());
    let dropped = items.iter().filter_map(|item| match item {
        Item::Progress(progress) => Some(progress.dropped.samples[0]),
        _ => None,
    });
    assert_eq!(dropped.collect::<Vec<_>>(), [1, 2]);
    assert_eq!(spell(items), "N1 P1 N2 P2");
    assert_eq!(shared.handle.progress().backlog_bytes, 0);
}

#[test]
fn a_job_waits_for_the_names_of_all_lanes_and_gets_the_maps_of_each_samples_time() {
    let (mut world, mut jobs) = (World::new(2), Vec::new());
    let mut sequencer = sequencer(&world, 4, true);
    let (kernel, mut shell) = (&mut world.kernel, world.shell);
    kernel.run(0, shell, 1);
    let mut child = kernel.fork(1, shell);
    kernel.map_over(1, &mut shell, "/lib/plugin");
    kernel.run(0, shell, 1);
    kernel.run(0, child, 1);
    kernel.exec(1, &mut child, "/bin/cc");
    kernel.run(0, child, 1);
    let chunk = world.drain_chunk(ms(10));
    sequencer.receive(delivery(&world, 0, 10, vec![chunk]));
    sequencer.receive(delivery(&world, 1, 9, Vec::new()));
    ready(&mut sequencer, &mut jobs);
    assert_eq!((jobs.len(), sequencer.awaited_names()), (0, Some(ms(10))));

    // The second lane brings the names, and then the end of all that they name.
    for at in [10, 500, 1000, 1500] {
        let side_band = world.drain(1);
        world.shared.buffer.backlog.side_band_came(side_band.len());
        sequencer.receive(Delivery {
            side_band,
            ..delivery(&world, 1, at, Vec::new())
        });
        sequencer.receive(delivery(&world, 0, at, Vec::new()));
        ready(&mut sequencer, &mut jobs);
        assert_eq!(jobs.len(), 1);
        world.kernel.map_over(1, &mut shell, "/lib/later");
        world.kernel.exec(1, &mut child, "/bin/later");
    }
    let found = world.kernel.samples.iter().map(|sample| {
        let mapping = jobs[0].maps[&sample.pid].at(TEXT, sample.time).unwrap();
        str::from_utf8(mapping.path).unwrap()
    });
    assert_eq!(
        found.collect::<Vec<_>>(),
        ["/bin/sh", "/lib/plugin", "/bin/sh", "/bin/cc"]
    );
}
