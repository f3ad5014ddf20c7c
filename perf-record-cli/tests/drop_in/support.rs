//! What several topics need.

use crate::common::{recorder, stderr, succeeded};
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use testkit::{ChildGuard, Gated, Printed, Scratch, output};

/// A recorder that is known to have started, because it has answered on its control channel.
pub(crate) struct Running(pub(crate) ChildGuard);

impl Running {
    pub(crate) fn start(dir: &Scratch, flags: &str) -> Self {
        Self::spawn(&mut recorder(dir, &format!("--control fd:0,1 {flags}")))
    }

    /// `command` must have `--control fd:0,1`.
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let command = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self(ChildGuard::spawn(command)).tell("ping")
    }

    pub(crate) fn tell(mut self, command: &str) -> Self {
        let sent = self
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{command}\n").as_bytes());
        let answered = sent.and_then(|()| self.0.stdout.as_mut().unwrap().read_exact(&mut [0; 5]));
        assert!(
            answered.is_ok(),
            "no answer to {command}: {}",
            stderr(&self.0.output())
        );
        self
    }

    /// Waits for it to end by itself, and returns its messages.
    pub(crate) fn ended(self) -> String {
        succeeded(&self.0.output())
    }

    pub(crate) fn stop(self) -> String {
        self.tell("stop").ended()
    }
}

pub(crate) fn gated() -> Gated {
    Gated::spawn(&mut testkit::workload("gated"))
}

/// `perf script` on the directory's recording.
#[track_caller]
pub(crate) fn script(dir: &Scratch, flags: &str) -> String {
    testkit::script(
        dir.join("perf.data"),
        &flags.split_whitespace().collect::<Vec<_>>(),
    )
}

/// Runs stock perf in `dir`, with the build-id cache that the recorder filled.
pub(crate) fn perf_in(dir: &Scratch, words: &str) -> Printed {
    let mut perf = testkit::perf();
    output(
        perf.current_dir(dir)
            .env("HOME", dir.path())
            .args(words.split_whitespace()),
    )
    .into()
}

/// Whether the perf under test is version 7 or later.
pub(crate) fn is_perf_7() -> bool {
    let version = Printed::from(output(testkit::perf().arg("version"))).clean();
    let major = version.split([' ', '.']).find_map(|it| it.parse().ok());
    major >= Some(7)
}

pub(crate) fn lines_with(text: &str, words: &str) -> usize {
    text.lines().filter(|line| line.contains(words)).count()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &str) {
    let start: String = text.chars().take(3000).collect();
    assert!(text.contains(words), "{words:?} is not in:\n{start}");
}

/// Asserts a failure with this status, in one or two lines that hold `words`. Returns the lines.
#[track_caller]
pub(crate) fn assert_refused(command: &mut Command, status: i32, words: &str) -> String {
    let Printed {
        status: got,
        stdout,
        stderr,
    } = output(command).into();
    assert_eq!(
        (got.code(), &*stdout),
        (Some(status), ""),
        "{command:?}: {stderr}"
    );
    assert!(
        stderr.starts_with("perf-record: ") && stderr.lines().count() <= 2,
        "{command:?}: {stderr}"
    );
    assert_has(&stderr, words);
    stderr
}

/// `command`, run by another program such as `prlimit --nofile=9`.
pub(crate) fn under(wrapper: &str, command: &Command) -> Command {
    let mut words = wrapper.split_whitespace();
    let mut wrapped = Command::new(words.next().unwrap());
    wrapped
        .args(words)
        .arg(command.get_program())
        .args(command.get_args());
    wrapped.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}

/// Builds one of the C programs beside this file, at fixed addresses.
pub(crate) fn compile(dir: &Scratch, name: &str) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/drop_in/{name}.c"));
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-no-pie", "-pthread", "-I"])
        .arg(dir.path())
        .arg("-o")
        .arg(dir.join(name))
        .arg(source);
    Printed::from(output(&mut cc)).clean();
    dir.join(name)
}

pub(crate) fn sysctl(name: &str) -> i64 {
    fs::read_to_string(format!("/proc/sys/kernel/{name}"))
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

pub(crate) fn thread_ids(pid: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    tasks
        .map(|task| task.unwrap().file_name().to_str().unwrap().parse().unwrap())
        .collect()
}

/// The CPUs that this process may use, in the order of the workload's `cpu K`.
pub(crate) fn allowed_cpus() -> Vec<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .collect()
}

/// The shim in `dir`. It fails if it hands over.
pub(crate) fn shim(dir: &Scratch, words: &str) -> Command {
    let mut shim = Command::new(env!("CARGO_BIN_EXE_perf-record-shim"));
    crate::common::at_home(&mut shim, dir);
    shim.env("REAL_PERF", "/bin/false")
        .args(words.split_whitespace());
    shim
}

/// For each event of the directory's recording, its name and the attrs that say what is sampled.
pub(crate) fn sampled_events(dir: &Scratch) -> Vec<String> {
    let listing = perf_in(dir, "evlist -v -i perf.data").stdout;
    let event = |line: &str| {
        let (name, fields) = line.split_once(": ")?;
        let fields = fields.split(", ").filter(|it| it.starts_with("sample_"));
        let fields: Vec<_> = fields.filter(|it| !it.contains("regs")).collect();
        (!name.starts_with(['#']) && !name.starts_with("dummy"))
            .then(|| format!("{name}: {}", fields.join(", ")))
    };
    let mut events: Vec<_> = listing.lines().filter_map(event).collect();
    assert!(!events.is_empty());
    events.sort();
    events
}
