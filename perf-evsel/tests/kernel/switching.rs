use perf_data::Features;
use perf_evsel::{ListStyle, Role};
use testkit::require;

use crate::recording::{Recording, gated};

const RECORD_FORK: u32 = 7;

#[test]
fn events_switch_by_name_and_the_side_band_goes_on() {
    require!(Tracefs, Cc);
    let (mut workload, mut request) = gated("@/name=one/,@/name=two/");
    request.sampling.start_disabled = true;
    let mut recording = Recording::start(&request);
    workload.request("getppid 1");
    recording.events.enable(None).unwrap();
    workload.request("getppid 10");
    recording.events.disable(Some(" One ")).unwrap();
    workload.request("getppid 100");
    recording.events.disable(None).unwrap();
    workload.request("getppid 1000");
    assert_eq!(recording.counts(Role::Forward), [10, 110, 0]);

    workload.request("churn 1 1");
    assert!(
        recording
            .records(Role::Forward)
            .iter()
            .any(|(kind, _)| *kind == RECORD_FORK)
    );
    recording.events.stop_tracking().unwrap();
    workload.request("churn 1 1");
    assert!(recording.records(Role::Forward).is_empty());

    let error = recording.events.enable(Some("tow")).unwrap_err();
    assert!(error.to_string().contains("did you mean 'two'?"), "{error}");
    assert!(recording.events.disable(Some("dummy:u")).is_err());
}

#[test]
fn each_event_counts_its_own_losses() {
    require!(Tracefs, Cc);
    let (mut workload, mut request) = gated("@,{@,faults}:S,{@,@}");
    request.sampling.rings.bytes = Some(4096);
    request.sampling.fields.running_time = true;
    let mut recording = Recording::start(&request);
    workload.request("getppid 5000");
    workload.request("churn 3 1");
    let Some(losses) = recording.events.losses() else {
        return testkit::skip("lost counts (Linux 6.0)");
    };
    let kept = recording.counts(Role::Forward);
    let totals: Vec<_> = kept
        .iter()
        .zip(&losses.per_event)
        .map(|(kept, lost)| kept + lost)
        .collect();
    assert_eq!(totals, [5000, 5000, 0, 5000, 5000]);
    assert!(losses.per_event[1] > 0);
    let (mut described, mut expected) = (Features::default(), Features::default());
    recording.events.describe(&mut described);
    expected.groups(&[(String::new(), 1, 2), (String::new(), 3, 2)]);
    assert_eq!(described, expected);
}

#[test]
fn filters_combine_and_bind_to_the_latest_events() {
    require!(Tracefs, Cc);
    let (mut workload, mut request) = gated("@");
    request
        .events(testkit::NUMBERED_EVENT)
        .filter("offset >= 10 || offset == 3")
        .filter("offset < 15")
        .exclude_recorder();
    let mut recording = Recording::start(&request);
    workload.burst(100);
    workload.request("getppid 3");
    assert_eq!(recording.counts(Role::Forward), [3, 6]);
    assert_eq!(recording.events.excludes_recorder(), [false, true]);
    assert_eq!(
        recording.events.tracepoints()[0],
        ("syscalls".into(), "sys_enter_getppid".into())
    );

    let error = Recording::open(request.filter("no_such_field == 1"), None)
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("/format lists the fields"),
        "{error}"
    );
}

#[test]
fn the_list_has_four_styles() {
    require!(PerfEvents, Cc);
    let (_workload, request) = gated("pair{cs,faults/period=3/}:u,cpu-clock:u");
    let events = Recording::start(&request).events;
    let list = |style: &str| events.evlist(style.parse::<ListStyle>().unwrap());
    assert_eq!(list(""), "cs\nfaults/period=3/\ncpu-clock:u\n");
    assert_eq!(list("-g"), "pair{cs,faults/period=3/}\ncpu-clock:u\n");
    assert!(list("-F").contains("faults/period=3/: sample_period=3\n"));
    assert!(list("-v").starts_with("cs: type: 1, size: 128, config: 0x3, sample_freq: "));
}
