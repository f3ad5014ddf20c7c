//! Starting QEMU, and ending it in time.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{Arch, Guest, drives};
use crate::process::poll;
use crate::{ChildGuard, Scratch};

pub(super) const INITRAMFS: &str = "initramfs.cpio";

/// How long a guest whose time is up gets to show the script's output.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// A panic ends QEMU at once. The rest saves emulated work that no test needs.
const KERNEL_ARGS: &str =
    "panic=-1 quiet mitigations=off cryptomgr.notests init_on_alloc=0 audit=0";

pub(super) fn program(arch: Arch) -> String {
    format!("qemu-system-{}", arch.name())
}

/// Boots from the files in `work`, and returns the console once the guest has stopped.
#[track_caller]
pub(super) fn run(guest: &Guest, work: &Scratch) -> String {
    // With several CPUs, QEMU 10 now and then fails an assertion while the kernel maps its devices.
    let is_qemus_race = |console: &str| console.contains("iotlb_to_section: Assertion");
    let (mut status, mut console) = run_once(guest, work);
    for _ in 0..3 {
        if is_qemus_race(&console) {
            eprintln!("QEMU crashed, and is started again");
            (status, console) = run_once(guest, work);
        }
    }
    assert!(status.success(), "QEMU: {status}:\n{}", tail(&console));
    console
}

#[track_caller]
fn run_once(guest: &Guest, work: &Scratch) -> (std::process::ExitStatus, String) {
    let log = work.join("console");
    let file = File::create(&log).expect("create the console's log");
    let mut qemu = ChildGuard::spawn(
        command(guest)
            .current_dir(work)
            .stdin(Stdio::piped())
            .stderr(file.try_clone().expect("share the console's log"))
            .stdout(file),
    );
    let console = || {
        let bytes = fs::read(&log).expect("read the console's log");
        String::from_utf8_lossy(&bytes).replace('\r', "")
    };
    let limit = guest.time_limit;
    if !poll(limit, || qemu.try_wait().expect("wait for QEMU").is_some()) {
        let _ = qemu.stdin.as_mut().expect("stdin is piped").write(b"\n");
        poll(LAST_WORDS, || console().contains("end of output"));
        drop(qemu);
        panic!("the guest still ran after {limit:?}:\n{}", tail(&console()));
    }
    (qemu.wait(), console())
}

pub(super) fn tail(console: &str) -> String {
    let lines: Vec<_> = console.lines().collect();
    lines[lines.len().saturating_sub(60)..].join("\n")
}

fn command(guest: &Guest) -> Command {
    let (machine, cpu, arch_args) = match guest.arch {
        // All emulated CPUs read one counter, so the kernel need not fall back on a slow clock.
        Arch::X86_64 => (
            "pc",
            "Nehalem,+rdtscp",
            "console=ttyS0 tsc=reliable no_timer_check",
        ),
        // The architecture's own algorithm for signatures would take most of the emulator's time.
        Arch::Aarch64 if guest.has_recent_cpu => (
            "virt,gic-version=3",
            "max,pauth-impdef=on,sve-max-vq=2,sme=off,lpa2=off",
            "console=ttyAMA0",
        ),
        Arch::Aarch64 => ("virt,gic-version=3", "cortex-a72", "console=ttyAMA0"),
    };
    let kernel = guest.kernel.folder(guest.arch).join("kernel");
    let kernel_args = format!("{KERNEL_ARGS} {arch_args} {}", guest.kernel_args.join(" "));
    // QEMU must not outlive a test process that is killed.
    let mut qemu = Command::new("setpriv");
    qemu.args(["--pdeathsig", "KILL", &program(guest.arch)])
        .args(["-nodefaults", "-no-user-config", "-no-reboot"])
        .args(["-accel", "tcg", "-nic", "none"])
        .args(["-display", "none", "-serial", "stdio"])
        .args(["-machine", machine, "-cpu", cpu])
        .args(["-smp", &guest.cpus.to_string()])
        .args(["-m", &guest.memory_mib.to_string()])
        .args(["-initrd", INITRAMFS, "-append", &kernel_args, "-kernel"])
        .arg(std::path::absolute(kernel).expect("the kernel's path"));
    drives::attach(&mut qemu, guest.drive);
    qemu
}
