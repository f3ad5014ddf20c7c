//! A recorder that a test steers, and a workload that does only what it is told.

use crate::common::{recorder, rotated_files};
use rustix::event::{PollFd, PollFlags, poll};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use testkit::{ChildGuard, Gated, NUMBERED_EVENT, PATIENCE, Scratch};

pub(crate) const ACK: &[u8; 5] = b"ack\n\0";

/// The C library seeks too, when the workload answers.
pub(crate) const ONLY_NUMBERED: &str = "--filter fd>999";

/// Long enough for several checkpoints, and for the recorder to forget what it may.
pub(crate) const A_WHILE: Duration = Duration::from_millis(1200);

pub(crate) struct Rig {
    pub(crate) work: Gated,
    /// None if the recorder launched the workload, and so is `work.child`.
    attached: Option<ChildGuard>,
    stream: Option<JoinHandle<()>>,
    commands: File,
    pub(crate) acks: File,
    pub(crate) dir: Scratch,
}

impl Rig {
    /// Launches the gated workload, and records its numbered calls.
    pub(crate) fn launch(flags: &str) -> Self {
        Self::launch_any(
            &format!("-e {NUMBERED_EVENT} {ONLY_NUMBERED} {flags}"),
            "gated",
        )
    }

    pub(crate) fn launch_any(flags: &str, workload: &str) -> Self {
        let (dir, mut command) = prepare(flags);
        let work = Gated::spawn(command.arg("--").args(testkit::workload_argv(workload)));
        Self::connect(dir, work, None, None)
    }

    /// Attaches to a gated workload. The recorder's output is a pipe, which is copied to `stream`.
    pub(crate) fn attach(flags: &str) -> Self {
        let work = Gated::spawn(&mut testkit::workload("gated"));
        let pid = work.child.id();
        let (dir, mut command) = prepare(&format!(
            "-e {NUMBERED_EVENT} {ONLY_NUMBERED} -p {pid} {flags}"
        ));
        let mut recorder = ChildGuard::spawn(command.stdout(Stdio::piped()));
        let mut pipe = recorder.stdout.take().unwrap();
        let mut copy = File::create(dir.join("stream")).unwrap();
        let stream = thread::spawn(move || drop(io::copy(&mut pipe, &mut copy)));
        Self::connect(dir, work, Some(recorder), Some(stream))
    }

    fn connect(
        dir: Scratch,
        work: Gated,
        attached: Option<ChildGuard>,
        stream: Option<JoinHandle<()>>,
    ) -> Self {
        let open = |name| File::options().read(true).write(true).open(dir.join(name));
        let (commands, acks) = (open("ctl").unwrap(), open("ack").unwrap());
        let mut rig = Self {
            work,
            attached,
            stream,
            commands,
            acks,
            dir,
        };
        rig.ask("ping");
        rig
    }

    pub(crate) fn recorder(&self) -> &ChildGuard {
        self.attached.as_ref().unwrap_or(&self.work.child)
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) {
        self.commands.write_all(bytes).unwrap();
    }

    /// Sends a command, and returns when it is done.
    #[track_caller]
    pub(crate) fn ask(&mut self, command: &str) {
        self.send(format!("{command}\n").as_bytes());
        expect_ack(&mut self.acks);
    }

    /// Sends a command, and returns whether the reply says that it worked.
    pub(crate) fn succeeds(&mut self, command: &str) -> bool {
        self.send(format!("{command}\n").as_bytes());
        let reply = reply(&mut self.acks);
        assert!([ACK, b"nak\n\0"].contains(&&reply), "{reply:?}");
        &reply == ACK
    }

    pub(crate) fn sigusr2(&self) {
        self.recorder().signal(libc::SIGUSR2);
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        rotated_files(&self.dir)
    }

    #[track_caller]
    pub(crate) fn await_files(&self, count: usize) {
        testkit::wait_until("a finished file", || self.files().len() >= count);
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.dir.join("perf.data")
    }

    pub(crate) fn messages(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("messages")).unwrap()).into_owned()
    }

    /// Ends the workload, after which the recorder must exit with 0. Returns its messages.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> String {
        let launched = self.work.child.wait();
        let status = self.attached.as_mut().map_or(launched, ChildGuard::wait);
        self.stream
            .take()
            .into_iter()
            .for_each(|copy| copy.join().unwrap());
        assert!(status.success(), "{status}: {}", self.messages());
        self.messages()
    }
}

fn prepare(flags: &str) -> (Scratch, std::process::Command) {
    let dir = Scratch::new();
    for name in ["ctl", "ack"] {
        let owner = rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR;
        rustix::fs::mkfifoat(rustix::fs::CWD, dir.join(name), owner).unwrap();
    }
    let mut command = recorder(&dir, &format!("-N --control fifo:ctl,ack {flags}"));
    command.stderr(File::create(dir.join("messages")).unwrap());
    (dir, command)
}

pub(crate) fn is_readable(source: &impl AsFd, within: Duration) -> bool {
    let mut polled = [PollFd::new(source, PollFlags::IN)];
    poll(&mut polled, Some(&within.try_into().unwrap())).unwrap() > 0
}

#[track_caller]
pub(crate) fn expect_ack(acks: &mut (impl Read + AsFd)) {
    assert_eq!(&reply(acks), ACK);
}

#[track_caller]
fn reply(acks: &mut (impl Read + AsFd)) -> [u8; ACK.len()] {
    assert!(is_readable(acks, PATIENCE), "no reply came");
    let mut reply = [0; ACK.len()];
    acks.read_exact(&mut reply).unwrap();
    reply
}

/// Asserts that a process uses under a tenth of a CPU for [`A_WHILE`]. Load only lowers that.
#[track_caller]
pub(crate) fn assert_idle(pid: u32) {
    let cpu_time = || -> Duration {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let stats = threads.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
        let ticks = stats.map(|stat| {
            let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
            fields
                .skip(11)
                .take(2)
                .map(|ticks| ticks.parse::<u64>().unwrap())
                .sum::<u64>()
        });
        Duration::from_millis(ticks.sum::<u64>() * 1000 / rustix::param::clock_ticks_per_second())
    };
    let (before, began) = (cpu_time(), std::time::Instant::now());
    thread::sleep(A_WHILE);
    let used = cpu_time().saturating_sub(before);
    assert!(used < began.elapsed() / 10, "the recorder used {used:?}");
}
