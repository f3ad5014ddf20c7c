//! What is particular to aarch64, whose emulated CPU counts cycles.

use crate::common::{self, check};
use crate::support::{Machine, assert_numbered, folded, run, script, weight_of};
use perf_data::read::Reader;
use testkit::Kernel;

const LINK_REGISTER: u64 = 1 << 30;
const VECTOR_LENGTH: u64 = 1 << 46;

pub(crate) fn counters(machine: &Machine) {
    let modes = [
        ("", "cycles"),
        ("-e cycles:u -c 2000000", "cycles:u"),
        ("-e r11", "r11"),
        ("-e armv8_pmuv3*/cpu_cycles,name=by-name/", "by-name"),
        ("-e {cycles,r11}", "r11"),
        ("-e {cycles,r11,task-clock}:S --per-thread", "task-clock"),
        ("--per-thread", "cycles"),
        ("--per-thread -e cycles,cpu-clock", "cycles"),
        ("-a --overwrite --switch-events", "cycles"),
    ];
    let lines: String = (0..)
        .zip(modes)
        .map(|(index, (flags, _))| {
            format!("perf-record -F 300 {flags} -o {index} shop thread busy\n")
                .replace("-F 300 -e cycles:u", "-e cycles:u")
        })
        .collect();
    let run = run(
        &machine
            .guest
            .clone()
            .program(machine.compile("view/shop.c", "shop", "")),
        &lines,
    );
    for (index, (flags, event)) in modes.into_iter().enumerate() {
        let path = run.files.join(index.to_string());
        let header = Reader::open(&path).unwrap().header().clone();
        assert!(
            header.events[0].attr.kind != perf_data::Attr::TYPE_SOFTWARE
                && header.events.iter().any(|own| own.name.starts_with(event)),
            "{flags}: {:?}",
            header.events
        );
        let stacks = folded(&run, &format!("{index} -e {event} --comm busy"));
        assert!(
            weight_of(&stacks, ";compress_logs;") > weight_of(&stacks, "") / 2,
            "{flags}: {stacks:?}"
        );
        if !flags.contains(":S") {
            assert_eq!(
                script(&run, &path, &["-F", "event"]).lines().count() as u64,
                check(&path)["samples"],
                "{flags}"
            );
        }
    }
    let printed = testkit::output(
        testkit::perf()
            .args(["report", "-f", "--header-only", "-i"])
            .arg(run.files.join("0")),
    );
    let printed = String::from_utf8(printed.stdout).unwrap();
    // Linux 5.10 tells of no capabilities.
    assert!(
        machine.kernel == Kernel::V5_10 || printed.contains("pmu capabilities: bus_slots="),
        "{printed}"
    );
}

pub(crate) fn whole_stacks(machine: &Machine) {
    let has_sve = machine.kernel != Kernel::V5_10;
    let builds = [
        ("plain", ""),
        ("signed", "-mbranch-protection=standard"),
        (
            "bare",
            "-mbranch-protection=pac-ret+leaf -fomit-frame-pointer",
        ),
    ];
    let mut guest = machine.guest.clone().program(machine.compile(
        "machines/vectors.c",
        "vectors",
        "-march=armv8-a+sve -fomit-frame-pointer",
    ));
    let (mut lines, mut names) = (String::new(), Vec::new());
    for (program, build) in builds {
        guest = guest.program(machine.compile("view/shop.c", program, build));
        for (mode, flags) in [
            ("chains", "-g"),
            ("unwound", "--unwind"),
            ("copies", "--call-graph dwarf"),
            ("waits", "--off-cpu -e cpu-clock"),
        ] {
            if (program, mode) != ("bare", "chains") {
                lines += &format!("perf-record -F 200 {flags} -o {program}-{mode} {program} 8\n");
                names.push(format!("{program}-{mode}"));
            }
        }
    }
    lines += if has_sve {
        "grep -q paca /proc/cpuinfo; perf-record -F 200 --unwind -o vectors vectors"
    } else {
        ""
    };
    let run = run(&guest, &lines);
    assert!(!run.stderr.contains("cut short"), "{}", run.stderr);
    for name in names {
        let stacks = folded(&run, &name);
        // Without the link register, a leaf's caller would be missing.
        let leaves = [
            (";compress_logs;", ";logger;compress_logs;"),
            (";escape_html;", ";render_template;escape_html;"),
            (";parse_request;", ";main;serve_request;parse_request;"),
        ];
        for (leaf, with_callers) in leaves {
            assert!(
                weight_of(&stacks, with_callers) >= weight_of(&stacks, leaf) / 100 * 95,
                "{name}, {leaf}: {stacks:?}"
            );
        }
        assert!(
            leaves
                .iter()
                .step_by(2)
                .all(|(leaf, _)| weight_of(&stacks, leaf) > 0),
            "{name}: {stacks:?}"
        );
        let attr = Reader::open(run.files.join(&name)).unwrap().header().events[0].attr;
        match name.split_once('-').unwrap().1 {
            "chains" => assert_eq!(attr.sample_regs_user, LINK_REGISTER),
            "copies" => assert_eq!(attr.sample_regs_user & VECTOR_LENGTH != 0, has_sve),
            "waits" => assert!(
                weight_of(
                    &folded(&run, &format!("{name} --waiting")),
                    ";main;serve_request;wait_for_database;"
                ) >= 4 * 4_000_000
            ),
            _ => assert_eq!(attr.sample_regs_user, 0),
        }
        // An emulated machine can lose a sample with a stack copy, and perf then warns.
        let by_perf = testkit::script_lenient(run.files.join(&name), &["-G", "-F", "event"]).stdout;
        assert_eq!(
            by_perf.lines().count() as u64,
            check(run.files.join(&name))["samples"],
            "{name}"
        );
    }
    let shares = run.stderr.lines().filter_map(|line| {
        line.split_once("% of the user stacks are whole")?
            .0
            .rsplit(' ')
            .next()?
            .parse::<f64>()
            .ok()
    });
    assert!(
        shares.clone().count() >= 6 && shares.clone().all(|share| share >= 95.0),
        "{}",
        run.stderr
    );
    if has_sve {
        let stacks = folded(&run, "vectors");
        assert!(
            weight_of(&stacks, ";main;hold_vector;spin;") > weight_of(&stacks, ";spin;") / 100 * 95,
            "{stacks:?}"
        );
    }
}

pub(crate) fn large_pages(machine: &Machine) {
    let lines: String = common::WRITERS.map(|writer| format!("perf-record $numbered -B --writer={writer} --threads -o /disk/{writer} workload range 0 40000\n")).concat();
    let run = run(
        &machine.guest.clone().drive(512 << 20, None),
        &format!(
            "grep -q 'KernelPageSize: *16 kB' /proc/self/smaps
        {lines}
        perf-record $numbered -B -o /disk/file workload range 0 40000
        perf-record $numbered -B --overwrite -m 1 -o one-page workload range 0 100
        rmdir /disk/lost+found; cp -r /disk/* ."
        ),
    );
    for name in common::WRITERS.into_iter().chain(["file"]) {
        assert_numbered(&run, name, 0..40_000);
    }
    assert_numbered(&run, "one-page", 0..100);
    // Each padded batch ends on a page of this machine, and not on just any multiple of 4 KiB.
    let bytes = std::fs::read(run.files.join("file")).unwrap();
    let mut end = u64::from_ne_bytes(*bytes[40..].first_chunk().unwrap()) as usize;
    let mut on_a_page = Vec::new();
    for record in perf_data::record::records(&bytes[end..]) {
        end += record.bytes().len();
        if record.kind() == perf_data::record::Kind::FILLER && end.is_multiple_of(4096) {
            on_a_page.push(end.is_multiple_of(16 << 10));
        }
    }
    assert!(
        on_a_page.len() >= 3 && on_a_page.iter().filter(|&&is| !is).count() <= 1,
        "{on_a_page:?}"
    );
}
