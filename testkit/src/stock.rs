//! Reading recordings back with stock perf.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitStatus, Output};

use crate::process::{capture, output};

/// Flags that make `perf record` drain a small recording only at its end. It can repeat samples
/// that arrive while it drains, so a test that counts them needs these.
pub const DRAIN_AT_EXIT: [&str; 2] = ["-m2M", "--mmap-flush=512K"];

/// Stock perf (`$PERF`, else `perf`), cut off from the user's configuration, `~/.debug` and debuginfod.
///
/// Its build-id cache is a path that cannot exist. Set `HOME` on the command to give it one.
pub fn perf() -> Command {
    let mut command = Command::new(std::env::var_os("PERF").unwrap_or_else(|| "perf".into()));
    command
        .env("HOME", "/dev/null")
        .env("PERF_CONFIG", "/dev/null")
        .env("PERF_PAGER", "cat")
        .env("DEBUGINFOD_URLS", "")
        .env("LC_ALL", "C")
        .env_remove("PERF_BUILDID_DIR");
    command
}

/// What a command printed, as text, and how it ended.
#[derive(Clone, Debug)]
pub struct Printed {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Printed {
    /// The standard output, after asserting exit status 0 and an empty standard error.
    #[track_caller]
    pub fn clean(self) -> String {
        assert!(
            self.status.success() && self.stderr.is_empty(),
            "expected success and silence, got {} and:\n{}",
            self.status,
            self.stderr
        );
        self.stdout
    }
}

impl From<Output> for Printed {
    fn from(output: Output) -> Self {
        Self {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// The output of `perf script` on a file or directory, which must exit 0 with an empty stderr.
#[track_caller]
pub fn script(path: impl AsRef<Path>, args: &[&str]) -> String {
    script_lenient(path, args).clean()
}

/// Runs `perf script` and asserts nothing: for recordings with losses or damage, where perf warns.
#[track_caller]
pub fn script_lenient(path: impl AsRef<Path>, args: &[&str]) -> Printed {
    output(
        perf()
            .args(["script", "-f", "-i"])
            .arg(path.as_ref())
            .args(args),
    )
    .into()
}

/// Like [`script`], for a stream in pipe format, which perf gets through a real pipe.
#[track_caller]
pub fn script_stdin(stream: &[u8], args: &[&str]) -> String {
    let (reader, mut writer) = std::io::pipe().expect("make a pipe");
    let printed = std::thread::scope(|scope| {
        // A perf that stops reading explains itself on stderr.
        scope.spawn(move || drop(writer.write_all(stream)));
        Printed::from(capture(
            perf().args(["script", "-i", "-"]).args(args).stdin(reader),
        ))
    });
    printed.clean()
}
