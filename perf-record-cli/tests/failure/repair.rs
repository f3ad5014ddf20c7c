//! `--repair`.

use crate::check::sample_offsets;
use crate::common::{check, succeeded};
use crate::support::*;
use std::fs;
use std::process::Stdio;
use testkit::{Gated, NUMBERED_EVENT, Scratch, require, workload_argv};

/// Repairs `perf.data` into `mended`, and returns the messages.
fn repair(dir: &Scratch) -> String {
    let contents = || {
        let input = dir.join("perf.data");
        let members = || {
            names(&input)
                .iter()
                .map(|name| fs::read(input.join(name)).unwrap())
                .collect()
        };
        fs::read(&input).map_or_else(|_| members(), |file| vec![file])
    };
    let before = contents();
    let messages = succeeded(&tool(dir, "--repair perf.data -o mended"));
    assert!(contents() == before, "the input changed");
    assert_eq!(check(dir.join("mended"))["finished"], true);
    messages
}

fn record_and_kill(dir: &Scratch, flags: &str, calls: u64) {
    let mut recorder = gated(dir, &format!("--checkpoint=10ms {flags}"));
    recorder.burst(calls);
    wait_for_samples(&dir.join("perf.data"), calls);
    recorder.child.signal(libc::SIGKILL);
    recorder.child.wait();
}

#[test]
fn our_killed_recordings_become_finished_files() {
    require!(Perf, Root, Tracefs, Cc);
    for flags in ["--writer=mmap", "-z", "--threads", "--threads -z"] {
        let dir = Scratch::new();
        record_and_kill(&dir, flags, 300);
        assert!(repair(&dir).contains("ends early"));
        assert_calls(&dir.join("mended"), 300);
    }
}

#[test]
fn a_torn_tail_in_a_directory_costs_only_itself() {
    require!(Perf, Root, Tracefs, Cc);
    let torn_sample = [
        &9u32.to_ne_bytes()[..],
        &[0, 0],
        &96u16.to_ne_bytes(),
        &[1; 20],
    ]
    .concat();
    for tail in [torn_sample, vec![0; 5000]] {
        let dir = Scratch::new();
        record_and_kill(&dir, "--threads", 300);
        let member = dir.join("perf.data/data.0");
        let whole = fs::read(&member).unwrap();
        let place = format!("data.0, offset {}", whole.len());
        fs::write(member, [whole, tail].concat()).unwrap();
        assert!(only_line(&tool(&dir, "--check perf.data")).contains(&place));
        assert!(repair(&dir).contains(&place));
        assert_calls(&dir.join("mended"), 300);
    }
}

#[test]
fn a_file_that_was_cut_short_keeps_its_whole_samples() {
    require!(Perf, Root, Tracefs, Cc);
    let dir = Scratch::new();
    record_calls(&dir, "", 300);
    let file = fs::read(dir.join("perf.data")).unwrap();
    fs::write(
        dir.join("perf.data"),
        &file[..sample_offsets(&file)[200] + 20],
    )
    .unwrap();
    assert!(repair(&dir).contains("(200 samples)"));
    assert_eq!(read_by_all(&dir.join("mended")).len(), 200);
}

#[test]
fn what_a_killed_stock_perf_leaves_is_mended() {
    require!(Perf, Root, Tracefs, Cc);
    for flags in ["", "-z", "--threads", "-e page-faults/period=1000000/"] {
        let dir = Scratch::new();
        let mut command = testkit::perf();
        let flags = format!(
            "record -N --no-bpf-event --no-buffering -o perf.data -e {NUMBERED_EVENT} {ONLY_NUMBERED} {flags} --"
        );
        command
            .current_dir(&dir)
            .args(flags.split_whitespace())
            .args(workload_argv("gated"));
        let mut stock = Gated::spawn(command.stderr(Stdio::null()));
        // Stock perf can repeat samples that arrive while it drains.
        stock.child.stop();
        stock.burst(300);
        stock.child.resume();
        wait_for_samples(&dir.join("perf.data"), 300);
        stock.child.signal(libc::SIGKILL);
        stock.child.wait();

        assert!(
            only_line(&tool(&dir, "--check perf.data")).contains("data size field is 0"),
            "{flags}"
        );
        assert!(repair(&dir).contains("build ids"), "{flags}");
        testkit::assert_numbered(dir.join("mended"), 0..300);
        assert_eq!(
            testkit::ReadBack::file(dir.join("mended")).samples[NUMBERED_EVENT],
            300
        );
    }
}

#[test]
fn the_input_is_never_the_output() {
    require!(Root, Tracefs, Cc);
    let dir = Scratch::new();
    record_calls(&dir, "-o in.old", 10);
    fs::write(dir.join("in"), "newer").unwrap();
    let before = fs::read(dir.join("in.old")).unwrap();
    for output in ["-o in.old", "-o ./in.old", "-o in", "-o -", "-q"] {
        only_line(&tool(&dir, &format!("--repair in.old {output}")));
        assert!(fs::read(dir.join("in.old")).unwrap() == before);
    }
    assert!(only_line(&tool(&dir, "--repair in -o out")).contains("offset 0"));
    assert_eq!(names(&dir), ["in", "in.old"]);
}
