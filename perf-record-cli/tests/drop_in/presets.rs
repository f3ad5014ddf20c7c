//! The shim records for `perf sched`, `lock`, `kmem` and `timechart`, and they read the result.

use crate::common::{check, succeeded};
use crate::support::{assert_has, perf_in, sampled_events, shim};
use std::sync::{Mutex, MutexGuard, PoisonError};
use testkit::{Scratch, output, require};

/// The presets record the whole machine, so one test's flood of events can overflow another's rings.
fn whole_machine() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn the_events_are_those_that_perf_records() {
    require!(Perf, Root, Tracefs);
    for line in [
        "sched record",
        "--no-pager sched -f rec -g",
        "lock record",
        "kmem record",
        "kmem --page record",
        "kmem --page --slab record",
        "timechart record",
        "timechart record -g -P",
        "timechart -T record -- -c 2",
        "timechart record -I",
    ] {
        let (our_dir, stock_dir) = (Scratch::new(), Scratch::new());
        // With no -o, a captured standard output would get the recording.
        let separator = if line.contains("timechart") && !line.contains("-- ") {
            "--"
        } else {
            ""
        };
        let line = format!("{line} {separator} -o perf.data -B --no-bpf-event --synth=no true");
        succeeded(&output(&mut shim(&our_dir, &line)));
        let stock = perf_in(&stock_dir, &line);
        assert!(stock.status.success(), "{line}: {}", stock.stderr);
        assert_eq!(
            sampled_events(&our_dir),
            sampled_events(&stock_dir),
            "{line}"
        );
    }
}

fn recorded(line: &str, workload: &str) -> Scratch {
    let dir = Scratch::new();
    let mut shim = shim(&dir, &format!("{line} -o perf.data -N --"));
    succeeded(&output(shim.args(testkit::workload_argv(workload))));
    assert_eq!(check(dir.join("perf.data"))["lost"], 0);
    dir
}

#[test]
fn perf_sched_sees_every_sleep() {
    require!(Perf, Root, Tracefs, Cc);
    let _turn = whole_machine();
    let dir = Scratch::new();
    std::fs::copy("/bin/sleep", dir.join("napper")).unwrap();
    std::fs::write(
        dir.join("run"),
        "for i in 1 2 3 4 5 6 7; do ./napper 0.05; done",
    )
    .unwrap();
    succeeded(&output(&mut shim(
        &dir,
        "sched record -o perf.data -N sh run",
    )));
    assert_has(&perf_in(&dir, "sched latency").clean(), "napper:(7)");
    let history = perf_in(&dir, "sched timehist --state").stdout;
    let sleeps = history
        .lines()
        .filter(|it| it.contains("napper[") && it.trim_end().ends_with(" S"));
    assert_eq!(sleeps.count(), 7, "{history}");
}

#[test]
fn perf_kmem_counts_every_allocation() {
    require!(Perf, Root, Tracefs, Cc);
    let _turn = whole_machine();
    let dir = recorded("kmem record", "getppid 1 1");
    assert_has(
        &perf_in(&dir, "kmem stat --caller").stdout,
        "Total bytes requested",
    );
    let dir = recorded("kmem --page record", "getppid 1 1");
    let allocations =
        crate::support::lines_with(&crate::support::script(&dir, "-F event"), "mm_page_alloc");
    let summary = perf_in(&dir, "kmem --page stat").stdout.replace(' ', "");
    assert!(allocations > 0);
    assert_has(&summary, &format!("Totalallocationrequests:{allocations}["));
}

#[test]
fn perf_lock_and_timechart_read_theirs() {
    require!(Perf, Root, Tracefs, Cc);
    let _turn = whole_machine();
    let dir = Scratch::new();
    // A terminal's reader sleeps with a mutex held, so the second one must wait for that.
    let script = r#"cp /bin/cat contender; exec 3</dev/ptmx
        ./contender <&3 & first=$!; ./contender <&3 & second=$!
        for pid in $first $second; do until grep -q 'contender) S' /proc/$pid/stat; do sleep 0.01; done; done
        kill $first $second; wait"#;
    succeeded(&output(
        shim(&dir, "lock record -o perf.data -N sh -c").arg(script),
    ));
    let report = perf_in(&dir, "lock report -t -F contended");
    assert_has(&(report.stdout + &report.stderr), "contender");

    let dir = recorded("timechart record --", "split 20");
    assert!(perf_in(&dir, "timechart -o chart.svg").status.success());
    assert_has(
        &std::fs::read_to_string(dir.join("chart.svg")).unwrap(),
        "workload",
    );
}

#[test]
fn perfconfig_chooses_the_allocator_and_perfs_option_the_cache() {
    require!(Perf, Root, Tracefs);
    let dir = Scratch::new();
    std::fs::write(
        dir.join(".perfconfig"),
        "[kmem]\ndefault = page\n[buildid]\ndir = team",
    )
    .unwrap();
    succeeded(&output(&mut shim(
        &dir,
        "--buildid-dir mine kmem record -o perf.data true",
    )));
    assert_has(&sampled_events(&dir)[0], "kmem:mm_page_alloc");
    assert!(dir.join("mine").is_dir() && !dir.join("team").exists());
}
