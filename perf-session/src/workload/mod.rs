//! The launched command: forked early, held until the events are open, and otherwise left alone.

mod child;
mod handle;

pub use handle::WorkloadHandle;

use crate::Error;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;

/// A child process that runs its command once a [`Session`](crate::Session) is ready for it.
///
/// It has the descriptors, limits, signal mask and dispositions, priority and CPUs that the calling
/// thread had when it was made, so make it before changing any. Dropping it while it is still held
/// ends it.
#[derive(Debug)]
pub struct Workload {
    pid: Pid,
    handle: WorkloadHandle,
    program: OsString,
    /// A byte on it releases the child, which answers with an errno if its exec fails.
    gate: Option<UnixStream>,
}

impl Workload {
    /// Forks a child for `command`: a program, which is looked up in `PATH`, and its arguments.
    pub fn hold(command: &[impl AsRef<OsStr>]) -> Result<Self, Error> {
        Self::hold_with(command, &[], false)
    }

    /// Like [`hold`](Self::hold), for a recording that goes to our standard output: the command's
    /// goes to standard error.
    pub fn hold_with_stdout_on_stderr(command: &[impl AsRef<OsStr>]) -> Result<Self, Error> {
        Self::hold_with(command, &[], true)
    }

    /// Either of those, with further `variables` in its environment.
    pub fn hold_with(
        command: &[impl AsRef<OsStr>],
        variables: &[(OsString, OsString)],
        stdout_on_stderr: bool,
    ) -> Result<Self, Error> {
        let program = command
            .first()
            .ok_or_else(|| Error::Config("the command is empty".into()))?
            .as_ref()
            .to_owned();
        let words = command
            .iter()
            .map(|word| CString::new(word.as_ref().as_bytes()));
        let words = words
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| Error::Config("the command holds a NUL byte".into()))?;
        let inherited =
            std::env::vars_os().filter(|(name, _)| variables.iter().all(|(new, _)| new != name));
        let entry = |(name, value): (OsString, OsString)| {
            CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        let environment = (!variables.is_empty())
            .then(|| Vec::from_iter(inherited.chain(variables.iter().cloned()).flat_map(entry)));
        let (gate, childs_end) =
            UnixStream::pair().map_err(Error::system("create a socket pair"))?;
        let pid = child::fork(
            &words,
            environment.as_deref(),
            &gate,
            childs_end,
            stdout_on_stderr,
        )
        .map_err(|cause| Error::no_task("fork", cause))?;
        Ok(Self {
            pid,
            handle: WorkloadHandle::new(pid),
            program,
            gate: Some(gate),
        })
    }

    /// The child's process id.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// A way to look after the child from another thread.
    pub fn handle(&self) -> WorkloadHandle {
        self.handle.clone()
    }

    /// Waits for the child to exit.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        self.gate = None;
        self.reap()
    }

    fn reap(&self) -> io::Result<ExitStatus> {
        let (_, status) =
            retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()))?.ok_or(Errno::CHILD)?;
        Ok(ExitStatus::from_raw(status.as_raw()))
    }

    /// Lets the child go, and returns once it runs the command.
    pub(crate) fn release(&mut self) -> Result<(), Error> {
        let failed = |cause| Error::Exec {
            program: self.program.clone(),
            cause,
        };
        let mut gate = self
            .gate
            .as_ref()
            .ok_or_else(|| Error::Config("the workload has already run".into()))?;
        let mut errno = Vec::new();
        gate.write_all(b"!")
            .and_then(|()| gate.read_to_end(&mut errno))
            .map_err(failed)?;
        if let Some(&errno) = errno.first_chunk() {
            return Err(failed(io::Error::from_raw_os_error(i32::from_ne_bytes(
                errno,
            ))));
        }
        self.gate = None;
        Ok(())
    }

    /// Calls `exited` on another thread. The child is not reaped, so its pid stays safe to signal.
    pub(crate) fn on_exit(&self, exited: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let pid = self.pid;
        let watch = move || {
            // It only fails if the child is gone already.
            let _ = retry_on_intr(|| {
                waitid(
                    WaitId::Pid(pid),
                    WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
                )
            });
            exited();
        };
        thread::Builder::new()
            .name("workload".into())
            .spawn(watch)
            .map(drop)
            .map_err(Error::no_thread)
    }

    /// It neither waits nor reaps.
    pub(crate) fn has_exited(&self) -> bool {
        self.handle.has_exited()
    }

    pub(crate) fn terminate(&self) {
        if !self.handle.is_spared() {
            self.handle.terminate();
        }
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        if let Some(gate) = self.gate.take() {
            // Another held child may have a copy of the socket, so closing it is not enough.
            let _ = gate.shutdown(std::net::Shutdown::Both);
            let _ = self.reap();
        }
    }
}
