//! What a recorder may and may not do to the files around it.

use crate::common::{check, recorder, rotated_files, stderr, succeeded};
use crate::support::*;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use testkit::{ChildGuard, Gated, Scratch, require};

const NOBODY: u32 = 65534;

fn run(dir: &Scratch, arguments: &str) -> Output {
    testkit::output(&mut recorder(dir, &format!("-N {arguments}")))
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().mode() & 0o777
}

#[test]
fn mistakes_leave_both_older_recordings_alone() {
    require!(PerfEvents);
    let dir = Scratch::new();
    fs::write(dir.join("perf.data"), "last").unwrap();
    fs::write(dir.join("perf.data.old"), "older").unwrap();
    for mistake in [
        "no-such-command",
        "--threads no-such-command",
        "--switch-output no-such-command",
        "./perf.data",
        "-e cpu-clok true",
        "--no-such-flag true",
        "-p 4194304",
        "-C 9999 true",
    ] {
        assert!(!run(&dir, mistake).status.success(), "{mistake}");
        assert_eq!(names(&dir), ["perf.data", "perf.data.old"], "{mistake}");
        assert_eq!(
            text(dir.join("perf.data")) + &text(dir.join("perf.data.old")),
            "lastolder"
        );
    }
    succeeded(&run(&dir, "--dry-run true"));
    succeeded(&run(&dir, "true"));
    assert_eq!(text(dir.join("perf.data.old")), "last");
    assert_eq!(check(dir.join("perf.data"))["finished"], true);
}

#[test]
fn a_directory_that_is_not_only_a_recording_is_never_moved_or_deleted() {
    require!(PerfEvents);
    for layout in ["", "--threads"] {
        for (folder, holds_recording) in [
            ("out", false),
            ("out", true),
            ("out.old", false),
            ("out.old", true),
        ] {
            let dir = Scratch::new();
            if holds_recording {
                succeeded(&run(&dir, &format!("--threads -o {folder} true")));
            }
            if folder != "out" {
                succeeded(&run(&dir, "--threads -o out true"));
            }
            fs::create_dir_all(dir.join(folder)).unwrap();
            let notes = dir.join(folder).join("data.txt");
            fs::write(&notes, "mine").unwrap();
            let before = (names(&dir), names(dir.join(folder)));
            let message = only_line(&run(&dir, &format!("{layout} -o out true")));
            assert!(
                message.contains(folder) && message.contains("move it away"),
                "{message}"
            );
            assert_eq!((names(&dir), names(dir.join(folder))), before);
            assert_eq!(text(notes), "mine");
        }
    }
}

#[test]
fn recordings_of_either_layout_replace_each_other() {
    require!(PerfEvents);
    let dir = Scratch::new();
    for layout in ["--threads", "--threads", "--threads", "", "", "--threads"] {
        succeeded(&run(&dir, &format!("{layout} true")));
    }
    assert_eq!(names(&dir), ["perf.data", "perf.data.old"]);
    assert_eq!(check(dir.join("perf.data"))["format"], "directory");
    assert_eq!(check(dir.join("perf.data.old"))["format"], "file");
}

#[test]
fn only_the_files_of_this_run_are_pruned() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    let earlier = dir.join("perf.data.2001010100000000");
    fs::write(&earlier, "earlier").unwrap();
    let mut recorder = gated(&dir, "--switch-output --switch-max-files=2");
    for _ in 0..4 {
        let newest = rotated_files(&dir).pop();
        recorder.burst(1);
        recorder.child.signal(libc::SIGUSR2);
        testkit::wait_until("a rotation", || rotated_files(&dir).pop() > newest);
    }
    succeeded(&recorder.child.output());
    assert_eq!(rotated_files(&dir).len(), 3);
    assert_eq!(text(earlier), "earlier");
}

#[test]
fn an_empty_file_is_filled_in_place_and_keeps_its_owner() {
    require!(Root);
    let dir = Scratch::new();
    let path = dir.join("perf.data");
    let made = File::create(&path).unwrap();
    chown(&path, Some(NOBODY), None).unwrap();
    assert!(!run(&dir, "no-such-command").status.success());
    assert_eq!(made.metadata().unwrap().len(), 0);
    succeeded(&run(&dir, "true"));
    assert_eq!(names(&dir), ["perf.data"]);
    assert_eq!(
        made.metadata().unwrap().ino(),
        path.metadata().unwrap().ino()
    );
    assert_eq!(
        (path.metadata().unwrap().uid(), mode(&path)),
        (NOBODY, 0o600)
    );
    assert_eq!(check(&path)["finished"], true);
}

/// Runs the recorder once a shell, whose process id it takes over, has done `first`.
fn after_shell(dir: &Scratch, first: &str, arguments: &str) -> Output {
    let mut shell = Command::new("sh");
    shell
        .current_dir(dir)
        .args(["-c", &format!("{first}; exec \"$0\" -N {arguments}")]);
    testkit::output(shell.arg(crate::common::RECORDER))
}

#[test]
fn recordings_are_private_whatever_the_umask() {
    require!(PerfEvents);
    let dir = Scratch::new();
    for arguments in [
        "-o file true",
        "--threads -o directory true",
        "--repair directory -o mended",
    ] {
        succeeded(&after_shell(&dir, "umask 0", arguments));
    }
    assert_eq!(mode(dir.join("directory")), 0o700);
    let members = names(dir.join("directory"))
        .into_iter()
        .map(|name| format!("directory/{name}"));
    for file in members.chain(["file".into(), "mended".into()]) {
        assert_eq!(mode(dir.join(&file)), 0o600, "{file}");
    }
}

#[test]
fn links_do_not_redirect_a_write() {
    require!(Root);
    let dir = Scratch::new();
    fs::write(dir.join("precious"), "mine").unwrap();
    let plant = "for name in .recording-$$-0.tmp out out.old; do ln -s precious $name; done";
    succeeded(&after_shell(&dir, plant, "-o out true"));
    assert_eq!(text(dir.join("precious")), "mine");
    assert_eq!(check(dir.join("out"))["finished"], true);

    symlink("elsewhere", dir.join("theirs")).unwrap();
    std::os::unix::fs::lchown(dir.join("theirs"), Some(NOBODY), None).unwrap();
    assert!(only_line(&run(&dir, "-o theirs true")).contains("another user"));
    assert!(!dir.join("elsewhere").exists());
}

#[test]
fn a_second_recorder_is_turned_away() {
    require!(Perf, Root, Tracefs, Cc);
    for layout in ["", "--threads"] {
        let dir = Scratch::new();
        let mut first: Gated = gated(&dir, layout);
        first.burst(50);
        for second in ["true", "--threads true", "--switch-output true"] {
            assert!(only_line(&run(&dir, second)).contains("another recorder"));
        }
        first.burst(50);
        succeeded(&first.child.output());
        assert_calls(&dir.join("perf.data"), 100);
        assert_eq!(names(&dir), ["perf.data"]);
    }
}

#[test]
fn recorders_that_start_together_do_not_mix() {
    require!(PerfEvents);
    for _ in 0..5 {
        let dir = Scratch::new();
        let racers = [(); 3]
            .map(|()| ChildGuard::spawn(recorder(&dir, "-N sleep 0.05").stderr(Stdio::piped())));
        let outputs = racers.map(ChildGuard::output);
        for lost in outputs.iter().filter(|output| !output.status.success()) {
            assert!(
                only_line(lost).contains("another recorder"),
                "{}",
                stderr(lost)
            );
        }
        assert!(outputs.iter().any(|output| output.status.success()));
        names(&dir)
            .iter()
            .for_each(|name| assert_eq!(check(dir.join(name))["finished"], true));
    }
}
