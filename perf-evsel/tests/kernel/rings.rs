use std::io;

use perf_evsel::{CallGraph, ErrorKind, Host, Plan, Rate, Request, Role};
use testkit::{GETPPID_EVENT, require};

use crate::recording::{Recording, gated, map};

#[test]
fn each_role_has_its_own_rings() {
    require!(Tracefs, Cc);
    let (mut workload, mut request) = gated("@/overwrite/,@");
    request.trigger_events(GETPPID_EVENT);
    let mut recording = Recording::start(&request);
    workload.request("getppid 7");
    assert_eq!(recording.counts(Role::Forward), [0, 7]);
    assert_eq!(recording.counts(Role::Overwrite), [7, 0]);
    assert_eq!(recording.records(Role::Trigger).len(), 7);
    assert!(
        recording
            .rings
            .iter()
            .all(|ring| ring.descriptors.len() == 1 && ring.cpu.is_some())
    );
}

#[test]
fn the_side_band_comes_from_every_cpu() {
    require!(Root, PerfEvents);
    let mut request = Request::default();
    request.events("dummy");
    let online = Plan::new(&request, &Host::current())
        .unwrap()
        .cpus()
        .iter()
        .collect::<Vec<_>>();
    request.target.cpus = Some(online[..1].iter().copied().collect());
    let recording = Recording::start(&request);
    let ids: Vec<_> = recording
        .events
        .events()
        .iter()
        .map(|event| event.ids.len())
        .collect();
    assert_eq!(ids, [1, online.len()]);
    assert_eq!(
        recording
            .rings
            .iter()
            .filter_map(|ring| ring.cpu)
            .collect::<Vec<_>>(),
        online
    );
}

#[test]
fn the_size_follows_the_data_rate() {
    require!(Root, Tracefs, Cc);
    // One thread's ring, so that the number of CPUs makes no difference.
    let sizes = |events, change: fn(&mut Request)| {
        let (_workload, mut request) = gated(events);
        request.target.per_thread = true;
        change(&mut request);
        Recording::start(&request)
            .rings
            .iter()
            .map(|ring| ring.bytes >> 10)
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes("cpu-clock", |_| ()), [512]);
    assert_eq!(sizes("@,@", |_| ()), [8192]);
    assert_eq!(
        sizes("cpu-clock", |request| request.sampling.rings.overwrite =
            true),
        [256, 512]
    );
    assert_eq!(
        sizes("cpu-clock", |request| request.sampling.rings.bytes =
            Some(129 << 12)),
        [1024]
    );
    assert_eq!(
        sizes("cpu-clock/period=250000/", |request| request
            .sampling
            .call_graph =
            Some(CallGraph::DWARF)),
        [4096]
    );
    assert_eq!(
        sizes("cpu-clock/call-graph=dwarf/", |request| request
            .sampling
            .rate =
            Some(Rate::Period(10))),
        [32768]
    );
    let copying_at_switches = sizes("cpu-clock", |request| {
        request.sampling.off_cpu = true;
        request.sampling.call_graph = Some(CallGraph::DWARF);
    });
    assert_eq!(copying_at_switches, [65536]);
}

#[test]
fn rings_shrink_to_fit_unless_their_size_was_given() {
    require!(PerfEvents, Cc);
    let (_workload, mut request) = gated("cpu-clock:u");
    let open = |request: &Request| {
        Plan::new(request, &Host::current())
            .unwrap()
            .open(None, |fd, bytes, role| match bytes {
                ..=131072 => map(fd, bytes, role),
                _ => Err(io::Error::from_raw_os_error(libc::EPERM)),
            })
    };
    assert!(
        open(&request)
            .unwrap()
            .1
            .iter()
            .all(|ring| ring.bytes == 131072)
    );
    request.sampling.rings.bytes = Some(16 << 20);
    let error = open(&request).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Exhausted);
    assert!(
        error
            .to_string()
            .contains("the largest that fits is -m 128K"),
        "{error}"
    );
}
