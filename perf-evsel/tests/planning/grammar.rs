use perf_evsel::ErrorKind;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::machine::{Machine, assert_usage};

#[test]
fn names_resolve() {
    Machine::bare().assert_resolves(&[
        ("cycles,cs", "cycles 0 0; cs 1 3"),
        (
            " CPU_Clock : u ,\tBranches\r\n",
            "cpu-clock:u 1 0; branches 0 4",
        ),
        ("branch-misses", "branch-misses 0 5"),
        ("branch-load-misses", "branch-load-misses 3 10005"),
        ("branches-load", "branches-load 3 5"),
        ("l1-dcache-load-misses", "L1-dcache-load-misses 3 10000"),
        (
            "LLC-stores,dTLB-miss-prefetch",
            "LLC-stores 3 102; dTLB-miss-prefetch 3 10203",
        ),
        (
            "r1a8:k,r0x20000038F",
            "r1a8:k 4 1a8; r0x20000038F 4 20000038f",
        ),
        ("cs/period=5,name='a:b,c/d'/u", "a:b,c/d 1 3"),
        ("cs/period=5/:u,faults//", "cs/period=5/u 1 3; faults// 1 2"),
        (
            "pair{ cs , faults:k }:u,dummy",
            "cs 1 3; faults:k 1 2; dummy 1 9",
        ),
        ("sched:sched_switch:k", "sched:sched_switch 2 a"),
        ("Sched:SCHED_SWITCH/period=2/", "sched:sched_switch 2 a"),
        (
            "s**:*wak[d-i]*",
            "sched:sched_wakeup 2 b; sched:sched_waking 2 c",
        ),
        (
            "probe_app:u,xhci-hcd:*",
            "probe_app:u 2 d; xhci-hcd:xhci_urb 2 e",
        ),
    ]);
}

#[test]
fn breakpoints_take_every_form() {
    let machine = Machine::bare();
    for (text, access, length, period) in [
        ("mem:0x1000", 3, 4, 1),
        ("mem:4096:u", 3, 4, 1),
        ("mem:0x1000/8:w", 2, 8, 1),
        ("MEM:0x1000/2:RW:k", 3, 2, 1),
        ("mem:0x1000/period=5/", 3, 4, 5),
        ("mem:0x1000/1:r/period=5/u", 1, 1, 5),
    ] {
        let attr = machine.events(text)[0].attr;
        assert_eq!((attr.kind, attr.config1), (5, 0x1000), "{text}");
        assert_eq!(
            (attr.bp_type, attr.config2, attr.sample_period),
            (access, length, period),
            "{text}"
        );
    }
}

#[test]
fn mistakes_get_a_cause_and_a_cure() {
    Machine::bare().assert_rejects(&[
        ("cycels", "did you mean 'cycles'?"),
        ("cpu-clok:u", "did you mean 'cpu-clock'?"),
        ("sched:sched_swich", "did you mean 'sched:sched_switch'?"),
        ("sched_switch", "did you mean 'sched:sched_switch'?"),
        ("sched:nothing*", "--list-events"),
        ("L1-icache-stores", "unknown event"),
        ("cycles:U", "unknown modifier 'U'"),
        ("cycles:pppp", "the most is 'ppp'"),
        ("cs/perod=1/", "did you mean 'period'?"),
        ("cs/period=0/", "not a period"),
        ("cs/period/", "needs '=' and a value"),
        ("cs/time=2/", "takes 0 or 1"),
        ("cs/period=1", "closing '/'"),
        ("cs/name='x/", "or quote is missing"),
        ("", "name is missing"),
        ("cs,,faults", "stray comma"),
        ("{cs,faults", "lacks its '}'"),
        ("{cs,{faults}}", "groups do not nest"),
        ("cs}", "expected a comma"),
        ("a:b:c:d", "too many colons"),
        ("mem:main", "address"),
        ("mem:0x10:wx", "r, w, rw or x"),
    ]);
}

#[test]
fn features_that_are_left_out_are_refused_by_name() {
    let machine = Machine::server();
    machine.assert_rejects(&[
        ("intel_pt//u", "AUX tracing"),
        ("intel_*//", "AUX tracing"),
        ("cs_etm/@sink/", "AUX tracing"),
        ("cycles/aux-output/", "AUX tracing"),
        ("/tmp/hello.bpf.c", "BPF scriptlet"),
        ("duration_time", "perf stat"),
        ("inst_retired.any:p", "cpu/event=0xa8,umask=0x1/"),
        ("cpu/inst_retired.any/", "cpu/event=0xa8,umask=0x1/"),
    ]);
    assert_usage(
        machine.plan("cycles", |request| _ = request.filter("ip > 1")),
        "BPF sample filter",
    );
}

#[test]
fn only_what_perf_would_record_counts_as_unsupported() {
    let machine = Machine::server();
    let is_refused = |text| machine.plan(text, |_| ()).unwrap_err().kind() == ErrorKind::Refused;
    for text in [
        "intel_pt//u",
        "intel_pt:u",
        "{cycles,arm_spe_0/ts_enable=1/}",
        "cycles/aux-action=pause/",
        "sched:sched_switch/aux-sample-size=8/",
        "./hello.o",
        "cs,duration_time",
    ] {
        assert!(is_refused(text), "{text}");
    }
    for text in ["cycels", "cs/perod=1/", "sched:nothing", "cpu/broken=1/"] {
        assert!(!is_refused(text), "{text}");
    }
    let filtered = machine.plan("cycles", |request| _ = request.filter("ip > 1"));
    assert!(filtered.unwrap_err().kind() == ErrorKind::Refused);
}

#[test]
fn lists_have_limits() {
    let machine = Machine::bare();
    let list = |count| vec!["r1"; count].join(",");
    assert_eq!(machine.events(&list(16384)).len(), 16384);
    machine.assert_rejects(&[
        (&list(16385), "more than 16384 events"),
        (&"{".repeat(100_000), "groups do not nest"),
        (&"x".repeat(200_000), "longer than 128 KiB"),
    ]);
}

#[test]
fn any_text_gives_events_or_a_short_error() {
    let pieces = "cs cycles cpu imc mem sched sched_switch reads by-core slots event umask period name \
                  config r1 L1d u S p W 0x10 1 18446744073709551615 , , / / : : { } = ' * [ ? - . é \0";
    let mut pieces: Vec<_> = pieces.split(' ').collect();
    pieces.extend([" ", "\n"]);
    let texts = prop::collection::vec(prop::sample::select(pieces), 0..9);
    let machines = [Machine::server(), Machine::hybrid()];
    let config = Config {
        cases: 3000,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&(texts, 0..2usize), |(text, machine)| {
        match machines[machine].plan(&text.concat(), |_| ()) {
            Ok(plan) => prop_assert!(!plan.events().is_empty()),
            Err(error) => prop_assert!(error.to_string().lines().count() <= 2, "{error}"),
        }
        Ok(())
    });
    outcome.unwrap();
}
