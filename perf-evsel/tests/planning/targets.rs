use perf_data::{AttrFlags as Flag, SampleType};
use perf_evsel::{ErrorKind, Plan, Request, Scope, Target};

use crate::machine::{Machine, assert_usage};

#[test]
fn the_narrowest_target_wins() {
    type Change = fn(&mut Target);
    let cases: [(Change, Scope, bool, usize); 8] = [
        (|_| (), Scope::Workload, true, 0),
        (|target| target.launches = false, Scope::System, true, 0),
        (
            |target| target.inherit = Some(false),
            Scope::Workload,
            false,
            0,
        ),
        (|target| target.per_thread = true, Scope::Workload, false, 0),
        (|target| target.tids = vec![7], Scope::Tasks, false, 0),
        (
            |target| (target.tids, target.inherit) = (vec![7], Some(true)),
            Scope::Tasks,
            true,
            0,
        ),
        (
            |target| (target.user, target.all_cpus) = (Some("root".into()), true),
            Scope::Tasks,
            true,
            1,
        ),
        (
            |target| (target.per_thread, target.all_cpus) = (true, true),
            Scope::System,
            true,
            1,
        ),
    ];
    let machine = Machine::bare();
    for (change, scope, inherits, notes) in cases {
        let plan = machine
            .plan("cs", |request| change(&mut request.target))
            .unwrap();
        let attr = plan.events()[0].attr;
        assert_eq!(
            (plan.scope(), attr.has(Flag::INHERIT), plan.notes().len()),
            (scope, inherits, notes)
        );
        assert_eq!(attr.has(Flag::ENABLE_ON_EXEC), scope == Scope::Workload);
        assert!(attr.sample_type().contains(SampleType::TIME));
    }
    assert_usage(
        machine.plan("cs", |request| request.target.user = Some("no one".into())),
        "no user",
    );
}

#[test]
fn only_online_cpus_are_recorded() {
    let machine = Machine::bare();
    let on = |list: &str| {
        machine.plan("cs", |request| {
            request.target.cpus = Some(list.parse().unwrap())
        })
    };
    let plan = on("2-9").unwrap();
    assert_eq!(plan.cpus().to_string(), "2-3");
    assert_eq!(plan.notes(), ["CPU 4-9 is not online; recording on 2-3"]);
    let notes = on("3,70000").unwrap().notes().to_vec();
    assert_eq!(notes, ["CPU 70000 is not online; recording on 3"]);
    assert_usage(on("8"), "choose from 0-3");
}

#[test]
fn filters_need_tracepoints_before_them() {
    let machine = Machine::bare();
    assert!(
        machine
            .plan("cs", |request| _ =
                request.events("sched:*").filter("a").exclude_recorder())
            .is_ok()
    );
    assert_usage(
        machine.plan("cs", |request| _ = request.exclude_recorder()),
        "only tracepoints",
    );
    assert_usage(
        Plan::new(
            Request::default().filter("a").events("sched:*"),
            &machine.host(),
        ),
        "goes after",
    );
}

#[test]
fn cgroups_come_from_the_hierarchy_with_the_controller() {
    let version_2 = "3 0 0:3 / /v1/cpu rw - cgroup none rw,cpu\n1 0 0:1 / /v2 rw - cgroup2 none rw";
    let machine = Machine::bare().with("", &[("v2/web/x", ""), ("v1/perf/old/x", "")]);
    let plan = |machine: &Machine, events, list| {
        Plan::new(
            Request::default().events(events).cgroups(list),
            &machine.host(),
        )
    };
    assert_eq!(
        plan(&machine, "cs", "web").unwrap_err().kind(),
        ErrorKind::Unsupported
    );

    let machine = machine.with("proc/self", &[("mountinfo", version_2)]);
    for list in ["web", "/web", "/v2/web", "web,", " ,web"] {
        plan(&machine, "cs,faults", list).unwrap();
    }
    assert!(
        plan(&machine, "cs", "wbe")
            .unwrap_err()
            .to_string()
            .contains("did you mean 'web'?")
    );
    assert_usage(plan(&machine, "cs", "web,web"), "more cgroups than");
    assert_usage(plan(&machine, "{cs,faults}", "web,/"), "share a cgroup");
    assert_usage(
        machine.plan("cs", |request| _ = request.cgroups("web")),
        "add -a",
    );

    let machine = machine.with(
        "proc/self",
        &[(
            "mountinfo",
            &format!("{version_2}\n2 0 0:2 / /v1/perf rw - cgroup none rw,perf_event"),
        )],
    );
    plan(&machine, "cs", "old").unwrap();
    assert_eq!(
        plan(&machine, "cs", "web").unwrap_err().kind(),
        ErrorKind::NoTarget
    );
}
