//! What a recorder must know to join context switches into waits.

use std::io;
use std::path::PathBuf;

use perf_data::AttrFlags;

use super::events::OpenEvents;
use super::{Descriptor, MappedRing};
use crate::error::{Error, ErrorKind, Result};
use crate::options::CpuList;
use crate::plan::{Plan, Role, Scope};
use crate::sys::{self, Site};

/// What the events of [`Sampling::off_cpu`](crate::Sampling::off_cpu) cover.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OffCpuCoverage {
    /// The place of `offcpu-time` among the [`events`](OpenEvents::events).
    pub event: usize,
    /// The CPUs on which it takes samples, if not all. Switch records come from all of them.
    pub cpus: Option<CpuList>,
    /// The directory of the cgroup in which alone it takes samples. Switch records come from outside it too.
    pub cgroup: Option<PathBuf>,
    /// Whether a new thread has switch records.
    pub follows_new_threads: bool,
    /// The running threads that were attached to, in ascending order.
    pub threads: Vec<u32>,
    /// With [`Sampling::wakers`](crate::Sampling::wakers), where a wake-up's raw bytes have the woken thread. The two
    /// events after `offcpu-time` then sample the wake-ups by recorded tasks, and all.
    pub woken_offset: Option<usize>,
}

impl OpenEvents {
    /// `None` unless [`Sampling::off_cpu`](crate::Sampling::off_cpu) was set.
    pub fn off_cpu(&self) -> Option<OffCpuCoverage> {
        let (event, planned) = self
            .listed()
            .enumerate()
            .find(|(_, planned)| planned.event.is_off_cpu)?;
        let subject = &self.plan.subject;
        let mut threads: Vec<_> = self
            .descriptors
            .iter()
            .filter_map(|descriptor| descriptor.tid)
            .collect();
        threads.sort_unstable();
        threads.dedup();
        Some(OffCpuCoverage {
            event,
            cpus: (subject.cpus != subject.online).then(|| subject.cpus.clone()),
            cgroup: planned.event.cgroup.clone(),
            follows_new_threads: subject.scope == Scope::System
                || planned.event.attr.has(AttrFlags::INHERIT),
            threads,
            woken_offset: self.woken_offset(),
        })
    }

    fn woken_offset(&self) -> Option<usize> {
        self.listed().find(|planned| planned.watches_all_wakes())?;
        let format =
            std::fs::read_to_string(self.tracefs()?.join("events/sched/sched_waking/format"))
                .ok()?;
        format
            .split_once(" pid;\toffset:")?
            .1
            .split_once(';')?
            .0
            .parse()
            .ok()
    }

    /// Opens the event for all wake-ups on the CPU of each ring, whatever the target is.
    pub(super) fn watch_all_wakes<R>(&mut self, rings: &[MappedRing<R>]) -> Result<()> {
        let Plan {
            events,
            host,
            start_disabled,
            ..
        } = &self.plan;
        let Some(event) = events
            .iter()
            .position(|planned| planned.watches_all_wakes())
        else {
            return Ok(());
        };
        let mut attr = events[event].event.attr;
        attr.set(AttrFlags::DISABLED, *start_disabled);
        for (
            ring,
            MappedRing {
                cpu, descriptors, ..
            },
        ) in rings
            .iter()
            .enumerate()
            .filter(|(_, it)| it.role == Role::Forward)
        {
            let open = || {
                let fd = (host.open_event)(
                    &attr,
                    Site {
                        cpu: *cpu,
                        ..Site::default()
                    },
                )?;
                (host.set_output)(&fd, &descriptors[0])?;
                Ok(Descriptor {
                    id: sys::event_id(&fd)?,
                    fd: fd.into(),
                    event,
                    tid: None,
                    cpu: *cpu,
                    ring,
                })
            };
            self.descriptors
                .push(open().map_err(|cause: io::Error| match cause.kind() {
                    io::ErrorKind::PermissionDenied => Error::new(
                        ErrorKind::Denied,
                        "--wakers has to watch all CPUs; run as root or with CAP_PERFMON",
                    ),
                    _ => Error::system("watch wake-ups", &cause),
                })?);
        }
        Ok(())
    }

    /// Whether [`enable`](Self::enable) and [`disable`](Self::disable) with this name include `offcpu-time`.
    pub fn name_includes_off_cpu(&self, name: Option<&str>) -> bool {
        let chosen = self.sampled(name).unwrap_or_default();
        std::iter::zip(chosen, &self.plan.events)
            .any(|(is_chosen, planned)| is_chosen && planned.event.is_off_cpu)
    }
}
