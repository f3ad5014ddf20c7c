//! The term `cpu=`, which confines an event to some CPUs.

use super::Selected;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::options::CpuList;
use crate::text::quoted;

/// Takes all that one written event stands for, and drops those of cores that the term leaves out.
pub(super) fn confine(events: &mut Vec<Selected>, host: &Host) -> Result<()> {
    let Some(first) = events.first().filter(|it| !it.overrides.cpus.is_empty()) else {
        return Ok(());
    };
    let online = host.online_cpus()?;
    let lists = (first.overrides.cpus.iter())
        .map(|value| cpus_of(value, &online, host))
        .collect::<Result<Vec<_>>>()?;
    let chosen: CpuList = lists.iter().flat_map(CpuList::iter).collect();
    let (name, own) = (quoted(&first.name), first.cpus.clone());
    events.retain_mut(|event| {
        // A core's counters are on its own CPUs. Other PMUs only suggest where to read them.
        let cpus = match event.cpus.as_ref().filter(|_| event.core_pmu.is_some()) {
            Some(own) => chosen.without(&chosen.without(own)),
            None => chosen.clone(),
        };
        !event.cpus.insert(cpus).is_empty()
    });
    if events.is_empty() {
        return Err(Error::usage(format!(
            "the PMU of {name} serves none of CPUs {chosen}; its own are '{}'",
            own.unwrap_or_default()
        )));
    }
    Ok(())
}

/// A number, a range, or the name of a PMU.
fn cpus_of(value: &str, online: &CpuList, host: &Host) -> Result<CpuList> {
    if let Ok(cpus) = value.parse::<CpuList>() {
        let absent = cpus.without(online);
        if absent.is_empty() {
            return Ok(cpus);
        }
        return Err(Error::usage(format!(
            "term 'cpu' names CPU {absent}, which is not online; choose from {online}"
        )));
    }
    let pmus = host.pmus_named(value);
    if pmus.is_empty() {
        return Err(Error::usage(format!(
            "term 'cpu' takes a CPU, a range such as 0-3, or the name of a PMU, not {}",
            quoted(value)
        )));
    }
    let lists = pmus.iter().map(|pmu| pmu.cpus.as_ref().unwrap_or(online));
    Ok(lists.flat_map(CpuList::iter).collect())
}
