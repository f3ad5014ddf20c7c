//! Programs with many mappings: files hold those that their samples need, and no dead ones.

use crate::common::{check, recorder, rotated_files, succeeded};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use testkit::{ChildGuard, Printed, ReadBack, Scratch, output, require, wait_until};

fn compile(dir: &Scratch) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rotation/mappings.c");
    let program = dir.join("mappings");
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-Wl,--build-id", "-o"])
        .arg(&program)
        .arg(source);
    Printed::from(output(&mut cc)).clean();
    program
}

struct Run {
    recorder: ChildGuard,
    /// The process that keeps working, if the recorder takes snapshots of it.
    snapshotted: Option<Pid>,
    program: PathBuf,
    dir: Scratch,
}

impl Run {
    /// Returns when the workload has made its mappings.
    fn start(flags: &str, workload: &str) -> Self {
        let dir = Scratch::new();
        let program = compile(&dir);
        let flags = format!(
            "-N -e cpu-clock:u -F 2000 -m 4M --switch-output {flags} -- ./mappings {workload}"
        );
        let mut command = recorder(&dir, &flags);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::create(dir.join("messages")).unwrap());
        let mut recorder = ChildGuard::spawn(&mut command);
        let mut line = String::new();
        BufReader::new(recorder.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let worker = Pid::from_raw(line.trim().parse().unwrap()).unwrap();
        Self {
            recorder,
            snapshotted: flags.contains("--overwrite").then_some(worker),
            program,
            dir,
        }
    }

    /// Lets the workload work, ends the open file, and returns it.
    fn rotate(&self) -> PathBuf {
        let count = rotated_files(&self.dir).len();
        std::thread::sleep(std::time::Duration::from_millis(300));
        // A sample that meets a snapshot's paused ring is lost, and perf would warn of it.
        if let Some(worker) = self.snapshotted {
            testkit::stop(worker);
        }
        self.recorder.signal(libc::SIGUSR2);
        wait_until("a file", || rotated_files(&self.dir).len() > count);
        if let Some(worker) = self.snapshotted {
            kill_process(worker, Signal::CONT).unwrap();
        }
        rotated_files(&self.dir).remove(count)
    }

    fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.recorder.id())).unwrap();
        let kib = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        kib.unwrap().parse::<u64>().unwrap() >> 10
    }

    /// Ends the workload, checks every file, and returns the last.
    fn finish(&mut self) -> PathBuf {
        drop(self.recorder.stdin.take());
        let status = self.recorder.wait();
        let messages = fs::read_to_string(self.dir.join("messages")).unwrap();
        assert!(status.success(), "{messages}");
        let mut files = rotated_files(&self.dir);
        for file in &files {
            let script = testkit::script(file, &["-F", "comm,ip,sym,dso"]);
            for line in script.lines() {
                let named = line.trim_start().starts_with("mappings ");
                // A sample can skid into the kernel.
                let is_kernel = line.contains(" ffff");
                assert!(
                    named && (is_kernel || !line.contains("([unknown])")),
                    "{line} in {file:?}"
                );
            }
            if file.is_file() {
                let second = ReadBack::file(file);
                assert_eq!(second.total_samples(), script.lines().count() as u64);
                assert!(!script.contains(" spin ") || second.build_ids.contains_key(&self.program));
            }
        }
        files.pop().unwrap()
    }
}

fn mappings_in(file: &Path) -> usize {
    let script = testkit::script(file, &["--show-mmap-events", "-F", "tid"]);
    script.matches("PERF_RECORD_MMAP2").count()
}

fn processes_in_spin(file: &Path) -> usize {
    let script = testkit::script(file, &["-F", "pid,ip,sym"]);
    let lines = script.lines().filter(|line| line.ends_with(" spin"));
    let pids = lines.map(|line| line.split_whitespace().next());
    pids.collect::<std::collections::HashSet<_>>().len()
}

#[test]
fn unmapped_code_is_not_repeated_in_later_files() {
    require!(Perf, PerfEvents, Cc);
    for (flags, workload) in [
        ("", "jit"),
        ("", "jit-then-fork"),
        ("--overwrite", "fork-then-jit"),
    ] {
        let mut run = Run::start(flags, &format!("{workload} 8000"));
        wait_until("a file without the dead mappings", || {
            let file = run.rotate();
            processes_in_spin(&file) > 0 && mappings_in(&file) < 1100
        });
        run.finish();
    }
}

#[test]
fn a_family_has_its_mappings_written_at_most_three_times() {
    require!(Perf, PerfEvents, Cc);
    for flags in [
        "",
        "--overwrite",
        "--tail-synthesize",
        "--threads",
        "-z --buildid-all",
    ] {
        let mut run = Run::start(flags, "family 2000 100 40");
        run.rotate();
        let idle = run.rotate();
        let peak = run.peak_mib();
        let busy = run.finish();
        // Their product is 200,000.
        assert!(mappings_in(&idle) < 6700, "{flags}: {}", mappings_in(&idle));
        assert!(mappings_in(&busy) < 6700, "{flags}: {}", mappings_in(&busy));
        assert!(processes_in_spin(&busy) > 20, "{flags}");
        assert!(peak < 64, "{flags}: {peak} MiB");
    }
}

#[test]
fn maps_that_come_after_round_markers_are_in_order() {
    require!(Perf, PerfEvents, Cc);
    let mut run = Run::start("", "family 1200 20 20");
    run.rotate();
    run.rotate();
    std::thread::sleep(crate::rig::A_WHILE);
    let last = run.finish();
    let script = testkit::script(&last, &["--show-round-events", "--show-mmap-events"]);
    let before_last_map = script.rsplit_once("PERF_RECORD_MMAP2").unwrap().0;
    assert!(before_last_map.matches("FINISHED_ROUND").count() >= 2);
    assert!(processes_in_spin(&last) > 10);
}

/// Each sample's text: its name on the first line, then its frames.
fn stacks(dir: &Scratch, flags: &str, command: &str) -> Vec<String> {
    let mut recorder = recorder(
        dir,
        &format!("-N -e cpu-clock:u -F 1000 --call-graph dwarf {flags} --"),
    );
    succeeded(&output(recorder.args(["sh", "-c", command])));
    let file = dir.join("perf.data");
    let script = testkit::script(&file, &["-F", "comm,ip,sym", "--no-inline"]);
    let stacks: Vec<String> = script.split_terminator("\n\n").map(str::to_owned).collect();
    assert_eq!(ReadBack::file(&file).total_samples(), stacks.len() as u64);
    assert_eq!(check(&file)["samples"], stacks.len());
    stacks
}

#[test]
fn stacks_are_whole_on_both_sides_of_an_exec() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    fs::copy(compile(&dir), dir.join("second")).unwrap();
    for (flags, command) in [
        ("", "./second deep; true"),
        ("", "exec env ./second deep"),
        ("", "./mappings run ./second deep; true"),
        ("--overwrite -m 16M", "./mappings run ./second deep; true"),
    ] {
        let stacks = stacks(&dir, flags, command);
        let programs = if command.contains("run") {
            &["second", "mappings"][..]
        } else {
            &["second"]
        };
        for program in programs {
            let spins = stacks
                .iter()
                .filter(|stack| stack.starts_with(program) && stack.contains(" spin"));
            let (whole, cut): (Vec<_>, Vec<_>) =
                spins.partition(|stack| stack.ends_with(" _start"));
            assert!(
                whole.len() > 10 * cut.len(),
                "{flags} {command}: {} whole, {cut:?}",
                whole.len()
            );
        }
    }
}
