//! Every default and refusal, settled before anything is opened.

mod attrs;
mod off_cpu;
mod ratio;
mod role;
pub(crate) mod sizing;
mod subject;
pub(crate) mod tracking;

use perf_data::{Attr, AttrFlags, SampleType};

pub(crate) use attrs::sample;
pub use role::Role;
pub use subject::Scope;
pub(crate) use subject::{Running, Subject};

use self::attrs::Configurer;
use self::sizing::Sizing;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{self, Group, Resolver, Selected};
use crate::host::{Host, Tracefs};
use crate::options::CpuList;
use crate::request::Request;
use crate::text::quoted;

/// The tracking event comes first among a plan's events, then the sampled ones, then triggers.
pub(crate) const TRACKER: usize = 0;

/// A [`Request`] worked out for one machine, ready to [`open`](Self::open).
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) host: Host,
    pub(crate) subject: Subject,
    pub(crate) events: Vec<Planned>,
    pub(crate) sizing: Sizing,
    /// The size of the rings, if they are [tight](Self::has_tight_rings).
    pub(crate) tight_ring: Option<u64>,
    pub(crate) lists_tracker: bool,
    pub(crate) start_disabled: bool,
    /// All events but triggers are opened switched on.
    pub(crate) starts_when_opened: bool,
    pub(crate) tracefs: Option<Tracefs>,
    notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Tracking,
    Sampling,
    Trigger,
}

/// An event with its full attr, and where to open it.
#[derive(Clone, Debug)]
pub(crate) struct Planned {
    pub(crate) event: Selected,
    pub(crate) purpose: Purpose,
    /// How many places before it its group's leader is: 0 for the leader itself.
    pub(crate) rank: usize,
    pub(crate) group_name: String,
    /// A lone `None` follows a thread from CPU to CPU.
    pub(crate) cpus: Vec<Option<u32>>,
}

impl Planned {
    /// That event is opened on whole CPUs whatever the target is, so it has none of the target's.
    pub(crate) fn watches_all_wakes(&self) -> bool {
        self.cpus.is_empty()
    }

    /// Whether its samples carry running totals, as with `:S`. Readers subtract those by id.
    pub(crate) fn reads_counters(&self) -> bool {
        self.event.attr.sample_type().contains(SampleType::READ)
    }

    /// Whether those totals are each thread's own, and come oldest first, so that they can be summed.
    pub(crate) fn has_summable_counts(&self) -> bool {
        self.reads_counters()
            && self.event.attr.has(AttrFlags::INHERIT)
            && self.role() == Role::Forward
    }

    pub(crate) fn role(&self) -> Role {
        match self.purpose {
            Purpose::Trigger => Role::Trigger,
            _ if self.event.attr.has(AttrFlags::WRITE_BACKWARD) => Role::Overwrite,
            _ => Role::Forward,
        }
    }
}

impl Plan {
    /// Interprets a request. It opens no event, but mounts tracefs if tracepoints need that,
    /// and [runs perf](Host::with_vendor_names) if a vendor's event name does.
    pub fn new(request: &Request, host: &Host) -> Result<Self> {
        let resolver = Resolver::new(host);
        let groups = event::select(request, &resolver)?;
        let triggers = event::select_triggers(request, &resolver)?;
        let selected = || groups.iter().flat_map(|group| &group.events);
        let in_cgroups = selected().any(|event| event.cgroup.is_some());
        let hybrid = selected().any(|event| event.core_pmu.is_some());

        let mut notes = Vec::new();
        let subject = Subject::new(&request.target, in_cgroups, host, &mut notes)?;
        let sampling = &request.sampling;
        let mut configurer = Configurer {
            sampling,
            subject: &subject,
            host,
            notes: &mut notes,
        };
        configurer.check_options()?;
        let mut sampled = configurer.place(groups, Purpose::Sampling)?;
        if sampling.off_cpu {
            let mut switches = configurer.off_cpu_event(&sampled)?;
            let wakes = sampling
                .wakers
                .then(|| configurer.wake_events(&mut switches, &resolver))
                .transpose()?;
            sampled.extend([switches].into_iter().chain(wakes.into_iter().flatten()));
        }
        let triggers = configurer.place(triggers, Purpose::Trigger)?;
        let lists_tracker = subject.scope == Scope::System || sampling.start_disabled || hybrid;
        let mut events = configurer.with_tracker(sampled, lists_tracker);
        if sampling.stacks.grows_copies {
            sizing::grow_copies(&mut events, sampling, host);
        }
        let sizing = Sizing::new(&events, sampling, &mut notes)?;
        let tight_ring = sizing::tight_ring(&events, sampling, host);
        events.extend(triggers);
        // Waits count from a start that the caller chooses. And the first sample of an event that
        // reads counters would be given all that they counted before there was a ring.
        let starts_later = sampling.start_disabled
            || sampling.off_cpu
            || events.iter().any(Planned::reads_counters);
        Ok(Self {
            starts_when_opened: sampling.may_start_when_opened
                && subject.scope == Scope::Tasks
                && !starts_later,
            host: host.clone(),
            subject,
            events,
            sizing,
            tight_ring,
            lists_tracker,
            start_disabled: sampling.start_disabled,
            tracefs: resolver.into_tracefs(),
            notes,
        })
    }

    /// Whether the limit on locked memory leaves rings that a busy CPU fills within a few turns of
    /// the scheduler. They then wake their reader early, which should not delay.
    pub fn has_tight_rings(&self) -> bool {
        self.tight_ring.is_some()
    }

    /// Warnings for the user, such as a frequency that was lowered.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether the launched command is the target. If not, it only sets the duration.
    pub(crate) fn records_workload(&self) -> bool {
        self.scope() == Scope::Workload
    }

    /// What kind of target this is.
    pub fn scope(&self) -> Scope {
        self.subject.scope
    }

    /// The CPUs to sample on. The other online CPUs get a ring too, for their side band.
    pub fn cpus(&self) -> &CpuList {
        &self.subject.cpus
    }

    /// The events as a file would list them if the kernel took them as they are, without ids.
    pub fn events(&self) -> Vec<perf_data::Event> {
        let describe = |index| {
            let planned: &Planned = &self.events[index];
            perf_data::Event::new(self.listed_attr(index), &planned.event.name, Vec::new())
        };
        self.listed().map(describe).collect()
    }

    /// The indices of the events that the file lists, in its order.
    pub(crate) fn listed(&self) -> impl Iterator<Item = usize> {
        let sampled =
            (0..self.events.len()).filter(|&index| self.events[index].purpose == Purpose::Sampling);
        sampled.chain(self.lists_tracker.then_some(TRACKER))
    }

    /// The listed event that owns the tracker's ids and records.
    pub(crate) fn tracker_shown_as(&self) -> usize {
        if self.lists_tracker {
            TRACKER
        } else {
            TRACKER + 1
        }
    }

    fn listed_attr(&self, index: usize) -> Attr {
        let mut attr = self.events[index].event.attr;
        if index == self.tracker_shown_as() {
            tracking::show(&self.events[TRACKER].event.attr, &mut attr);
        }
        if index == TRACKER && self.scope() == Scope::System {
            // It runs from before the first record of the file.
            attr.set(AttrFlags::DISABLED, false);
        }
        attr
    }
}

impl Configurer<'_> {
    /// Completes each group's attrs and finds its CPUs. One that has none of ours is left out.
    fn place(&mut self, groups: Vec<Group>, purpose: Purpose) -> Result<Vec<Planned>> {
        let mut placed = Vec::new();
        let mut homeless = Vec::new();
        for mut group in groups {
            let serves = |cpu: &u32| {
                group
                    .events
                    .iter()
                    .filter_map(|event| event.cpus.as_ref())
                    .all(|cpus| cpus.contains(*cpu))
            };
            let cpus: CpuList = self.subject.cpus.iter().filter(serves).collect();
            if cpus.is_empty() {
                check_placeable(&group, &self.subject.cpus)?;
                homeless.push(group.events.swap_remove(0));
                continue;
            }
            self.configure_group(&mut group.events, purpose)?;
            placed.extend(
                group
                    .events
                    .into_iter()
                    .enumerate()
                    .map(|(rank, event)| Planned {
                        event,
                        purpose,
                        rank,
                        group_name: group.name.clone(),
                        cpus: self.subject.sites(&cpus),
                    }),
            );
        }
        for event in homeless {
            let problem = format!(
                "the PMU of {} serves none of CPUs {}",
                quoted(&event.name),
                self.subject.cpus
            );
            if placed.is_empty() {
                let cpus = event.cpus.unwrap_or_default();
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("{problem}; its own are '{cpus}'"),
                ));
            } else if !event.is_default {
                self.note(format!("{problem}, so it is left out"));
            }
        }
        Ok(placed)
    }
}

/// A group with no CPU to run on is left out, unless the user's own words put it nowhere.
fn check_placeable(group: &Group, recorded: &CpuList) -> Result<()> {
    let confined = |event: &&Selected| !event.overrides.cpus.is_empty();
    let mut cores = group.events.iter().filter_map(|it| it.core_pmu.as_ref());
    let first_core = cores.next();
    if cores.any(|core| Some(core) != first_core) {
        return Err(Error::usage(
            "modifier 'X' keeps the events of two kinds of core in one group, which no CPU can count; leave it out",
        ));
    }
    match group.events.iter().find(confined) {
        Some(event) if first_core.is_none() => Err(Error::usage(format!(
            "the term 'cpu' leaves {} no CPU; name one of {recorded}, and the same for all of a group",
            quoted(&event.name)
        ))),
        _ => Ok(()),
    }
}
