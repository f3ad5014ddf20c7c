//! Running a command as an ordinary user.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Gid, Resource, Rlimit, Uid, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// The user and group id of `nobody`.
pub const NOBODY: u32 = 65534;

const USUAL_MEMLOCK: Option<u64> = Some(8 << 20);

/// Makes `command` run as `nobody`, with the usual 8 MiB of locked memory. Needs root.
///
/// The program must be within that user's reach: see [`Scratch::install`](crate::Scratch::install).
pub fn as_nobody(command: &mut Command) -> &mut Command {
    demote(command, CapabilitySet::empty())
}

/// Like [`as_nobody`], but with `CAP_PERFMON` and `CAP_DAC_READ_SEARCH`, which allow tracepoints
/// and `-a`. The limit on locked memory still holds.
pub fn as_nobody_with_perfmon(command: &mut Command) -> &mut Command {
    demote(
        command,
        CapabilitySet::PERFMON | CapabilitySet::DAC_READ_SEARCH,
    )
}

fn demote(command: &mut Command, keep: CapabilitySet) -> &mut Command {
    // SAFETY: the hook makes only raw system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(become_nobody(keep)?)) }
}

fn become_nobody(keep: CapabilitySet) -> rustix::io::Result<()> {
    setrlimit(
        Resource::Memlock,
        Rlimit {
            current: USUAL_MEMLOCK,
            maximum: USUAL_MEMLOCK,
        },
    )?;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_gid(Gid::from_raw(NOBODY))?;
    thread::set_thread_uid(Uid::from_raw(NOBODY))?;
    thread::set_capabilities(
        None,
        CapabilitySets {
            effective: keep,
            permitted: keep,
            inheritable: keep,
        },
    )?;
    keep.iter()
        .try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))
}
