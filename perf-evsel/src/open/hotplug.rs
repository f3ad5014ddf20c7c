//! CPUs that come online while we record. The kernel ends a CPU's own events for good when it goes offline.

use super::changes::Changes;
use super::opener::{self, Opener};
use super::{Descriptor, OpenEvents};
use crate::error::{Error, Result};
use crate::options::CpuList;
use crate::plan::Planned;
use crate::sys;

impl OpenEvents {
    /// Opens the events again on each CPU that has been offline, and returns warnings. Their records
    /// go to the same rings, and need the [aliases](Self::id_aliases).
    ///
    /// Call it every so often. Unless a device has come or gone, it costs one read.
    pub fn follow_cpus(&self) -> Vec<String> {
        let (host, changes) = (&self.plan.host, &mut *self.changes());
        let last = changes.devices;
        changes.devices = last.and_then(|_| host.device_changes()).or(last);
        if changes.devices == last {
            return Vec::new();
        }
        let subject = &self.plan.subject;
        let online = host.online_cpus().unwrap_or_default();
        let (mut warnings, mut back) = (Vec::new(), Vec::new());
        for (cpu, opened_in) in changes.spells.clone() {
            let Some(spell) = host
                .spell_online(cpu)
                .filter(|&spell| spell != opened_in && online.contains(cpu))
            else {
                continue;
            };
            changes.spells.insert(cpu, spell);
            match self.reopen(cpu, changes) {
                Ok(()) => back.extend(Some(cpu).filter(|&cpu| subject.cpus.contains(cpu))),
                Err(error) => warnings.push(format!(
                    "CPU {cpu} was offline, and is not recorded any more: {error}"
                )),
            }
        }
        if !back.is_empty() {
            let (back, reads) = (
                CpuList::from_iter(back),
                self.plan.events.iter().any(Planned::reads_counters),
            );
            let rest = if reads {
                ", and all since then of the events with :S"
            } else {
                ""
            };
            warnings.push(format!(
                "CPU {back} was offline; what ran there right after its return is missing{rest}"
            ));
        }
        let new = online.without(&changes.known);
        if !new.is_empty() && subject.cpus == subject.online {
            changes.known = changes.known.iter().chain(new.iter()).collect();
            warnings.push(format!("CPU {new} came online after the start, so nothing is recorded there; start again to include it"));
        }
        warnings
    }

    fn reopen(&self, cpu: u32, changes: &mut Changes) -> Result<()> {
        let mut plan = self.plan.clone();
        for group in plan.events.chunk_by_mut(|_, next| next.rank > 0) {
            // Totals would start again from zero, which readers take for a huge step.
            let is_fit = !group.iter().any(Planned::reads_counters);
            group
                .iter_mut()
                .for_each(|planned| planned.cpus.retain(|&other| other == Some(cpu) && is_fit));
        }
        let opened = Opener::settled(plan)?.open_one(None)?;
        opener::set_filters(&self.plan, &opened)?;
        let is_wanted = |first: &&Descriptor| {
            first.cpu == Some(cpu)
                && opened
                    .binary_search_by_key(&first.event, |new| new.event)
                    .is_ok()
        };
        let firsts = self.descriptors.iter().filter(is_wanted);
        let failed = |cause| Error::system("send its records to the old ring", &cause);
        for (new, first) in opened.iter().zip(firsts) {
            self.aliases.add(new.id, first.id);
            sys::set_output(&new.fd, &first.fd).map_err(failed)?;
        }
        let ended: Vec<Descriptor> = changes
            .reopened
            .extract_if(.., |old| old.cpu == Some(cpu))
            .collect();
        self.add_losses(&ended, &mut changes.lost_earlier);
        // Members before their leader.
        for new in opened.iter().rev() {
            self.set_all(&[new], changes.is_on[new.event])?;
        }
        changes.reopened.extend(opened);
        Ok(())
    }
}
