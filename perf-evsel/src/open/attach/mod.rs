//! Attaches to running tasks, so that each of their threads is recorded exactly once.
//!
//! A thread is covered either by descriptors of its own or by copies that it inherited, and
//! threads are born while we work. So attaching goes in rounds, until one finds nothing to do:
//!
//! 1. List the threads, and place each in the family tree that [`births`] watches.
//! 2. A thread that was born while its parent's events were being opened may have any part of
//!    them. Close the parent's descriptors, which takes all copies back.
//! 3. Open the events on each thread that is not covered.
//! 4. Wait until none of those can still be inside a `clone` that began before.
//!
//! With many threads that is slow, so the [`quiet`] way is tried first.

mod births;
mod family;
mod quiet;
pub(super) mod settle;
mod targets;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use perf_data::AttrFlags;

use self::births::{Births, now};
use self::family::{Cover, Covers, Window};
use self::targets::Targets;
use super::opener::Opener;
use super::{Descriptor, limit};
use crate::error::{Error, Result};
use crate::host::{Host, Thread};
use crate::plan::TRACKER;

/// How long to go on with a target that never holds still, after the first round.
const PATIENCE: Duration = Duration::from_secs(2);

/// Giving more descriptors their rings takes so long that running events could fill the first.
const MOST_STARTED_AT_ONCE: usize = 20_000;

/// Gives the descriptors, task by task, and the processes that they cover.
pub(super) fn attach(opener: &mut Opener) -> Result<(Vec<Descriptor>, Vec<u32>)> {
    let host = opener.plan.host.clone();
    let targets = Targets::find(&opener.plan.subject.running, &host)?;
    if let Some(note) = targets.note_on_hidden(&host) {
        opener.report.note(note);
    }
    let newest = host.newest_task();
    let threads = targets.list(&host);
    let needed = threads.len() * opener.descriptors_a_task();
    opener.plan.starts_when_opened &= needed <= MOST_STARTED_AT_ONCE;
    let inherits = opener.plan.events[TRACKER]
        .event
        .attr
        .has(AttrFlags::INHERIT);
    if let Some(newest) = newest.filter(|_| inherits && threads.len() >= quiet::WORTH_IT) {
        limit::reserve(needed, &host)?;
        if let Some(opened) = quiet::attach(opener, &targets, &threads, newest) {
            let processes: BTreeSet<_> = opened.iter().map(|(thread, _)| thread.pid).collect();
            let descriptors = opened.into_iter().flat_map(|(_, descriptors)| descriptors);
            return Ok((descriptors.collect(), Vec::from_iter(processes)));
        }
    }
    let births =
        inherits.then(|| Births::new(&host, &Vec::from_iter(opener.plan.subject.online.iter())));
    let mut attacher = Attacher {
        opener,
        host,
        births,
        attached: BTreeMap::new(),
        passed_over: HashSet::new(),
        denial: None,
    };
    attacher.run(&targets, &threads)?;
    attacher.finish(&targets)
}

struct Attachment {
    thread: Thread,
    descriptors: Vec<Descriptor>,
    window: Window,
}

struct Attacher<'a> {
    opener: &'a mut Opener,
    host: Host,
    /// Absent if nothing is inherited, or if there is no room to watch.
    births: Option<Births>,
    attached: BTreeMap<u32, Attachment>,
    /// Threads that have exited, or that are not ours to record.
    passed_over: HashSet<u32>,
    denial: Option<Error>,
}

impl Attacher<'_> {
    fn run(&mut self, targets: &Targets, threads: &[Thread]) -> Result<()> {
        let watches = self.births.is_some();
        self.open_all(threads)?;
        let deadline = Instant::now() + PATIENCE;
        // A listing can skip a thread when another exits, so it takes two to be sure.
        let mut quiet_rounds = 0;
        while quiet_rounds < 2
            && self.births.as_ref().is_some_and(Births::is_complete)
            && Instant::now() < deadline
        {
            let uncovered = self.review(targets);
            quiet_rounds = if uncovered.is_empty() {
                quiet_rounds + 1
            } else {
                0
            };
            self.open_all(&uncovered)?;
        }
        // Without room to watch, a target that has no new thread is still whole.
        let is_whole = match self.births {
            Some(_) => quiet_rounds == 2,
            None => !watches || self.review(targets).is_empty(),
        };
        if !is_whole {
            self.opener.report.note(
                "could not follow the births of threads while attaching; those that began just then, and their descendants, may be missing".into(),
            );
        }
        Ok(())
    }

    fn covers(&self) -> Covers {
        let window_of = |tid| Some(self.attached.get(&tid)?.window);
        self.births
            .as_ref()
            .map(|births| births.family.covers(window_of))
            .unwrap_or_default()
    }

    /// Closes these threads' descriptors, if they have any, and keeps `covers` true.
    fn detach(&mut self, tids: Vec<u32>, covers: &mut Covers) {
        if tids
            .iter()
            .filter_map(|tid| self.attached.remove(tid))
            .count()
            > 0
        {
            *covers = self.covers();
        }
    }

    /// Undoes the attachments that went wrong, and gives the threads that need one.
    fn review(&mut self, targets: &Targets) -> Vec<Thread> {
        let mut threads = targets.list(&self.host);
        self.births.iter_mut().for_each(Births::catch_up);
        let mut covers = self.covers();
        let spoiled = covers.iter().filter_map(|(child, cover)| match cover {
            Cover::Unsure { ancestor } => self.host.state_of(child).map(|_| ancestor),
            _ => None,
        });
        self.detach(spoiled.collect(), &mut covers);
        // A thread shows in /proc just before its birth is reported, so it may have been attached in error.
        self.detach(covers.heirs().map(|heir| heir.tid).collect(), &mut covers);
        threads.retain(|Thread { tid, .. }| {
            !self.attached.contains_key(tid)
                && !self.passed_over.contains(tid)
                && covers.of(*tid) != Cover::Inherited
        });
        threads
    }

    fn open_all(&mut self, threads: &[Thread]) -> Result<()> {
        if threads.is_empty() {
            return Ok(());
        }
        let needed = threads.len() * self.opener.descriptors_a_task();
        let to_watch = threads.len() * (self.opener.plan.subject.online.iter().count() + 1);
        if self.births.is_none() || limit::reserve(needed + to_watch, &self.host).is_err() {
            self.births = None;
            limit::reserve(needed, &self.host)?;
        }
        let mut busy = Vec::new();
        for &thread in threads {
            if self.open(thread)? && self.births.is_some() {
                busy.extend(settle::Busy::check(thread, &self.host));
                self.close_window(
                    thread.tid,
                    busy.last().is_none_or(|last| last.thread != thread),
                );
            }
        }
        settle::wait_for(busy, &self.host.clone(), |tid| self.close_window(tid, true));
        Ok(())
    }

    /// Notes the time at which a thread is known to be outside `clone`, if it now is.
    fn close_window(&mut self, tid: u32, is_settled: bool) {
        self.births.iter_mut().for_each(Births::catch_up);
        if let Some(attachment) = self.attached.get_mut(&tid).filter(|_| is_settled) {
            attachment.window.settled = now();
        }
    }

    /// Says whether the thread was there to attach to.
    fn open(&mut self, thread: Thread) -> Result<bool> {
        self.births
            .iter_mut()
            .for_each(|births| births.watch(thread.tid));
        let began = now();
        match self.opener.open_task(Some(thread.tid)) {
            Ok(descriptors) => {
                let window = Window {
                    began,
                    opened: now(),
                    settled: u64::MAX,
                };
                self.attached.insert(
                    thread.tid,
                    Attachment {
                        thread,
                        descriptors,
                        window,
                    },
                );
                return Ok(true);
            }
            Err(refusal) if refusal.errno() == libc::ESRCH => {}
            // Some of a user's processes, such as agents that hold keys, refuse to be traced.
            Err(refusal)
                if refusal.event == TRACKER
                    && refusal.errno() == libc::EACCES
                    && self.opener.plan.subject.running.user.is_some() =>
            {
                self.denial
                    .get_or_insert_with(|| self.opener.explain(&refusal));
            }
            Err(refusal) => return Err(self.opener.explain(&refusal)),
        }
        self.passed_over.insert(thread.tid);
        Ok(false)
    }

    fn finish(self, targets: &Targets) -> Result<(Vec<Descriptor>, Vec<u32>)> {
        if self.attached.is_empty() {
            return Err(self
                .denial
                .unwrap_or_else(|| targets.none_found(&self.host)));
        }
        let covers = self.covers();
        let threads = covers
            .heirs()
            .chain(self.attached.values().map(|attachment| attachment.thread));
        let processes: BTreeSet<_> = threads.map(|thread| thread.pid).collect();
        if self.denial.is_some() {
            self.opener.report.note(
                "some of the user's processes do not let themselves be traced, and are left out"
                    .into(),
            );
        }
        let descriptors = self
            .attached
            .into_values()
            .flat_map(|attachment| attachment.descriptors);
        Ok((descriptors.collect(), processes.into_iter().collect()))
    }
}
