//! Opens all of a plan's events on one task.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use perf_data::{Attr, AttrFlags, ReadFormat};

use super::refusal::Refusal;
use super::{Descriptor, Report, diagnose, limit};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Plan, Purpose, Role, Scope, TRACKER, sizing};
use crate::sys::{self, Site};
use crate::text::quoted;
use perf_data::Escaped;

/// How often a group is opened again when its task may have forked or exited in the middle.
const GROUP_RETRIES: usize = 8;

pub(super) struct Opener {
    /// A copy, which fallbacks change.
    pub(super) plan: Plan,
    pub(super) report: Report,
    cgroups: HashMap<PathBuf, File>,
    /// A task has all its events, so the attrs can no longer change.
    settled: bool,
}

impl Opener {
    pub(super) fn new(plan: Plan) -> Result<Self> {
        let mut cgroups = HashMap::new();
        for path in plan
            .events
            .iter()
            .filter_map(|planned| planned.event.cgroup.as_ref())
        {
            let action = format!("open the cgroup {}", Escaped::path(path));
            cgroups.insert(
                path.clone(),
                File::open(path).map_err(|cause| Error::system(action, &cause))?,
            );
        }
        Ok(Self {
            plan,
            report: Report::default(),
            cgroups,
            settled: false,
        })
    }

    /// For a plan that has been opened before, and so must not change.
    pub(super) fn settled(plan: Plan) -> Result<Self> {
        Ok(Self {
            settled: true,
            ..Self::new(plan)?
        })
    }

    pub(super) fn descriptors_a_task(&self) -> usize {
        self.plan
            .events
            .iter()
            .map(|planned| planned.cpus.len())
            .sum()
    }

    /// Opens the only target: a launched command, or with `None` the CPUs.
    pub(super) fn open_one(&mut self, tid: Option<u32>) -> Result<Vec<Descriptor>> {
        limit::reserve(self.descriptors_a_task(), &self.plan.host)?;
        self.open_task(tid)
            .map_err(|refusal| self.explain(&refusal))
    }

    pub(super) fn explain(&self, refusal: &Refusal) -> Error {
        diagnose::explain(&self.plan, refusal)
    }

    /// Opens every event on all its CPUs, in order. For the first task, tries the fallbacks.
    pub(super) fn open_task(&mut self, tid: Option<u32>) -> Result<Vec<Descriptor>, Refusal> {
        let mut opened = Vec::with_capacity(self.descriptors_a_task());
        let (mut next, mut retries) = (0, 0);
        while next < self.plan.events.len() {
            let Err(refusal) = self.open_event(next, tid, &mut opened) else {
                next += 1;
                continue;
            };
            let leader = next - self.plan.events[next].rank;
            if self.may_have_lost_leader(&refusal) && retries < GROUP_RETRIES {
                retries += 1;
            } else if self.settled || !self.fall_back(&refusal, &opened) {
                return Err(refusal);
            }
            opened.truncate(opened.partition_point(|descriptor| descriptor.event < leader));
            next = leader;
        }
        self.settled = true;
        Ok(opened)
    }

    /// A leader takes no more members once its task has exited (ENODEV), or has traded its events
    /// for a new child's copies of them (EINVAL).
    fn may_have_lost_leader(&self, refusal: &Refusal) -> bool {
        self.plan.scope() == Scope::Tasks
            && self.plan.events[refusal.event].rank > 0
            && matches!(refusal.errno(), libc::ENODEV | libc::EINVAL)
    }

    fn open_event(
        &self,
        event: usize,
        tid: Option<u32>,
        opened: &mut Vec<Descriptor>,
    ) -> Result<(), Refusal> {
        let planned = &self.plan.events[event];
        let mut attr = planned.event.attr;
        if self.plan.starts_when_opened && planned.purpose != Purpose::Trigger {
            attr.set(AttrFlags::DISABLED, false);
        }
        if event == TRACKER && self.plan.records_workload() {
            // For `OpenEvents::cpu_time`. The tracker takes no samples, so no record changes.
            attr.set_read_format(attr.read_format() | ReadFormat::TOTAL_TIME_RUNNING);
        }
        let may_wake = planned.purpose == Purpose::Sampling && planned.role() == Role::Forward;
        if let Some(bytes) = self
            .plan
            .tight_ring
            .filter(|_| may_wake && attr.wakeup == 0)
        {
            attr.wakeup = sizing::samples_a_wake(&attr, bytes);
        }
        for &cpu in &planned.cpus {
            let refusal = |cause| Refusal {
                event,
                tid,
                cpu,
                cause,
            };
            let fd = self
                .open_as(&attr, event, (tid, cpu), opened)
                .map_err(refusal)?;
            let id = sys::event_id(&fd).map_err(refusal)?;
            opened.push(Descriptor {
                fd: Arc::new(fd),
                event,
                tid,
                cpu,
                id,
                ring: 0,
            });
        }
        Ok(())
    }

    /// Opens `attr` in the place of `event`, which comes next after those `opened`.
    pub(super) fn open_as(
        &self,
        attr: &Attr,
        event: usize,
        (tid, cpu): (Option<u32>, Option<u32>),
        opened: &[Descriptor],
    ) -> io::Result<OwnedFd> {
        let planned = &self.plan.events[event];
        // A group's events have the same CPUs, so this CPU's leader is a fixed distance back.
        let leader = (planned.rank > 0).then(|| {
            opened[opened.len() - planned.rank * planned.cpus.len()]
                .fd
                .as_fd()
        });
        let cgroup = planned
            .event
            .cgroup
            .as_ref()
            .map(|path| self.cgroups[path].as_fd());
        (self.plan.host.open_event)(
            attr,
            Site {
                tid,
                cpu,
                cgroup,
                leader,
            },
        )
    }
}

pub(super) fn set_filters(plan: &Plan, descriptors: &[Descriptor]) -> Result<()> {
    for descriptor in descriptors {
        let event = &plan.events[descriptor.event].event;
        let Some(filter) = &event.filter else {
            continue;
        };
        let text = CString::new(filter.as_str()).map_err(io::Error::from);
        text.and_then(|text| sys::set_filter(&descriptor.fd, &text))
            .map_err(|cause| {
                let (system, name) = event.tracepoint.clone().unwrap_or_default();
                let format = plan
                    .tracefs
                    .as_ref()
                    .map(|tracefs| tracefs.path.clone())
                    .unwrap_or_default()
                    .join(format!("events/{system}/{name}/format"));
                let message = format!(
                    "the kernel does not take the filter {} for {}: {cause}\n\
                     compare a field with a value, as in 'common_pid != 1'; {} lists the fields",
                    quoted(filter),
                    quoted(&event.name),
                    Escaped::path(&format)
                );
                Error::new(ErrorKind::Usage, message)
            })?;
    }
    Ok(())
}
