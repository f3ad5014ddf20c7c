//! Building and driving the C workload.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver};

use crate::{ChildGuard, PATIENCE, Printed, Scratch, output};

const SOURCE: &str = include_str!("../workloads/workload.c");
const FLAGS: &str = "-O1 -g -fno-omit-frame-pointer -pthread -Wl,--build-id -o workload workload.c";

/// The workload program, built on first use, in a place where any user can execute it.
pub fn workload_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(find_or_build);
    &PATH
}

/// The program and its arguments, for the end of a recorder's command line: `workload_argv("getppid 2 1000")`.
pub fn workload_argv(words: &str) -> Vec<OsString> {
    let program = std::iter::once(workload_path().into());
    program
        .chain(words.split_whitespace().map(OsString::from))
        .collect()
}

/// A command that runs the workload by itself: `workload("threads 100")`.
pub fn workload(words: &str) -> Command {
    let mut command = Command::new(workload_path());
    command.args(words.split_whitespace());
    command
}

fn find_or_build() -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (SOURCE, FLAGS).hash(&mut hasher);
    let user = rustix::process::geteuid().as_raw();
    let home = PathBuf::from(format!(
        "/tmp/testkit-workload-{user}-{:x}",
        hasher.finish()
    ));
    if !home.exists() {
        // A rename never replaces a full directory, so of several racing builds the first stays.
        let _ = fs::rename(build().path(), &home);
    }
    let owner = fs::symlink_metadata(&home)
        .expect("install the workload")
        .uid();
    assert_eq!(owner, user, "{} belongs to someone else", home.display());
    home.join("workload")
}

fn build() -> Scratch {
    let dir = Scratch::public();
    let set_mode = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o755));
    set_mode(dir.path()).expect("protect the build directory");
    fs::write(dir.join("workload.c"), SOURCE).expect("write the workload's source");
    let built = Printed::from(output(
        Command::new("cc").args(FLAGS.split(' ')).current_dir(&dir),
    ));
    assert!(built.status.success(), "cc failed:\n{}", built.stderr);
    set_mode(&dir.join("workload")).expect("open the workload to all users");
    for name in ["grandchild", "churner"] {
        symlink("workload", dir.join(name)).expect("link the workload");
    }
    dir
}

/// A running `gated`, `threads` or `processes` workload, or a recorder that launched one.
#[derive(Debug)]
pub struct Gated {
    /// The process that was started. Waiting for it closes its stdin, which ends the workload.
    pub child: ChildGuard,
    lines: Receiver<String>,
}

impl Gated {
    /// Starts `command` with stdin and stdout piped, and waits for `ready`.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = ChildGuard::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let gated = Self { child, lines };
        gated.expect("ready");
        gated
    }

    /// Has it make its next `count` numbered calls, and returns when it has.
    #[track_caller]
    pub fn burst(&mut self, count: u64) {
        self.request(&count.to_string());
    }

    /// Sends any request, such as `getppid 1000`, and waits for `done`.
    #[track_caller]
    pub fn request(&mut self, request: &str) {
        let stdin = self.child.stdin.as_mut().expect("stdin is still open");
        stdin
            .write_all(format!("{request}\n").as_bytes())
            .expect("write to the workload");
        self.expect("done");
    }

    #[track_caller]
    fn expect(&self, word: &str) {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_eq!(line.as_deref(), Ok(word), "the workload's answer");
    }
}
