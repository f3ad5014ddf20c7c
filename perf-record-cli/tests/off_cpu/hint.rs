//! The line that points to `--off-cpu` when a command mostly waited.

use crate::common::{recorder, succeeded};
use std::time::Instant;
use testkit::{Scratch, require};

/// The seconds that the line says were waited, and those of the whole run.
fn told(dir: &Scratch, flags: &str, script: &str) -> Option<(f64, f64)> {
    let mut command = recorder(dir, flags);
    let messages = succeeded(&testkit::output(command.args(["--", "sh", "-c", script])));
    let (_, rest) = messages.split_once("The command waited for at least ")?;
    let (figures, _) = rest.split_once(" s; --off-cpu records that time too")?;
    let (waited, all) = figures.split_once(" of its ")?;
    Some((waited.parse().unwrap(), all.parse().unwrap()))
}

#[test]
fn a_command_that_sleeps_is_told_of_and_the_advice_works() {
    require!(Perf, Root);
    let (dir, began) = (Scratch::new(), Instant::now());
    let (waited, all) = told(&dir, "", "sleep 2").unwrap();
    assert!(all / 2.0 < waited && waited <= all && all <= began.elapsed().as_secs_f64() + 0.05);
    assert_eq!(told(&dir, "--off-cpu", "sleep 2"), None);
    let samples = crate::support::samples(dir.join("perf.data"));
    assert!(samples.iter().any(|it| it.waits_in("do_nanosleep")));
}

#[test]
fn nothing_is_said_of_a_timer_or_where_off_cpu_would_be_refused() {
    require!(Root);
    let attached = format!("-e dummy -p {}", std::process::id());
    for flags in [
        "-e dummy -a",
        &attached,
        "-q",
        "--overwrite",
        "--no-timestamp",
    ] {
        assert_eq!(told(&Scratch::new(), flags, "sleep 1.5"), None, "{flags}");
    }
}

#[test]
fn the_work_of_orphans_and_of_children_that_are_not_followed_is_no_waiting() {
    require!(PerfEvents);
    // The kernel ends it after one second of CPU time, however long that takes.
    let work = "ulimit -t 1; while :; do :; done";
    let orphan = format!("(({work}) &) | cat; sleep 2");
    let child = format!("({work}); sleep 2");
    for (flags, script) in [("", &orphan), ("-s", &orphan), ("-i", &child)] {
        let (waited, all) = told(&Scratch::new(), flags, script).unwrap();
        assert!(all - waited > 0.5, "{flags}: {waited} of {all}");
    }
}
