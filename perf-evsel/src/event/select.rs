//! Puts events into groups, and binds filters and cgroups to the events before them.

use super::syntax::Written;
use super::{Modifiers, Resolver, Selected, companions, syntax, unknown};
use crate::error::{Error, ErrorKind, Result};
use crate::options::CallGraph;
use crate::request::{Request, Step};
use crate::text::quoted;

/// Several times the number of tracepoints in a distribution's kernel.
const MOST_EVENTS: usize = 16384;
/// What the kernel allows one argument of a command.
const LONGEST_LIST: usize = 128 << 10;
const DEFAULT_EVENT: &str = "cycles:P";

/// Events that the kernel schedules together. A lone event is a group of one.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) events: Vec<Selected>,
}

/// The events to record, in order.
pub(crate) fn select(request: &Request, resolver: &Resolver<'_>) -> Result<Vec<Group>> {
    let mut selection = Selection::new(resolver);
    if !request
        .steps
        .iter()
        .any(|step| matches!(step, Step::Events(_) | Step::PfmEvents(_)))
    {
        selection.add(DEFAULT_EVENT)?;
        selection.latest().for_each(|event| event.is_default = true);
    }
    for step in &request.steps {
        match step {
            Step::Events(text) => selection.add(text)?,
            Step::PfmEvents(text) => selection.add_by(Resolver::by_pfm, text)?,
            Step::Filter(text) => selection.filter(text)?,
            Step::ExcludeRecorder => selection.exclude_recorder()?,
            Step::Cgroups(list) => selection.confine(list)?,
        }
    }
    let mut groups = selection.groups;
    if request.sampling.group {
        let events = groups.into_iter().flat_map(|group| group.events).collect();
        groups = vec![Group {
            name: String::new(),
            events,
        }];
    }
    let mut groups: Vec<_> = groups.into_iter().flat_map(split_by_core).collect();
    let sampling = &request.sampling;
    let wants_source = |event: &Selected| {
        let copies_stacks = matches!(event.overrides.call_graph, Some(CallGraph::Dwarf { .. }));
        sampling.fields.data_addresses
            || sampling.fields.data_source
            || copies_stacks && !sampling.stacks.unwind
    };
    for group in &mut groups {
        companions::add_leader(&mut group.events, wants_source)?;
    }
    Ok(groups)
}

pub(crate) fn select_triggers(request: &Request, resolver: &Resolver<'_>) -> Result<Vec<Group>> {
    let mut selection = Selection::new(resolver);
    request
        .triggers
        .iter()
        .try_for_each(|text| selection.add(text))?;
    Ok(selection
        .groups
        .into_iter()
        .flat_map(split_by_core)
        .collect())
}

/// No CPU has two core PMUs, so each gets its own group, with a copy of the other members.
fn split_by_core(group: Group) -> Vec<Group> {
    let mut cores = Vec::new();
    for core in group.events.iter().map(|event| &event.core_pmu) {
        if core.is_some() && !cores.contains(&core) {
            cores.push(core);
        }
    }
    if cores.len() < 2 || group.events.iter().any(|event| event.modifiers.has('X')) {
        return vec![group];
    }
    let for_core = |core: &Option<String>| {
        let fits = |event: &&Selected| event.core_pmu.is_none() || event.core_pmu == *core;
        Group {
            name: group.name.clone(),
            events: group.events.iter().filter(fits).cloned().collect(),
        }
    };
    cores.into_iter().map(for_core).collect()
}

struct Selection<'a> {
    resolver: &'a Resolver<'a>,
    groups: Vec<Group>,
    event_count: usize,
    /// The first group of the latest list.
    latest: usize,
    /// The groups that each written event outside braces, or each pair of braces, became.
    items: Vec<std::ops::Range<usize>>,
    /// How many items have had their turn at a cgroup.
    confined: usize,
}

impl<'a> Selection<'a> {
    fn new(resolver: &'a Resolver<'a>) -> Self {
        Self {
            resolver,
            groups: Vec::new(),
            event_count: 0,
            latest: 0,
            items: Vec::new(),
            confined: 0,
        }
    }

    fn add(&mut self, text: &str) -> Result<()> {
        self.add_by(Resolver::resolve, text)
    }

    fn add_by(
        &mut self,
        resolve: impl Fn(&Resolver<'a>, &Written<'_>) -> Result<Vec<Selected>>,
        text: &str,
    ) -> Result<()> {
        if text.len() > LONGEST_LIST {
            return Err(Error::usage(
                "the event list is longer than 128 KiB; split it over several -e",
            ));
        }
        unknown::refuse_scriptlet(text)?;
        self.latest = self.groups.len();
        for item in syntax::parse(text)? {
            let shared = Modifiers::parse(item.modifiers)?;
            let mut events = Vec::new();
            for written in &item.events {
                events.extend(resolve(self.resolver, written)?);
                if self.event_count + events.len() > MOST_EVENTS {
                    return Err(Error::usage(format!(
                        "more than {MOST_EVENTS} events; choose fewer"
                    )));
                }
            }
            self.event_count += events.len();
            events
                .iter_mut()
                .try_for_each(|event| event.modifiers.join_group(&shared))?;
            let first = self.groups.len();
            match item.group_name {
                Some(name) => self.groups.push(Group {
                    name: name.into(),
                    events,
                }),
                None => self.groups.extend(events.into_iter().map(|event| Group {
                    name: String::new(),
                    events: vec![event],
                })),
            }
            self.items.push(first..self.groups.len());
        }
        Ok(())
    }

    fn latest(&mut self) -> impl Iterator<Item = &mut Selected> {
        self.groups[self.latest..]
            .iter_mut()
            .flat_map(|group| &mut group.events)
    }

    fn filter(&mut self, text: &str) -> Result<()> {
        let text = text.trim();
        if self.groups.is_empty() || text.is_empty() {
            return Err(Error::usage(
                "--filter needs an expression, and goes after the -e with its tracepoints",
            ));
        }
        for event in self.latest() {
            if event.tracepoint.is_none() {
                let message = format!(
                    "--filter on {} would need a BPF sample filter, and those are not supported\n\
                     only tracepoints take filters: give them a -e of their own, before the --filter",
                    quoted(&event.name)
                );
                return Err(Error::new(ErrorKind::Refused, message));
            }
            event.filter = Some(match &event.filter {
                Some(earlier) => format!("({earlier}) && ({text})"),
                None => text.into(),
            });
        }
        Ok(())
    }

    fn exclude_recorder(&mut self) -> Result<()> {
        if self.groups.is_empty() || self.latest().any(|event| event.tracepoint.is_none()) {
            return Err(Error::usage(
                "--exclude-perf goes after a -e that names only tracepoints",
            ));
        }
        self.latest()
            .for_each(|event| event.excludes_recorder = true);
        Ok(())
    }

    /// A name goes to an event as written, so it covers all that a wildcard or a hybrid CPU made
    /// of it. The members of a group take a name each, but the kernel wants them all in one cgroup.
    fn confine(&mut self, list: &str) -> Result<()> {
        let names: Vec<_> = list.split(',').map(str::trim).collect();
        let mut rest = &names[..];
        if self.confined == self.items.len() {
            return Err(Error::usage(
                "-G goes after the -e that it applies to: -e cycles -G NAME",
            ));
        }
        while let (Some(item), Some(&name)) = (self.items.get(self.confined), rest.first()) {
            let groups = &mut self.groups[item.clone()];
            if names.len() > 1 {
                let (taken, after) = rest.split_at(groups[0].events.len().min(rest.len()));
                if taken.iter().any(|other| *other != name) {
                    return Err(Error::usage(
                        "the events of a group must share a cgroup; repeat its name in -G",
                    ));
                }
                rest = after;
            }
            if !name.is_empty() {
                let path = self.resolver.host.cgroup(name)?;
                let events = groups.iter_mut().flat_map(|group| &mut group.events);
                events.for_each(|event| event.cgroup = Some(path.clone()));
            }
            self.confined += 1;
        }
        if names.len() > 1 && rest.iter().any(|name| !name.is_empty()) {
            return Err(Error::usage(
                "-G names more cgroups than there are events before it; repeat the event: -e cycles,cycles -G a,b",
            ));
        }
        Ok(())
    }
}
