//! `--max-size`.

use crate::common::{WRITERS, record, recorder_of, size, stderr};
use crate::reading::{by_file, numbers_of, run_of};
use crate::rig::Rig;
use testkit::{NUMBERED_EVENT, Scratch, require};

const LIMIT: u64 = 100 << 10;

/// Records far more than fits, and returns the folder with the recording.
fn overflow(flags: &str) -> Scratch {
    let dir = Scratch::new();
    let flags = format!("-N -e {NUMBERED_EVENT} {flags}");
    let output = testkit::output(&mut recorder_of(&dir, &flags, "churn 40 1000"));
    assert!(
        stderr(&output).contains("size limit reached"),
        "{flags}: {}",
        stderr(&output)
    );
    dir
}

#[test]
fn it_is_nearly_reached_and_never_passed() {
    require!(Perf, Tracefs, Cc);
    let others = [
        "-z",
        "--threads",
        "--threads -z",
        "--tail-synthesize",
        "--checkpoint 1ms",
        "--overwrite",
    ];
    let writers = WRITERS.map(|writer| format!("--writer {writer}"));
    for flags in writers.iter().map(String::as_str).chain(others) {
        let dir = overflow(&format!("--max-size 100K {flags}"));
        let path = dir.join("perf.data");
        assert!(
            (LIMIT * 9 / 10..=LIMIT).contains(&size(&path)),
            "{flags}: {}",
            size(&path)
        );
        assert!(numbers_of("churner", &path).len() > 300, "{flags}");
    }
}

#[test]
fn a_growing_file_stays_under_it_too() {
    require!(Perf, Tracefs, Cc);
    for writer in WRITERS {
        let mut rig = Rig::launch(&format!("--max-size 0.1MiB --writer {writer}"));
        for _ in 0..8 {
            rig.work.burst(100);
            rig.ask("snapshot");
            assert!(size(&rig.data()) <= (1 << 20) / 10, "{writer}");
        }
        rig.finish();
        assert_eq!(numbers_of("workload", &rig.data()), run_of(0..800));
    }
}

#[test]
fn headers_that_exceed_it_make_a_valid_recording_without_samples() {
    require!(Perf, Tracefs, Cc);
    let dir = overflow("--max-size 1K");
    assert_eq!(testkit::script(dir.join("perf.data"), &[]), "");
}

#[test]
fn with_rotation_it_is_for_each_file_and_ends_the_recording() {
    require!(Perf, Tracefs, Cc);
    let mut rig = Rig::launch("--switch-output --max-size 100K");
    for _ in 0..3 {
        rig.work.burst(600);
        rig.ask("snapshot");
    }
    let mut stdin = rig.work.child.stdin.take().unwrap();
    std::io::Write::write_all(&mut stdin, b"5000\n").unwrap();
    rig.work.child.wait();
    assert!(rig.messages().contains("size limit reached"));
    let files = rig.files();
    assert!(files.len() == 4 && files.iter().all(|file| size(file) <= LIMIT));
    assert_eq!(by_file(&files[..3]).concat(), run_of(0..1800));
}

#[test]
fn a_limit_that_can_come_before_the_rotation_gets_a_warning() {
    require!(PerfEvents, Cc);
    for (limit, warns) in [("1100K", true), ("1280K", false)] {
        let flags = format!("-N --switch-output=1M --max-size {limit}");
        let messages = record(&Scratch::new(), &flags, "getppid 1 1");
        assert_eq!(messages.contains("can reach 1280K"), warns, "{messages}");
    }
}
