//! Which of the targets given is the one to record.

use crate::error::{Error, Result};
use crate::host::Host;
use crate::options::CpuList;
use crate::request::Target;
use crate::sys;
use crate::text::quoted;

/// The kind of target that a [`Plan`](crate::Plan) records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The launched command.
    Workload,
    /// Processes or threads that are already running.
    Tasks,
    /// Everything that runs on some CPUs.
    System,
}

/// The running tasks to attach to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Running {
    pub(crate) pids: Vec<u32>,
    pub(crate) tids: Vec<u32>,
    pub(crate) user: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) scope: Scope,
    pub(crate) running: Running,
    pub(crate) cpus: CpuList,
    pub(crate) online: CpuList,
    pub(crate) per_thread: bool,
    pub(crate) inherit: bool,
}

impl Subject {
    /// As in perf, `-p` and `-t` go before `-u`, that before `-a` and `-C`, and those before a command.
    pub(super) fn new(
        target: &Target,
        in_cgroups: bool,
        host: &Host,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let by_id = !target.pids.is_empty() || !target.tids.is_empty();
        let by_cpu = target.all_cpus || target.cpus.is_some();
        let scope = match () {
            () if by_id || target.user.is_some() => Scope::Tasks,
            () if by_cpu || !target.launches => Scope::System,
            () => Scope::Workload,
        };
        if in_cgroups && scope != Scope::System {
            return Err(Error::usage(
                "-G works on whole CPUs; add -a or -C, and leave out -p, -t and -u",
            ));
        }
        let overruled = [
            (
                by_id && target.user.is_some(),
                "-u is ignored beside -p or -t",
            ),
            (
                by_cpu && scope == Scope::Tasks,
                "-a and -C are ignored beside -p, -t or -u",
            ),
            (
                target.per_thread && scope == Scope::System,
                "--per-thread is ignored when recording whole CPUs",
            ),
        ];
        notes.extend(
            overruled
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|&(_, note)| note.into()),
        );

        let user = target
            .user
            .as_deref()
            .filter(|_| !by_id)
            .map(user_id)
            .transpose()?;
        let online = host.online_cpus()?;
        let chosen = target.cpus.as_ref().filter(|_| scope == Scope::System);
        let per_thread = target.per_thread && scope != Scope::System;
        Ok(Self {
            scope,
            running: Running {
                pids: target.pids.clone(),
                tids: target.tids.clone(),
                user,
            },
            cpus: usable(chosen.unwrap_or(&online), &online, notes)?,
            online,
            per_thread,
            inherit: target.inherit.unwrap_or(target.tids.is_empty()) && !per_thread,
        })
    }

    /// What to pass as the CPU, once for each descriptor that a task needs to cover `cpus`.
    pub(crate) fn sites(&self, cpus: &CpuList) -> Vec<Option<u32>> {
        if self.per_thread {
            vec![None]
        } else {
            cpus.iter().map(Some).collect()
        }
    }
}

fn user_id(user: &str) -> Result<u32> {
    let user = user.trim();
    user.parse()
        .ok()
        .or_else(|| sys::user_id(user))
        .ok_or_else(|| {
            Error::usage(format!(
                "no user is called {}; give a login name or a numeric id",
                quoted(user)
            ))
        })
}

fn usable(chosen: &CpuList, online: &CpuList, notes: &mut Vec<String>) -> Result<CpuList> {
    let absent = chosen.without(online);
    let usable = chosen.without(&absent);
    if usable.is_empty() {
        return Err(Error::usage(format!(
            "CPU {absent} is not online; choose from {online}"
        )));
    }
    if !absent.is_empty() {
        notes.push(format!("CPU {absent} is not online; recording on {usable}"));
    }
    Ok(usable)
}
