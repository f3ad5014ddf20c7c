//! When checkpoints are written, and reading a file that grows.

use crate::common::{check, recorder, succeeded};
use crate::support::*;
use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;
use testkit::{Gated, NUMBERED_EVENT, ReadBack, Scratch, require};

/// Many times the interval of the tests that show that nothing happens.
const A_WHILE: Duration = Duration::from_millis(300);

#[test]
fn a_growing_file_is_read_up_to_its_checkpoint_and_ends_conventional() {
    require!(Perf, Root, Tracefs, Cc);
    let mut variants = each_writer_with(&[""]);
    variants.extend(["-z", "--fsync", "--threads --fsync"].map(String::from));
    in_parallel(2, &variants, |flags| {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut recorder = gated(&dir, &format!("{flags} --checkpoint=20ms"));
        for calls in [100, 200] {
            recorder.burst(100);
            wait_for_samples(&path, calls);
        }
        assert_calls(&path, 200);
        assert_eq!(check(&path)["finished"], false);
        recorder.burst(100);
        succeeded(&recorder.child.output());
        assert_calls(&path, 300);
        assert_eq!(check(&path)["finished"], true);
        if path.is_file() {
            assert_records_end_with_the_data(&fs::read(&path).unwrap());
        }
    });
}

/// Strict readers want no record to hang over the end of the data section, as a checkpoint does.
fn assert_records_end_with_the_data(file: &[u8]) {
    let word = |at: usize| u64::from_ne_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let data = &file[word(40)..][..word(48)];
    let framed: usize = perf_data::record::records(data)
        .map(|record| record.bytes().len())
        .sum();
    assert_eq!(framed, data.len());
}

#[test]
fn readers_that_race_a_busy_recorder_see_more_each_time() {
    require!(Perf, Root, Tracefs, Cc);
    in_parallel(2, &each_writer_with(&[""]), |flags| {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let flags = format!("{flags} -m 16M --checkpoint=2ms");
        let victim = Victim::spawn(&mut numbering(
            &dir,
            &flags,
            "numbered 1 1000000 1000 every 2",
        ));
        wait_for_samples(&path, 1);
        let counts = [(); 2].map(|()| {
            let stock = testkit::script(&path, &["-F", "tid"]).lines().count() as u64;
            [
                stock,
                ReadBack::file(&path).total_samples(),
                samples(&check(&path)),
            ]
        });
        victim.kill();
        assert!(
            counts[0][0] > 0 && counts.concat().is_sorted(),
            "{counts:?}"
        );
    });
}

#[test]
fn an_idle_recording_does_not_grow() {
    require!(Root, Tracefs, Cc);
    in_parallel(5, &each_writer_with(&[""]), |flags| {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut recorder = gated(&dir, &format!("{flags} --checkpoint=10ms"));
        recorder.burst(10);
        wait_for_samples(&path, 10);
        // A round marker may yet follow the samples, but a checkpoint each interval never rests.
        testkit::wait_until("the file to rest", || {
            let before = fs::read(&path).unwrap();
            sleep(A_WHILE);
            fs::read(&path).unwrap() == before
        });
    });
}

#[test]
fn a_flight_recorder_writes_nothing_between_snapshots() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let path = dir.join("perf.data");
    let mut recorder = gated(&dir, "--overwrite --checkpoint=10ms");
    let before = fs::read(&path).unwrap();
    recorder.burst(100);
    sleep(A_WHILE);
    assert!(fs::read(&path).unwrap() == before);
    recorder.child.signal(libc::SIGUSR2);
    wait_for_samples(&path, 100);
    recorder.child.signal(libc::SIGKILL);
    recorder.child.wait();
    assert_calls(&path, 100);
}

#[test]
fn without_checkpoints_a_killed_file_opens_empty_and_repair_finds_the_samples() {
    require!(Perf, Root, Tracefs, Cc);
    in_parallel(2, &["off", "1h"], |interval| {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        let mut recorder = gated(&dir, &format!("--checkpoint={interval} --no-buffering"));
        recorder.burst(100);
        testkit::wait_until("the samples to be written", || {
            succeeded(&tool(&dir, "--repair perf.data -o mended.data")).contains("(100 samples)")
        });
        sleep(2 * A_WHILE);
        recorder.child.signal(libc::SIGKILL);
        recorder.child.wait();
        assert_calls(&path, 0);
        assert_calls(&dir.join("mended.data"), 100);
    });
}

#[test]
fn fsync_brackets_each_write_of_the_header_and_is_off_by_default() {
    require!(Root, Tracefs, Cc);
    if Command::new("strace").arg("-V").output().is_err() {
        return testkit::skip("strace");
    }
    let calls_with = |flags: &str| {
        let dir = Scratch::new();
        let recorder = numbering(&dir, &format!("--checkpoint=20ms {flags}"), "trickle 30");
        let mut strace = Command::new("strace");
        strace
            .current_dir(&dir)
            .args("-f -qq -s0 -o calls -e signal=none -e trace=pwrite64,fdatasync".split(' '));
        succeeded(&testkit::output(
            strace.arg(recorder.get_program()).args(recorder.get_args()),
        ));
        let letter = |line: &str| match line {
            _ if line.contains("fdatasync(") => 'S',
            _ if line.contains(", 8, 48)") || line.contains(", 104, 0)") => 'H',
            _ => 'w',
        };
        fs::read_to_string(dir.join("calls"))
            .unwrap()
            .lines()
            .map(letter)
            .collect::<String>()
    };
    let synced = calls_with("--fsync");
    assert!(
        synced.ends_with("wSHS") && !synced.replace("SHS", "").contains('H'),
        "{synced}"
    );
    assert!(!calls_with("").contains('S'));
}

#[test]
fn a_checkpoint_has_the_names_that_another_lane_holds() {
    require!(Perf, Root, Tracefs, Cc);
    // For one of the CPUs, the exec is likely to have been on the other.
    in_parallel(2, &[0, 1], |cpu| {
        let dir = Scratch::new();
        let (path, copy) = (dir.join("perf.data"), dir.join("copy"));
        let flags = format!(
            "-N -e {NUMBERED_EVENT} {ONLY_NUMBERED} --threads --single-file -m 64K -- sh -c"
        );
        // After a second of rest, the first samples get a checkpoint at once.
        let mut command = recorder(&dir, &flags);
        command
            .args([r#"sleep 1.02; exec "$@""#, "sh"])
            .args(testkit::workload_argv("gated"));
        let mut work = Gated::spawn(command.stderr(Stdio::null()));
        work.request(&format!("cpu {cpu}"));
        work.burst(500);
        wait_for_samples(&path, 1);
        work.child.stop();
        fs::copy(&path, &copy).unwrap();
        work.child.resume();
        assert!(!read_by_all(&copy).is_empty());
        assert!(work.child.wait().success());
    });
}
