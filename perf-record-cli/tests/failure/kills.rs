//! SIGKILL at seeded random moments.

use crate::common::{check, recorder_of, rotated_files, succeeded};
use crate::support::*;
use rustix::time::{ClockId, clock_gettime};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;
use testkit::{Rng, Scratch, require, wait_until};

/// Kills a busy recorder up to `within` after its output has reached `bytes`.
fn kill_flood(dir: &Scratch, flags: &str, bytes: u64, within: Duration, rng: &mut Rng) {
    let victim = Victim::spawn(&mut numbering(dir, &format!("{BULKY} {flags}"), FLOOD));
    wait_until("the recording to grow", || {
        size(&dir.join("perf.data")) >= bytes
    });
    sleep(within.mul_f64(rng.f64()));
    victim.kill();
}

/// Returns how many samples the killed file holds.
fn kill_a_file(flags: &str, seed: u64) -> usize {
    let (dir, mut rng) = (Scratch::new(), Rng::with_seed(seed));
    let flags = format!("{flags} --checkpoint={}ms", rng.u32(1..30));
    // Direct writes begin after the first MiB, which compressed data would take long to fill.
    let bytes = if flags.contains("-z") || rng.bool() {
        1
    } else {
        1 << 20
    };
    kill_flood(&dir, &flags, bytes, Duration::from_millis(80), &mut rng);
    let path = dir.join("perf.data");
    assert_eq!(check(&path)["finished"], false);
    read_by_all(&path).len()
}

fn kill_files(variants: &[String], kills: usize) -> Vec<usize> {
    let cases: Vec<_> = variants.iter().cycle().zip(0..kills as u64).collect();
    in_parallel(4, &cases, |(flags, seed)| kill_a_file(flags, *seed))
}

#[test]
fn a_killed_file_opens_with_every_writer() {
    require!(Perf, Root, Tracefs, Cc);
    let kept = kill_files(&each_writer_with(&["", "-z"]), 30);
    assert!(kept.iter().any(|&samples| samples > 0));
}

#[test]
#[ignore = "a soak of some minutes"]
fn a_thousand_killed_files_open() {
    require!(Perf, Root, Tracefs, Cc);
    let kept = kill_files(
        &each_writer_with(&[
            "",
            "-z",
            "--threads --single-file",
            "--fsync",
            "--unwind",
            "--off-cpu",
        ]),
        950,
    );
    let trickles = each_writer_with(&["", "-z"]);
    let cases: Vec<_> = trickles.iter().cycle().zip(0..50).collect();
    let ages = in_parallel(10, &cases, |(flags, seed)| {
        age_of_oldest_missing_call(flags, *seed)
    });
    println!(
        "{} floods: {} with samples, {} samples; {} trickles: the oldest missing call was {:?} old",
        kept.len(),
        kept.iter().filter(|&&samples| samples > 0).count(),
        kept.iter().sum::<usize>(),
        ages.len(),
        ages.iter().max().unwrap(),
    );
    assert!(ages.iter().all(|age| age.as_secs() < 1), "{ages:?}");
}

/// Kills the recorder of a trickle, which never reaches the ring's watermark.
fn age_of_oldest_missing_call(flags: &str, seed: u64) -> Duration {
    let (dir, mut rng) = (Scratch::new(), Rng::with_seed(seed));
    let mut victim = Victim::spawn(numbering(&dir, flags, "trickle").stdout(Stdio::piped()));
    let mut lines = BufReader::new(victim.0.stdout.take().unwrap()).lines();
    let time_of =
        |line: String| Duration::from_nanos(line.split_once(' ').unwrap().1.parse().unwrap());
    let calls = lines.by_ref().take(rng.usize(120..200));
    let times: Vec<_> = calls.map(|line| time_of(line.unwrap())).collect();
    let killed = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap();
    victim.kill();
    let kept = read_by_all(&dir.join("perf.data"));
    let missing = times
        .iter()
        .zip(0..)
        .find(|(_, number)| !kept.contains(number));
    missing.map_or(Duration::ZERO, |(time, _)| killed - *time)
}

#[test]
fn a_killed_trickle_holds_everything_older_than_a_second() {
    require!(Perf, Root, Tracefs, Cc);
    let mut variants = each_writer_with(&["", "-z"]);
    variants.extend(["--threads", "--threads -z", "--mmap-flush=128K"].map(String::from));
    let cases: Vec<_> = variants.iter().zip(0..).collect();
    in_parallel(cases.len(), &cases, |(flags, seed)| {
        let age = age_of_oldest_missing_call(flags, *seed);
        assert!(age.as_secs() < 1, "{flags}: {age:?}");
    });
}

/// Returns whether stock perf opened it as it was. Otherwise `--check` must object, and `--repair` mend it.
fn kill_a_directory(flags: &str, seed: u64) -> bool {
    let (dir, mut rng) = (Scratch::new(), Rng::with_seed(seed));
    let bytes = if flags.contains("-z") {
        20 << 10
    } else {
        4 << 20
    };
    let flags = format!("--threads --checkpoint=40ms {flags}");
    kill_flood(&dir, &flags, bytes, Duration::from_millis(60), &mut rng);
    let whole = tool(&dir, "--check perf.data").status.success();
    if !whole {
        succeeded(&tool(&dir, "--repair perf.data -o mended.data"));
    }
    let kept = read_by_all(&dir.join(if whole { "perf.data" } else { "mended.data" }));
    assert!(!kept.is_empty() || flags.contains("-z"));
    whole
}

#[test]
fn a_killed_directory_opens_with_every_writer() {
    require!(Perf, Root, Tracefs, Cc);
    let variants = each_writer_with(&["", "-z"]);
    let cases: Vec<_> = variants.iter().zip(0..).collect();
    let whole = in_parallel(2, &cases, |(flags, seed)| kill_a_directory(flags, *seed));
    assert_eq!(whole, vec![true; cases.len()], "{variants:?}");
}

/// A kill seldom hits a write, so this adds the half record that it would leave.
#[test]
fn half_a_record_is_cut_off_after_a_kill() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    let flags = "--threads --writer=write --checkpoint=10ms";
    let victim = Victim::spawn(numbering(&dir, flags, "trickle").stdout(Stdio::null()));
    let path = dir.join("perf.data");
    wait_for_samples(&path, 1);
    victim.0.signal(libc::SIGSTOP);
    let threads = format!("/proc/{}/task", victim.0.id());
    wait_until("the recorder to stop", || {
        let state =
            |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).unwrap_or_default();
        fs::read_dir(&threads)
            .unwrap()
            .flatten()
            .all(|task| state(task).contains(") T "))
    });
    let stream = fs::File::options().append(true).open(path.join("data.0"));
    stream
        .unwrap()
        .write_all(b"\x09\0\0\0\0\0\x40\0half")
        .unwrap();
    assert!(!tool(&dir, "--check perf.data").status.success());
    victim.kill();
    assert_eq!(check(&path)["finished"], false);
    read_by_all(&path);
}

/// Kills a recorder that has to fight its workload for the CPUs. Returns whether it left no damage.
fn kill_an_overloaded_directory(flags: &str, seed: u64) -> bool {
    let (dir, mut rng) = (Scratch::new(), Rng::with_seed(seed));
    let flags = format!("-N --threads -F 10000 --call-graph dwarf,16384 {flags}");
    let victim = Victim::spawn(&mut recorder_of(&dir, &flags, "deep 2 60"));
    wait_until("the recording", || dir.join("perf.data").exists());
    sleep(Duration::from_millis(rng.u64(400..800)));
    victim.kill();
    tool(&dir, "--check perf.data").status.success()
}

#[test]
#[ignore = "a soak of some minutes"]
fn killed_directories_nearly_always_open() {
    require!(Perf, Root, Tracefs, Cc);
    let seeds: Vec<_> = (0..100).collect();
    let shares = |flags: &str| {
        let counts = [kill_a_directory, kill_an_overloaded_directory].map(|kill| {
            let whole = in_parallel(2, &seeds, |seed| kill(flags, *seed));
            whole.iter().filter(|&&whole| whole).count()
        });
        println!("{flags:16} {counts:?} of 100 open without repair, [light, overloaded]");
        counts
    };
    let by_default = [shares(""), shares("-z")];
    each_writer_with(&[""])
        .iter()
        .for_each(|flags| assert_eq!(shares(flags), [100; 2]));
    assert!(by_default.as_flattened().iter().all(|&count| count >= 90));
}

#[test]
fn a_kill_among_rotations_spares_the_finished_files() {
    require!(Perf, Root, Tracefs, Cc);
    let variants = each_writer_with(&[""]);
    let cases: Vec<_> = variants.iter().zip(0..).collect();
    in_parallel(2, &cases, |(flags, seed)| {
        let dir = Scratch::new();
        // Files this small keep the recorder rotating for much of its time.
        let flags = format!("{flags} {BULKY} --switch-output=100K --checkpoint=10ms");
        let victim = Victim::spawn(&mut numbering(&dir, &flags, FLOOD));
        wait_until("a rotation", || !rotated_files(&dir).is_empty());
        let first = rotated_files(&dir).remove(0);
        let before = fs::read(&first).unwrap();
        sleep(Duration::from_micros(Rng::with_seed(*seed).u64(..30_000)));
        victim.kill();

        assert!(fs::read(&first).unwrap() == before);
        let mut files = rotated_files(&dir);
        files
            .iter()
            .for_each(|file| assert_eq!(check(file)["finished"], true));
        files.extend(Some(dir.join("perf.data")).filter(|open| open.exists()));
        let last: Vec<_> = files
            .iter()
            .rev()
            .take(2)
            .flat_map(|file| read_by_all(file))
            .collect();
        let distinct: std::collections::BTreeSet<_> = last.iter().collect();
        assert_eq!(distinct.len(), last.len());
    });
}

#[test]
fn a_kill_during_the_start_spares_the_old_recording() {
    require!(Root, Tracefs, Cc);
    let mut rng = Rng::with_seed(1);
    for _ in 0..10 {
        let dir = Scratch::new();
        fs::write(dir.join("perf.data"), "old").unwrap();
        let victim = Victim::spawn(&mut numbering(&dir, "", FLOOD));
        sleep(Duration::from_micros(rng.u64(..60_000)));
        victim.kill();
        let is_old = |name| fs::read(dir.join(name)).is_ok_and(|bytes| bytes == b"old");
        assert!(is_old("perf.data") || is_old("perf.data.old"));
        if !is_old("perf.data") && dir.join("perf.data").exists() {
            check(dir.join("perf.data"));
        }
    }
}
