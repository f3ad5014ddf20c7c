//! The terms and modifiers that came with perf 7.

use perf_data::{AttrFlags, SampleType};
use perf_evsel::{CallGraph, Rate};

use crate::machine::{Machine, assert_usage};

#[test]
fn generic_events_go_by_number_too() {
    let server = Machine::server();
    server.assert_resolves(&[(
        "cpu/legacy-hardware-config=1,name=a/,cpu/legacy-cache-config=0x10002,name=b/",
        "a 0 1; b 3 10002",
    )]);
    Machine::hybrid().assert_resolves(&[(
        "cpu_atom/legacy-hardware-config=1,name=a/",
        "a 0 a00000001; dummy:u 1 9",
    )]);
    server.assert_rejects(&[
        ("cpu/legacy-hardware-config=10/", "knows no event 0xa"),
        ("cpu/legacy-cache-config=0x20000/", "knows no event"),
        ("cs/legacy-cache-config=0/", "a CPU's own PMU"),
        ("cpu/raw=0x1a8/", "cpu/r1a8/"),
    ]);
}

#[test]
fn the_term_cpu_picks_among_the_kinds_of_core() {
    let machine = Machine::hybrid();
    machine.assert_resolves(&[
        ("cycles/cpu=3,name=a/", "a 0 a00000000; dummy:u 1 9"),
        ("cycles/cpu=cpu_core,name=a/", "a 0 400000000; dummy:u 1 9"),
        (
            "cycles/cpu=0-1,cpu=2,name=a/",
            "a 0 a00000000; a 0 400000000; dummy:u 1 9",
        ),
    ]);
    machine.assert_rejects(&[
        ("cs/cpu=4/", "not online; choose from 0-3"),
        ("cs/cpu=first/", "the name of a PMU"),
        ("cs/cpu/", "needs '=' and a value"),
        ("cpu_core/cycles,cpu=2/", "its own are '0-1'"),
        ("{cs/cpu=0/,faults/cpu=1/}", "the same for all of a group"),
    ]);
    let elsewhere = machine.plan("cs/cpu=0/", |it| it.target.cpus = "1".parse().ok());
    assert_usage(elsewhere, "name one of 1");
    let per_thread = machine.plan("cs/cpu=0/", |it| it.target.per_thread = true);
    assert_usage(per_thread, "--per-thread");
}

#[test]
fn a_ratio_sets_both_periods_and_the_reload_masks() {
    let plain = Machine::server();
    let reloading = Machine::server().with(
        "sys/bus/event_source/devices/cpu",
        &[("format/acr_mask", "config2:0-63")],
    );
    let outcome = |machine: &Machine, text, count: Option<u64>| {
        let plan = machine.plan(text, |it| it.sampling.rate = count.map(Rate::Period));
        let events = plan.unwrap().events();
        let attrs = events.iter().map(|event| event.attr);
        let fixed = attrs.filter(|attr| !attr.has(AttrFlags::FREQ));
        Vec::from_iter(fixed.map(|attr| (attr.sample_period, attr.config2)))
    };
    let backwards = "{instructions,cycles/period=1000,ratio-to-prev=0.5/}";
    assert_eq!(outcome(&plain, backwards, None), [(2000, 0), (1000, 0)]);
    assert_eq!(outcome(&reloading, backwards, None), [(2000, 2), (1000, 3)]);
    let third = "{cs,r1,cpu/event=2,ratio-to-prev=2/}";
    assert_eq!(
        outcome(&reloading, third, Some(7)),
        [(7, 0), (7, 4), (14, 6)]
    );
    plain.assert_rejects(&[
        ("cycles/period=9,ratio-to-prev=2/", "an event before it"),
        ("{cs,cycles/period=9,ratio-to-prev=2/}", "one kind of core"),
        ("{r1,cycles/ratio-to-prev=2/}", "needs -c, or a period"),
        ("{r1,cycles/period=9,ratio-to-prev=10/}", "from 1 to"),
        ("{r1/period=9/,cycles/ratio-to-prev=1e30/}", "from 1 to"),
        ("{r1,cycles/ratio-to-prev=nan/}", "a number above 0"),
    ]);
}

#[test]
fn r_samples_the_weight_and_x_keeps_a_group_as_written() {
    let machine = Machine::hybrid();
    let events = machine.events("cs:R,cs:Xb");
    let has_weight =
        |at: usize| (events[at].attr.sample_type()).contains(SampleType::WEIGHT_STRUCT);
    assert!(has_weight(0) && !has_weight(1));
    let mixed = "{cpu_core/cycles/,cpu_atom/cycles/}";
    assert_eq!(machine.events(mixed).len(), 3);
    machine.assert_rejects(&[(&format!("{mixed}:X"), "modifier 'X'")]);
    assert_eq!(machine.events("mem:0x1000:X")[0].attr.bp_type, 4);
}

#[test]
fn deferring_takes_a_limit_on_either_side() {
    let deferred = |max_frames| CallGraph::Deferred { max_frames };
    assert_eq!("FP, Defer".parse().ok(), Some(deferred(None)));
    for text in ["fp,8,defer", "fp,defer,8"] {
        assert_eq!(text.parse().ok(), Some(deferred(Some(8))));
    }
    for (text, cure) in [
        ("fp,defr", "did you mean 'defer'?"),
        ("dwarf,defer", "write fp,defer"),
        ("fp,8,9", "one number"),
    ] {
        assert_usage(text.parse::<CallGraph>(), cure);
    }
}
