//! What has changed since the events were opened.

use std::collections::BTreeMap;

use super::Descriptor;
use crate::options::CpuList;
use crate::plan::{Plan, Scope};

#[derive(Debug)]
pub(super) struct Changes {
    /// By event of the plan, whether it is switched on.
    pub(super) is_on: Vec<bool>,
    /// The descriptors that took over when a CPU came back.
    pub(super) reopened: Vec<Descriptor>,
    /// By event, what was lost by those that have been replaced in their turn.
    pub(super) lost_earlier: Vec<u64>,
    /// The machine's count of changes to its devices, at the last look.
    pub(super) devices: Option<u64>,
    /// For the CPUs whose events end when they go offline, the spell in which those were opened.
    pub(super) spells: BTreeMap<u32, u64>,
    /// The CPUs that were online at the start, or have been told of.
    pub(super) known: CpuList,
}

impl Changes {
    pub(super) fn new(plan: &Plan) -> Self {
        let (host, online) = (&plan.host, &plan.subject.online);
        // A task's events live on.
        let mortal = online.iter().filter(|_| plan.scope() == Scope::System);
        Self {
            // A group's members wait only for their leader.
            is_on: plan.events.iter().map(|planned| planned.rank > 0).collect(),
            reopened: Vec::new(),
            lost_earlier: vec![0; plan.events.len()],
            devices: host.device_changes().filter(|_| !plan.subject.per_thread),
            spells: mortal
                .filter_map(|cpu| Some((cpu, host.spell_online(cpu)?)))
                .collect(),
            known: online.clone(),
        }
    }
}
