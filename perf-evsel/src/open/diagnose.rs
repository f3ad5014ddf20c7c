//! Names what really stands in the way of an event, and what would clear it.

use perf_data::{Attr, AttrFlags as Flag, SampleType as Field};

use super::old_kernel;
use super::refusal::Refusal;
use crate::error::{Error, ErrorKind};
use crate::host::Capability;
use crate::plan::{Plan, Planned, Purpose, Scope, tracking};
use crate::sys::Site;
use crate::text::quoted;

/// A cause and a cure.
type Finding = (String, String);

fn finding(cause: impl Into<String>, cure: impl Into<String>) -> Finding {
    (cause.into(), cure.into())
}

pub(super) fn explain(plan: &Plan, refusal: &Refusal) -> Error {
    let case = Case {
        plan,
        refusal,
        planned: &plan.events[refusal.event],
    };
    let (kind, (cause, cure)) = match refusal.errno() {
        libc::EACCES | libc::EPERM => (ErrorKind::Denied, case.denied()),
        libc::ENOSYS => (ErrorKind::Unsupported, case.no_system_call()),
        libc::ESRCH => (
            ErrorKind::NoTarget,
            finding("the target has exited", "check that it runs, and try again"),
        ),
        libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOSPC | libc::EBUSY => {
            (ErrorKind::Exhausted, case.exhausted())
        }
        _ => (ErrorKind::Unsupported, case.unsupported()),
    };
    let what = match case.planned.purpose {
        Purpose::Tracking => "cannot record".into(),
        _ => format!("cannot open {}", quoted(&case.planned.event.name)),
    };
    Error::new(kind, format!("{what}: {cause}\n{cure}"))
}

struct Case<'a> {
    plan: &'a Plan,
    refusal: &'a Refusal,
    planned: &'a Planned,
}

impl Case<'_> {
    fn attr(&self) -> &Attr {
        &self.planned.event.attr
    }

    fn opens(&self, attr: &Attr, tid: Option<u32>) -> bool {
        let site = Site {
            tid,
            cpu: self.refusal.cpu,
            ..Site::default()
        };
        (self.plan.host.open_event)(attr, site).is_ok()
    }

    /// Whether the event opens outside its group after this change.
    fn opens_with(&self, change: impl FnOnce(&mut Attr)) -> bool {
        let mut attr = *self.attr();
        change(&mut attr);
        attr.set(Flag::DISABLED, true);
        self.opens(&attr, self.refusal.tid)
    }

    fn way_to_get(&self, capability: &str) -> String {
        if self.plan.host.is_root() {
            format!("grant it (for a container, --cap-add {capability})")
        } else {
            "run as root".into()
        }
    }

    /// The level that lets the whole plan through, so that one change to it is enough.
    fn highest_paranoid_level(&self) -> i32 {
        let whole_cpus = self.plan.scope() == Scope::System;
        let level = |planned: &Planned| {
            let attr = &planned.event.attr;
            // Anyone may see the system calls of their own tasks.
            let is_guarded =
                |(system, _): &(String, String)| whole_cpus || !system.ends_with("syscalls");
            match () {
                () if planned.event.tracepoint.as_ref().is_some_and(is_guarded) => -1,
                () if whole_cpus => 0,
                () if attr.has(Flag::EXCLUDE_USER)
                    || attr.sample_type().contains(Field::PHYS_ADDR) =>
                {
                    1
                }
                () => 2,
            }
        };
        self.plan.events.iter().map(level).min().unwrap_or(2)
    }

    fn denied(&self) -> Finding {
        let host = &self.plan.host;
        let (paranoid, privileged) = (host.paranoid().unwrap_or(2), host.is_privileged());
        let needs_capability = |what: &str, capability: &str, level: i32| {
            let now = match host.paranoid() {
                Some(now) => now.to_string(),
                None => format!("above {level}"),
            };
            finding(
                format!("{what} needs CAP_{capability} while kernel.perf_event_paranoid is {now}"),
                format!(
                    "{}, or: sudo sysctl kernel.perf_event_paranoid={}",
                    self.way_to_get(capability),
                    level.min(self.highest_paranoid_level())
                ),
            )
        };
        let needs = |what, level| needs_capability(what, "PERFMON", level);
        // Thread 0 is the caller, whom anyone may record unless the call itself is blocked.
        if !self.opens(&tracking::dummy(), Some(0)) {
            return match () {
                () if host.has_seccomp_filter() && self.refusal.errno() == libc::EPERM => seccomp(),
                // Debian and Ubuntu add these levels, and CAP_PERFMON does not lift them.
                () if paranoid > 2 && !host.has(Capability::SysAdmin) => {
                    needs_capability("any recording", "SYS_ADMIN", 2)
                }
                () => security_module(),
            };
        }
        let attr = self.attr();
        let forbids = |level| paranoid > level && !privileged;
        match self.refusal.tid {
            None if forbids(0) => needs("recording whole CPUs", 0),
            Some(tid) if !self.opens(&tracking::dummy(), Some(tid)) => finding(
                format!("task {tid} is another user's, or does not let itself be traced"),
                if host.is_root() {
                    "run with CAP_PERFMON and CAP_SYS_PTRACE"
                } else {
                    "run as root, or with CAP_PERFMON and CAP_SYS_PTRACE"
                },
            ),
            _ if attr.has(Flag::NAMESPACES) && !privileged => finding(
                "--namespaces needs CAP_PERFMON",
                format!("{}, or leave it out", self.way_to_get("PERFMON")),
            ),
            _ if attr.kind == Attr::TYPE_TRACEPOINT
                && forbids(-1)
                && self.refusal.errno() == libc::EPERM =>
            {
                needs("this tracepoint's data", -1)
            }
            _ if !forbids(1) && self.planned.event.name.starts_with("ftrace:") => finding(
                "the kernel does not let perf events use this part of ftrace",
                "choose a tracepoint, or use ftrace itself",
            ),
            _ if !forbids(1) => security_module(),
            _ if attr.sample_type().contains(Field::PHYS_ADDR) => needs("--phys-data", 1),
            _ => needs("sampling the kernel", 1),
        }
    }

    fn no_system_call(&self) -> Finding {
        if self.plan.host.has_seccomp_filter() {
            return seccomp();
        }
        finding(
            "this kernel or sandbox has no perf_event_open",
            "use a kernel with CONFIG_PERF_EVENTS",
        )
    }

    fn exhausted(&self) -> Finding {
        match self.refusal.errno() {
            libc::ENOSPC if self.attr().kind == Attr::TYPE_BREAKPOINT => finding(
                "the CPU has no breakpoint register left",
                "set fewer breakpoints; x86 has four",
            ),
            libc::EBUSY => finding(
                "another program has the PMU to itself",
                "stop the other profiler, or use -e cpu-clock",
            ),
            libc::EMFILE => finding(
                "no file descriptor is left",
                "raise the limit with ulimit -n, or record fewer events or threads",
            ),
            _ => finding(
                self.refusal.cause.to_string(),
                "record fewer events or threads",
            ),
        }
    }

    fn unsupported(&self) -> Finding {
        if let Some(feature) = old_kernel::missing(self.plan, self.refusal)
            .iter()
            .find(|feature| feature.absence == old_kernel::Absence::Fatal)
        {
            return finding(
                format!("{} needs Linux {}", feature.name, feature.since),
                "leave it out, or use a newer kernel",
            );
        }
        let is_hardware = matches!(
            self.attr().kind,
            Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE | Attr::TYPE_RAW
        );
        if is_hardware
            && !self.plan.host.pmus().iter().any(|pmu| pmu.is_core)
            && self.refusal.errno() == libc::ENOENT
        {
            let also = if self.attr().branch_sample_type == 0 {
                ""
            } else {
                ", without -b, -j or --call-graph lbr"
            };
            return finding(
                "this machine has no hardware counters (no CPU PMU), as is usual in a virtual machine",
                format!("use a software event such as -e cpu-clock{also}"),
            );
        }
        self.by_elimination().unwrap_or_else(|| self.by_errno())
    }

    /// Finds the one option without which the event opens.
    fn by_elimination(&self) -> Option<Finding> {
        let without =
            |field| move |attr: &mut Attr| attr.set_sample_type(attr.sample_type() - field);
        let counting = |attr: &mut Attr| {
            *attr = Attr::new(attr.kind, attr.config);
            (attr.config1, attr.config2) = (self.attr().config1, self.attr().config2);
        };
        let (cause, cure) = match () {
            () if self.refusal.errno() == libc::EOVERFLOW => return None,
            () if self.planned.rank == 0 && self.opens_with(|_| ()) => return None,
            () if self.planned.rank > 0 && self.opens_with(|_| ()) => (
                "it does not fit into its group",
                "use fewer events of one PMU in the group, or add :W to let the group split",
            ),
            () if self.opens_with(without(Field::BRANCH_STACK)) => (
                "its PMU does not record such branches",
                "leave out -b, -j and --call-graph lbr, or use a hardware event on a CPU with a branch record",
            ),
            () if self.opens_with(|attr| attr.set_precise_ip(0)) => (
                "its PMU is not that precise",
                "use fewer p modifiers, or :P for the most that works",
            ),
            () if self.opens_with(|attr| attr.set(Flag::USE_CLOCKID, false)) => (
                "that clock cannot be read from its interrupt",
                "use -k monotonic or -k monotonic_raw",
            ),
            () if self.opens_with(|attr| {
                without(Field::REGS_INTR | Field::REGS_USER)(attr);
                (attr.sample_regs_intr, attr.sample_regs_user) = (0, 0);
            }) =>
            {
                (
                    "it cannot sample those registers",
                    "name only general registers in -I and --user-regs",
                )
            }
            () if self.plan.scope() != Scope::System
                && self.planned.event.cpus.is_some()
                && self.opens(self.attr(), None) =>
            {
                ("its PMU watches whole CPUs, not tasks", "add -a")
            }
            () if self.opens_with(counting) => (
                "its PMU can count it, but not sample it as asked",
                "read it beside a sampled event, as in -e '{cpu-clock,EVENT}:S'",
            ),
            () => return None,
        };
        Some(finding(cause, cure))
    }

    fn by_errno(&self) -> Finding {
        match self.refusal.errno() {
            libc::EOVERFLOW => {
                let limit = self
                    .plan
                    .host
                    .sysctl::<u32>("perf_event_max_stack")
                    .unwrap_or(127);
                finding(
                    format!("the kernel keeps at most {limit} frames"),
                    format!(
                        "ask for fewer, or: sudo sysctl kernel.perf_event_max_stack={}",
                        self.attr().sample_max_stack
                    ),
                )
            }
            _ if self.attr().kind == Attr::TYPE_BREAKPOINT => finding(
                "the CPU cannot watch that address in that way",
                "align the address to a length of 1, 2, 4 or 8; on x86, use rw in place of r",
            ),
            libc::ENOENT | libc::EBADF if self.planned.event.cgroup.is_some() => finding(
                "its cgroup has no perf_event controller",
                "it takes CONFIG_CGROUP_PERF and a cgroup of the hierarchy that has it; cgroup v2 has it only once \
                 some controller is on: echo +pids | sudo tee /sys/fs/cgroup/cgroup.subtree_control",
            ),
            libc::E2BIG if self.attr().size > 128 => finding(
                "this kernel is too old for config3 or config4",
                "leave those terms out",
            ),
            _ => finding(
                format!(
                    "this CPU or kernel does not support it ({})",
                    self.refusal.cause
                ),
                "check its terms; --list-events shows what this machine offers",
            ),
        }
    }
}

fn seccomp() -> Finding {
    finding(
        "a seccomp filter blocks perf_event_open, as is usual in a container",
        "start the container with --cap-add PERFMON, or with a seccomp profile that allows the call",
    )
}

fn security_module() -> Finding {
    finding(
        "permission is denied although kernel.perf_event_paranoid allows it",
        "look for CAP_SYS_ADMIN, SELinux, AppArmor or kernel lockdown in the kernel's log",
    )
}
