//! Waits are where they happened, and the outputs that show time.

use crate::common::{Folded, in_browser, recorder, succeeded, viewed};
use crate::support::*;
use serde_json::Value;
use std::process::Command;
use testkit::{program, require};

#[test]
fn running_and_waiting_fill_each_span() {
    require!(Root, Cc);
    let dir = with_causes();
    // Without a clock, the running time is from the switches too, and so includes what a virtual machine's host has taken.
    for flags in ["-e page-faults", "-e page-faults --wakers"] {
        record(&dir, &format!("{flags} ./causes naps"));
        for start in (50..800).step_by(70) {
            let weight =
                Folded::view(&dir, &format!("--wall --time {start}-{}ms", start + 100)).weight(";");
            assert_near(&format!("{flags}, from {start} ms"), weight, 100_000_000, 5);
        }
    }
}

#[test]
fn a_killed_recording_shows_where_its_program_hung() {
    require!(Root, Cc);
    let dir = with_causes();
    let mut recording = recorder(&dir, "--off-cpu ./causes input")
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let hung = || {
        let output = testkit::output(&mut crate::common::viewer(&dir, "--stalls"));
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .any(|line| line.contains(" s  peer") && line.ends_with("on_input"))
    };
    testkit::wait_until("a checkpoint has a second of the wait", hung);
    recording.kill().and_then(|()| recording.wait()).unwrap();
    assert!(hung());
}

#[test]
fn stalls_are_listed_with_a_start_that_time_takes_and_idle_threads_are_set_apart() {
    require!(Root, Cc);
    let dir = with_causes();
    let output = testkit::output(&mut recorder(
        &dir,
        "--wakers --view --stalls ./causes idle server",
    ));
    succeeded(&output);
    let table = String::from_utf8(output.stdout).unwrap();
    let row = |end: &str| {
        Vec::from_iter(
            table
                .lines()
                .take(12)
                .find(|line| line.ends_with(end))
                .expect(&table)
                .split_whitespace(),
        )
    };
    let (wait, burst) = (row("hiccup [woken by a timer]"), row("rehash"));
    assert_eq!([wait[3], burst[3]], ["timer", "running"]);
    let start: f64 = wait[0].parse().unwrap();
    Folded::view(
        &dir,
        &format!("--waiting --time {}-{}", start + 0.001, start + 0.29),
    )
    .assert_share(100, ";hiccup;", ";main;");
    assert!(
        table.ends_with("Left out: 30 threads that slept through the recording\n"),
        "{table}"
    );
    let table = viewed(&dir, "--waiting");
    let (busy, idle) = table.split_once("Idle threads").expect(&table);
    assert!(
        busy.contains("hiccup")
            && !busy
                .lines()
                .any(|row| row.contains("%  other ") && row.ends_with(" idle"))
            && idle.contains("  idle\n"),
        "{table}"
    );
}

#[test]
fn the_threads_of_a_process_that_starts_late_are_not_taken_for_idle() {
    require!(Root, Cc);
    let dir = with_causes();
    std::fs::write(dir.join("late"), "sleep 0.5; ./causes idle child; :").unwrap();
    record(&dir, "sh late");
    let table = viewed(&dir, "--stalls --by process");
    let has_row =
        |process, end| (table.lines()).any(|row| row.contains(process) && row.ends_with(end));
    assert!(
        has_row("timer    sleep (pid ", "") && has_row("causes (pid ", "idle"),
        "{table}"
    );
}

#[test]
fn the_timeline_has_a_lane_for_each_thread_and_hovers_and_zooms() {
    require!(Root, Cc);
    let Some(_) = program("chromium") else { return };
    let dir = with_causes();
    record(&dir, "--view=lanes.svg --timeline ./causes idle server");
    let page = in_browser(&dir, include_str!("lanes.html"));
    let seen = page
        .split("<pre id=\"seen\">")
        .nth(1)
        .and_then(|rest| rest.split_once("</pre>"))
        .expect(&page)
        .0;
    assert_eq!(
        Vec::from_iter(seen.lines()),
        ["lanes 31", "hover true", "zoom true", "reset true"]
    );
}

#[test]
fn the_firefox_profiler_reads_threads_waits_and_names() {
    require!(Root, Cc);
    let Some((reader, node)) = program("profiler-cli").zip(program("node")) else {
        return;
    };
    let dir = with_causes();
    record(&dir, "--view=out.json.gz ./causes server");
    let text = testkit::output(Command::new("gzip").arg("-dc").arg(dir.join("out.json.gz"))).stdout;
    let thread = &serde_json::from_slice::<Value>(&text).unwrap()["threads"][0];
    assert!(
        thread["frameTable"]["line"]
            .as_array()
            .unwrap()
            .iter()
            .any(Value::is_u64)
    );
    let ask = |words: &str| {
        let mut command = Command::new(&node);
        crate::common::at_home(&mut command, &dir).env("PROFILER_CLI_SESSION_DIR", dir.path());
        String::from_utf8(testkit::output(command.arg(&reader).args(words.split(' '))).stdout)
            .unwrap()
    };
    // It can report a time-out while its daemon is still starting.
    ask("load out.json.gz");
    testkit::wait_until("the profile is loaded", || {
        ask("profile info").contains("causes")
    });
    ask("thread select t-0");
    let functions = ask("thread functions --limit 99");
    ask("stop --all");
    assert!(
        functions.contains("hiccup") && functions.contains("rehash"),
        "{functions}"
    );
}

#[test]
fn a_timers_file_and_a_lock_from_before_the_start_have_their_reasons() {
    require!(Root, Cc);
    let dir = with_causes();
    let assert_reason = |function, reason| {
        let table = viewed(&dir, "--waiting");
        let is_it = |row: &str| row.ends_with(function) && row.contains(reason);
        assert!(table.lines().any(is_it), "{table}");
    };
    record(&dir, "./causes timerfd");
    assert_reason(" on_timer_file", "%  timer ");
    let mut hung = Command::new(dir.join("causes"))
        .arg("deadlock")
        .spawn()
        .unwrap();
    let place = format!("/proc/{}/syscall", hung.id());
    testkit::wait_until("it waits for its lock", || {
        std::fs::read_to_string(&place)
            .is_ok_and(|it| it.starts_with(&format!("{} ", libc::SYS_futex)))
    });
    record(&dir, &format!("-p {} sleep 0.1", hung.id()));
    hung.kill().and_then(|()| hung.wait()).unwrap();
    assert_reason(" on_own_lock", "%  lock ");
}
