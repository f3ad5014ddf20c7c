//! Attaches to this very process while it starts threads, so it must be the only test in it.

#[allow(dead_code)]
#[path = "kernel/recording.rs"]
mod recording;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::thread::{self, Scope};
use std::time::Duration;

use perf_evsel::{Request, Role};
use testkit::{GETPPID_EVENT, require, wait_until};

use recording::Recording;

const MOST_WORKERS: usize = 400;

#[derive(Default)]
struct Churn {
    is_over: AtomicBool,
    born: AtomicUsize,
    /// Held for writing until the recording has started.
    gate: RwLock<()>,
    workers: Mutex<Vec<u32>>,
}

impl Churn {
    fn goes_on(&self) -> bool {
        !self.is_over.load(SeqCst) && self.born.fetch_add(1, SeqCst) < MOST_WORKERS
    }

    /// Waits for the recording, and makes the one call that it should hold.
    fn work(&self) {
        drop(self.gate.read());
        let _ = std::os::unix::process::parent_id();
        self.workers
            .lock()
            .unwrap()
            .push(rustix::thread::gettid().as_raw_pid() as u32);
    }

    /// One parent with many children.
    fn breed<'a>(&'a self, scope: &'a Scope<'a, '_>, pause: Duration) {
        while self.goes_on() {
            scope.spawn(|| self.work());
            thread::sleep(pause);
        }
        self.work();
    }

    /// A line of descent, in which each thread starts the next and may then exit at once.
    fn descend<'a>(&'a self, scope: &'a Scope<'a, '_>, stays: bool) {
        thread::sleep(Duration::from_micros(200));
        if self.goes_on() {
            scope.spawn(move || self.descend(scope, !stays));
        }
        if stays {
            self.work();
        }
    }
}

#[test]
fn a_thread_born_while_attaching_is_recorded_exactly_once() {
    require!(Tracefs);
    let mut request = Request::default();
    request
        .events(&format!("{{{GETPPID_EVENT},{GETPPID_EVENT}}}"))
        .target
        .pids = vec![std::process::id()];
    request.sampling.rings.bytes = Some(256 << 10);
    for round in 0..20 {
        request.sampling.may_start_when_opened = round % 2 == 1;
        let churn = &Churn::default();
        let mut recording = thread::scope(|scope| {
            let _closed = churn.gate.write().unwrap();
            scope.spawn(move || churn.breed(scope, Duration::from_micros(50 * round)));
            scope.spawn(|| churn.breed(scope, Duration::from_millis(1)));
            scope.spawn(|| churn.descend(scope, true));
            wait_until("the first births", || churn.born.load(SeqCst) > 5);
            let recording = Recording::start(&request);
            churn.is_over.store(true, SeqCst);
            recording
        });
        assert_eq!(recording.events.notes(), [""; 0]);
        let mut found = BTreeMap::<u32, [u32; 2]>::new();
        for sample in recording.samples(Role::Forward) {
            found.entry(sample.tid).or_default()[sample.event] += 1;
        }
        for tid in churn.workers.lock().unwrap().iter() {
            assert_eq!(
                found.get(tid),
                Some(&[1, 1]),
                "thread {tid} in round {round}"
            );
        }
    }
}
