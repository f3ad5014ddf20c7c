//! A full disk, a file-size limit and a closed pipe. The workload never ends by itself, so each
//! test also shows that the recorder stops.

use crate::common::{check, number_before, rotated_files};
use crate::support::*;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use testkit::{ChildGuard, Scratch, Tmpfs, require};

const LAYOUTS: [&str; 4] = ["", "-z", "--threads", "--threads -z"];
/// For each file, a record that did not fit (64 KiB if compressed), and the page that it began.
const SLACK: u64 = 72 << 10;

fn flood(dir: &Scratch, flags: &str) -> Command {
    numbering(dir, &format!("{BULKY} --checkpoint=20ms {flags}"), FLOOD)
}

/// Uncompressed data gets past the first MiB, where direct writes begin.
fn room_for(flags: &str) -> u64 {
    if flags.contains("-z") {
        100 << 10
    } else {
        1500 << 10
    }
}

fn limited(command: &Command, bytes: u64) -> Command {
    let mut limited = Command::new("prlimit");
    limited.current_dir(command.get_current_dir().unwrap());
    limited
        .arg(format!("--fsize={bytes}"))
        .arg(command.get_program())
        .args(command.get_args());
    limited
}

fn assert_saved(path: &Path, message: &str, cause: &str, room: u64) {
    assert!(message.contains(cause), "{message}");
    assert!(!read_by_all(path).is_empty());
    let report = check(path);
    assert_eq!(
        number_before("samples", message),
        Some(samples(&report)),
        "{message}"
    );
    assert!(
        size(path) + SLACK >= room,
        "{} of {room} bytes are used",
        size(path)
    );
    assert!(report["finished"] == true || path.is_dir());
}

#[test]
fn a_full_disk_keeps_all_that_fitted() {
    require!(Perf, Root, Tracefs, Mount, Cc);
    in_parallel(2, &each_writer_with(&LAYOUTS), |flags| {
        let (dir, disk) = (Scratch::new(), Tmpfs::new(room_for(flags)));
        let path = disk.join("full");
        let message = only_line(&testkit::output(&mut flood(
            &dir,
            &format!("{flags} -o {}", path.display()),
        )));
        assert_saved(&path, &message, "No space left", room_for(flags));
    });
}

#[test]
fn a_file_size_limit_keeps_all_that_fitted() {
    require!(Perf, Root, Tracefs, Cc);
    in_parallel(2, &each_writer_with(&LAYOUTS), |flags| {
        let (dir, limit) = (Scratch::new(), room_for(flags) + 123);
        let message = only_line(&testkit::output(&mut limited(&flood(&dir, flags), limit)));
        assert_saved(&dir.join("perf.data"), &message, "File too large", limit);
    });
}

#[test]
fn a_disk_that_fills_during_rotation_keeps_every_file() {
    require!(Perf, Root, Tracefs, Mount, Cc);
    let (dir, disk) = (Scratch::new(), Tmpfs::new(1500 << 10));
    let flags = format!("-q --switch-output=300K -o {}", disk.join("full").display());
    let message = only_line(&testkit::output(&mut flood(&dir, &flags)));
    assert!(
        message.contains("No space left") && message.contains("saved"),
        "{message}"
    );
    assert!(rotated_files(&dir).is_empty() && size(disk.path()) + SLACK >= 1500 << 10);
    for name in names(disk.path()) {
        read_by_all(&disk.join(name));
    }
}

#[test]
fn no_room_for_the_header_leaves_the_old_recording() {
    require!(Root, Tracefs, Mount, Cc);
    for layout in ["", "--threads"] {
        let (dir, disk) = (Scratch::new(), Tmpfs::new(8192));
        fs::write(disk.join("out"), "old").unwrap();
        let mut command = flood(&dir, &format!("{layout} -o {}", disk.join("out").display()));
        assert!(
            only_line(&testkit::output(&mut limited(&command, 100))).contains("File too large")
        );
        assert!(only_line(&testkit::output(&mut command)).contains("No space left"));
        assert_eq!(names(disk.path()), ["out"]);
        assert_eq!(fs::read(disk.join("out")).unwrap(), b"old");
    }
}

#[test]
fn a_closed_pipe_ends_the_recording() {
    require!(Root, Tracefs, Cc);
    in_parallel(2, &each_writer_with(&["", "-z"]), |flags| {
        let dir = Scratch::new();
        // Quiet, since a writer that cannot serve a pipe says so.
        let mut command = flood(&dir, &format!("{flags} -q -o -"));
        let mut recorder = ChildGuard::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        recorder
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 20_000])
            .unwrap();
        let message = only_line(&recorder.output());
        assert!(
            message.contains("Broken pipe") && message.contains("sent"),
            "{message}"
        );
    });
}

#[test]
fn a_closed_pipe_ends_an_idle_recording() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    let mut command = crate::common::recorder(&dir, "-e dummy -o - sleep 1000");
    let mut recorder = ChildGuard::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    recorder
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 16])
        .unwrap();
    assert!(only_line(&recorder.output()).contains("Broken pipe"));
}

#[test]
fn pipe_format_in_a_file_on_a_full_disk_is_readable() {
    require!(Perf, Root, Tracefs, Mount, Cc);
    for flags in ["-o -", "-z -o -"] {
        let (dir, disk) = (Scratch::new(), Tmpfs::new(room_for(flags)));
        let path = disk.join("stream");
        let mut command = flood(&dir, flags);
        let recorder = ChildGuard::spawn(
            command
                .stdout(File::create(&path).unwrap())
                .stderr(Stdio::piped()),
        );
        assert!(only_line(&recorder.output()).contains("No space left"));
        let script = testkit::script(&path, &["-G", "-F", "tid"]);
        assert!(!script.is_empty());
        assert_eq!(samples(&check(&path)), script.lines().count() as u64);
    }
}
