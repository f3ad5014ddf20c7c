use perf_evsel::{Arch, BranchFilter, CallGraph, Clock, CpuList, Rate};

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

#[test]
fn registers() {
    let bits = |arch: Arch, list| arch.registers(list).unwrap().bits();
    assert_eq!(bits(Arch::X86_64, ""), 0xff0fff);
    assert_eq!(bits(Arch::X86_64, "AX, %rsp,r8,xmm1"), 0xc_0001_0081);
    assert_eq!(bits(Arch::Aarch64, ""), 0x1_ffff_ffff);
    assert_eq!(bits(Arch::Aarch64, "fp,x30,pc"), 0x1_6000_0000);
    assert_usage(Arch::X86_64.registers("ax,,bx"), "unknown register ''");
}

#[test]
fn cpu_lists() {
    let list: CpuList = " 4-5, 0,1 ,2-4,9,\n".parse().unwrap();
    assert_eq!(list.as_slice(), [0, 1, 2, 3, 4, 5, 9]);
    assert_eq!(list.to_string(), "0-5,9");
    for text in ["", "3-1", "a", "0-99999999", "0 1"] {
        assert_usage(text.parse::<CpuList>(), "not a CPU list");
    }
}
