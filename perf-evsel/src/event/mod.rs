//! From `-e` text to the events that it names on one machine.

mod companions;
mod cpu_term;
mod modifiers;
pub(crate) mod names;
mod pfm;
mod resolve;
mod select;
mod syntax;
mod terms;
mod unknown;

use std::path::PathBuf;

use perf_data::Attr;

pub(crate) use modifiers::Modifiers;
pub(crate) use resolve::Resolver;
pub(crate) use select::{Group, select, select_triggers};
pub(crate) use terms::Overrides;

use crate::host::Pmu;
use crate::options::CpuList;

/// One event of one PMU, before the sampling options are applied.
#[derive(Clone, Debug)]
pub(crate) struct Selected {
    pub(crate) name: String,
    pub(crate) attr: Attr,
    pub(crate) modifiers: Modifiers,
    pub(crate) overrides: Overrides,
    /// The core PMU that it needs, on a machine that has several.
    pub(crate) core_pmu: Option<String>,
    /// The core PMU by whose own terms it was given, if it was.
    pub(crate) terms_of: Option<Pmu>,
    /// A generic event as its core PMU's own type and config, for a kernel that cannot direct it there.
    pub(crate) as_own_event: Option<(u32, u64)>,
    /// The user registers that nobody asked for, and that it can do without.
    pub(crate) optional_registers: u64,
    /// It can only be read with the samples of another in its group.
    pub(crate) cannot_sample: bool,
    /// The CPUs that its PMU serves, if not all.
    pub(crate) cpus: Option<CpuList>,
    pub(crate) tracepoint: Option<(String, String)>,
    pub(crate) filter: Option<String>,
    pub(crate) excludes_recorder: bool,
    pub(crate) cgroup: Option<PathBuf>,
    pub(crate) unit: Option<String>,
    pub(crate) scale: Option<f64>,
    /// Nobody asked for it by name.
    pub(crate) is_default: bool,
    /// Its name is from a `name=` term, so fallbacks leave it alone.
    pub(crate) is_named_by_user: bool,
    /// The user may not sample the kernel, though they did not say to leave it out.
    pub(crate) is_user_only_by_force: bool,
    /// It gives the stacks at which threads leave their CPUs, for `--off-cpu`.
    pub(crate) is_off_cpu: bool,
}

impl Selected {
    pub(crate) fn new(name: impl Into<String>, attr: Attr) -> Self {
        Self {
            name: name.into(),
            attr,
            modifiers: Modifiers::default(),
            overrides: Overrides::default(),
            core_pmu: None,
            terms_of: None,
            as_own_event: None,
            optional_registers: 0,
            cannot_sample: false,
            cpus: None,
            tracepoint: None,
            filter: None,
            excludes_recorder: false,
            cgroup: None,
            unit: None,
            scale: None,
            is_default: false,
            is_named_by_user: false,
            is_user_only_by_force: false,
            is_off_cpu: false,
        }
    }

    /// Whether each occurrence is worth a sample, unless the user says otherwise.
    pub(crate) fn is_discrete(&self) -> bool {
        matches!(
            self.attr.kind,
            Attr::TYPE_TRACEPOINT | Attr::TYPE_BREAKPOINT
        )
    }
}
