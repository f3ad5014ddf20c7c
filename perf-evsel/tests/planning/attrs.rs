//! The expected values are those that perf 6.12 records.

use perf_data::{Attr, AttrFlags as Flag, ReadFormat, SampleType as Field};
use perf_evsel::{BranchFilter, CallGraph, Rate, Request, Sampling};

use crate::machine::{Machine, assert_usage};

const BASE: Field = Field::IP.union(Field::TID).union(Field::TIME);

fn attrs(events: &str, change: impl FnOnce(&mut Sampling)) -> Vec<Attr> {
    let plan = Machine::bare().plan(events, |request| change(&mut request.sampling));
    plan.unwrap()
        .events()
        .iter()
        .map(|event| event.attr)
        .collect()
}

fn flags(attr: &Attr) -> Flag {
    Flag::all()
        .iter_names()
        .map(|(_, flag)| flag)
        .filter(|&flag| attr.has(flag))
        .collect()
}

#[test]
fn the_first_event_shows_the_side_band() {
    let [first, second] = attrs("cs,faults", |_| ())[..] else {
        panic!()
    };
    let common = Flag::DISABLED
        | Flag::INHERIT
        | Flag::FREQ
        | Flag::ENABLE_ON_EXEC
        | Flag::SAMPLE_ID_ALL
        | Flag::EXCLUDE_GUEST;
    let tracking = Flag::MMAP
        | Flag::MMAP2
        | Flag::COMM
        | Flag::COMM_EXEC
        | Flag::TASK
        | Flag::KSYMBOL
        | Flag::BPF_EVENT;
    assert_eq!((flags(&first), flags(&second)), (common | tracking, common));
    assert_eq!(
        (first.sample_type(), first.sample_period),
        (BASE | Field::PERIOD | Field::ID, 4000)
    );
    assert_eq!(first.read_format(), ReadFormat::ID | ReadFormat::LOST);
}

#[test]
fn a_delay_lists_the_dummy() {
    let [event, dummy] = attrs("cs", |options| options.start_disabled = true)[..] else {
        panic!()
    };
    assert!(!event.has(Flag::ENABLE_ON_EXEC) && !event.has(Flag::MMAP));
    assert!(dummy.has(Flag::ENABLE_ON_EXEC | Flag::MMAP | Flag::EXCLUDE_KERNEL));
    assert_eq!(dummy.sample_type(), BASE | Field::IDENTIFIER);
}

#[test]
fn modifiers_set_flags() {
    let (user, kernel, hv, guest) = (
        Flag::EXCLUDE_USER,
        Flag::EXCLUDE_KERNEL,
        Flag::EXCLUDE_HV,
        Flag::EXCLUDE_GUEST,
    );
    let others = Flag::EXCLUDE_HOST | Flag::EXCLUDE_IDLE | Flag::PINNED | Flag::EXCLUSIVE;
    for (text, expected, precision) in [
        ("cs:u", kernel | hv | guest, 0),
        ("cs:k", user | hv, 0),
        ("cs:h", user | kernel, 0),
        ("cs:uG", kernel | hv | Flag::EXCLUDE_HOST, 0),
        ("cs:H", guest, 0),
        ("cs:pp", guest, 2),
        ("cs:P", Flag::empty(), 3),
        ("cs:IDe", others - Flag::EXCLUDE_HOST, 0),
        ("{cs:k,faults}:u", hv | guest, 0),
    ] {
        let attr = attrs(text, |_| ())[0];
        let found = flags(&attr) & (user | kernel | hv | guest | others);
        assert_eq!((found, attr.precise_ip()), (expected, precision), "{text}");
    }
}

#[test]
fn options_add_fields() {
    type Change = fn(&mut Sampling);
    let cases: [(Change, Field); 11] = [
        (
            |options| options.fields.data_addresses = true,
            Field::ADDR | Field::DATA_SRC,
        ),
        (
            |options| options.fields.physical_addresses = true,
            Field::PHYS_ADDR,
        ),
        (
            |options| options.fields.data_page_size = true,
            Field::DATA_PAGE_SIZE,
        ),
        (
            |options| options.fields.code_page_size = true,
            Field::CODE_PAGE_SIZE,
        ),
        (|options| options.fields.weight = true, Field::WEIGHT_STRUCT),
        (|options| options.fields.raw = true, Field::RAW | Field::CPU),
        (|options| options.fields.cpu = true, Field::CPU),
        (
            |options| options.sample_identifier = true,
            Field::IDENTIFIER,
        ),
        (|options| options.records.all_cgroups = true, Field::CGROUP),
        (
            |options| options.fields.branches = Some(BranchFilter::ANY),
            Field::BRANCH_STACK,
        ),
        (
            |options| options.call_graph = Some(CallGraph::Lbr),
            Field::CALLCHAIN | Field::BRANCH_STACK,
        ),
    ];
    for (change, added) in cases {
        assert_eq!(
            attrs("cs", change)[0].sample_type(),
            BASE | Field::PERIOD | added
        );
    }
}

#[test]
fn terms_go_before_options() {
    let events = "cs,cs/period=5,time=0/,cs/freq=7,call-graph=no/,cs/stack-size=64,no-overwrite/,sched:sched_switch";
    let attrs = attrs(events, |options| {
        (options.rate, options.call_graph, options.rings.overwrite) =
            (Some(Rate::Period(9)), Some(CallGraph::DWARF), true);
    });
    let each = |of: fn(&Attr) -> u64| attrs.iter().map(of).collect::<Vec<_>>();
    assert_eq!(each(|attr| attr.sample_period), [9, 5, 7, 9, 9]);
    assert_eq!(
        each(|attr| attr.sample_stack_user.into()),
        [8192, 8192, 0, 64, 8192]
    );
    assert_eq!(
        each(|attr| attr.has(Flag::WRITE_BACKWARD).into()),
        [1, 1, 1, 0, 1]
    );
    assert_eq!(
        each(|attr| attr.sample_type().contains(Field::PERIOD).into()),
        [0, 0, 1, 0, 1]
    );
    assert_eq!(
        each(|attr| attr.sample_type().contains(Field::TIME).into()),
        [1, 0, 1, 1, 1]
    );
    assert!(attrs[0].has(Flag::MMAP_DATA | Flag::EXCLUDE_CALLCHAIN_USER));
}

#[test]
fn only_the_leader_samples_with_s() {
    let [leader, member] = attrs("{cs,faults}:SD", |_| ())[..] else {
        panic!()
    };
    assert_eq!(
        leader.sample_type(),
        BASE | Field::READ | Field::ID | Field::PERIOD
    );
    assert_eq!(
        leader.read_format(),
        ReadFormat::ID | ReadFormat::GROUP | ReadFormat::LOST
    );
    assert!(leader.has(Flag::PINNED | Flag::INHERIT));
    assert_eq!(
        (member.sample_type(), member.sample_period),
        (leader.sample_type(), 0)
    );
    assert_eq!(
        flags(&member),
        Flag::SAMPLE_ID_ALL | Flag::EXCLUDE_GUEST | Flag::INHERIT
    );
}

#[test]
fn the_counts_of_a_whole_cpu_are_not_marked_as_those_of_each_thread() {
    for text in ["faults:S", "{cs,faults}:S"] {
        let plan = Machine::bare().plan(text, |request| request.target.all_cpus = true);
        let events = plan.unwrap().events();
        assert!(
            events.iter().all(|it| !it.attr.has(Flag::INHERIT)),
            "{text}"
        );
    }
}

#[test]
fn a_frequency_stays_within_the_kernels_limit() {
    let machine = Machine::bare();
    let too_fast = |request: &mut Request| request.sampling.rate = Some(Rate::Frequency(60000));
    let plan = machine.plan("cs,faults", too_fast).unwrap();
    assert_eq!(
        (plan.events()[1].attr.sample_period, plan.notes().len()),
        (50000, 1)
    );
    let strictly = |request: &mut Request| {
        too_fast(request);
        request.sampling.strict_freq = true;
    };
    assert_usage(machine.plan("cs", strictly), "limit of 50000 Hz");
    assert_eq!(
        attrs("cs", |options| options.rate = Some(Rate::MaxFrequency))[0].sample_period,
        50000
    );
}

#[test]
fn a_ring_too_small_for_a_sample_is_noted() {
    let plan = Machine::bare().plan("cs/call-graph=dwarf,stack-size=65528/", |request| {
        request.sampling.rings.bytes = Some(1)
    });
    if rustix::param::page_size() < 65536 {
        assert!(plan.unwrap().notes()[0].contains("cannot hold one sample"));
    }
}

#[test]
fn stack_copies_grow_only_where_the_rings_can() {
    let copy_len = |machine: &Machine, events, change: fn(&mut Request)| {
        let plan = machine.plan(events, |request| {
            let sampling = &mut request.sampling;
            sampling.call_graph = Some(CallGraph::Dwarf { stack_bytes: 32768 });
            (sampling.stacks.unwind, sampling.stacks.grows_copies) = (true, true);
            change(request);
        });
        plan.unwrap().events()[0].attr.sample_stack_user
    };
    let free = Machine::bare();
    let locking_8_mib = Machine::bare()
        .with(
            "proc/sys/kernel",
            &[("perf_event_paranoid", "2"), ("perf_event_mlock_kb", "516")],
        )
        .with("proc/self", &[("limits", "Max locked memory 8388608")]);
    let grown = [
        copy_len(&free, "cpu-clock", |_| ()),
        copy_len(&free, "cpu-clock", |it| {
            it.sampling.rings.bytes = Some(8 << 20)
        }),
        copy_len(&locking_8_mib, "cpu-clock/freq=997/", |_| ()),
    ];
    assert_eq!(grown, [65528; 3]);
    let kept = [
        copy_len(&locking_8_mib, "cpu-clock", |_| ()),
        copy_len(&free, "cpu-clock/freq=20000/", |_| ()),
        copy_len(&free, "cpu-clock/stack-size=32768/", |_| ()),
        copy_len(&free, "sched:sched_switch", |_| ()),
        copy_len(&free, "cpu-clock", |it| {
            it.sampling.rings.bytes = Some(4 << 20)
        }),
        copy_len(&free, "cpu-clock", |it| {
            it.sampling.rings.budget = Some(16 << 20)
        }),
        copy_len(&free, "cpu-clock", |it| it.sampling.rings.overwrite = true),
        copy_len(&free, "cpu-clock", |it| it.target.per_thread = true),
    ];
    assert_eq!(kept, [32768; 8]);
}
