//! Every command in the README and the recipes runs as it is written.

use crate::common::{RECORDER, at_home, check, succeeded};
use crate::support::{assert_has, compile, gated};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use testkit::{ChildGuard, Printed, Scratch, output, require, wait_until};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The blocks of a page that are marked as this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(CHECKOUT).join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    let marked = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    marked.map(String::from).collect()
}

/// A directory with the programs that the pages speak of.
fn stage() -> Scratch {
    let (dir, source) = (Scratch::new(), Scratch::new());
    let work = testkit::workload_path().display();
    for (name, body) in [
        ("program", format!("sleep 0.1; exec {work} split 20")),
        (
            "server",
            format!(
                "{work} split 20; sync server; until ls before.data.2* 2>&1; do sleep 0.05; done"
            ),
        ),
        // Running the tests and installing are not for a test to do.
        (
            "cargo",
            r#"[ "$1 $2 $3" = "run --release --" ] || exit 0; shift 3; exec perf-record "$@""#
                .into(),
        ),
    ] {
        fs::write(source.join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        dir.install(source.join(name));
    }
    for program in [RECORDER, env!("CARGO_BIN_EXE_perf-view")] {
        let program = Path::new(program);
        std::os::unix::fs::symlink(program, dir.join(program.file_name().unwrap())).unwrap();
    }
    dir
}

/// Its output goes to a file, since a recorder would take a pipe for the place to record to.
fn shell(dir: &Scratch, script: &str) -> Command {
    let mut shell = Command::new("sh");
    at_home(&mut shell, dir)
        .args(["-ec", &format!("exec >printed; PATH=$PWD:$PATH\n{script}")])
        .process_group(0);
    shell
}

fn run(dir: &Scratch, script: &str) -> String {
    succeeded(&output(&mut shell(dir, script)));
    fs::read_to_string(dir.join("printed")).unwrap()
}

/// Runs a recorder that has no end of its own until it has made `output`, and then stops it.
fn interrupt(dir: &Scratch, line: &str, output: &str) {
    let mut shell = shell(dir, &format!("exec {line}"));
    let recorder = ChildGuard::spawn(shell.stderr(Stdio::piped()));
    wait_until("the recording", || dir.join(output).exists());
    kill_process_group(Pid::from_child(&recorder), Signal::TERM).unwrap();
    let ended = Printed::from(recorder.output());
    assert_eq!(
        ended.status.signal(),
        Some(libc::SIGTERM),
        "{line}: {}",
        ended.stderr
    );
    assert_has(&ended.stderr, "Captured and wrote");
}

/// The recordings whose names begin so, which must be whole.
fn recordings(dir: &Path, name: &str) -> Vec<PathBuf> {
    let names = testkit::names(dir)
        .into_iter()
        .filter(|it| it.starts_with(name));
    let paths: Vec<_> = names.map(|name| dir.join(name)).collect();
    assert!(paths.iter().all(|path| check(path)["finished"] == true));
    paths
}

#[test]
fn the_readme() {
    require!(Root, Tracefs, Cc);
    let (dir, target) = (stage(), gated());
    let lines = blocks("README.md", "sh").concat();
    assert!(lines.lines().count() >= 8);
    // The first command does the same, which from a cold disk can outlast our patience.
    Command::new("du").args(["-s", "/usr"]).output().unwrap();
    for line in lines.lines() {
        let line = line.replace("1234", &target.child.id().to_string());
        let command = line.split('#').next().unwrap();
        if command.starts_with("perf-record") && !command.contains(" -- ") {
            let dir = stage();
            interrupt(&dir, command, "perf.data");
            assert_eq!(recordings(dir.path(), "perf.data").len(), 1, "{line}");
            continue;
        }
        // A test records the whole machine only briefly.
        let printed = run(&dir, &command.replace("sleep 5", "sleep 0.2"));
        if command.contains("view") && !command.contains(".svg") {
            assert_has(&printed, "Function");
        }
        assert!(!recordings(dir.path(), "perf.data").is_empty(), "{line}");
    }
}

#[test]
fn the_recipes() {
    require!(Perf, Root, Tracefs, Cc);
    // The first two have tests with known answers beside those of waits.
    let [_, _, signal, tracepoint, phase] = &blocks("docs/recipes.md", "sh")[..] else {
        panic!("each recipe needs its part in this test");
    };
    let dir = stage();

    let server = ChildGuard::spawn(&mut testkit::workload("deep 1 600"));
    let signal = signal.replace(
        "# When something goes wrong:",
        "until [ -e last.data ]; do sleep 0.1; done",
    );
    let then_stop = "until ls last.data.2* 2>&1; do sleep 0.1; done; kill $!; wait";
    run(
        &dir,
        &format!("SERVER_PID={}\n{signal}{then_stop}", server.id()),
    );
    drop(server);
    assert_eq!(recordings(dir.path(), "last.data").len(), 2);

    run(&dir, tracepoint);
    assert_eq!(recordings(dir.path(), "before.data").len(), 2);

    let main = &blocks("docs/recipes.md", "c")[0];
    fs::write(dir.join("recipe.c"), main).unwrap();
    compile(&dir, "bench");
    run(&dir, phase);
    let names = testkit::script(dir.join("phase.data"), &["-F", "ip,sym"]);
    assert_has(&names, "measure");
    assert!(!names.contains("warm_up") && !names.contains("tear_down"));
}

#[test]
fn the_service() {
    require!(Root, Cc);
    let (dir, unit) = (stage(), blocks("docs/recipes.md", "ini").concat());
    let unit = unit.replace("\\\n", "").replace("/usr/local/bin/", "");
    let setting = |name| unit.lines().filter_map(move |line| line.strip_prefix(name));
    for _start in 0..2 {
        for command in setting("ExecStartPre=") {
            let may_fail = command.strip_prefix('-').map(|it| format!("{it} || true"));
            run(&dir, may_fail.as_deref().unwrap_or(command));
        }
        interrupt(
            &dir,
            setting("ExecStart=").next().unwrap(),
            "current/perf.data",
        );
    }
    for run in ["previous", "current"] {
        assert_eq!(recordings(&dir.join(run), "perf.data").len(), 1);
    }
}
