//! `perf-record --view`, and the shim's pointer to the viewer.

use crate::common::{RECORDER, recorder, rotated_files, stderr, succeeded};
use crate::support::*;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use testkit::ChildGuard;

#[test]
fn it_shows_what_the_viewer_would_and_keeps_the_recording() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    // Its standard output is a pipe, which without --view would get the recording.
    let output = testkit::output(
        Command::new(RECORDER)
            .current_dir(&dir)
            .env("HOME", dir.path())
            .args(["--unwind", "--view", "--", "./shop", "3"]),
    );
    succeeded(&output);
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(table.contains(" compress_logs\n") && table == view(&dir, "").stdout);

    record(&dir, "--unwind --threads -z --view=flame.svg ./shop 3");
    assert_eq!(
        std::fs::read_to_string(dir.join("flame.svg")).unwrap(),
        view(&dir, "--format svg").stdout
    );
}

#[test]
fn a_rotation_is_shown_as_far_as_its_files_are_kept() {
    testkit::require!(PerfEvents, Cc);
    for flags in ["", "--switch-max-files 2"] {
        let dir = built();
        record(
            &dir,
            &format!("-g --switch-output=100K {flags} --view=all.folded ./shop 40"),
        );
        let files: Vec<_> = rotated_files(&dir)
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        assert!(files.len() > 1);
        assert_eq!(
            parse_folded(&std::fs::read_to_string(dir.join("all.folded")).unwrap()),
            folded(&dir, &files.join(" "))
        );
    }
}

#[test]
fn the_commands_fate_is_still_ours() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    let output = testkit::output(recorder(&dir, "--view sh -c").arg("./shop 1; exit 7"));
    assert!(output.status.code() == Some(7) && output.stdout.starts_with(b"perf.data: "));

    let mut child = ChildGuard::spawn(
        recorder(&dir, "--view sh -c")
            .arg("./shop 1; touch ready; exec sleep 60")
            .stdout(Stdio::piped()),
    );
    testkit::wait_until("the command to start", || dir.join("ready").exists());
    child.signal(libc::SIGINT);
    drop(child.stdin.take());
    let output = child.output();
    assert!(
        output.status.signal() == Some(libc::SIGTERM)
            && String::from_utf8_lossy(&output.stdout).contains("compress_logs")
    );
}

#[test]
fn a_view_that_cannot_be_made_is_refused_before_the_command_runs() {
    let dir = testkit::Scratch::new();
    for (flags, cause) in [
        ("--view -o -", "reads the recording back"),
        ("--view -o /dev/null", "reads the recording back"),
        ("--view=flame", "which format"),
        ("--view=same.svg -o ./same.svg", "over the recording"),
        ("--view=nowhere/flame.svg", "cannot write"),
    ] {
        let output = testkit::output(&mut recorder(&dir, &format!("{flags} touch ran")));
        assert!(
            !output.status.success() && stderr(&output).contains(cause),
            "{flags}: {}",
            stderr(&output)
        );
        assert_eq!(testkit::names(&dir), [""; 0]);
    }
}

#[test]
fn without_perf_the_shim_points_to_the_viewer() {
    for (command, points) in [("report", true), ("script", true), ("stat", false)] {
        let output = testkit::output(
            Command::new(env!("CARGO_BIN_EXE_perf-record-shim"))
                .env_clear()
                .env("PATH", "/none")
                .arg(command),
        );
        assert_eq!(
            (output.status.code(), stderr(&output).contains("perf-view")),
            (Some(255), points)
        );
    }
}
