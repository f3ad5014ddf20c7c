//! The quick way to attach, for many threads of which none starts a task meanwhile.
//!
//! It watches no births. It opens the events on several threads of ours, and then looks whether
//! anything was born. If so, the caller starts again, the careful way.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::thread;

use super::settle::{self, Busy};
use super::targets::Targets;
use crate::host::{Host, Thread};
use crate::open::Descriptor;
use crate::open::opener::Opener;

/// With fewer threads, watching their births costs too little to matter.
pub(super) const WORTH_IT: usize = 64;
/// The recorder will need as many threads later on, so a limit on tasks has room for them.
const MOST_SHARES: usize = 4;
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
    let mut opened = open_share(opener, first, births).filter(|it| !it.is_empty())?;
    let plan = &opener.plan;
    let open = |share| open_share(&mut Opener::settled(plan.clone()).ok()?, share, births);
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let mut shares = rest.chunks(rest.len().div_ceil(cpus.min(MOST_SHARES)));
    let own = shares.next()?;
    thread::scope(|scope| {
        let helpers: Vec<_> = shares
            .map(|share| thread::Builder::new().spawn_scoped(scope, move || open(share)))
            .collect();
        opened.extend(open(own)?);
        for helper in helpers {
            opened.extend(helper.ok()?.join().unwrap_or_else(|it| resume_unwind(it))?);
        }
        Some(())
    })?;

    // A thread that got its id before `newest` may have been too new to be listed.
    let is_known = |it: &Thread| threads.binary_search_by_key(&it.tid, |it| it.tid).is_ok();
    let now = targets.list(&host);
    // A listing can skip a thread when another exits.
    let is_whole = now == threads || now.iter().chain(&targets.list(&host)).all(is_known);
    (is_whole && { births }.are_strangers()).then_some(opened)
}

/// Returns once none of the threads is in a `clone` that began before it had its events.
fn open_share(opener: &mut Opener, threads: &[Thread], mut births: Newcomers) -> Option<Opened> {
    let (mut opened, mut busy) = (Vec::with_capacity(threads.len()), Vec::new());
    for some in threads.chunks(BETWEEN_LOOKS) {
        for &thread in some {
            match opener.open_task(Some(thread.tid)) {
                Ok(descriptors) => opened.push((thread, descriptors)),
                Err(refusal) if refusal.errno() == libc::ESRCH => continue,
                Err(_) => return None,
            }
            busy.extend(Busy::check(thread, births.host));
        }
        if !births.are_strangers() {
            return None;
        }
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
