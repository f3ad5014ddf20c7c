//! Vendor event names on made-up Intel and AMD machines. perf has their tables only on x86.
#![cfg(target_arch = "x86_64")]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use perf_data::{Attr, AttrFlags};
use perf_evsel::{Error, Plan, Rate, Request};
use testkit::{Printed, Scratch, output, require};

use crate::machine::{Machine, assert_usage};

const SAPPHIRE_RAPIDS: (&str, &str) = ("PERF_CPUID", "GenuineIntel-6-8F-0");
const ALDER_LAKE: (&str, &str) = ("PERF_CPUID", "GenuineIntel-6-97-2");
const ZEN_3: (&str, &str) = ("PERF_CPUID", "AuthenticAMD-25-1-1");
const NO_PERF: [(&str, &str); 2] = [("REAL_PERF", "absent"), ("PATH", "/nonexistent")];
const ALONE: &str = "VENDOR_TEST_RUNS_ALONE";

/// The environment picks the tables, and threads share one. So the test runs again in a process
/// of its own, in an empty folder that is also first in `PATH`. This says whether it is there.
fn is_alone_with(variables: &[(&str, &str)]) -> bool {
    if env::var_os(ALONE).is_some() {
        return true;
    }
    let dir = Scratch::new();
    let mut path = OsString::from(dir.path());
    path.extend([":".into(), env::var_os("PATH").unwrap()]);
    let mut again = Command::new(env::current_exe().unwrap());
    again
        .args(["--exact", std::thread::current().name().unwrap()])
        .current_dir(&dir)
        .envs([(ALONE, "1"), ("PERF_CONFIG", "/dev/null")])
        .env("PATH", path)
        .env("REAL_PERF", env::var_os("PERF").unwrap_or_default())
        .envs(variables.iter().copied());
    let Printed { stdout, stderr, .. } = output(&mut again).into();
    assert!(stdout.contains("1 passed"), "{stdout}{stderr}");
    false
}

/// A name, a type, and more files.
type Pmu<'a> = (&'a str, &'a str, &'a [(&'a str, &'a str)]);

/// A machine with these PMUs, which looks names up.
fn machine(pmus: &[Pmu<'_>]) -> Machine {
    let formats = [
        ("format/event", "config:0-7,32-35"),
        ("format/umask", "config:8-15"),
        ("format/edge", "config:18"),
        ("format/inv", "config:23"),
        ("format/cmask", "config:24-31"),
        ("format/offcore_rsp", "config1:0-63"),
        ("format/ldlat", "config1:0-15"),
    ];
    let cpus = ["online", "possible", "present"].map(|file| (file, "0-1"));
    let bare = Machine::bare().with("sys/devices/system/cpu", &cpus);
    let add = |machine: Machine, &(name, kind, files)| {
        let machine = machine.with_pmu(name, &formats).with_pmu(name, files);
        machine.with_pmu(name, &[("type", kind)])
    };
    pmus.iter().fold(bare, add).with_vendor_names()
}

fn plain() -> Machine {
    machine(&[("cpu", "4", &[])])
}

/// The fields that a name decides, in the words of `perf record -vv`.
const FIELDS: [&str; 7] = [
    "config",
    "{ bp_addr, config1 }",
    "{ sample_period, sample_freq }",
    "freq",
    "exclude_user",
    "exclude_kernel",
    "precise_ip",
];

fn fields(attr: &Attr) -> [u64; 7] {
    [
        attr.config,
        attr.config1,
        attr.sample_period,
        attr.has(AttrFlags::FREQ).into(),
        attr.has(AttrFlags::EXCLUDE_USER).into(),
        attr.has(AttrFlags::EXCLUDE_KERNEL).into(),
        attr.precise_ip().into(),
    ]
}

/// The attrs that perf tries to open. Version 6.1 stops at the first that fails.
fn tried_by_perf(machine: &Machine, events: &str) -> BTreeSet<[u64; 7]> {
    let mut perf = testkit::perf();
    perf.env("SYSFS_PATH", machine.sysfs());
    perf.args(["record", "-vv", "-B", "--no-bpf-event", "-o", "perf.data"]);
    let said = Printed::from(output(perf.args(["-e", events, "true"]))).stderr;
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None => text.parse().unwrap(),
    };
    let mut attrs = Vec::<BTreeMap<_, _>>::new();
    for line in said.lines().map(str::trim_start) {
        for field in FIELDS {
            if let Some(value) = line.strip_prefix(&format!("{field}  ")) {
                attrs.extend((field == "config").then(BTreeMap::new));
                let value = number(value.split_whitespace().next().unwrap());
                attrs.last_mut().map(|attr| attr.insert(field, value));
            }
        }
    }
    let attrs = attrs.iter();
    let attrs = attrs.map(|attr| FIELDS.map(|field| attr.get(field).copied().unwrap_or(0)));
    // Its probes have no period, and its tracking event has the number 9.
    attrs.filter(|attr| attr[2] > 0 && attr[0] != 9).collect()
}

#[track_caller]
fn assert_as_perf(machine: &Machine, lists: &[&str]) {
    for list in lists {
        let events = machine.events(list);
        let ours: BTreeSet<_> = events.iter().map(|event| fields(&event.attr)).collect();
        let perfs = tried_by_perf(machine, list);
        assert!(
            !perfs.is_empty() && perfs.is_subset(&ours),
            "{list}: ours {ours:x?}, perf's {perfs:x?}"
        );
    }
}

#[test]
fn intels_names_give_the_attrs_that_perf_makes() {
    require!(Perf, Root);
    if !is_alone_with(&[SAPPHIRE_RAPIDS]) {
        return;
    }
    let socket = [("cpumask", "0")];
    let machine = machine(&[
        ("cpu", "4", &[]),
        ("uncore_imc_0", "20", &socket),
        ("uncore_imc_1", "21", &socket),
    ]);
    assert_as_perf(
        &machine,
        &[
            "BR_INST_RETIRED.NEAR_TAKEN:uppp",
            "inst_retired.any:k",
            "cpu/br_inst_retired.near_taken,cmask=1,inv/u",
            "cpu/br_inst_retired.near_taken,period=5003/",
            "ocr.demand_data_rd.any_response",
            "mem_trans_retired.load_latency_gt_4:pp",
            "cycle_activity.stalls_total",
            "{br_misp_retired.all_branches,inst_retired.any}:u",
            "unc_m_cas_count.rd",
        ],
    );
    machine.assert_resolves(&[
        (
            "{Br_Inst_Retired.Near_Taken:u,cpu/INST_RETIRED.ANY/}",
            "Br_Inst_Retired.Near_Taken:u 4 20c4; cpu/INST_RETIRED.ANY/ 4 c0",
        ),
        (
            "unc_m_cas_count.rd",
            "uncore_imc_0/unc_m_cas_count.rd/ 20 cf05; uncore_imc_1/unc_m_cas_count.rd/ 21 cf05",
        ),
    ]);
    // perf lets the table's period win over these two.
    let termed = machine.events("inst_retired.any/period=5003/");
    assert_eq!(termed[0].attr.sample_period, 5003);
    let slow = machine.plan("inst_retired.any", |request| {
        request.sampling.rate = Some(Rate::Frequency(99))
    });
    assert_eq!(fields(&slow.unwrap().events()[0].attr)[2..4], [99, 1]);
    let meant = "did you mean 'br_inst_retired.near_taken'?";
    machine.assert_rejects(&[
        ("BR_INST_RETIRED.NEAR_TAKN:u", meant),
        ("cpu/br_inst_retired.neartaken/", meant),
        ("br_inst_retired.near_takn/period=9/", meant),
        ("inst_retired.any:U", "unknown modifier 'U'"),
        ("cpu/unc_m_cas_count.rd/", "of the PMU 'uncore_imc"),
        ("no_such.thing_at_all", "neither sysfs nor 'perf list'"),
        ("cpu_clok", "did you mean 'cpu-clock'?"),
    ]);
}

#[test]
fn the_terms_of_perf_7_give_its_attrs_on_a_cpus_pmu() {
    require!(Perf, Root);
    if !is_alone_with(&[SAPPHIRE_RAPIDS]) {
        return;
    }
    let machine = plain();
    let ratio = "{cpu/event=1/,cpu/event=2,period=1000,ratio-to-prev=0.3/}";
    let periods = machine.events(ratio).into_iter();
    let periods: Vec<_> = periods.map(|event| event.attr.sample_period).collect();
    assert_eq!(periods, [3333, 999]);
    // An older perf takes no such term, and so tries nothing.
    if !tried_by_perf(&machine, "cpu/event=1,cpu=0/").is_empty() {
        let lists = [
            ratio,
            "{cpu/event=1,period=7/,cpu/event=2,period=1000,ratio-to-prev=2.0/}",
            "{inst_retired.any,cpu/event=2,period=1000,ratio-to-prev=0.5/}",
            "cpu/legacy-hardware-config=1/",
            "cpu/legacy-cache-config=0x10002/",
        ];
        assert_as_perf(&machine, &lists);
    }
}

#[test]
fn amds_names_give_the_attrs_that_perf_makes() {
    require!(Perf, Root);
    if !is_alone_with(&[ZEN_3]) {
        return;
    }
    let lists = [
        "ex_ret_brn_tkn:u",
        "cpu/EX_RET_BRN_TKN,period=7/",
        "ex_ret_fused_instr",
        "ls_dispatch.ld_dispatch",
    ];
    assert_as_perf(&plain(), &lists);
    plain().assert_resolves(&[("ex_ret_fused_instr", "ex_ret_fused_instr 4 1000000d0")]);
}

/// Every name that perf has for this AMD model gives the codes of its unwrapped list.
fn assert_all_of_amd_resolve(model: &str) {
    if !is_alone_with(&[("PERF_CPUID", model), ("COLUMNS", "40")]) {
        return;
    }
    let uncore = [
        ("cpumask", "0"),
        ("format/event", "config:0-15"),
        ("format/umask", "config:16-31"),
        ("format/rdwrmask", "config:32-33"),
        ("format/enallslices", "config:46"),
        ("format/enallcores", "config:47"),
        ("format/sliceid", "config:48-50"),
        ("format/threadmask", "config:56-57"),
    ];
    let machine = machine(&[
        ("cpu", "4", &[]),
        ("amd_l3", "11", &uncore),
        ("amd_df", "12", &uncore),
        ("amd_umc_0", "13", &uncore),
    ]);
    let mut perf = testkit::perf();
    perf.env("SYSFS_PATH", machine.sysfs());
    perf.env("COLUMNS", "30000");
    let list = Printed::from(output(perf.args(["list", "--details", "pmu"]))).stdout;
    let (mut name, mut names, mut encodings) = ("", Vec::new(), Vec::new());
    for line in list.lines() {
        let word = line.split_whitespace().next().unwrap_or_default();
        if line.find(word) == Some(2) {
            name = word.split('/').nth(1).unwrap_or(word);
        } else if word.contains("/event=") && word.ends_with('/') {
            names.push(name);
            encodings.push(word.replace("default_core/", "cpu/"));
        }
    }
    // perf 6.1 has only Zen 3's names for one of the models, and none for the other.
    if names.is_empty() {
        return machine.assert_rejects(&[("ex_ret_instr", "neither sysfs nor 'perf list'")]);
    }
    let codes = |list: String| {
        let events = machine.events(&list).into_iter();
        Vec::from_iter(events.map(|event| (event.attr.kind, event.attr.config)))
    };
    assert_eq!(codes(names.join(",")), codes(encodings.join(",")));
}

#[test]
fn every_name_of_zen_4_is_known_however_perf_wraps_it() {
    require!(Perf, Root);
    assert_all_of_amd_resolve("AuthenticAMD-25-11-1");
}

#[test]
fn every_name_of_zen_5_is_known_however_perf_wraps_it() {
    require!(Perf, Root);
    assert_all_of_amd_resolve("AuthenticAMD-26-2-1");
}

#[test]
fn each_kind_of_core_has_its_own_encoding() {
    require!(Perf, Root);
    if !is_alone_with(&[ALDER_LAKE]) {
        return;
    }
    let machine = machine(&[
        ("cpu_core", "4", &[("cpus", "0")]),
        ("cpu_atom", "10", &[("cpus", "1")]),
    ]);
    let name = "br_misp_retired.all_branches";
    assert_as_perf(&machine, &[name, "cpu_core/inst_retired.any/u"]);
    machine.assert_resolves(&[
        (
            "{inst_retired.any,cs}",
            "cpu_atom/inst_retired.any/ 10 c0; cs 1 3; cpu_core/inst_retired.any/ 4 c0; cs 1 3; dummy:u 1 9",
        ),
    ]);
    let periods = machine.events(name).into_iter();
    let periods: Vec<_> = periods.map(|event| event.attr.sample_period).collect();
    assert_eq!(periods[..2], [200_003, 400_009]);
}

/// A program in the working directory that notes each run, and then does this.
fn stand_in(name: &str, script: &str) {
    fs::write(name, format!("#!/bin/sh\necho {name} >>runs\n{script}\n")).unwrap();
    fs::set_permissions(name, fs::Permissions::from_mode(0o755)).unwrap();
}

fn runs() -> String {
    fs::read_to_string("runs").unwrap_or_default()
}

fn has_loaded_libpfm() -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.contains("libpfm")
}

#[test]
fn perf_runs_once_and_only_for_a_name_that_needs_it() {
    if !is_alone_with(&[("REAL_PERF", "broken")]) {
        return;
    }
    stand_in("broken", "exit 2");
    stand_in("perf", r"printf '  a.b\n        cpu/event=7/\n'");
    let machine = plain();
    let others =
        "cycles:u,cpu/event=1,no_inherit/,cpu/cache_misses/,probe_app:u,sched:sched_switch";
    assert_eq!(machine.events(others).len(), 5);
    machine.assert_rejects(&[("cycels", "did you mean"), ("duration_time", "perf stat")]);
    Machine::server().assert_rejects(&[("a.b", "need a working perf")]);
    let without_counters = Machine::bare().with_vendor_names();
    without_counters.assert_rejects(&[("a.b", "need hardware counters")]);
    assert_eq!(runs(), "");

    machine.assert_resolves(&[("a.b,A.B:u", "a.b 4 7; A.B:u 4 7")]);
    assert_eq!(runs(), "broken\nperf\n");
    assert!(!has_loaded_libpfm());
}

fn has_libpfm() -> bool {
    let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
    let found = (folders.iter()).any(|folder| Path::new(folder).join("libpfm.so.4").exists());
    if !found {
        testkit::skip("libpfm4");
    }
    found
}

fn by_pfm(list: &str) -> Result<Vec<[u64; 7]>, Error> {
    let mut request = Request::default();
    request.pfm_events(list).target.launches = true;
    let events = Plan::new(&request, &plain().host())?.events();
    Ok(events.iter().map(|event| fields(&event.attr)).collect())
}

#[test]
fn without_perf_libpfm4_knows_intels_names() {
    let [named, path] = NO_PERF;
    if !has_libpfm() || !is_alone_with(&[named, path, ("LIBPFM_FORCE_PMU", "skl")]) {
        return;
    }
    let machine = plain();
    let guide = machine.events("BR_INST_RETIRED.NEAR_TAKEN:uppp")[0].attr;
    assert_eq!(fields(&guide), [0x20c4, 0, 4000, 1, 0, 1, 3]);
    assert!(has_loaded_libpfm());
    machine.assert_resolves(&[("cpu/inst_retired.any_p,cmask=2,name=a/", "a 4 20000c0")]);
    machine.assert_rejects(&[
        ("no_such.thing", "install perf"),
        ("inst_retired.any_p.u", "install perf"),
    ]);

    let list = "{br_inst_retired:near_taken:k:c=1:i,INST_RETIRED:ANY_P:period=9},\
                mem_trans_retired:load_latency:ldlat=8:precise=2:u";
    let expected = [
        [0x0180_20c4, 0, 4000, 1, 1, 0, 0],
        [0xc0, 0, 9, 0, 0, 0, 0],
        [0x1cd, 8, 4000, 1, 0, 1, 2],
    ];
    assert_eq!(by_pfm(list).unwrap(), expected);
    assert_usage(by_pfm("inst_retired:nonsense"), "invalid event attribute");
    assert_usage(by_pfm("{inst_retired}:u"), "only the modifiers S and W");
}

#[test]
fn libpfm4_has_names_of_its_own_for_amd() {
    let [named, path] = NO_PERF;
    if !has_libpfm() || !is_alone_with(&[named, path, ("LIBPFM_FORCE_PMU", "amd64_fam19h_zen3")]) {
        return;
    }
    let name = "RETIRED_TAKEN_BRANCH_INSTRUCTIONS:u";
    let expected = [0xc4, 0, 4000, 1, 0, 1, 0];
    assert_eq!(fields(&plain().events(name)[0].attr), expected);
    assert_eq!(by_pfm(name).unwrap(), [expected]);
}

#[test]
fn with_neither_the_message_says_what_to_install() {
    let [named, path] = NO_PERF;
    let shadow = Scratch::new();
    fs::write(shadow.join("libpfm.so.4"), "").unwrap();
    if !is_alone_with(&[
        named,
        path,
        ("LD_LIBRARY_PATH", shadow.path().to_str().unwrap()),
    ]) {
        return;
    }
    plain().assert_rejects(&[
        ("inst_retired.any:u", "linux-perf or libpfm4"),
        ("cpu/inst_retired.any/", "-e cpu/event=0xa8,umask=0x1/"),
        ("cpu_clok", "did you mean 'cpu-clock'?"),
    ]);
    let problem = by_pfm("inst_retired").unwrap_err().to_string();
    assert!(problem.contains("apt install libpfm4"), "{problem}");
}
