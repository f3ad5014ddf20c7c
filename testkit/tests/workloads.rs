//! Stock perf confirms each workload's known answer.

use std::path::PathBuf;
use std::process::Command;

use testkit::*;

fn recorder(dir: &Scratch, flags: &str, words: &str) -> Command {
    let mut command = perf();
    command
        .current_dir(dir)
        .args(["record", "-q", "-N", "--no-bpf-event", "-o", "perf.data"]);
    command.args(DRAIN_AT_EXIT);
    command.args(flags.split(' ')).args(workload_argv(words));
    command
}

fn record(dir: &Scratch, flags: &str, words: &str) -> PathBuf {
    Printed::from(output(&mut recorder(dir, flags, words))).clean();
    dir.join("perf.data")
}

#[test]
fn numbered_workloads_make_each_call_once() {
    require!(Perf, Tracefs);
    for (words, calls, comm) in [
        ("numbered 3 100", 300, "workload"),
        ("numbered 2 50 100 every 10", 100, "workload"),
        ("grandchild numbered 2 10", 20, "grandchild"),
        ("churn 5 4", 20, "churner"),
        ("threads 20", 20, "workload"),
        ("processes 20", 20, "workload"),
        ("trickle 3", 3, "workload"),
    ] {
        let text = script(
            record(&Scratch::new(), &format!("-e {NUMBERED_EVENT}"), words),
            &[],
        );
        assert_exactly(&numbers(&text), 0..calls);
        assert!(
            text.lines().all(|line| line.trim().starts_with(comm)),
            "{text}"
        );
    }
}

#[test]
fn a_pipe_stream_shows_getppid_under_its_callers() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let piped = output(&mut recorder(
        &dir,
        &format!("-g -o - -e {GETPPID_EVENT}"),
        "getppid 2 50",
    ));
    let text = script_stdin(&piped.stdout, &[]);
    assert_eq!(text.matches(GETPPID_EVENT).count(), 100);
    assert_eq!(text.matches("getppid_thread").count(), 100);
}

#[test]
fn split_is_three_to_one_under_its_call_chain() {
    require!(Perf, Root);
    let text = script(
        record(&Scratch::new(), "-g -e cpu-clock:u", "split"),
        &["-F", "ip,sym"],
    );
    let symbols: Vec<_> = text
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1))
        .collect();
    let share = |leaf| {
        let chain = [leaf, "split_inner", "split_outer", "run", "main"];
        symbols.windows(5).filter(|frames| *frames == chain).count() as f64
    };
    let ratio = share("heavy") / share("light");
    assert!((2.3..4.0).contains(&ratio), "{ratio}");
}

#[test]
fn deep_is_forty_frames_deep() {
    require!(Perf, Root);
    let text = script(
        record(&Scratch::new(), "-g -e cpu-clock:u", "deep-work 2 30"),
        &[],
    );
    let sample = text
        .split("\n\n")
        .find(|sample| sample.contains(" spin+"))
        .unwrap();
    assert_eq!(sample.matches(" descend+").count(), 40);
}

#[test]
fn gated_continues_its_numbers_across_requests() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let mut gated = Gated::spawn(&mut recorder(
        &dir,
        &format!("-e {NUMBERED_EVENT}"),
        "gated",
    ));
    gated.burst(10);
    for request in ["cpu 1", "spin 1", "getppid 1", "churn 2 5"] {
        gated.request(request);
    }
    gated.burst(10);
    assert!(gated.child.wait().success());
    assert_numbered(dir.join("perf.data"), 0..30);
}

#[cfg(feature = "second-reader")]
#[test]
fn the_second_reader_accounts_for_every_call_of_a_stopped_recorder() {
    require!(Perf, Tracefs);
    let dir = Scratch::new();
    let mut gated = Gated::spawn(&mut recorder(
        &dir,
        &format!("-m8 -e {GETPPID_EVENT}"),
        "gated",
    ));
    gated.child.stop();
    gated.request("getppid 5000");
    gated.child.resume();
    assert!(gated.child.wait().success());
    let found = ReadBack::file(dir.join("perf.data"));
    assert!(found.total_lost() > 0);
    // Stock perf's count includes the workload's EXIT record, if that finds the ring still full.
    let accounted = found.samples[GETPPID_EVENT] + found.lost[GETPPID_EVENT];
    assert!((5000..=5001).contains(&accounted), "{accounted}");
    assert_eq!(found.times.len() as u64, found.total_samples());
    assert_eq!(found.build_ids[workload_path()].len(), 40);
}
