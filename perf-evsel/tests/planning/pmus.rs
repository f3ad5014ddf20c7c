use perf_data::AttrFlags;
use perf_evsel::{ErrorKind, EventKind, Plan, Rate, Request, list_events};

use crate::machine::Machine;

#[test]
fn terms_fill_the_bits_that_sysfs_names() {
    let machine = Machine::server();
    machine.assert_resolves(&[
        (
            "cpu/event=0x28f,umask=3/",
            "cpu/event=0x28f,umask=3/ 4 20000038f",
        ),
        ("CPU/ Event = 1 , inv /k", "cpu/Event = 1 , inv/k 4 800001"),
        (
            "cpu/r1a8/,cpu/config=7/",
            "cpu/r1a8/ 4 1a8; cpu/config=7/ 4 7",
        ),
        ("cpu/umask=2,mem-loads/", "cpu/umask=2,mem-loads/ 4 2cd"),
        ("mem-loads:u", "mem-loads:u 4 1cd"),
        ("cpu/by-core,umask=5/", "cpu/by-core,umask=5/ 4 502"),
        ("cpu/instructions/", "cpu/instructions/ 0 1"),
        (
            "imc/reads/",
            "uncore_imc_0/reads/ 20 4; uncore_imc_1/reads/ 21 4",
        ),
        ("*imc_1/event=1/", "uncore_imc_1/event=1/ 21 1"),
        (
            "reads",
            "uncore_imc_0/reads/ 20 4; uncore_imc_1/reads/ 21 4",
        ),
        ("tracepoint/config=10/", "tracepoint/config=10/ 2 a"),
    ]);
    assert_eq!(machine.events("mem-loads/ldlat=30/")[0].attr.config1, 30);
    let wide = machine.events("cpu/wide=0xffffffffffffffff/")[0].attr;
    assert_eq!((wide.config3, wide.size), (u64::MAX, 136));
    machine.assert_rejects(&[
        ("cpu/umask=256/", "the most is 0xff"),
        ("cpu/umsk=1/", "did you mean 'umask'?"),
        ("cpu/mem-load/", "did you mean 'mem-loads'?"),
        ("cpu/by-core/", "cpu/by-core,umask=NUMBER/"),
        ("cpu/slow,mem-loads/", "two events"),
        ("cpu", "is a PMU"),
        ("tracepoint/config=99/", "no tracepoint has the id 99"),
    ]);
    assert_eq!(
        machine.plan("cpu/broken=1/", |_| ()).unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn the_period_of_an_alias_gives_way_to_the_users() {
    let machine = Machine::server();
    assert_eq!(machine.events("slow")[0].attr.sample_period, 777);
    let plan = machine.plan("slow", |request| {
        request.sampling.rate = Some(Rate::Frequency(9))
    });
    assert_eq!(plan.unwrap().events()[0].attr.sample_period, 9);
}

#[test]
fn a_hybrid_cpu_gets_an_event_for_each_kind_of_core() {
    Machine::hybrid().assert_resolves(&[
        (
            "cycles:u",
            "cpu_atom/cycles/u 0 a00000000; cpu_core/cycles/u 0 400000000; dummy:u 1 9",
        ),
        (
            "r1a",
            "cpu_atom/r1a/ 10 1a; cpu_core/r1a/ 4 1a; dummy:u 1 9",
        ),
        (
            "slots/period=3/",
            "cpu_atom/slots,period=3/ 10 9; cpu_core/slots,period=3/ 4 9; dummy:u 1 9",
        ),
        (
            "cpu_atom/LLC-loads/",
            "cpu_atom/LLC-loads/ 3 a00000002; dummy:u 1 9",
        ),
        ("cs", "cs 1 3"),
    ]);
}

#[test]
fn a_hybrid_group_is_split_by_core() {
    let events = Machine::hybrid().events("{cycles,instructions,cs}");
    let marked = |event: &perf_data::Event| {
        format!(
            "{}{}",
            if event.attr.has(AttrFlags::DISABLED) {
                "*"
            } else {
                ""
            },
            event.name
        )
    };
    assert_eq!(
        events.iter().map(marked).collect::<Vec<_>>().join(" "),
        "*cpu_atom/cycles/ cpu_atom/instructions/ cs *cpu_core/cycles/ cpu_core/instructions/ cs *dummy:u"
    );
}

#[test]
fn a_core_outside_the_cpu_list_is_left_out() {
    let machine = Machine::hybrid();
    let mut request = Request::default();
    request.target.cpus = Some("0".parse().unwrap());
    let plan = Plan::new(&request, &machine.host()).unwrap();
    assert_eq!(
        (&*plan.events()[0].name, plan.events().len()),
        ("cpu_core/cycles/P", 2)
    );
    assert!(plan.notes().is_empty());
    let error = Plan::new(request.events("cpu_atom/cycles/"), &machine.host()).unwrap_err();
    assert!(error.to_string().contains("its own are '2-3'"), "{error}");
}

#[test]
fn tracefs_is_found_wherever_it_is_mounted() {
    let machine = Machine::bare().without("sys/kernel/tracing");
    let error = machine.plan("a:point", |_| ()).unwrap_err();
    assert!(error.to_string().contains("mount -t tracefs"), "{error}");
    machine
        .with(
            "proc/self",
            &[("mountinfo", r"1 0 0:1 / /my\040traces rw - tracefs none rw")],
        )
        .with("my traces/events", &[("a/point/id", "7")])
        .assert_resolves(&[("a:point", "a:point 2 7")]);
}

#[test]
fn the_list_takes_a_kind_a_wildcard_or_a_part() {
    let machine = Machine::server();
    let names = |pattern| {
        list_events(&machine.host(), Some(pattern))
            .into_iter()
            .map(|listed| listed.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        names("sched:*wak*"),
        ["sched:sched_wakeup", "sched:sched_waking"]
    );
    assert_eq!(names("IMC"), ["uncore_imc_0/reads/", "uncore_imc_1/reads/"]);
    assert_eq!(names("tracepoint").len(), 5);
    let software = list_events(&machine.host(), Some("sw"));
    assert_eq!(
        (&*software[0].name, software[0].kind),
        ("cpu-clock", EventKind::Software)
    );
    assert_eq!(machine.events(&names("sw").join(",")).len(), software.len());
}

/// The config of each event, with `*` if it samples and `^` if it leads its group.
fn roles(events: &[perf_data::Event]) -> String {
    let mark = |is: bool, mark| if is { mark } else { "" };
    let role = |event: &perf_data::Event| {
        let attr = &event.attr;
        format!(
            "{}{}{:x}",
            mark(attr.has(AttrFlags::DISABLED), "^"),
            mark(attr.sample_period > 0, "*"),
            attr.config
        )
    };
    events.iter().map(role).collect::<Vec<_>>().join(" ")
}

#[test]
fn topdown_metrics_are_led_by_slots_and_read_with_a_third_events_samples() {
    let machine = Machine::recent_intel();
    for text in [
        "{slots,instructions,topdown-retiring}:S",
        "{instructions,topdown-retiring}:S",
        "{instructions,cpu/event=0,umask=0x80/,cpu/slots/}:SP",
    ] {
        let events = machine.events(text);
        assert_eq!(roles(&events), "^400 *1 8000", "{text}");
        let reads_group = |event: &perf_data::Event| {
            event
                .attr
                .read_format()
                .contains(perf_data::ReadFormat::GROUP)
                && event.attr.has(AttrFlags::INHERIT)
        };
        assert!(
            events.iter().all(reads_group) && events[0].attr.precise_ip() == 0,
            "{text}"
        );
    }
    let cure = "-e '{slots,cycles,topdown-be-bound}:S'";
    machine.assert_rejects(&[
        ("topdown-be-bound", cure),
        ("{slots,topdown-be-bound}:S", cure),
        ("{slots,cycles,topdown-be-bound}", cure),
    ]);
    assert_eq!(
        roles(&machine.events("{slots,cycles,topdown-be-bound}:S")),
        "^400 *0 8300"
    );
    assert_eq!(roles(&machine.events("slots")), "^*400");
    assert_eq!(
        roles(&Machine::server().events("cpu/event=0,umask=0x80/")),
        "^*8000"
    );
}

#[test]
fn loads_with_their_data_source_are_led_by_the_auxiliary_event() {
    let with_source = |machine: &Machine, text| {
        roles(
            &machine
                .plan(text, |request| {
                    request.sampling.fields.data_addresses = true
                })
                .unwrap()
                .events(),
        )
    };
    let machine = Machine::recent_intel();
    for text in [
        "cpu/mem-loads,ldlat=30/P",
        "{cpu/mem-loads-aux/,cpu/mem-loads/}:P",
        "{mem-loads,mem-loads-aux}",
    ] {
        assert_eq!(with_source(&machine, text), "^*8203 *1cd", "{text}");
    }
    assert_eq!(
        with_source(&machine, "{mem-loads-aux,mem-loads,instructions}:S"),
        "^8203 *1cd 1"
    );
    assert_eq!(roles(&machine.events("mem-loads")), "^*1cd");
    assert_eq!(with_source(&Machine::server(), "mem-loads"), "^*1cd");
}

#[test]
fn a_flight_recorder_has_each_cores_switches_once() {
    let plan = Machine::hybrid().plan("cycles,instructions", |request| {
        (
            request.sampling.rings.overwrite,
            request.sampling.records.switch_events,
        ) = (true, true)
    });
    let mut events = plan.unwrap().events();
    events.retain(|event| event.attr.has(AttrFlags::CONTEXT_SWITCH));
    assert_eq!(
        events.iter().map(|event| &*event.name).collect::<Vec<_>>(),
        ["cpu_atom/cycles/", "cpu_core/cycles/"]
    );

    let plan = Machine::hybrid().plan("cpu_core/cycles/,cpu-clock", |request| {
        (
            request.sampling.rings.overwrite,
            request.sampling.records.switch_events,
        ) = (true, true)
    });
    let has_switches = plan
        .unwrap()
        .events()
        .into_iter()
        .map(|event| event.attr.has(AttrFlags::CONTEXT_SWITCH));
    assert_eq!(Vec::from_iter(has_switches), [false, true, false]);
}
