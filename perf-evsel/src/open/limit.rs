//! Room for descriptors.

use std::fs::File;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;

/// For the recorder's files and pipes.
const SPARE: usize = 32;
/// A process starts with a table of this many, and Linux doubles it as needed.
const FIRST_TABLE: usize = 64;

/// Makes room for `more` descriptors beside those that are open.
pub(super) fn reserve(more: usize, host: &Host) -> Result<()> {
    let needed = (host.open_descriptors() + more + SPARE) as u64;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|soft| soft < 2 * needed) {
        let set = |limit| {
            setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(limit),
                    maximum: Some(limit),
                },
            )
        };
        let hard = maximum.unwrap_or(2 * needed);
        // A privileged process may raise the hard limit too.
        let raised = if hard < needed {
            set(2 * needed).or_else(|_| set(needed))
        } else {
            set(hard)
        };
        if raised.is_err() && current.is_some_and(|soft| soft < needed) {
            let message = format!(
                "this recording needs {needed} file descriptors, and the hard limit is {hard}\n\
                 raise it (as root: ulimit -n {needed}), or record fewer events or threads"
            );
            return Err(Error::new(ErrorKind::Exhausted, message));
        }
    }
    if more > FIRST_TABLE {
        // Each doubling waits for all CPUs if the process has threads, so grow the table in one step.
        let last = i32::try_from(needed - 1).unwrap_or(0);
        drop(File::open("/").map(|any| rustix::io::fcntl_dupfd_cloexec(any, last)));
    }
    Ok(())
}
