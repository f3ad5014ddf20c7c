//! Tests that run again in a process of their own, as an ordinary user.

use std::process::Command;

use perf_data::SampleType;
use perf_evsel::{CallGraph, ErrorKind, Request, Role};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use testkit::{Scratch, as_nobody, require, wait_until};

use crate::recording::Recording;

/// True in the ordinary user's process. Root's process runs that one, and checks that it passes.
fn is_inner(test: &str) -> bool {
    if !rustix::process::geteuid().is_root() && std::env::var_os("INNER_TEST").is_some() {
        return true;
    }
    let scratch = Scratch::public();
    let mut inner = Command::new(scratch.install(std::env::current_exe().unwrap()));
    inner
        .args(["--exact", &format!("unprivileged::{test}")])
        .env("INNER_TEST", "1");
    if rustix::process::geteuid().is_root() {
        as_nobody(&mut inner);
    }
    let printed = String::from_utf8(testkit::output(&mut inner).stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    false
}

fn of_this_process() -> Request {
    let mut request = Request::default();
    request.target.pids = vec![std::process::id()];
    request
}

#[test]
fn call_graphs_need_no_privilege() {
    require!(PerfEvents);
    if is_inner("call_graphs_need_no_privilege") {
        for mode in [CallGraph::FRAME_POINTER, CallGraph::DWARF] {
            let mut request = of_this_process();
            request.sampling.call_graph = Some(mode);
            let mut recording = Recording::start(&request);
            let sampled = recording.events.events()[0].attr.sample_type();
            assert!(sampled.contains(SampleType::CALLCHAIN));
            assert_eq!(
                sampled.contains(SampleType::STACK_USER),
                mode == CallGraph::DWARF
            );
            wait_until("a sample", || {
                (0..100_000).for_each(|n| _ = std::hint::black_box(n));
                !recording.samples(Role::Forward).is_empty()
            });
        }
    }
}

#[test]
fn the_descriptor_limit_is_raised_as_far_as_it_goes() {
    require!(PerfEvents);
    if is_inner("the_descriptor_limit_is_raised_as_far_as_it_goes") {
        let mut request = of_this_process();
        request.target.per_thread = true;
        request.sampling.rings.bytes = Some(4096);
        request.events(&["cs:u"; 50].join(","));
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(30),
                maximum: Some(200),
            },
        )
        .unwrap();
        drop(Recording::start(&request));
        assert_eq!(getrlimit(Resource::Nofile).current, Some(200));

        let error = Recording::open(request.events(&["cs:u"; 200].join(",")), None)
            .err()
            .unwrap();
        assert_eq!(error.kind(), ErrorKind::Exhausted);
        assert!(
            error
                .to_string()
                .contains("descriptors, and the hard limit is 200"),
            "{error}"
        );
    }
}
