//! Damaged and forbidden input, and output that must not be written.

use crate::common::{check, stderr, succeeded};
use crate::support::*;
use std::fs;
use std::process::Command;

#[test]
fn a_recording_is_never_written_over() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    record(&dir, "./shop 1");
    record(&dir, "--threads -o directory ./shop 1");
    let before = fs::read(dir.join("perf.data")).unwrap();
    fs::write(dir.join("other.svg"), &before).unwrap();
    fs::hard_link(dir.join("perf.data"), dir.join("hard.svg")).unwrap();
    std::os::unix::fs::symlink("perf.data", dir.join("soft.svg")).unwrap();
    let part = testkit::names(dir.join("directory")).pop().unwrap();
    for out in [
        "perf.data",
        "other.svg",
        "hard.svg",
        "soft.svg",
        "directory",
        "directory/data",
        &format!("directory/{part}"),
        "directory/data.svg",
    ] {
        assert!(
            refusal(&dir, &format!("--format svg -o {out}"), 129).contains("recording"),
            "{out}"
        );
    }
    assert!(
        ["perf.data", "other.svg"]
            .iter()
            .all(|name| fs::read(dir.join(name)).unwrap() == before)
    );
    assert!(refusal(&dir, "-o flame.png", 129).contains(".svg, .folded, .pb.gz"));
    assert!(refusal(&dir, "-o nowhere/flame.svg", 255).contains("cannot write nowhere/flame.svg"));
}

#[test]
fn an_older_output_stays_when_the_new_one_cannot_be_written() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    record(&dir, "./shop 1");
    fs::write(dir.join("flame.svg"), "older").unwrap();
    let names = testkit::names(&dir);
    let output = testkit::output(Command::new("prlimit").current_dir(&dir).args([
        "--fsize=1000",
        VIEWER,
        "-o",
        "flame.svg",
    ]));
    assert!(
        output.status.code() == Some(255)
            && stderr(&output).contains("cannot write flame.svg: File too large"),
        "{output:?}"
    );
    assert_eq!(
        (
            fs::read(dir.join("flame.svg")).unwrap(),
            testkit::names(&dir)
        ),
        (b"older".into(), names)
    );
    view(&dir, "-o flame.svg");
    assert!(
        fs::read(dir.join("flame.svg"))
            .unwrap()
            .starts_with(b"<?xml")
    );
    assert!(refusal(&dir, "--format svg -o /dev/full", 255).contains("No space left"));
}

#[test]
fn a_damaged_recording_gives_what_is_whole_and_says_so() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    for flags in ["-g", "--call-graph dwarf"] {
        record(&dir, &format!("{flags} ./shop 10"));
        let (bytes, all) = (fs::read(dir.join("perf.data")).unwrap(), folded(&dir, ""));
        fs::write(dir.join("cut"), &bytes[..bytes.len() * 3 / 4]).unwrap();
        let shown = view(&dir, "cut");
        let checked = testkit::output(
            Command::new(crate::common::RECORDER)
                .current_dir(&dir)
                .args(["--json", "--check", "cut"]),
        );
        let samples =
            serde_json::from_slice::<serde_json::Value>(&checked.stdout).unwrap()["samples"]
                .as_u64()
                .unwrap();
        assert!(0 < samples && samples < check(dir.join("perf.data"))["samples"].as_u64().unwrap());
        assert!(
            shown.stdout.contains(&format!(" {samples} samples"))
                && shown.stderr.contains("cut, offset "),
            "{shown:?}"
        );

        assert_eq!(folded(&dir, "shop.c perf.data"), all);
        assert!(
            view(&dir, "perf.data shop.c")
                .stderr
                .contains("shop.c, offset 0: not a perf recording")
        );
    }
    assert!(refusal(&dir, "shop.c", 255).contains("not a perf recording"));
    assert!(refusal(&dir, "/dev/zero", 255).contains("not a perf recording"));
    assert!(refusal(&dir, "-", 255).contains("it is empty"));
    assert!(refusal(&dir, "perf.data misspelt", 255).contains("cannot open misspelt"));
    assert!(refusal(&testkit::Scratch::new(), "", 255).contains("record first"));
}

#[test]
fn a_recording_of_root_gets_a_cure_that_works() {
    testkit::require!(Root, Cc);
    for flags in ["", "--threads"] {
        let dir = built();
        record(&dir, &format!("{flags} ./shop 2"));
        let installed = dir.install(VIEWER);
        let as_nobody = |files: &[&str]| {
            testkit::output(testkit::as_nobody(
                Command::new(&installed)
                    .args(files)
                    .current_dir(&dir)
                    .env("HOME", "/none"),
            ))
        };
        let message = stderr(&as_nobody(&[]));
        assert!(
            message.contains("perf.data belongs to root; run sudo perf-view"),
            "{message}"
        );
        let cure = message.split_once("its names: ").unwrap().1;
        for step in cure.split(" && ") {
            run(
                &dir,
                &step.replace("sudo perf-view", VIEWER).replace("sudo ", ""),
            );
        }
        let output = as_nobody(&["perf.data.tar"]);
        succeeded(&output);
        assert!(String::from_utf8_lossy(&output.stdout).contains("compress_logs"));
    }
}

#[test]
fn a_terminal_gets_progress_after_a_second_and_rows_that_fit() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    compile(
        &dir,
        &SHOP.replace(
            "compress_logs",
            &format!("compress_{}logs", "all_the_".repeat(20)),
        ),
        "-o shop",
    );
    record(&dir, "-z ./shop 1");
    let on_terminal = |script: &str| {
        let mut command = Command::new("script");
        command
            .current_dir(&dir)
            .env("HOME", dir.path())
            .env("TERM", "xterm")
            .env("VIEWER", VIEWER)
            .env("SHELL", "/bin/sh");
        testkit::output(command.args([
            "-qec",
            &format!("stty cols 70 rows 50; {script}"),
            "/dev/null",
        ]))
        .stdout
    };
    // Stopping it makes any reading take over a second.
    let names: Vec<_> = (0..200).map(|number| format!("copy{number}")).collect();
    names
        .iter()
        .for_each(|name| _ = fs::copy(dir.join("perf.data"), dir.join(name)).unwrap());
    let slow = on_terminal(
        r#""$VIEWER" copy* & until [ "$(ls /proc/$!/task | wc -l)" -gt 1 ]; do :; done; sleep 0.02; kill -STOP $!; sleep 1.1; kill -CONT $!; wait"#,
    );
    assert!(
        String::from_utf8_lossy(&slow).contains(" of 200. "),
        "{}",
        String::from_utf8_lossy(&slow)
    );
    let [rows, columns] = [50, 70].map(|size| std::num::NonZero::new(size).unwrap());
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    terminal.process(&slow);
    let screen = terminal.screen().contents();
    assert!(screen.starts_with("copy0 and 199 more: "), "{screen}");
    assert!(
        screen.lines().any(|line| line.chars().count() == 70
            && line.contains("compress_all")
            && line.contains('…')
            && line.ends_with("the_logs")),
        "{screen}"
    );
}
