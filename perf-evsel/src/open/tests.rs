//! Kernels and CPUs that this machine is not, played by filters in front of the real kernel.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;

use perf_data::{Attr, AttrFlags as Flag, ReadFormat, SampleType as Field};
use testkit::{Scratch, require};

use crate::sys::{self, OpenEvent, Site};
use crate::{BranchFilter, CallGraph, Error, ErrorKind, Host, OpenEvents, Plan, Request};

fn refuse(errno: i32) -> io::Result<OwnedFd> {
    Err(io::Error::from_raw_os_error(errno))
}

/// Opens something harmless with the same layout, in place of an event that was accepted.
fn accept(attr: &Attr, site: Site<'_>) -> io::Result<OwnedFd> {
    let mut harmless = crate::plan::tracking::dummy();
    harmless.set_read_format(attr.read_format());
    sys::open_event(
        &harmless,
        Site {
            tid: Some(0),
            leader: None,
            ..site
        },
    )
}

/// Opens on a one-CPU machine with a CPU PMU, whose `/proc/self/status` is `status`.
fn open_as(
    status: &str,
    paranoid: i32,
    kernel: OpenEvent,
    request: &Request,
) -> Result<OpenEvents, Error> {
    let root = Scratch::new();
    for (path, text) in [
        ("sys/devices/system/cpu/online", "0"),
        ("sys/bus/event_source/devices/cpu/type", "4"),
        ("proc/sys/kernel/perf_event_paranoid", &paranoid.to_string()),
        ("proc/self/status", status),
    ] {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    let mut host = Host::at(root.path());
    host.open_event = kernel;
    let map = |fd: std::os::fd::BorrowedFd<'_>, _, _| {
        perf_mmap::Ring::forward(&fd, crate::plan::sizing::page_size())
    };
    Ok(Plan::new(request, &host)?.open(Some(1), map)?.0)
}

fn open(kernel: OpenEvent, request: &Request) -> Result<OpenEvents, Error> {
    open_as("CapEff: 0", 2, kernel, request)
}

fn launch(events: &str) -> Request {
    let mut request = Request::default();
    request.target.launches = true;
    if !events.is_empty() {
        request.events(events);
    }
    request
}

fn linux_4_4(attr: &Attr, site: Site<'_>) -> io::Result<OwnedFd> {
    let flags =
        Flag::BUILD_ID | Flag::KSYMBOL | Flag::BPF_EVENT | Flag::CGROUP | Flag::WRITE_BACKWARD;
    let fields = attr.sample_type();
    let is_unknown = flags.iter().any(|flag| attr.has(flag))
        || fields.bits() >= Field::PHYS_ADDR.bits()
        || fields.contains(Field::READ) && attr.has(Flag::INHERIT)
        || attr.read_format().contains(ReadFormat::LOST);
    if is_unknown {
        refuse(libc::EINVAL)
    } else {
        accept(attr, site)
    }
}

#[test]
fn an_old_kernel_loses_only_what_it_lacks() {
    require!(PerfEvents);
    let mut request = launch("{cycles,faults:S},cs");
    let options = &mut request.sampling;
    (
        options.records.buildid_mmap,
        options.fields.weight,
        options.records.all_cgroups,
        options.records.switch_events,
    ) = (true, true, true, true);
    let opened = open(linux_4_4, &request).unwrap();
    let first = opened.events()[0].attr;
    assert!(first.has(Flag::MMAP2 | Flag::COMM_EXEC | Flag::CONTEXT_SWITCH));
    assert!(!first.has(Flag::BUILD_ID) && !first.has(Flag::INHERIT));
    assert!(
        opened.events()[2]
            .attr
            .has(Flag::INHERIT | Flag::EXCLUDE_GUEST)
    );
    assert!(first.sample_type().contains(Field::WEIGHT));
    assert_eq!(opened.losses(), None);
    assert_eq!(
        opened.notes(),
        [
            "going on without --buildid-mmap, which needs Linux 5.12",
            "going on without --all-cgroups, which needs Linux 5.7",
            "going on without following new threads with :S, which needs Linux 6.12",
        ]
    );
}

#[test]
fn an_old_kernel_says_that_a_group_with_counts_follows_no_new_thread() {
    require!(PerfEvents);
    let opened = open(linux_4_4, &launch("{cpu-clock,task-clock}:S")).unwrap();
    assert!(opened.events().iter().all(|it| !it.attr.has(Flag::INHERIT)));
    assert_eq!(
        opened.notes(),
        ["going on without following new threads with :S, which needs Linux 6.12"]
    );
}

#[test]
fn an_old_kernel_cannot_overwrite() {
    require!(PerfEvents);
    let error = open(linux_4_4, &launch("cs/overwrite/")).unwrap_err();
    assert!(
        error.to_string().contains("--overwrite needs Linux 4.7"),
        "{error}"
    );
}

#[test]
fn precision_and_guest_exclusion_give_way_to_the_pmu() {
    require!(PerfEvents);
    let kernel: OpenEvent = |attr, site| match attr.kind {
        Attr::TYPE_HARDWARE if attr.precise_ip() > 1 => refuse(libc::EOPNOTSUPP),
        Attr::TYPE_HARDWARE if attr.has(Flag::EXCLUDE_GUEST) => refuse(libc::EINVAL),
        _ => accept(attr, site),
    };
    let default = &open(kernel, &launch("")).unwrap().events()[0];
    assert_eq!((&*default.name, default.attr.precise_ip()), ("cycles:P", 1));
    assert!(default.attr.read_format().contains(ReadFormat::LOST));
    assert!(
        !open(kernel, &launch("cycles")).unwrap().events()[0]
            .attr
            .has(Flag::EXCLUDE_GUEST)
    );
    assert!(open(kernel, &launch("cycles:H")).is_err());
    let error = open(kernel, &launch("cycles:ppG")).unwrap_err();
    assert!(error.to_string().contains("not that precise"), "{error}");
}

#[test]
fn an_older_branch_record_still_gives_call_stacks() {
    require!(PerfEvents);
    let kernel: OpenEvent = |attr, site| match attr.branch_sample_type & BranchFilter::HW_INDEX {
        0 => accept(attr, site),
        _ => refuse(libc::EINVAL),
    };
    let mut request = launch("cycles");
    request.sampling.call_graph = Some(CallGraph::Lbr);
    assert_eq!(
        open(kernel, &request).unwrap().events()[0]
            .attr
            .branch_sample_type,
        0xc801
    );
}

#[test]
fn only_a_weak_group_splits() {
    require!(PerfEvents);
    let kernel: OpenEvent = |attr, site| match site.leader {
        Some(_) if attr.config == 3 => refuse(libc::EINVAL),
        _ => accept(attr, site),
    };
    let opened = open(
        kernel,
        &launch("{cycles,instructions,cache-misses}:WS,{cs,faults}"),
    )
    .unwrap();
    assert_eq!(opened.groups(), [(String::new(), 3, 2)]);
    for event in &opened.events()[..3] {
        assert!(
            event
                .attr
                .has(Flag::DISABLED | Flag::ENABLE_ON_EXEC | Flag::FREQ)
        );
        assert_eq!(event.attr.sample_period, 4000);
    }
    let error = open(kernel, &launch("{cycles,cache-misses}")).unwrap_err();
    assert!(error.to_string().contains("add :W"), "{error}");
}

fn paranoid_guest(attr: &Attr, site: Site<'_>) -> io::Result<OwnedFd> {
    let walks_kernel =
        attr.sample_type().contains(Field::CALLCHAIN) && !attr.has(Flag::EXCLUDE_CALLCHAIN_KERNEL);
    match attr.kind {
        _ if !attr.has(Flag::EXCLUDE_KERNEL) || walks_kernel || site.tid.is_none() => {
            refuse(libc::EACCES)
        }
        Attr::TYPE_HARDWARE => refuse(libc::ENOENT),
        _ => accept(attr, site),
    }
}

#[test]
fn fallbacks_show_in_names() {
    require!(PerfEvents);
    for (typed, name) in [
        ("", "task-clock:uppp"),
        ("cycles:u", "task-clock:u"),
        ("cpu-clock", "cpu-clock:u"),
        ("cs:I", "cs:uI"),
        ("cs/period=2/", "cs/period=2/u"),
        ("cycles/name=mine/", "mine"),
    ] {
        let mut request = launch(typed);
        request.sampling.call_graph = Some(CallGraph::FRAME_POINTER);
        let opened = open(paranoid_guest, &request).unwrap();
        assert_eq!(opened.events()[0].name, name);
        opened.disable(Some(name)).unwrap();
    }
    open(paranoid_guest, &launch("cycles"))
        .unwrap()
        .enable(Some("cycles"))
        .unwrap();
}

#[test]
fn a_refusal_names_the_blocker() {
    require!(PerfEvents);
    let eperm: OpenEvent = |_, _| refuse(libc::EPERM);
    let eacces: OpenEvent = |_, _| refuse(libc::EACCES);
    let not_ours: OpenEvent = |attr, site| {
        if site.tid == Some(1) {
            refuse(libc::EACCES)
        } else {
            accept(attr, site)
        }
    };
    let cases: [(&str, i32, OpenEvent, Request, &str); 8] = [
        ("Seccomp: 2", 2, eperm, launch(""), "a seccomp filter"),
        ("Seccomp: 2", 4, eacces, launch(""), "perf_event_paranoid=2"),
        (
            "CapEff: 4000000000",
            4,
            eacces,
            launch(""),
            "needs CAP_SYS_ADMIN",
        ),
        ("CapEff: 200000", 4, eacces, launch(""), "SELinux"),
        ("", 3, eacces, Request::default(), "perf_event_paranoid=0"),
        (
            "",
            2,
            paranoid_guest,
            Request::default(),
            "perf_event_paranoid=0",
        ),
        (
            "",
            2,
            paranoid_guest,
            launch("cs:k"),
            "perf_event_paranoid=1",
        ),
        ("", 2, not_ours, launch(""), "task 1 is another user's"),
    ];
    for (status, paranoid, kernel, request, expected) in cases {
        let error = open_as(status, paranoid, kernel, &request).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.to_string().lines().count(), 2);
    }
    let error = open(|_, _| refuse(libc::ENOSYS), &launch("")).unwrap_err();
    assert!(error.to_string().contains("CONFIG_PERF_EVENTS"), "{error}");
}

#[test]
fn an_old_kernel_gets_each_arm_cores_own_event() {
    require!(PerfEvents);
    let root = Scratch::new();
    let devices = "sys/bus/event_source/devices";
    let mut files = vec![("sys/devices/system/cpu/online".to_owned(), "0")];
    for (pmu, kind) in [("armv8_cortex_a55", "8"), ("armv8_cortex_a76", "9")] {
        let own = [
            ("type", kind),
            ("cpus", "0"),
            ("format/event", "config:0-15"),
            ("events/cpu_cycles", "event=0x0011"),
            ("events/pc_write_retired", "event=0xc"),
        ];
        files.extend(own.map(|(name, text)| (format!("{devices}/{pmu}/{name}"), text)));
    }
    for (path, text) in files {
        fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    let mut host = Host::at(root.path());
    host.open_event = |attr, site| match attr.kind {
        Attr::TYPE_HARDWARE if attr.config >> 32 != 0 => refuse(libc::ENOENT),
        _ if attr.precise_ip() > 0 => refuse(libc::EOPNOTSUPP),
        _ => accept(attr, site),
    };
    for (events, config) in [("", 0x11), ("branches", 0xc)] {
        let plan = Plan::new(&launch(events), &host).unwrap();
        let (open, _rings) = plan
            .open(Some(1), |fd, _, _| {
                perf_mmap::Ring::forward(&fd, crate::plan::sizing::page_size())
            })
            .unwrap();
        let opened: Vec<_> = open
            .events()
            .iter()
            .map(|event| (event.attr.kind, event.attr.config))
            .collect();
        assert_eq!(opened[..2], [(8, config), (9, config)]);
    }
}

#[test]
fn events_that_a_kernel_keeps_apart_get_a_ring_of_their_own() {
    require!(PerfEvents);
    let mut request = Request::default();
    request.events("task-clock:u,page-faults:u,cpu-clock:u");
    (request.target.tids, request.target.per_thread) = (
        vec![rustix::thread::gettid().as_raw_nonzero().get() as u32],
        true,
    );
    let mut host = Host::current();
    // The tracker is opened first, and so has the lowest id. It takes only the next event.
    host.set_output = |event, owner| {
        static TRACKER: std::sync::OnceLock<(u64, u64)> = std::sync::OnceLock::new();
        let ids = (sys::event_id(owner)?, sys::event_id(event)?);
        let first = *TRACKER.get_or_init(|| ids);
        if ids.0 == first.0 && ids != first {
            Err(io::Error::from_raw_os_error(libc::EINVAL))
        } else {
            sys::set_output(event, owner)
        }
    };
    let (open, mut rings) = Plan::new(&request, &host)
        .unwrap()
        .open(None, |fd, bytes, _| perf_mmap::Ring::forward(&fd, bytes))
        .unwrap();
    assert_eq!(
        open.descriptors
            .iter()
            .map(|descriptor| descriptor.ring)
            .collect::<Vec<_>>(),
        [0, 0, 1, 1]
    );
    open.start().unwrap();
    let layouts = perf_data::Layouts::new(&open.events());
    let mut seen = Vec::new();
    testkit::wait_until("a sample of each event in the second ring", || {
        use perf_mmap::RingReader;
        std::hint::black_box(
            (0..2_000_000).fold(vec![1_u8; 40 << 20].len(), |sum, more| {
                std::hint::black_box(sum ^ more)
            }),
        );
        let ring = &mut rings[1].mapping;
        ring.begin_pass().unwrap();
        let pending = ring.pending().unwrap();
        seen.extend(
            perf_data::record::records(pending).filter_map(|record| layouts.event_of(record)),
        );
        seen.contains(&1) && seen.contains(&2)
    });
    assert!(!seen.contains(&0));
}

#[test]
fn only_events_that_read_no_counters_start_when_opened() {
    let starts = |events| {
        let mut request = crate::Request::default();
        request.events(events).target.pids = vec![std::process::id()];
        request.sampling.may_start_when_opened = true;
        Plan::new(&request, &crate::Host::current())
            .unwrap()
            .starts_when_opened
    };
    assert!(starts("{cpu-clock,faults}") && !starts("{cpu-clock,faults}:S"));
}
