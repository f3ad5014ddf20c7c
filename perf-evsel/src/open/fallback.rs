//! What to try when the kernel refuses an event.
//!
//! Each step gives something up for good, or is known to succeed, so retrying always ends.

use perf_data::{Attr, AttrFlags as Flag, ReadFormat, SampleType as Field};

use super::Descriptor;
use super::old_kernel::{self, Absence};
use super::opener::Opener;
use super::refusal::Refusal;
use crate::event::{Selected, names};
use crate::options::BranchFilter;
use crate::plan::Scope;
use crate::text::quoted;

impl Opener {
    /// Changes the plan so that the refused event may open, and says whether it found a way.
    pub(super) fn fall_back(&mut self, refusal: &Refusal, opened: &[Descriptor]) -> bool {
        match refusal.errno() {
            libc::EACCES | libc::EPERM => self.leave_out_kernel(refusal.event),
            libc::ENOENT | libc::ENXIO | libc::ENODEV => {
                self.suit_pmu(refusal, opened) || self.use_clock(refusal.event)
            }
            libc::EINVAL | libc::EOPNOTSUPP | libc::E2BIG | libc::ENOSPC => {
                self.drop_unknown_features(refusal)
                    || self.suit_pmu(refusal, opened)
                    || self.dissolve_weak_group(refusal.event)
                    // Some virtual machines have counters that cannot interrupt.
                    || self.plan.events[refusal.event].event.is_default
                        && refusal.errno() == libc::EOPNOTSUPP
                        && self.use_clock(refusal.event)
            }
            _ => false,
        }
    }

    fn leave_out_kernel(&mut self, index: usize) -> bool {
        let Some(paranoid @ 2..) = self.plan.host.paranoid() else {
            return false;
        };
        let event = &mut self.plan.events[index].event;
        let attr = &mut event.attr;
        if !attr.has(Flag::EXCLUDE_KERNEL) {
            if attr.has(Flag::EXCLUDE_USER) || self.plan.host.is_privileged() {
                return false;
            }
            attr.set(Flag::EXCLUDE_KERNEL | Flag::EXCLUDE_HV, true);
            mark_user_only(event);
            let change = format!(
                "recording user space only: kernel.perf_event_paranoid is {paranoid}, and the kernel needs 1 or CAP_PERFMON"
            );
            if event.is_off_cpu {
                self.report.note(format!(
                    "waits will have no stacks, only their thread and their time: kernel.perf_event_paranoid is {paranoid}; \
                     run as root or with CAP_PERFMON, or: sudo sysctl kernel.perf_event_paranoid=1"
                ));
            } else if event.is_default {
                self.report.details.push(change);
            } else {
                self.report.note(change);
            }
            return true;
        }
        // Newer kernels check this apart from where samples are taken.
        let walks_kernel = attr.sample_type().contains(Field::CALLCHAIN)
            && !attr.has(Flag::EXCLUDE_CALLCHAIN_KERNEL);
        if walks_kernel {
            attr.set(Flag::EXCLUDE_CALLCHAIN_KERNEL, true);
            self.report
                .details
                .push(format!("{} leaves out kernel frames", quoted(&event.name)));
        }
        walks_kernel
    }

    /// Samples time where there is no counter for cycles.
    fn use_clock(&mut self, index: usize) -> bool {
        let (config, clock) = match self.plan.scope() {
            Scope::System => (names::CPU_CLOCK, "cpu-clock"),
            _ => (names::TASK_CLOCK, "task-clock"),
        };
        let event = &mut self.plan.events[index].event;
        let is_cycles = event.attr.kind == Attr::TYPE_HARDWARE && event.attr.config as u32 == 0;
        // A clock has no branches either, and the error should name the real lack.
        if !is_cycles || event.attr.branch_sample_type != 0 {
            return false;
        }
        (event.attr.kind, event.attr.config) = (Attr::TYPE_SOFTWARE, config);
        let mut letters = event.modifiers.as_str().replace('P', "ppp");
        if event.is_user_only_by_force {
            letters.insert(0, 'u');
        }
        let change = format!(
            "no counter can sample {} here, so using {clock}",
            quoted(&event.name)
        );
        if !event.is_named_by_user {
            event.name = if letters.is_empty() {
                clock.into()
            } else {
                format!("{clock}:{letters}")
            };
        }
        if event.is_default {
            self.report.details.push(change);
        } else {
            self.report.note(change);
        }
        true
    }

    fn drop_unknown_features(&mut self, refusal: &Refusal) -> bool {
        let missing = old_kernel::missing(&self.plan, refusal);
        if missing.is_empty()
            || missing
                .iter()
                .any(|feature| feature.absence == Absence::Fatal)
        {
            return false;
        }
        for feature in missing {
            self.plan
                .events
                .iter_mut()
                .for_each(|planned| feature.remove_from(&mut planned.event.attr));
            let change = format!(
                "going on without {}, which needs Linux {}",
                feature.name, feature.since
            );
            match feature.absence {
                Absence::Noticed => self.report.note(change),
                _ => self.report.details.push(change),
            }
        }
        // A group is inherited whole or not at all.
        for group in self.plan.events.chunk_by_mut(|_, next| next.rank > 0) {
            let inherits = group
                .iter()
                .all(|planned| planned.event.attr.has(Flag::INHERIT));
            group
                .iter_mut()
                .for_each(|planned| planned.event.attr.set(Flag::INHERIT, inherits));
        }
        true
    }

    /// Looks for a form of the event that its PMU takes, changing only what the user left open.
    fn suit_pmu(&mut self, refusal: &Refusal, opened: &[Descriptor]) -> bool {
        let planned = &self.plan.events[refusal.event];
        // A form that the first CPU took must not change, or two CPUs could take turns for ever.
        if planned.cpus[0] != refusal.cpu {
            return false;
        }
        let opens = |attr: &Attr| {
            self.open_as(attr, refusal.event, (refusal.tid, refusal.cpu), opened)
                .is_ok()
        };
        let Some(attr) = variants(&planned.event).into_iter().skip(1).find(opens) else {
            return false;
        };
        let event = &mut self.plan.events[refusal.event].event;
        event.attr = attr;
        self.report.details.push(format!(
            "{} opens with precise_ip {}, exclude_guest {}",
            quoted(&event.name),
            attr.precise_ip(),
            u8::from(attr.has(Flag::EXCLUDE_GUEST))
        ));
        true
    }

    fn dissolve_weak_group(&mut self, index: usize) -> bool {
        let events = &mut self.plan.events;
        if events[index].rank == 0 || !events[index].event.modifiers.has('W') {
            return false;
        }
        let first = index - events[index].rank;
        let leader = events[first].event.attr;
        let members = events[first + 1..]
            .iter()
            .take_while(|planned| planned.rank > 0)
            .count();
        // It is not the leader where that cannot sample.
        let sampler = events[first..=first + members]
            .iter()
            .map(|planned| planned.event.attr)
            .find(|attr| attr.sample_period > 0)
            .unwrap_or(leader);
        for planned in &mut events[first..=first + members] {
            planned.rank = 0;
            let attr = &mut planned.event.attr;
            attr.set(Flag::DISABLED, true);
            attr.set(Flag::ENABLE_ON_EXEC, leader.has(Flag::ENABLE_ON_EXEC));
            if attr.read_format().contains(ReadFormat::GROUP) {
                attr.set_read_format(attr.read_format() - ReadFormat::GROUP);
                attr.sample_period = sampler.sample_period;
                attr.set(Flag::FREQ, sampler.has(Flag::FREQ));
            }
        }
        let name = quoted(&events[first].event.name);
        self.report.note(format!(
            "the weak group of {name} does not fit its PMU, so its events are recorded apart"
        ));
        true
    }
}

/// The event as it is, then the other forms that would do, best first.
fn variants(event: &Selected) -> Vec<Attr> {
    let precision = event.attr.precise_ip();
    let lowest = if event.modifiers.has('P') {
        0
    } else {
        precision
    };
    // Some PMUs cannot tell guests from the host, and others insist on leaving them out.
    let guests = event.attr.has(Flag::EXCLUDE_GUEST);
    let sides = if event.modifiers.names_side() {
        vec![guests]
    } else {
        vec![guests, !guests]
    };
    let mut branches = vec![event.attr.branch_sample_type];
    for optional in [
        BranchFilter::HW_INDEX,
        BranchFilter::HW_INDEX | BranchFilter::NO_DETAILS,
    ] {
        branches.push(branches[0] & !optional);
    }
    branches.dedup();
    let mut variants = Vec::new();
    for level in (lowest..=precision).rev() {
        for (&side, &branch) in sides
            .iter()
            .flat_map(|side| branches.iter().map(move |branch| (side, branch)))
        {
            let mut attr = event.attr;
            attr.set_precise_ip(level);
            attr.set(Flag::EXCLUDE_GUEST, side);
            attr.branch_sample_type = branch;
            variants.push(attr);
            // Only the CPU's own counters can sample the length of SVE vectors, and only since Linux 6.1.
            attr.sample_regs_user &= !event.optional_registers;
            variants.extend((event.optional_registers != 0).then_some(attr));
        }
    }
    // Before Linux 6.6, a generic event cannot be directed to one of Arm's several core PMUs.
    if let Some((kind, config)) = event.as_own_event {
        variants.extend_from_within(..);
        let own = variants.len() / 2;
        variants[own..]
            .iter_mut()
            .for_each(|attr| (attr.kind, attr.config) = (kind, config));
    }
    variants
}

/// Adds a `u` to the name, unless tools look the event up by it.
fn mark_user_only(event: &mut Selected) {
    event.is_user_only_by_force = true;
    if event.is_named_by_user || event.is_discrete() {
        return;
    }
    let letters = event.modifiers.as_str();
    let stem = event.name.strip_suffix(letters).unwrap_or(&event.name);
    let colon = if stem.ends_with([':', '/']) { "" } else { ":" };
    event.name = format!("{stem}{colon}u{}", letters.replace(['u', 'k', 'h'], ""));
}
