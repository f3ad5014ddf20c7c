//! The quick way to attach, for many threads of which none starts a task meanwhile.
//!
//! It watches no births. It opens the events on several threads of ours, and then looks whether
//! anything was born. If so, the caller starts again, the careful way.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::thread;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::settle::{self, Busy};
use super::targets::Targets;
use crate::host::{Host, Thread};
use crate::open::Descriptor;
use crate::open::opener::Opener;

/// With fewer threads, watching their births costs too little to matter.
pub(super) const WORTH_IT: usize = 64;
/// The recorder will need as many threads later on, so a limit on tasks has room for them.
const MOST_HELPERS: usize = 3;
/// Births are looked for after this many threads, so that a failure wastes little.
const BETWEEN_LOOKS: usize = 128;
/// More new ids on the machine than this are not worth looking through.
const MOST_NEW_IDS: u32 = 1000;

pub(super) type Opened = Vec<(Thread, Vec<Descriptor>)>;

/// `threads` is a listing of the targets, and `newest` the last task id given out before it.
pub(super) fn attach(
    opener: &mut Opener,
    targets: &Targets,
    threads: &[Thread],
    newest: u32,
) -> Option<Opened> {
    let host = opener.plan.host.clone();
    let births = Newcomers {
        host: &host,
        processes: &threads.iter().map(|thread| thread.pid).collect(),
        checked: newest,
    };
    // The first settles the attrs.
    let (first, rest) = threads.split_at(1);
    let mut opened =
        open_share(opener, first.iter().copied(), births).filter(|it| !it.is_empty())?;
    let helpers = thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MOST_HELPERS));
    let mut placed = in_shares(rest, helpers, |share| {
        Some(Vec::from_iter(
            share.iter().map(|&it| (host.last_cpu_of(it), it)),
        ))
    })?;
    placed.sort_by_key(|&(cpu, _)| cpu);
    let plan = &opener.plan;
    opened.extend(in_shares(&placed, helpers, |share| {
        let (mut opener, allowed) = (
            Opener::settled(plan.clone()).ok()?,
            sched_getaffinity(None).ok()?,
        );
        let threads = share.chunk_by(|a, b| a.0 == b.0).flat_map(|of_cpu| {
            move_to(of_cpu[0].0, &allowed);
            of_cpu.iter().map(|&(_, thread)| thread)
        });
        open_share(&mut opener, threads, births)
    })?);
    opened.sort_by_key(|(thread, _)| thread.tid);

    // A thread that got its id before `newest` may have been too new to be listed.
    let is_known = |it: &Thread| threads.binary_search_by_key(&it.tid, |it| it.tid).is_ok();
    let now = targets.list(&host);
    // A listing can skip a thread when another exits.
    let is_whole = now == threads || now.iter().chain(&targets.list(&host)).all(is_known);
    (is_whole && { births }.are_strangers()).then_some(opened)
}

/// Has each of `helpers` threads do a share of the work.
fn in_shares<T: Sync, R: Send>(
    items: &[T],
    helpers: usize,
    work: impl Fn(&[T]) -> Option<Vec<R>> + Sync,
) -> Option<Vec<R>> {
    let work = &work;
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || work(share));
        let started = Vec::from_iter(items.chunks(items.len().div_ceil(helpers)).map(start));
        let mut all = Vec::with_capacity(items.len());
        for helper in started {
            all.extend(helper.ok()?.join().unwrap_or_else(|it| resume_unwind(it))?);
        }
        Some(all)
    })
}

/// Opening an event interrupts the CPU on which its thread last ran, and waits for that. From that
/// CPU itself it takes a third of the time.
fn move_to(cpu: Option<usize>, allowed: &CpuSet) {
    if let Some(cpu) = cpu.filter(|&cpu| cpu < CpuSet::MAX_CPU && allowed.is_set(cpu)) {
        let mut only = CpuSet::new();
        only.set(cpu);
        // From elsewhere it is only slower.
        let _ = sched_setaffinity(None, &only);
    }
}

/// Returns once none of the threads is in a `clone` that began before it had its events.
fn open_share(
    opener: &mut Opener,
    threads: impl Iterator<Item = Thread>,
    mut births: Newcomers,
) -> Option<Opened> {
    let (mut opened, mut busy) = (Vec::new(), Vec::new());
    for (index, thread) in threads.enumerate() {
        if index % BETWEEN_LOOKS == 0 && !births.are_strangers() {
            return None;
        }
        match opener.open_task(Some(thread.tid)) {
            Ok(descriptors) => opened.push((thread, descriptors)),
            Err(refusal) if refusal.errno() == libc::ESRCH => continue,
            Err(_) => return None,
        }
        busy.extend(Busy::check(thread, births.host));
    }
    settle::wait_for(busy, births.host, |_| ());
    Some(opened)
}

/// The tasks that are born on the machine. Ids are given out in order.
#[derive(Clone, Copy)]
struct Newcomers<'a> {
    host: &'a Host,
    processes: &'a HashSet<u32>,
    checked: u32,
}

impl Newcomers<'_> {
    /// Whether it is sure that none which lives is a thread or a child of the targets.
    fn are_strangers(&mut self) -> bool {
        let newest = self.host.newest_task();
        let Some(newest) = newest.filter(|id| id.wrapping_sub(self.checked) <= MOST_NEW_IDS) else {
            return false;
        };
        let mut ids = std::mem::replace(&mut self.checked, newest) + 1..=newest;
        let is_target = |pid: Option<u32>| pid.is_some_and(|pid| self.processes.contains(&pid));
        !ids.any(|id| is_target(self.host.process_of(id)) || is_target(self.host.parent_of(id)))
    }
}
