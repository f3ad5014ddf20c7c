//! Open events: what a file says about them, and switching them on and off.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use perf_data::{Attr, AttrFlags, Encoder, Event, Features, IdIndexEntry};
use rustix::process::{Resource, getrlimit};

use super::aliases::IdAliases;
use super::attach::settle;
use super::changes::Changes;
use super::opener::Opener;
use super::{Descriptor, Report};
use crate::error::{Error, Result};
use crate::event::{Modifiers, names};
use crate::plan::{Plan, Planned, Purpose, Scope, TRACKER};
use crate::sys::{self, or_any};
use crate::text::{choices, fold, quoted};

/// The descriptors of a recording.
///
/// Drop it after the [`MappedRing`](crate::MappedRing)s and before exiting: with the feature
/// `uring` it leaves the slow part of closing tracepoints to the kernel, which neither a plain
/// `close` nor an exit does.
#[derive(Debug)]
pub struct OpenEvents {
    pub(super) plan: Plan,
    pub(super) descriptors: Vec<Descriptor>,
    /// The events' names before any fallback.
    asked_as: Vec<String>,
    processes: Vec<u32>,
    pub(super) report: Report,
    pub(super) aliases: IdAliases,
    merges_thread_counts: bool,
    changes: Mutex<Changes>,
}

impl OpenEvents {
    pub(super) fn new(
        asked: &Plan,
        opener: Opener,
        descriptors: Vec<Descriptor>,
        processes: Vec<u32>,
    ) -> Self {
        let asked_as = asked
            .events
            .iter()
            .map(|planned| planned.event.name.clone())
            .collect();
        Self {
            aliases: IdAliases::default(),
            merges_thread_counts: false,
            changes: Changes::new(&opener.plan).into(),
            plan: opener.plan,
            descriptors,
            asked_as,
            processes,
            report: opener.report,
        }
    }

    /// The events as a file lists them, with the names and attrs that they have after fallbacks.
    ///
    /// The side band comes from a `dummy` event. Where perf would not list one, the first event
    /// shows its flags and owns its ids.
    pub fn events(&self) -> Vec<Event> {
        let mut ids = vec![Vec::new(); self.plan.events.len()];
        self.with_own_ids()
            .for_each(|descriptor| ids[descriptor.event].push(descriptor.id));
        let of_tracker = std::mem::take(&mut ids[TRACKER]);
        ids[self.plan.tracker_shown_as()].extend(of_tracker);
        let mut events = self.plan.events();
        for (event, index) in events.iter_mut().zip(self.plan.listed()) {
            event.ids = std::mem::take(&mut ids[index]);
            if self.merges_thread_counts && self.plan.events[index].has_summable_counts() {
                event.attr.set(AttrFlags::INHERIT, false);
            }
        }
        events
    }

    /// If there are over `most` descriptors, lets one id stand for all of an event's. Records then need
    /// the [aliases](Self::id_aliases). The counts of `:S` are kept by id, so such events keep theirs.
    pub fn merge_ids(&mut self, most: usize) {
        let of_events = self
            .descriptors
            .iter()
            .filter(|_| self.descriptors.len() > most);
        let mut firsts = vec![None; self.plan.events.len()];
        for &Descriptor { event, id, .. } in of_events {
            let first = *firsts[event].get_or_insert(id);
            if first != id && !self.plan.events[event].reads_counters() {
                self.aliases.add(id, first);
            }
        }
    }

    /// An inherited event with `:S` has a total for each thread under one id, which perf before 6.12
    /// misreads. This lists such events as not inherited, and returns their attrs at their places
    /// in [`events`](Self::events). The caller must make their samples hold all threads' sum.
    pub fn merge_thread_counts(&mut self) -> Vec<Option<Attr>> {
        self.merges_thread_counts = true;
        self.listed()
            .map(|planned| planned.has_summable_counts().then_some(planned.event.attr))
            .collect()
    }

    /// What must be changed in the records from the rings.
    pub fn id_aliases(&self) -> IdAliases {
        self.aliases.clone()
    }

    fn with_own_ids(&self) -> impl Iterator<Item = &Descriptor> {
        self.descriptors
            .iter()
            .filter(|descriptor| !self.aliases.contains(descriptor.id))
    }

    pub(super) fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fallbacks that the user should hear of.
    pub fn notes(&self) -> &[String] {
        &self.report.notes
    }

    /// Whether the kernel is left out of samples because this user may not sample it.
    pub fn lacks_kernel(&self) -> bool {
        self.listed()
            .any(|it| it.event.is_user_only_by_force && !it.event.is_off_cpu)
    }

    /// The lesser fallbacks, and the sizes of rings.
    pub fn details(&self) -> &[String] {
        &self.report.details
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = &Planned> {
        self.plan.listed().map(|index| &self.plan.events[index])
    }

    /// Each group of two or more: its name, its leader's place in [`events`](Self::events), its size.
    pub(super) fn groups(&self) -> Vec<(String, u32, u32)> {
        let listed: Vec<_> = self.listed().zip(0..).collect();
        let groups = listed
            .chunk_by(|_, (next, _)| next.rank > 0)
            .filter(|group| group.len() > 1);
        groups
            .map(|group| {
                (
                    group[0].0.group_name.clone(),
                    group[0].1,
                    group.len() as u32,
                )
            })
            .collect()
    }

    /// Adds the groups of two or more events, if there are any, to a file's features.
    pub fn describe(&self, features: &mut Features) {
        let groups = self.groups();
        if !groups.is_empty() {
            features.groups(&groups);
        }
    }

    /// Appends the records that tell a reader each descriptor's place, and the events' units.
    pub fn encode_tool_records(&self, out: &mut Vec<u8>) {
        let events = self.events();
        let encoder = Encoder::new(&events[0].attr);
        let in_file = self
            .with_own_ids()
            .filter(|descriptor| self.plan.events[descriptor.event].purpose != Purpose::Trigger);
        let entry = |descriptor: &Descriptor| IdIndexEntry {
            id: descriptor.id,
            ring: descriptor.ring as u64,
            cpu: or_any(descriptor.cpu),
            tid: or_any(descriptor.tid),
        };
        let entries: Vec<_> = in_file.map(entry).collect();
        encoder.id_index(out, &entries);
        for (Planned { event, .. }, listed) in self.listed().zip(&events) {
            if event.unit.is_some() || event.scale.is_some() {
                encoder.event_update(out, listed.ids[0], event.unit.as_deref(), event.scale);
            }
        }
        let tids: BTreeSet<_> = self
            .descriptors
            .iter()
            .map(|descriptor| or_any(descriptor.tid))
            .collect();
        encoder.thread_map(
            out,
            &tids
                .into_iter()
                .map(|tid| (tid, &b""[..]))
                .collect::<Vec<_>>(),
        );
        let cpus = self.plan.subject.sites(&self.plan.subject.cpus);
        encoder.cpu_map(out, &cpus.into_iter().map(or_any).collect::<Vec<_>>());
    }

    /// The system and name of each recorded tracepoint, once.
    pub fn tracepoints(&self) -> Vec<(String, String)> {
        let mut seen = HashSet::new();
        let all = self
            .listed()
            .filter_map(|planned| planned.event.tracepoint.as_ref());
        all.filter(|&tracepoint| seen.insert(tracepoint))
            .cloned()
            .collect()
    }

    /// Where tracefs is, if an event needed it.
    pub fn tracefs(&self) -> Option<&Path> {
        self.plan
            .tracefs
            .as_ref()
            .map(|tracefs| tracefs.path.as_path())
    }

    /// The processes that have recorded threads, in ascending order; none for whole CPUs.
    pub fn processes(&self) -> Vec<u32> {
        self.processes.clone()
    }

    /// Whether a recorded thread can keep a CPU from an ordinary thread, or may come to.
    pub fn may_have_realtime_threads(&self) -> bool {
        let host = &self.plan.host;
        let mut threads = self.processes.iter().flat_map(|&pid| host.threads_of(pid));
        self.plan.scope() == Scope::System
            || getrlimit(Resource::Rtprio).current != Some(0)
            || threads.any(|thread| host.is_realtime(thread))
    }

    /// For each of the [`events`](Self::events), whether the caller should drop the samples of
    /// its own process. A kernel filter could name only threads that already exist.
    pub fn excludes_recorder(&self) -> Vec<bool> {
        self.listed()
            .map(|planned| planned.event.excludes_recorder)
            .collect()
    }

    /// Starts the side band, unless the launched command's `exec` will.
    pub fn start_tracking(&self) -> Result<()> {
        let starts_itself = self.plan.records_workload() || self.plan.starts_when_opened;
        self.switch(true, |index| index == TRACKER && !starts_itself)
    }

    /// Starts sampling and triggers, unless the launched command's `exec` will. With
    /// [`start_disabled`](crate::Sampling::start_disabled), it starts only triggers.
    pub fn start(&self) -> Result<()> {
        self.switch(true, |index| match self.plan.events[index].purpose {
            _ if self.plan.records_workload() => false,
            Purpose::Tracking => false,
            Purpose::Sampling => !self.plan.start_disabled && !self.plan.starts_when_opened,
            Purpose::Trigger => true,
        })
    }

    /// Switches on the sampled events of this name, or all of them.
    pub fn enable(&self, name: Option<&str>) -> Result<()> {
        let chosen = self.sampled(name)?;
        self.switch(true, |index| chosen[index])
    }

    /// Switches off the sampled events of this name, or all of them. The side band goes on.
    pub fn disable(&self, name: Option<&str>) -> Result<()> {
        let chosen = self.sampled(name)?;
        self.switch(false, |index| chosen[index])
    }

    /// Stops the side band and the triggers.
    pub fn stop_tracking(&self) -> Result<()> {
        self.switch(false, |index| {
            self.plan.events[index].purpose != Purpose::Sampling
        })
    }

    /// For each event of the plan, whether it is sampled and goes by this name.
    pub(super) fn sampled(&self, name: Option<&str>) -> Result<Vec<bool>> {
        let events = self.plan.events.iter().zip(&self.asked_as);
        let those = |fits: &dyn Fn(&str) -> bool| -> Vec<bool> {
            let chosen = |(planned, asked_as): (&Planned, &String)| {
                planned.purpose == Purpose::Sampling
                    && (fits(&planned.event.name) || fits(asked_as))
            };
            events.clone().map(chosen).collect()
        };
        let Some(name) = name.map(str::trim) else {
            return Ok(those(&|_| true));
        };
        let folded = fold(name);
        let loosely = || those(&|own| fold(own) == folded || fold(bare(own)) == folded);
        let exactly = Some(those(&|own| own == name)).filter(|chosen| chosen.contains(&true));
        Some(exactly.unwrap_or_else(loosely))
            .filter(|chosen| chosen.contains(&true))
            .ok_or_else(|| {
                let sampled = self
                    .listed()
                    .filter(|planned| planned.purpose == Purpose::Sampling);
                let cure = choices(name, sampled.map(|planned| &*planned.event.name).take(20));
                Error::usage(format!(
                    "no event {} is being recorded; {cure}",
                    quoted(name)
                ))
            })
    }

    fn switch(&self, on: bool, chosen: impl Fn(usize) -> bool) -> Result<()> {
        let has_heirs = self.plan.scope() != Scope::System
            && self.plan.events[TRACKER].event.attr.has(AttrFlags::INHERIT);
        let changes = &mut *self.changes();
        (0..)
            .zip(&mut changes.is_on)
            .filter(|(event, _)| chosen(*event))
            .for_each(|(_, is_on)| *is_on = on);
        let mut descriptors: Vec<_> = self
            .descriptors
            .iter()
            .chain(&changes.reopened)
            .filter(|descriptor| chosen(descriptor.event))
            .collect();
        if on {
            // Members go on before their leader and off after it, so that a group acts as one.
            descriptors.reverse();
        }
        if !has_heirs || descriptors.is_empty() {
            return self.set_all(&descriptors, on);
        }
        // A `clone` that overlaps a pass copies the old state, and would hand it down for good. Its
        // child can be reached only once it has ended, and may by then be in a `clone` itself.
        if on {
            settle::repeat_while_threads_change(&self.processes, &self.plan.host, || {
                self.set_all(&descriptors, on)
            })?;
        } else {
            self.set_all(&descriptors, on)?;
        }
        self.set_all(&descriptors, on)
    }

    pub(super) fn set_all(&self, descriptors: &[&Descriptor], on: bool) -> Result<()> {
        for descriptor in descriptors {
            sys::set_enabled(&descriptor.fd, on).map_err(|cause| {
                let name = &self.plan.events[descriptor.event].event.name;
                Error::system(
                    format_args!("switch {} {}", quoted(name), if on { "on" } else { "off" }),
                    &cause,
                )
            })?;
        }
        Ok(())
    }
}

/// An event's name without its modifiers and terms, or without the PMU that a hybrid CPU added.
fn bare(name: &str) -> &str {
    let mut parts = name.split('/');
    match (parts.next(), parts.next()) {
        (Some(pmu), Some(terms)) if names::generic(pmu).is_none() => {
            terms.split(',').next().unwrap_or(terms)
        }
        (Some(event), Some(_)) => event,
        _ => name
            .rsplit_once(':')
            .filter(|(_, letters)| Modifiers::could_be(letters))
            .map_or(name, |(event, _)| event),
    }
}
