//! Maps one ring for each CPU or thread, and sends the other descriptors' records there.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use super::{Descriptor, Report};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::sizing::{Load, page_size, spell};
use crate::plan::{Plan, Purpose, Role};
use crate::text::quoted;

/// A mapped ring and the descriptors to poll for it.
#[derive(Debug)]
#[non_exhaustive]
pub struct MappedRing<R> {
    /// What the caller's `map` made of it.
    pub mapping: R,
    /// Its CPU, unless it follows one thread.
    pub cpu: Option<u32>,
    /// What it is for.
    pub role: Role,
    /// The size of its data area.
    pub bytes: usize,
    /// One for each target task. Any of them wakes for the whole ring, until it hangs up because
    /// that task and its heirs are gone.
    pub descriptors: Vec<Arc<OwnedFd>>,
}

/// A ring that is yet to be mapped, on the first of its descriptors.
struct Slot {
    load: Load,
    cpu: Option<u32>,
    descriptors: Vec<Arc<OwnedFd>>,
}

pub(super) fn map_all<R>(
    plan: &Plan,
    descriptors: &mut [Descriptor],
    mut map: impl FnMut(BorrowedFd<'_>, usize, Role) -> io::Result<R>,
    report: &mut Report,
) -> Result<Vec<MappedRing<R>>> {
    let slots = assign(plan, descriptors.iter_mut(), 0);
    let loads: Vec<_> = slots.into_iter().map(|slot| slot.load).collect();
    let first_cap = plan.sizing.first_cap(&loads, &plan.host);
    let mut cap = first_cap;
    let mut shortage = None;
    let rings = loop {
        // Unmapping the rings of a failed try also undoes their sharing.
        match map_and_share(plan, descriptors, cap, &mut map)? {
            Ok(rings) => break rings,
            Err(cause) if !matches!(cause.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                return Err(Error::system("map a ring", &cause));
            }
            Err(cause) if cap <= page_size() => return Err(no_room(&cause, first_cap, None)),
            Err(cause) => shortage = Some(cause),
        }
        cap /= 2;
    };
    match shortage {
        Some(cause) if plan.sizing.is_fixed || cap < plan.sizing.for_one_sample => {
            return Err(no_room(
                &cause,
                first_cap,
                Some(cap).filter(|_| plan.sizing.is_fixed),
            ));
        }
        Some(_) => report.details.push(format!(
            "rings of {} did not fit in memory",
            spell(first_cap)
        )),
        None => {}
    }
    let largest = rings.iter().map(|ring| ring.bytes).max().unwrap_or(0);
    report.details.push(format!(
        "{} descriptors write to {} rings of up to {}",
        descriptors.len(),
        rings.len(),
        spell(largest)
    ));
    Ok(rings)
}

/// One try, with rings of at most `cap` bytes. The inner error is that of a mapping.
fn map_and_share<R>(
    plan: &Plan,
    descriptors: &mut [Descriptor],
    cap: usize,
    mut map: impl FnMut(BorrowedFd<'_>, usize, Role) -> io::Result<R>,
) -> Result<io::Result<Vec<MappedRing<R>>>> {
    let (mut rings, mut homeless) = (Vec::new(), Vec::from_iter(descriptors));
    while !homeless.is_empty() {
        let is_first_round = rings.is_empty();
        for slot in assign(
            plan,
            homeless.iter_mut().map(|descriptor| &mut **descriptor),
            rings.len(),
        ) {
            match slot.map(plan.sizing.bytes(slot.load, cap), &mut map) {
                Ok(ring) => rings.push(ring),
                Err(cause) => return Ok(Err(cause)),
            }
        }
        for descriptor in std::mem::take(&mut homeless) {
            let owner = &rings[descriptor.ring].descriptors[0];
            if Arc::ptr_eq(owner, &descriptor.fd) {
                continue;
            }
            match (plan.host.set_output)(&descriptor.fd, owner) {
                Ok(()) => {}
                // Before Linux 6.2, a thread's hardware and software events may be unable to share one.
                Err(cause)
                    if cause.kind() == io::ErrorKind::InvalidInput
                        && descriptor.cpu.is_none()
                        && is_first_round =>
                {
                    homeless.push(descriptor)
                }
                Err(cause) => {
                    let name = quoted(&plan.events[descriptor.event].event.name);
                    return Err(Error::system(
                        format_args!("share a ring with {name}"),
                        &cause,
                    ));
                }
            }
        }
    }
    Ok(Ok(rings))
}

/// Gives each descriptor its ring, numbered from `first` in the order of roles and then of CPUs or threads.
fn assign<'a>(
    plan: &Plan,
    descriptors: impl Iterator<Item = &'a mut Descriptor>,
    first: usize,
) -> Vec<Slot> {
    let mut feeders = BTreeMap::<_, Vec<&mut Descriptor>>::new();
    for descriptor in descriptors {
        let key = (
            plan.events[descriptor.event].role(),
            descriptor.cpu.or(descriptor.tid),
        );
        feeders.entry(key).or_default().push(descriptor);
    }
    let slot = |(ring, ((role, _), mut feeders)): (usize, ((Role, _), Vec<&mut Descriptor>))| {
        feeders
            .iter_mut()
            .for_each(|descriptor| descriptor.ring = ring);
        let planned = |descriptor: &Descriptor| &plan.events[descriptor.event];
        let has_samples = feeders
            .iter()
            .any(|descriptor| planned(descriptor).purpose == Purpose::Sampling);
        // An inherited event is the last of its task's to hang up.
        let longest_lived = |of_task: &[&mut Descriptor]| {
            let inherited = of_task.iter().find(|descriptor| {
                planned(descriptor)
                    .event
                    .attr
                    .has(perf_data::AttrFlags::INHERIT)
            });
            Arc::clone(&inherited.unwrap_or(&of_task[0]).fd)
        };
        Slot {
            load: Load { role, has_samples },
            cpu: feeders[0].cpu,
            descriptors: feeders
                .chunk_by(|a, b| a.tid == b.tid)
                .map(longest_lived)
                .collect(),
        }
    };
    (first..).zip(feeders).map(slot).collect()
}

impl Slot {
    fn map<R>(
        &self,
        bytes: usize,
        map: impl FnOnce(BorrowedFd<'_>, usize, Role) -> io::Result<R>,
    ) -> io::Result<MappedRing<R>> {
        let role = self.load.role;
        Ok(MappedRing {
            mapping: map(self.descriptors[0].as_fd(), bytes, role)?,
            cpu: self.cpu,
            role,
            bytes,
            descriptors: self.descriptors.clone(),
        })
    }
}

fn no_room(cause: &io::Error, wanted: usize, fits: Option<usize>) -> Error {
    let (limit, raise) = match cause.raw_os_error() {
        Some(libc::EPERM) => (
            "the locked memory that this user may have",
            "raise ulimit -l or kernel.perf_event_mlock_kb",
        ),
        _ => ("the memory that the kernel can give", "free some"),
    };
    let message = match fits {
        Some(fits) => format!(
            "rings of {} exceed {limit}\nthe largest that fits is -m {}; or {raise}",
            spell(wanted),
            spell(fits)
        ),
        None => {
            format!("even the smallest rings exceed {limit}\nstop other recordings, or {raise}")
        }
    };
    Error::new(ErrorKind::Exhausted, message)
}
