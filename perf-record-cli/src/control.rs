//! Opens the descriptors that `--control` names.
#![allow(unsafe_code)]

use crate::flags::ControlSpec;
use anyhow::{Context, ensure};
use perf_data::Escaped;
use perf_session::Control;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;

/// Call it before opening anything else, or a wrong number could name a descriptor of ours.
pub(crate) fn open(spec: &ControlSpec) -> anyhow::Result<Control> {
    Ok(match spec {
        ControlSpec::Descriptors(commands, acks) => {
            let lowest_free = acks.unwrap_or(0).max(*commands).saturating_add(1);
            Control::new(
                duplicate(*commands, lowest_free)?,
                acks.map(|fd| duplicate(fd, 0)).transpose()?,
            )
        }
        ControlSpec::Fifos(commands, acks) => Control::new(
            open_fifo(commands)?,
            acks.as_deref().map(open_fifo).transpose()?,
        ),
    })
}

/// The original stays open, as the workload would have it without us.
fn duplicate(fd: i32, lowest: i32) -> anyhow::Result<OwnedFd> {
    // SAFETY: the call takes no pointers, and fails for a number that is not open.
    let copy = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, lowest) };
    ensure!(
        copy >= 0,
        "--control: cannot use descriptor {fd}: {}; open it in the calling shell",
        io::Error::last_os_error()
    );
    // SAFETY: the copy is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Holding both ends lets controllers come and go.
fn open_fifo(path: &Path) -> anyhow::Result<OwnedFd> {
    let name = Escaped::path(path);
    let cannot_open = || format!("--control: cannot open {name}");
    let file = rustix::fs::stat(path);
    ensure!(
        !matches!(file, Err(Errno::NOENT)),
        "--control: {name} does not exist; create it with mkfifo"
    );
    ensure!(
        FileType::from_raw_mode(file.with_context(cannot_open)?.st_mode) == FileType::Fifo,
        "--control: {name} is not a FIFO; create one under another name with mkfifo"
    );
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).with_context(cannot_open)
}
