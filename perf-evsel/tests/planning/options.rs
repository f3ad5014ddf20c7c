use perf_evsel::{BranchFilter, CallGraph, Clock, Rate};

use crate::machine::assert_usage;

#[test]
fn call_graphs() {
    let parse = str::parse::<CallGraph>;
    assert_eq!(parse(" DWARF ").unwrap(), CallGraph::DWARF);
    assert_eq!(
        parse("dwarf, 4091").unwrap(),
        CallGraph::Dwarf { stack_bytes: 4096 }
    );
    assert_eq!(
        parse("dwarf,16K").unwrap(),
        CallGraph::Dwarf { stack_bytes: 16384 }
    );
    assert_eq!(
        parse("fp,32").unwrap(),
        CallGraph::FramePointer {
            max_frames: Some(32)
        }
    );
    assert_usage(parse("dwraf"), "did you mean 'dwarf'?");
    assert_usage(parse("dwarf,65529"), "8 to 65528");
    assert_usage(parse("lbr,1"), "takes no size");
}

#[test]
fn rates() {
    for (text, hertz) in [("99", 99), (" 99 Hz", 99), ("10k", 10000)] {
        assert_eq!(text.parse::<Rate>().unwrap(), Rate::Frequency(hertz));
    }
    assert_eq!("MAX".parse::<Rate>().unwrap(), Rate::MaxFrequency);
    assert_eq!(Rate::parse_period("0x10").unwrap(), Rate::Period(16));
    assert_usage("0".parse::<Rate>(), "not a frequency");
    assert_usage(Rate::parse_period("-1"), "not a period");
}

#[test]
fn clocks() {
    for (text, id) in [
        ("1", 1),
        ("mono", 1),
        ("CLOCK_MONOTONIC_RAW", 4),
        ("Boottime", 7),
        ("tai", 11),
    ] {
        assert_eq!(text.parse::<Clock>().unwrap().id(), id);
    }
    assert_usage("2".parse::<Clock>(), "choose from monotonic");
}

#[test]
fn branch_filters() {
    assert_eq!("any_ret, U,k".parse::<BranchFilter>().unwrap().bits(), 0x23);
    assert_eq!("u".parse::<BranchFilter>().unwrap().bits(), 0x9);
    assert_usage(
        "any_cal".parse::<BranchFilter>(),
        "did you mean 'any_call'?",
    );
}
