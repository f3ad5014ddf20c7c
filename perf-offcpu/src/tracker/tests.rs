use super::*;
use crate::event::Stacks;
use std::collections::BTreeMap;

const WHOLE: Coverage = Coverage::WHOLE_TASKS;

fn at(time: u64, tid: u32, change: Change) -> ThreadEvent {
    ThreadEvent {
        time,
        thread: Thread { pid: 1, tid },
        change,
    }
}

fn left(stack: Option<&Stack>) -> Change {
    Change::Left(Stop {
        cause: Cause::Blocked,
        cpu: 0,
        stack: stack.cloned(),
    })
}

/// Waits of over 100 ns get a sample each.
fn joined(scope: Coverage, events: impl IntoIterator<Item = ThreadEvent>) -> WaitTracker {
    let mut tracker = WaitTracker::new(scope, Duration::from_nanos(100));
    tracker.push([at(1, 0, Change::SamplingSwitched { on: true })]);
    tracker.push(events);
    tracker
}

/// The thread, the length and the time of each sample so far.
fn samples(tracker: &mut WaitTracker) -> Vec<(u32, u64, u64)> {
    let ready = take(&mut tracker.ledger.ready).into_iter();
    let mut samples: Vec<_> = ready
        .map(|it| (it.thread.tid, it.nanoseconds, it.time))
        .collect();
    samples.sort();
    samples
}

fn cut_at(time: u64, tracker: &mut WaitTracker) -> Vec<(u32, u64, u64)> {
    tracker.advance(time);
    tracker.cut();
    samples(tracker)
}

#[test]
fn long_waits_have_their_own_time_and_short_ones_are_summed() {
    let waits = [(10, 30), (40, 50), (100, 400)];
    let ends = waits.map(|(_, end)| at(end, 7, Change::Resumed));
    let mut tracker = joined(WHOLE, ends);
    tracker.push(waits.map(|(start, _)| at(start, 7, left(None))));
    tracker.advance(9000);
    assert_eq!(samples(&mut tracker), [(7, 300, 400)]);
    tracker.close_sums();
    assert_eq!(samples(&mut tracker), [(7, 30, 8000)]);
}

#[test]
fn an_open_wait_counts_up_to_each_cut_once() {
    let mut tracker = joined(
        WHOLE,
        [at(100, 7, left(None)), at(2050, 7, Change::Resumed)],
    );
    assert_eq!(cut_at(1000, &mut tracker), [(7, 900, 1000)]);
    assert_eq!(cut_at(2000, &mut tracker), [(7, 1000, 2000)]);
    assert_eq!(cut_at(3000, &mut tracker), [(7, 50, 2050)]);
}

#[test]
fn sums_come_before_their_names_change() {
    for change in [Change::Exited, Change::Renamed, Change::Mapped] {
        let mut tracker = joined(
            WHOLE,
            [
                at(10, 7, left(None)),
                at(30, 7, Change::Resumed),
                at(5000, 7, change),
            ],
        );
        assert_eq!(cut_at(90_000, &mut tracker), [(7, 20, 4000)]);
    }
}

#[test]
fn a_dead_thread_does_not_wait_but_the_next_with_its_id_does() {
    let life = [
        at(10, 7, Change::Exited),
        at(20, 7, left(None)),
        at(500, 7, Change::Born),
        at(700, 7, Change::Resumed),
    ];
    assert_eq!(cut_at(9000, &mut joined(WHOLE, life)), [(7, 200, 700)]);
}

#[test]
fn only_time_while_sampling_counts() {
    let switched = |time, on| at(time, 0, Change::SamplingSwitched { on });
    let events = [
        at(100, 7, left(None)),
        switched(300, false),
        switched(1000, true),
        at(1500, 7, Change::Resumed),
    ];
    assert_eq!(
        cut_at(9000, &mut joined(WHOLE, events)),
        [(7, 200, 300), (7, 500, 1500)]
    );
}

#[test]
fn in_part_of_a_machine_only_sampled_waits_count() {
    let stack = Stacks::default().share(&[1, 2]);
    let part = Coverage {
        has_all_switches: false,
        ..WHOLE
    };
    let events = [
        at(100, 7, left(None)),
        at(99, 8, Change::Sampled(stack)),
        at(100, 8, left(None)),
    ];
    assert_eq!(cut_at(1000, &mut joined(part, events)), [(8, 900, 1000)]);
}

#[test]
fn a_thread_that_sleeps_through_a_gap_counts_again_from_its_end() {
    let mut tracker = joined(
        WHOLE,
        [
            at(100, 7, left(None)),
            at(200, 0, Change::Gap { until: 300 }),
        ],
    );
    tracker.advance(250);
    assert_eq!(tracker.take_look(), None);
    tracker.advance(400);
    assert_eq!(
        Vec::from_iter(tracker.take_look().unwrap()),
        [Thread { pid: 1, tid: 7 }]
    );
    assert_eq!(tracker.take_look(), None);
    // The other thread was caught as it fell asleep.
    tracker.push([7, 8].map(|tid| at(500, tid, Change::FoundAsleep { cpu: 0 })));
    tracker.push([at(510, 8, left(None))]);
    assert_eq!(cut_at(1000, &mut tracker), [(7, 700, 1000), (8, 490, 1000)]);
    assert_eq!(tracker.ledger.totals.dropped_waits, 1);
}

#[test]
fn too_much_that_is_pending_counts_as_lost() {
    let mut tracker = joined(WHOLE, []);
    tracker.advance(2);
    let pair = |round| {
        [
            at(10 * round, 7, left(None)),
            at(10 * round + 5, 7, Change::Resumed),
        ]
    };
    tracker.push((1..=MOST_PENDING as u64).flat_map(pair));
    assert_eq!(
        (tracker.pending_len(), tracker.ledger.totals.dropped_waits),
        (0, MOST_PENDING as u64)
    );
    assert_eq!(cut_at(u64::MAX, &mut tracker), []);
}

/// Threads hop among rings, which are delivered in any order and lose stretches of records.
#[test]
fn whatever_is_lost_each_sample_is_a_true_wait() {
    for seed in 0..200 {
        let mut rng = testkit::Rng::with_seed(seed);
        let (stacks, mut rings, mut truth) =
            (Stacks::default(), vec![Vec::new(); 3], BTreeMap::new());
        for tid in 1..5 {
            let mut time = 10;
            for _ in 0..30 {
                let (start, length) = (time + rng.u64(1..200), rng.u64(1..300));
                // Each wait has a stack of its own, so that it can be recognised.
                let stack = stacks.share(&[tid.into(), start]);
                rings[rng.usize(..3)].push(at(start, tid, left(Some(&stack))));
                rings[rng.usize(..3)].push(at(start + length, tid, Change::Resumed));
                truth.insert(stack, length);
                time = start + length;
            }
        }
        let (mut tracker, losses) = (joined(WHOLE, []), seed % 3);
        for _ in 0..losses {
            let since = rng.u64(10..7000);
            let until = since + rng.u64(..900);
            rings[rng.usize(..3)].retain(|it| !(since..=until).contains(&it.time));
            tracker.push([at(since, 0, Change::Gap { until })]);
        }
        let mut found = BTreeMap::new();
        for until in (0..16_000).step_by(rng.usize(50..1500)).chain([20_000]) {
            rng.shuffle(&mut rings);
            for ring in &mut rings {
                let drained = until + rng.u64(..500);
                tracker.push(ring.extract_if(.., |it| it.time <= drained));
            }
            tracker.advance(until);
            tracker.close_sums();
            for waited in take(&mut tracker.ledger.ready) {
                assert_eq!(
                    found.insert(waited.stop.stack.unwrap(), waited.nanoseconds),
                    None
                );
            }
        }
        assert!(
            found.iter().all(|(stack, length)| truth[stack] == *length),
            "seed {seed}"
        );
        let dropped = tracker.ledger.totals.dropped_waits;
        assert!(
            found.len() + dropped as usize <= truth.len() && found.len() > 60,
            "seed {seed}"
        );
        assert_eq!(
            (found == truth, dropped == 0),
            (losses == 0, losses == 0),
            "seed {seed}"
        );
    }
}

/// How long thread 7 has run by 1000 ns.
fn ran(events: impl IntoIterator<Item = ThreadEvent>) -> u64 {
    let mut tracker = joined(WHOLE, events);
    tracker.runs = Some(Runs::default());
    cut_at(1000, &mut tracker);
    let ready = tracker.runs.unwrap().ready;
    ready.iter().map(|(time, _)| time.nanoseconds).sum()
}

#[test]
fn the_time_between_waits_is_running_time() {
    let nap = [at(300, 7, left(None)), at(700, 7, Change::Resumed)];
    let with_nap = |more: &[ThreadEvent]| ran([&nap, more].concat());
    assert_eq!(with_nap(&[]), 299 + 300);
    assert_eq!(
        with_nap(&[at(800, 7, Change::Exited), at(810, 7, left(None))]),
        299 + 100
    );
    assert_eq!(
        with_nap(&[at(750, 0, Change::Gap { until: 900 })]),
        299 + 50
    );
    assert_eq!(
        with_nap(&[at(750, 0, Change::SamplingSwitched { on: false })]),
        299 + 50
    );
    assert_eq!(ran([at(500, 7, Change::SeenRunning)]), 999);
    let launched = [
        at(100, 1, Change::Executed),
        at(500, 1, Change::SeenRunning),
    ];
    assert_eq!(ran(launched), 900);
}

#[test]
fn the_sums_of_a_second_thread_come_before_its_exec() {
    let events = [
        at(10, 7, left(None)),
        at(30, 7, Change::Resumed),
        at(4000, 1, Change::Exited),
        at(5000, 1, Change::Executed),
    ];
    let mut tracker = joined(WHOLE, events);
    assert_eq!(cut_at(9000, &mut tracker), [(7, 20, 4000)]);
}

#[test]
fn a_late_look_starts_no_wait_for_a_thread_that_has_run_since() {
    let mut tracker = joined(WHOLE, [at(5, 0, Change::Gap { until: 10 })]);
    tracker.advance(20);
    assert!(tracker.take_look().is_some());
    tracker.push([at(40, 7, Change::Resumed)]);
    tracker.advance(50);
    tracker.push([7, 8].map(|tid| at(30, tid, Change::FoundAsleep { cpu: 0 })));
    assert_eq!(cut_at(1000, &mut tracker), [(8, 990, 1000)]);
}

#[test]
fn a_wait_that_began_in_a_pause_does_not_continue_the_one_before() {
    let switched = |time, on| at(time, 0, Change::SamplingSwitched { on });
    let events = [
        at(100, 7, left(None)),
        switched(300, false),
        at(400, 7, Change::Resumed),
        at(500, 7, left(None)),
        switched(1000, true),
        at(1500, 7, Change::Resumed),
    ];
    let mut tracker = joined(WHOLE, events);
    tracker.advance(2000);
    let parts = tracker.ledger.ready.iter().map(|it| &it.timing);
    assert_eq!(
        Vec::from_iter(parts.map(|it| (it.span.clone(), it.is_continued))),
        [(100..300, false), (1000..1500, false)]
    );
}

#[test]
fn the_outer_id_of_a_dead_thread_wakes_nobody() {
    let woken = |time, outer| {
        let waker = Waker {
            kind: crate::WakerKind::Outside,
            thread: Thread::default(),
            stack: Stack::default(),
        };
        at(time, outer, Change::Woken(waker.into()))
    };
    let events = [
        at(100, 7, Change::KnownAs(70)),
        at(200, 7, Change::Exited),
        at(201, 7, Change::KnownAs(70)),
        at(300, 7, Change::Born),
        at(301, 7, Change::Resumed),
        at(400, 7, Change::KnownAs(71)),
        at(400, 7, left(None)),
        woken(700, 70),
        woken(900, 71),
    ];
    let mut tracker = joined(WHOLE, events);
    tracker.is_in_pid_namespace();
    tracker.advance(2000);
    let ended = tracker.ledger.ready.iter().filter(|it| it.waker.is_some());
    assert_eq!(Vec::from_iter(ended.map(|it| it.time)), [900]);
}
