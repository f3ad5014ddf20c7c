//! The `dummy` event that carries the side band: names, mappings, forks and exits.
//!
//! With that on an event of its own, each sampled event's lost count is of samples alone,
//! and switching one off never hides a mapping.

use std::collections::HashSet;

use perf_data::{Attr, AttrFlags as Flag, SampleType as Field};

use super::attrs::{Configurer, sample};
use super::{Planned, Purpose, Scope};
use crate::event::{Selected, names};
use crate::options::{CallGraph, Rate};

const ALWAYS: Flag = Flag::MMAP
    .union(Flag::MMAP2)
    .union(Flag::COMM)
    .union(Flag::COMM_EXEC)
    .union(Flag::TASK)
    .union(Flag::KSYMBOL);
const ON_REQUEST: Flag = Flag::MMAP_DATA
    .union(Flag::BPF_EVENT)
    .union(Flag::CONTEXT_SWITCH)
    .union(Flag::NAMESPACES)
    .union(Flag::CGROUP)
    .union(Flag::BUILD_ID)
    .union(Flag::DEFER_OUTPUT);

/// An event that does nothing, which any user may open on their own tasks.
pub(crate) fn dummy() -> Attr {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, names::DUMMY);
    attr.set(Flag::EXCLUDE_KERNEL | Flag::EXCLUDE_HV, true);
    attr
}

/// Marks a listed event as the source of the tracker's records.
pub(super) fn show(tracker: &Attr, listed: &mut Attr) {
    for flag in (ALWAYS | ON_REQUEST).iter() {
        listed.set(flag, tracker.has(flag) || listed.has(flag));
    }
}

/// The tracker's ring is written out all the time, which the records of this flag are too many for.
fn keep_in_flight_recorder(events: &mut [Planned], flag: Flag) {
    let [tracker, rest @ ..] = events else { return };
    let is_sampled = |planned: &&mut Planned| planned.purpose == Purpose::Sampling;
    let overwrites = |planned: &mut Planned| planned.event.attr.has(Flag::WRITE_BACKWARD);
    if tracker.event.attr.has(flag) && rest.iter_mut().filter(is_sampled).all(overwrites) {
        tracker.event.attr.set(flag, false);
        // On a hybrid CPU no one event is on all cores. Two on one would each write every record.
        let mut covered = HashSet::new();
        let mut widest_first: Vec<_> = rest.iter_mut().filter(is_sampled).collect();
        widest_first.sort_by_key(|planned| std::cmp::Reverse(planned.cpus.len()));
        for planned in widest_first {
            if planned.cpus.iter().all(|cpu| !covered.contains(cpu)) {
                planned.event.attr.set(flag, true);
                covered.extend(planned.cpus.iter().copied());
            }
        }
    }
}

impl Configurer<'_> {
    /// Puts the tracker in front of the sampled events, and makes their records tell apart.
    pub(super) fn with_tracker(&self, mut events: Vec<Planned>, is_listed: bool) -> Vec<Planned> {
        let tracker = Planned {
            event: Selected::new("dummy:u", self.tracker_attr(&events)),
            purpose: Purpose::Tracking,
            rank: 0,
            group_name: String::new(),
            // A task that is sampled on one CPU may have mapped its code on another.
            cpus: self.subject.sites(&self.subject.online),
        };
        events.insert(0, tracker);
        keep_in_flight_recorder(&mut events, Flag::CONTEXT_SWITCH);
        keep_in_flight_recorder(&mut events, Flag::DEFER_OUTPUT);
        self.add_ids(&mut events[usize::from(!is_listed)..]);
        if !is_listed {
            let trailer = Field::TID | Field::TIME | Field::ID | Field::CPU | Field::IDENTIFIER;
            let fields = events[1].event.attr.sample_type() & trailer;
            events[0].event.attr.set_sample_type(fields);
            // Its counts for each thread would pass for those of the first event.
            events[0].event.attr.set(Flag::INHERIT_STAT, false);
        }
        events
    }

    fn tracker_attr(&self, sampled: &[Planned]) -> Attr {
        let options = self.sampling;
        let any_has = |flag| sampled.iter().any(|planned| planned.event.attr.has(flag));
        let mut attr = dummy();
        attr.sample_period = match options.rate {
            Some(Rate::Period(period)) => period,
            _ => 1,
        };
        self.set_common(&mut attr);
        sample(&mut attr, Field::RAW, false);
        sample(
            &mut attr,
            Field::CPU,
            options.fields.cpu || self.subject.scope == Scope::System,
        );
        let of_data = sampled[0].event.attr.sample_type() & (Field::ADDR | Field::DATA_SRC);
        sample(&mut attr, of_data, true);
        // A reader that unwinds looks for the tables in mappings that are not executable.
        let reader_unwinds =
            matches!(options.call_graph, Some(CallGraph::Dwarf { .. })) && !options.stacks.unwind;
        let needs_data_maps = of_data.contains(Field::ADDR) || reader_unwinds;
        self.hold_back(&mut attr, true);
        let flags = [
            (ALWAYS | Flag::EXCLUDE_GUEST, true),
            (Flag::INHERIT, any_has(Flag::INHERIT)),
            (Flag::DEFER_OUTPUT, any_has(Flag::DEFER_CALLCHAIN)),
            (
                Flag::MMAP_DATA,
                options.records.data_maps.unwrap_or(needs_data_maps),
            ),
            (Flag::BPF_EVENT, options.records.bpf_events.unwrap_or(true)),
            (
                Flag::CONTEXT_SWITCH,
                options.records.switch_events || options.off_cpu,
            ),
            (Flag::NAMESPACES, options.records.namespaces),
            (Flag::CGROUP, options.records.all_cgroups),
            (Flag::BUILD_ID, options.records.buildid_mmap),
        ];
        flags.into_iter().for_each(|(flag, on)| attr.set(flag, on));
        attr
    }

    /// A reader must find the id at one position in the records of all listed events.
    fn add_ids(&self, listed: &mut [Planned]) {
        let fields = |planned: &Planned| planned.event.attr.sample_type();
        let alike = listed
            .iter()
            .all(|planned| fields(planned) == fields(&listed[0]));
        let field = match () {
            // The samples of `offcpu-time` are stored with other fields than they are taken with.
            () if self.sampling.sample_identifier || self.sampling.off_cpu || !alike => {
                Field::IDENTIFIER
            }
            () if listed.len() > 1 || fields(&listed[0]).contains(Field::READ) => Field::ID,
            () => return,
        };
        listed
            .iter_mut()
            .for_each(|planned| sample(&mut planned.event.attr, field, true));
    }
}
