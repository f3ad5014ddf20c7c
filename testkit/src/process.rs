//! Waiting that ends in a failure rather than a hang.

use std::io::Read;
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

/// How long the helpers wait before they fail. Generous, because only a hang should reach it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds, and panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, condition), "gave up waiting for {what}");
}

/// Waits for `child` to exit. After `limit`, kills it and panics.
#[track_caller]
pub fn wait_timeout(child: &mut Child, limit: Duration) -> ExitStatus {
    let exited = poll(limit, || {
        child.try_wait().expect("wait for the child").is_some()
    });
    if !exited {
        let _ = child.kill();
    }
    let status = child.wait().expect("reap the child");
    assert!(exited, "process {} still ran after {limit:?}", child.id());
    status
}

/// Sends SIGSTOP to a process, and returns once every thread has stopped.
#[track_caller]
pub fn stop(process: Pid) {
    rustix::process::kill_process(process, Signal::STOP).expect("signal the process");
    wait_until("the process to stop", || {
        let tasks = std::fs::read_dir(format!("/proc/{process}/task"));
        tasks.expect("list its threads").flatten().all(|task| {
            let status = std::fs::read(task.path().join("status")).unwrap_or_default();
            String::from_utf8_lossy(&status).contains("\nState:\tT")
        })
    });
}

/// Like [`Command::output`] with no stdin, but kills the child and panics after [`PATIENCE`].
#[track_caller]
pub fn output(command: &mut Command) -> Output {
    capture(command.stdin(Stdio::null()))
}

#[track_caller]
pub(crate) fn capture(command: &mut Command) -> Output {
    ChildGuard::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped())).output()
}

pub(crate) fn poll(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(3));
    }
    true
}

/// A child that is killed and reaped on drop, so that a failed test leaves nothing running.
#[derive(Debug)]
pub struct ChildGuard(Child);

impl ChildGuard {
    /// Starts `command`. It can be interrupted and hung up on, even if the tests run under `nohup`.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        crate::ignored_signals::keep_from_children();
        match command.spawn() {
            Ok(child) => Self(child),
            Err(error) => panic!("cannot start {command:?}: {error}"),
        }
    }

    /// Sends a signal by number, such as `libc::SIGUSR2`.
    #[track_caller]
    pub fn signal(&self, signal: i32) {
        let signal = Signal::from_named_raw(signal).expect("a signal number");
        rustix::process::kill_process(Pid::from_child(&self.0), signal).expect("signal the child");
    }

    /// Sends SIGSTOP, and returns once every thread has stopped.
    #[track_caller]
    pub fn stop(&self) {
        stop(Pid::from_child(&self.0));
    }

    /// Sends SIGCONT.
    #[track_caller]
    pub fn resume(&self) {
        self.signal(Signal::CONT.as_raw());
    }

    /// Closes its stdin and waits for it to exit, for at most [`PATIENCE`].
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        drop(self.0.stdin.take());
        wait_timeout(&mut self.0, PATIENCE)
    }

    /// Like [`wait`](Self::wait), and collects whichever of its streams are piped and not yet taken.
    #[track_caller]
    pub fn output(mut self) -> Output {
        let streams = [collect(self.0.stdout.take()), collect(self.0.stderr.take())];
        let status = self.wait();
        let [stdout, stderr] = streams.map(|stream| {
            stream
                .recv_timeout(PATIENCE)
                .expect("a descendant keeps the child's output open")
        });
        Output {
            status,
            stdout,
            stderr,
        }
    }
}

fn collect(stream: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut stream) = stream {
            stream
                .read_to_end(&mut bytes)
                .expect("read the child's output");
        }
        let _ = sender.send(bytes);
    });
    receiver
}

impl Deref for ChildGuard {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for ChildGuard {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn succeeds(command: &mut Command) -> bool {
    let quiet = command.stdout(Stdio::null()).stderr(Stdio::null());
    quiet.status().is_ok_and(|status| status.success())
}
