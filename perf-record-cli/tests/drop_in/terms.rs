//! Every term and modifier of the perf under test works here, or is refused by name.

use crate::common::{recorder, stderr, succeeded};
use crate::support::{allowed_cpus, perf_in, script};
use std::collections::BTreeSet;
use testkit::{Scratch, output, require};

#[test]
fn no_term_that_perf_lists_is_unknown() {
    require!(Perf);
    let dir = Scratch::new();
    let complaint = perf_in(&dir, "record --dry-run -e software/nonsense=1/").stderr;
    let listed = complaint
        .lines()
        .find_map(|line| line.strip_prefix("valid terms: "));
    let terms: Vec<_> = listed.expect(&complaint).split(',').collect();
    assert!(terms.len() > 15, "{complaint}");
    for term in terms {
        let value = match term {
            "call-graph" => "fp",
            "branch_type" => "any",
            "cpu" => &allowed_cpus()[0].to_string(),
            _ => "1",
        };
        let flags = format!("--dry-run -e software/config=1,{term}={value}/ true");
        let outcome = output(&mut recorder(&dir, &flags));
        let said = stderr(&outcome);
        let is_refused_by_name = said.contains(term) && !said.contains("unknown");
        assert!(outcome.status.success() || is_refused_by_name, "{said}");
    }
}

#[test]
fn every_modifier_that_perf_takes_is_taken() {
    require!(Perf);
    let dir = Scratch::new();
    let mut taken = 0;
    for letter in ('a'..='z').chain('A'..='Z') {
        let flags = format!("--dry-run -e task-clock:{letter} true");
        if perf_in(&dir, &format!("record {flags}")).status.success() {
            let outcome = output(&mut recorder(&dir, &flags));
            assert!(outcome.status.success(), "{}", stderr(&outcome));
            taken += 1;
        }
    }
    assert!(taken >= 12, "{taken}");
}

#[test]
fn the_term_cpu_confines_only_its_own_event() {
    require!(Perf, PerfEvents);
    let [first, second, ..] = allowed_cpus()[..] else {
        return testkit::skip("two CPUs");
    };
    let dir = Scratch::new();
    let events =
        format!("faults/cpu={second},name=one/u,faults/cpu={first},cpu={second},name=both/u");
    let mut command = recorder(&dir, &format!("-c 1 --sample-cpu -e {events} sh -c"));
    command.arg(format!("taskset -c {first} true; taskset -c {second} true"));
    succeeded(&output(&mut command));
    let samples = script(&dir, "-F cpu,event");
    let cpus_of = |event: &str| -> BTreeSet<usize> {
        let lines = samples.lines().filter(|line| line.contains(event));
        lines
            .map(|line| line.split(['[', ']']).nth(1).unwrap().parse().unwrap())
            .collect()
    };
    assert_eq!(cpus_of("one"), [second].into());
    assert_eq!(cpus_of("both"), [first, second].into());
}
