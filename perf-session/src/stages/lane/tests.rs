use super::*;
use crate::handover::backlog::Dropped;
use crate::handover::handoff::Receiver;
use crate::handover::time::{Drained, Watermark};
use crate::testing::kernel::{Kernel, SAMPLE_LEN};
use crate::testing::world::{BATCH_LEN, World, ms, queued, until};
use perf_aio::Pool;

const MARK: Wake = Wake {
    ordered: false,
    tick: false,
};
const TICK: Wake = Wake {
    ordered: false,
    tick: true,
};
const ORDER: Wake = Wake {
    ordered: true,
    tick: false,
};

/// What a pass delivered, summed up.
#[derive(Default)]
struct Got {
    samples: u64,
    names: usize,
    dropped: u64,
    last: Option<Delivery>,
}

impl Got {
    fn drained(&self) -> (Watermark, Watermark) {
        let Drained { names, samples } = self.last.as_ref().unwrap().drained;
        (names, samples)
    }
}

/// One lane over all rings.
struct Rig {
    world: World,
    lane: Lane,
    receiver: Receiver<Delivery>,
}

impl Rig {
    fn new(mut world: World, settings: &Settings) -> Self {
        let (mut lanes, receiver) = world.lanes(settings, false);
        let lane = lanes.remove(0);
        Self {
            world,
            lane,
            receiver,
        }
    }

    fn of(kernel: Kernel, batches: usize) -> Self {
        let pool = Pool::new(BATCH_LEN, batches * BATCH_LEN);
        Self::new(World::of(kernel, 1, pool), &Settings::default())
    }

    fn run(&mut self, cpu: usize, samples: usize) {
        self.world.kernel.run(cpu, self.world.shell, samples);
    }

    fn pass(&mut self, at: u64, wake: Wake) -> (AfterPass, Got) {
        self.world.set_clock(ms(at));
        let (next, mut got) = (
            self.world.shared.pass(&mut self.lane, wake).unwrap(),
            Got::default(),
        );
        for mut delivery in queued(&self.receiver) {
            self.receiver.handled();
            let chunks = delivery.chunks.claim(&mut Dropped::default());
            got.samples += chunks.iter().map(|it| it.tally.samples).sum::<u64>();
            got.names += records(&delivery.side_band).count();
            got.dropped += delivery.dropped.samples.iter().sum::<u64>();
            got.last = Some(delivery);
        }
        (next, got)
    }
}

fn lingering() -> Rig {
    let settings = Settings {
        lingers: true,
        ..Settings::default()
    };
    Rig::new(World::new(1), &settings)
}

#[test]
fn names_run_ahead_of_lingering_samples_until_a_tick() {
    let mut rig = lingering();
    assert_eq!(rig.pass(5, TICK).1.drained(), (until(5), until(5)));
    rig.run(0, 3);
    assert!(rig.pass(10, MARK).1.last.is_none());
    let (_, got) = rig.pass(20, ORDER);
    assert_eq!((got.samples, got.drained()), (0, (until(20), until(5))));
    let (_, got) = rig.pass(30, TICK);
    assert_eq!((got.samples, got.drained()), (3, (until(30), until(30))));
}

#[test]
fn side_band_never_lingers() {
    let mut rig = lingering();
    rig.run(0, 3);
    rig.world.kernel.fork(1, rig.world.shell);
    let (_, got) = rig.pass(10, MARK);
    assert_eq!((got.samples, got.names), (3, 1));
}

#[test]
fn the_stop_delivers_all_and_finishes_both_watermarks() {
    let mut rig = lingering();
    rig.run(0, 3);
    rig.pass(10, MARK);
    rig.run(1, 4);
    rig.world.shared.orders.order_stop();
    let (next, got) = rig.pass(20, MARK);
    assert_eq!((next, got.samples), (AfterPass::Stop, 7));
    assert_eq!(got.drained(), (Watermark::Finished, Watermark::Finished));
}

#[test]
fn a_delivery_within_a_pass_promises_nothing_of_that_pass() {
    let mut rig = Rig::of(Kernel::new(), 100);
    rig.pass(5, TICK);
    rig.run(0, 10 * BATCH_LEN / SAMPLE_LEN);
    rig.world.set_clock(ms(10));
    rig.world.shared.pass(&mut rig.lane, MARK).unwrap();
    let drained: Vec<_> = queued(&rig.receiver)
        .iter()
        .map(|it| it.drained.names)
        .collect();
    assert_eq!(drained, [until(5), until(10)]);
}

#[test]
fn without_a_batch_records_wait_in_the_ring_and_then_only_samples_are_dropped() {
    let mut rig = Rig::of(Kernel::new(), 2);
    let all_batches = [(); 2].map(|()| rig.world.shared.buffer.pool.take().unwrap());
    rig.run(0, 5);
    rig.world.kernel.spawn(0, rig.world.shell, "/bin/cc");
    let unread = rig.world.kernel.unread(0);
    for at in [10, 109] {
        let (next, got) = rig.pass(at, TICK);
        assert_eq!((next, got.dropped), (AfterPass::RetrySoon, 0));
        assert_eq!(got.drained(), (until(0), until(0)));
        assert_eq!(rig.world.kernel.unread(0), unread);
    }
    let (_, got) = rig.pass(110, MARK);
    assert_eq!((got.samples, got.dropped, got.names), (0, 5, 3));
    assert_eq!(got.drained(), (until(110), until(110)));
    assert!(got.last.unwrap().starved);
    assert_eq!(rig.world.shared.handle.progress().lost, 5);

    drop(all_batches);
    rig.run(0, 2);
    let (_, got) = rig.pass(111, MARK);
    assert_eq!((got.samples, got.dropped), (2, 0));
}

#[test]
fn an_ordered_pass_does_not_wait_for_a_batch() {
    let mut rig = Rig::of(Kernel::new(), 2);
    let _all_batches = [(); 2].map(|()| rig.world.shared.buffer.pool.take().unwrap());
    rig.run(0, 5);
    let (_, got) = rig.pass(10, ORDER);
    assert_eq!((got.dropped, got.drained().0), (5, until(10)));
}

#[test]
fn a_ring_below_flush_bytes_holds_the_watermarks_until_a_tick_is_needed() {
    let settings = Settings {
        flush_bytes: 10 * SAMPLE_LEN,
        ..Settings::default()
    };
    let mut rig = Rig::new(World::new(1), &settings);
    rig.run(0, 9);
    let (_, got) = rig.pass(10, TICK);
    assert_eq!((got.samples, got.drained().0), (0, until(0)));
    rig.run(1, 10);
    let (_, got) = rig.pass(20, MARK);
    assert_eq!((got.samples, got.drained().0), (10, until(0)));
    let (_, got) = rig.pass(30, TICK);
    assert_eq!((got.samples, got.drained().0), (9, until(30)));
}

#[test]
fn overwrite_rings_are_scanned_in_place_and_drained_by_a_snapshot() {
    let mut rig = Rig::of(Kernel::overwriting(), 100);
    rig.run(1, 4);
    rig.run(0, 3);
    assert_eq!(rig.pass(10, TICK).1.samples, 0);

    rig.world.shared.orders.order_scan();
    let (_, got) = rig.pass(20, MARK);
    let first = &rig.world.kernel.samples[0];
    assert_eq!(got.samples, 0);
    assert_eq!(
        got.last.unwrap().scan.unwrap().oldest(first.pid),
        Some(first.time)
    );

    rig.world.shared.orders.order_snapshot();
    let (_, got) = rig.pass(30, MARK);
    assert_eq!((got.samples, got.last.unwrap().ends_snapshot), (7, true));
    let last = rig.pass(40, ORDER).1.last.unwrap();
    assert!(!last.ends_snapshot && last.scan.is_none());
}

#[test]
fn a_lane_stops_when_nobody_receives() {
    let Rig {
        mut lane,
        receiver,
        world,
    } = lingering();
    drop(receiver);
    assert_eq!(world.shared.pass(&mut lane, TICK).unwrap(), AfterPass::Stop);
}
