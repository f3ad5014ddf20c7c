//! Asks a running JVM to write its perf map, as `jcmd PID Compiler.perfmap` does. No program is run for that.

use crate::outside::{descriptor_path, handle_in};
use perf_procfs::Procfs;
use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const REQUEST: &[u8] = b"1\0jcmd\0Compiler.perfmap\0\0\0";
const PATIENCE: Duration = Duration::from_secs(3);
/// That of the thread which takes signals, once the JVM has started, and unless it has `-Xrs`.
const SIGNAL_THREAD: &[u8] = b"Signal Dispatch";

/// `tmp` is the process's own, and `inner_pid` the pid that it sees.
pub(super) fn ask_for_map(proc: &Procfs, pid: u32, tmp: &File, inner_pid: u32) -> io::Result<()> {
    let name = format!(".java_pid{inner_pid}");
    let connect = || {
        let socket = handle_in(tmp, name.as_ref()).ok()?;
        socket
            .metadata()
            .ok()?
            .file_type()
            .is_socket()
            .then_some(())?;
        let stream = UnixStream::connect(descriptor_path(&socket)).ok()?;
        let peer = rustix::net::sockopt::socket_peercred(&stream).ok()?;
        (peer.pid.as_raw_pid().cast_unsigned() == pid).then_some(stream)
    };
    let mut stream =
        connect().map_or_else(|| wake_listener(proc, pid, (tmp, inner_pid), connect), Ok)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(REQUEST)?;
    let mut answer = Vec::new();
    match stream.take(4096).read_to_end(&mut answer) {
        // A large one goes on writing, and can be asked again.
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(()),
        read => read?,
    };
    match answer.starts_with(b"0\n") {
        true => Ok(()),
        false => Err(io::Error::other("it refuses, as one before Java 17 does")),
    }
}

/// SIGQUIT starts the listener, and kills a process that has no handler for it.
fn wake_listener(
    proc: &Procfs,
    pid: u32,
    (tmp, inner_pid): (&File, u32),
    connect: impl Fn() -> Option<UnixStream>,
) -> io::Result<UnixStream> {
    let id = Pid::from_raw(pid.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
    // Before the looks at it, so that no later process with this pid gets the signal.
    let process = pidfd_open(id, PidfdFlags::empty())?;
    let caught = proc
        .status::<String>(pid, "SigCgt")
        .and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    let takes_signals = |tid| {
        proc.thread_stat(pid, tid)
            .is_ok_and(|it| it.name() == SIGNAL_THREAD)
    };
    if caught.unwrap_or(0) >> (Signal::QUIT.as_raw() - 1) & 1 == 0
        || !proc.threads(pid).into_iter().any(takes_signals)
    {
        return Err(io::Error::other(
            "it takes no signals, as while it starts or with -Xrs",
        ));
    }
    // A program that embeds a JVM may have taken the signal for itself.
    let maps = std::fs::read(proc.path(format!("proc/{pid}/maps")))?;
    if !maps
        .split(|&byte| byte == b'\n')
        .any(|line| line.ends_with(b"/libjli.so"))
    {
        return Err(io::Error::other(
            "the java command did not start it, so a signal could end it",
        ));
    }
    let trigger = format!(".attach_pid{inner_pid}");
    let made = openat(
        tmp,
        &trigger,
        OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC,
        Mode::RUSR,
    );
    // One that another tool has left serves too.
    let is_ours = match made {
        Err(Errno::EXIST) => false,
        made => made.map(|_| true)?,
    };
    let (sent, start) = (pidfd_send_signal(&process, Signal::QUIT), Instant::now());
    let tries = std::iter::repeat_with(|| {
        std::thread::sleep(Duration::from_millis(10));
        connect()
    });
    let stream = tries
        .take_while(|_| sent.is_ok() && start.elapsed() < PATIENCE)
        .flatten()
        .next();
    if is_ours {
        unlinkat(tmp, &trigger, AtFlags::empty())?;
    }
    sent?;
    stream
        .ok_or_else(|| io::Error::other("it does not answer, as with -XX:+DisableAttachMechanism"))
}
