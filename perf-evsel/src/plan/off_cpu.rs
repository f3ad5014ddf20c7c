//! The event that samples where threads leave their CPUs.

use perf_data::{Attr, AttrFlags as Flag, SampleType as Field};

use super::attrs::Configurer;
use super::{Planned, Purpose};
use crate::error::{Error, Result};
use crate::event::{self, Resolver, Selected, names};
use crate::request::{Request, Step};

/// Readers know waiting time by this name.
const NAME: &str = perf_data::WAITS_EVENT;

impl Request {
    /// Samples a clock instead of cycles, unless events are named. Waits are time, and cycles do not
    /// tell which part of a thread's time was in user space.
    pub fn default_to_clock(&mut self) {
        let names_events = |step: &Step| matches!(step, Step::Events(_) | Step::PfmEvents(_));
        if !self.steps.iter().any(names_events) {
            self.steps.insert(0, Step::Events("cpu-clock".into()));
        }
    }
}

impl Configurer<'_> {
    /// Of the options for samples it takes only those about stacks: it has to see every switch,
    /// and nothing else of a sample can be summed.
    pub(super) fn off_cpu_event(&mut self, sampled: &[Planned]) -> Result<Planned> {
        let mut event = Selected::new(
            NAME,
            Attr::new(Attr::TYPE_SOFTWARE, names::CONTEXT_SWITCHES),
        );
        (event.is_off_cpu, event.is_named_by_user) = (true, true);
        event.cgroup = sampled[0].event.cgroup.clone();
        for other in sampled.iter().map(|planned| &planned.event) {
            if other.attr.has(Flag::WRITE_BACKWARD) {
                return Err(Error::usage(
                    "--off-cpu does not work with --overwrite, since a wait needs both its ends; \
                     to keep only the latest, use --switch-output with --switch-max-files",
                ));
            } else if other.cgroup != event.cgroup {
                return Err(Error::usage(
                    "--off-cpu works with only one cgroup; give -G one name for all events",
                ));
            } else if !other.attr.sample_type().contains(Field::TIME) {
                return Err(Error::usage(
                    "--off-cpu needs times in all samples; leave out --no-timestamp and time=0",
                ));
            }
        }
        let attr = &mut event.attr;
        self.set_common(attr);
        attr.set_sample_type(
            attr.sample_type() & (Field::IP | Field::TID | Field::TIME | Field::CPU),
        );
        (attr.sample_period, attr.wakeup) = (1, 0);
        attr.set(Flag::INHERIT_STAT, false);
        attr.set(Flag::INHERIT, self.subject.inherit);
        self.hold_back(attr, !self.sampling.start_disabled);
        self.set_call_graph(&mut event)?;
        if self.sampling.all_user {
            event.attr.set(Flag::EXCLUDE_CALLCHAIN_KERNEL, true);
        }
        Ok(Planned {
            event,
            purpose: Purpose::Sampling,
            rank: 0,
            group_name: String::new(),
            cpus: self.subject.sites(&self.subject.cpus),
        })
    }

    /// One for the wake-ups that recorded tasks make, with their stacks. And one for all wake-ups, without
    /// user stacks, which has no place here since it is opened on whole CPUs.
    pub(super) fn wake_events(
        &mut self,
        switches: &mut Planned,
        resolver: &Resolver<'_>,
    ) -> Result<[Planned; 2]> {
        if self.subject.per_thread {
            return Err(Error::usage(
                "--wakers does not work with --per-thread, since any CPU can wake a thread; leave out one of them",
            ));
        }
        let turn_into = |attr: &mut Attr, tracepoint| {
            let mut request = Request::default();
            request.events(tracepoint);
            let found = event::select(&request, resolver)?[0].events[0].attr;
            (attr.kind, attr.config) = (found.kind, found.config);
            attr.set_sample_type(attr.sample_type() | Field::RAW);
            Ok::<_, Error>(())
        };
        let mut by_tasks = switches.clone();
        (by_tasks.event.name, by_tasks.event.is_off_cpu) = (perf_data::WAKERS_EVENT.into(), false);
        turn_into(&mut by_tasks.event.attr, "sched:sched_waking")?;
        // Its samples have both of a thread's ids.
        if !self.host.is_in_first_pid_namespace() {
            turn_into(&mut switches.event.attr, "sched:sched_switch")?;
        }
        let mut by_any = Planned {
            cpus: Vec::new(),
            ..by_tasks.clone()
        };
        // The task that an interrupt has stopped is a bystander, and its stack is not worth copying.
        by_tasks.event.filter = Some(format!("!(common_flags & {:#x})", perf_data::IN_INTERRUPT));
        let Selected {
            name, attr, cgroup, ..
        } = &mut by_any.event;
        (*name, *cgroup) = ("dummy:k".into(), None);
        attr.set_sample_type(attr.sample_type() - Field::REGS_USER - Field::STACK_USER);
        (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
        attr.set(
            Flag::INHERIT | Flag::ENABLE_ON_EXEC | Flag::EXCLUDE_CALLCHAIN_KERNEL,
            false,
        );
        attr.set(Flag::EXCLUDE_CALLCHAIN_USER, true);
        Ok([by_tasks, by_any])
    }
}
