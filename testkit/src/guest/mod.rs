//! Running a script in a virtual machine, for limits and faults that must not touch the real one.

mod drives;
mod initramfs;
mod kernel;
mod libraries;
mod qemu;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub use kernel::{Arch, Kernel};

use crate::{Printed, Scratch, output};
use drives::Drive;

/// A Debian kernel with busybox, under QEMU's software emulation and without a network.
///
/// Needs [`Need::Guest`](crate::Need::Guest). Each run boots anew, and a process runs one guest at a time.
#[derive(Clone, Debug)]
pub struct Guest {
    kernel: Kernel,
    arch: Arch,
    has_recent_cpu: bool,
    cpus: u32,
    memory_mib: u32,
    kernel_args: Vec<String>,
    time_limit: Duration,
    drive: Option<Drive>,
    programs: Vec<PathBuf>,
    files: Vec<(PathBuf, PathBuf)>,
}

/// What a script printed and left behind in a [`Guest`].
#[derive(Debug)]
pub struct GuestRun {
    /// Its exit status as a shell gives it: 128 plus the number of a fatal signal.
    pub status: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// The serial console, with the kernel's errors.
    pub console: String,
    /// What it left in `/out`.
    pub files: Scratch,
}

/// What the guest's init does when the script ends.
#[derive(Clone, Copy, Debug)]
enum Ending {
    SendResults,
    CutPower,
}

impl Guest {
    /// Linux 6.12 on x86-64, with 2 CPUs, 1 GiB of memory, no drive and a time limit of two minutes.
    pub fn new() -> Self {
        Self {
            kernel: Kernel::V6_12,
            arch: Arch::X86_64,
            has_recent_cpu: false,
            cpus: 2,
            memory_mib: 1024,
            kernel_args: Vec::new(),
            time_limit: Duration::from_secs(120),
            drive: None,
            programs: Vec::new(),
            files: Vec::new(),
        }
    }

    /// The kernel to boot.
    pub fn kernel(self, kernel: Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// The architecture, for which every [`program`](Self::program) must be built.
    pub fn arch(self, arch: Arch) -> Self {
        Self { arch, ..self }
    }

    /// On aarch64, a CPU with pointer authentication, SVE and all sizes of page. It is slower to emulate.
    pub fn recent_cpu(self) -> Self {
        Self {
            has_recent_cpu: true,
            ..self
        }
    }

    /// The number of CPUs, which may exceed the host's.
    pub fn cpus(self, cpus: u32) -> Self {
        Self { cpus, ..self }
    }

    /// The memory, which also holds every file outside `/disk`.
    pub fn memory_mib(self, memory_mib: u32) -> Self {
        Self { memory_mib, ..self }
    }

    /// Appends to the kernel's command line.
    pub fn kernel_arg(mut self, argument: &str) -> Self {
        self.kernel_args.push(argument.into());
        self
    }

    /// How long a boot and its script may take, not counting the wait for other guests.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Mounts an empty ext4 drive of `bytes` at `/disk`, which writes at most `write_limit` bytes a second.
    pub fn drive(self, bytes: u64, write_limit: Option<u64>) -> Self {
        assert_ne!(write_limit, Some(0), "to QEMU, 0 means no limit");
        let drive = Some(Drive { bytes, write_limit });
        Self { drive, ..self }
    }

    /// Adds a program with its libraries, as `/bin/NAME` and at its own path, where perf will look for symbols.
    pub fn program(mut self, path: impl AsRef<Path>) -> Self {
        self.programs.push(path.as_ref().into());
        self
    }

    /// Copies a file to the absolute `guest_path`.
    pub fn file(mut self, path: impl AsRef<Path>, guest_path: impl AsRef<Path>) -> Self {
        let paths = (path.as_ref().into(), guest_path.as_ref().into());
        self.files.push(paths);
        self
    }

    /// True if QEMU and this guest's kernel are there; otherwise calls [`skip`](crate::skip).
    #[track_caller]
    pub fn check(&self) -> bool {
        let available = self.is_available();
        if !available {
            let (arch, series) = (self.arch.name(), self.kernel.series());
            crate::skip(&format!(
                "qemu-system-{arch}, cpio and `.ci/fetch-guest {arch} {series}`"
            ));
        }
        available
    }

    pub(crate) fn is_available(&self) -> bool {
        let runs = |tool: &str| crate::process::succeeds(Command::new(tool).arg("--version"));
        self.kernel.folder(self.arch).is_dir() && runs(&qemu::program(self.arch)) && runs("cpio")
    }

    /// Boots, runs `script` as root in `/out` with busybox's `sh`, and kills what it leaves running.
    ///
    /// Panics with the console's tail if the time runs out or the guest dies.
    #[track_caller]
    pub fn run(&self, script: &str) -> GuestRun {
        self.boot(&self.prepare(), script, Ending::SendResults)
    }

    /// Cuts the power as soon as `before` ends, then boots again with the same drive and runs `after`.
    ///
    /// What `before` starts in the background runs until the cut. Panics if `before` fails.
    #[track_caller]
    pub fn run_across_power_cut(&self, before: &str, after: &str) -> GuestRun {
        assert!(self.drive.is_some(), "only a drive outlasts a power cut");
        let work = self.prepare();
        let first = self.boot(&work, before, Ending::CutPower);
        assert_eq!(first.status, 0, "before the power cut:\n{}", first.stderr);
        self.boot(&work, after, Ending::SendResults)
    }

    fn prepare(&self) -> Scratch {
        let work = Scratch::new();
        if let Some(drive) = self.drive {
            drive.format(&work);
        }
        work
    }

    #[track_caller]
    fn boot(&self, work: &Scratch, script: &str, ending: Ending) -> GuestRun {
        // Emulation takes whole cores, and a starved guest keeps bad time.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

        initramfs::build(self, script, ending, &work.join(qemu::INITRAMFS));
        drives::clear_results(work);
        let console = qemu::run(self, work);
        let results = drives::unpack_results(work);
        let text = |name| {
            let bytes = fs::read(results.join("guest").join(name)).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let Some(status) = text("status").and_then(|text| text.trim().parse().ok()) else {
            panic!("the guest stopped early:\n{}", qemu::tail(&console));
        };
        let files = Scratch::new();
        fs::rename(results.join("out"), &files).expect("keep the guest's files");
        GuestRun {
            status,
            stdout: text("stdout").expect("the script's stdout"),
            stderr: text("stderr").expect("the script's stderr"),
            console,
            files,
        }
    }
}

impl Default for Guest {
    fn default() -> Self {
        Self::new()
    }
}

impl GuestRun {
    /// The standard output, after asserting exit status 0.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert!(
            self.status == 0,
            "the script ended with {}:\n{}{}{}",
            self.status,
            self.stdout,
            self.stderr,
            qemu::tail(&self.console)
        );
        &self.stdout
    }
}

/// Runs a host tool that must succeed, and returns its standard output.
#[track_caller]
fn run_tool(command: &mut Command) -> String {
    let printed = Printed::from(output(command.env("LC_ALL", "C")));
    assert!(printed.status.success(), "{command:?}: {}", printed.stderr);
    printed.stdout
}
