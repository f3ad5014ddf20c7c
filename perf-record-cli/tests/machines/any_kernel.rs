//! What must hold on every kernel.

use crate::common::{self, check, number_before};
use crate::support::{
    Machine, assert_numbered, folded, run, script, text, weight_of, with_prelude,
};
use perf_data::Mapping;
use perf_data::read::Reader;
use testkit::{Kernel, assert_exactly, numbers};

pub(crate) fn exact_counts(machine: &Machine) {
    let writers = common::WRITERS.into_iter().chain(["threads"]);
    let mut modes: Vec<_> = writers
        .flat_map(|writer| ["", "--threads"].map(|layout| format!("--writer={writer} {layout}")))
        .collect();
    modes.extend(
        [
            "-z",
            "-z --threads",
            "--threads --single-file",
            "-a",
            "--overwrite -m 2M",
            "--fsync",
            "-k monotonic --buildid-mmap -s",
        ]
        .map(String::from),
    );
    let mut lines = String::new();
    for (index, flags) in modes.iter().enumerate() {
        lines +=
            &format!("perf-record $numbered {flags} -o /disk/{index} workload numbered 2 8000\n");
    }
    let run = run(
        &machine.guest.clone().drive(512 << 20, None),
        &format!(
            "{lines}
        perf-record $numbered -o - workload numbered 2 8000 | cat >pipe
        perf-record $numbered -z -o - workload numbered 2 8000 | cat >compressed-pipe
        perf-record $numbered --switch-output=256K -o part workload numbered 2 8000
        perf-record $numbered --per-thread -o per-thread workload range 0 16000
        perf-record $numbered --unwind -o unwound workload numbered 2 100 1000 every 1
        perf-record $numbered --call-graph dwarf -o copies workload numbered 2 100 1000 every 1
        cp -r /disk/[0-9]* ."
        ),
    );
    assert!(!run.stderr.contains("Lost"), "{}", run.stderr);
    for name in (0..modes.len())
        .map(|index| index.to_string())
        .chain(["pipe", "compressed-pipe", "per-thread"].map(String::from))
    {
        println!(
            "{name}: {:?}",
            name.parse().map(|index: usize| &modes[index])
        );
        assert_numbered(&run, name, 0..16_000);
    }
    let parts = common::rotated_files(&run.files);
    assert!(parts.len() > 2);
    assert_exactly(
        &parts
            .iter()
            .flat_map(|part| numbers(&script(&run, part, &[])))
            .collect::<Vec<_>>(),
        0..16_000,
    );
    for name in ["unwound", "copies"] {
        assert_exactly(&numbers(&script(&run, name, &["-G"])), 0..200);
        let stacks = folded(&run, name);
        assert_eq!(
            weight_of(&stacks, ";numbered_thread;call_numbered;"),
            200,
            "{stacks:?}"
        );
    }
}

pub(crate) fn losses_and_attaching(machine: &Machine) {
    // Before Linux 6.0 a loss shows only when a later record fits.
    let run = run(
        &machine.guest,
        r#"
        perf-record $numbered -m 1 -o lossy sh -c '
            kill -STOP $PPID; taskset 1 workload range 0 5000; kill -CONT $PPID; sleep 1; taskset 1 workload range 5000 1' 2>messages
        mkfifo /tmp/input
        workload threads 20 </tmp/input >/tmp/ready & target=$!
        sleep 1000 >/tmp/input & holder=$!
        until [ -s /tmp/ready ]; do sleep 0.1; done
        perf-record $numbered -p $target -o attached sh -c "kill $holder; exec sleep 1000""#,
    );
    let kept = numbers(&testkit::script_lenient(run.files.join("lossy"), &[]).stdout).len() as u64;
    let lost = number_before("samples of", &text(&run, "messages")).unwrap();
    // There it also counts the names and mappings that were lost.
    let other_records = if machine.kernel == Kernel::V5_10 {
        60
    } else {
        0
    };
    assert!(
        lost > 4000 && (5001..=5001 + other_records).contains(&(kept + lost)),
        "{kept} and {lost}"
    );
    assert_eq!(check(run.files.join("lossy"))["lost"], lost);
    assert_numbered(&run, "attached", 0..20);
}

pub(crate) fn ordinary_user(machine: &Machine) {
    let run = run(
        &machine.guest,
        r#"
        chmod -R a+rX /sys/kernel/tracing/events/syscalls/sys_enter_lseek /sys/kernel/tracing/events/header_*
        chmod a+rx /sys/kernel/tracing /sys/kernel/tracing/events /sys/kernel/tracing/events/syscalls
        for level in 3 2 1 0 -1; do
            echo $level >/proc/sys/kernel/perf_event_paranoid
            try() { su nobody -c "perf-record -N -F 500 -o $1$level $2 workload getppid 1 300000" 2>$1$level.txt && echo -n " $1" || true; }
            echo -n $level:
            try own '-e cpu-clock -g'; try unwound '-e cpu-clock --unwind'; try kernel '-e cpu-clock:k'; try cpus '-e cpu-clock -a'
            su nobody -c "perf-record -N -a -e syscalls:sys_enter_lseek -o traced$level workload range 0 100" 2>traced$level.txt && echo -n ' traced'
            echo
        done"#,
    );
    assert_eq!(
        run.stdout,
        "3:\n2: own unwound\n1: own unwound kernel\n0: own unwound kernel cpus\n-1: own unwound kernel cpus traced\n"
    );
    for (refused, cure) in [("own3", 2), ("kernel2", 1), ("cpus1", 0), ("traced0", -1)] {
        let message = text(&run, &format!("{refused}.txt"));
        assert!(
            message.contains(&format!("kernel.perf_event_paranoid={cure}")),
            "{refused}: {message}"
        );
    }
    for (name, has_kernel) in [
        ("own2", false),
        ("unwound2", false),
        ("own1", true),
        ("kernel1", true),
        ("cpus0", true),
    ] {
        let addresses = testkit::script_lenient(run.files.join(name), &["-G", "-F", "ip"]).stdout;
        assert_eq!(
            addresses.lines().count() as u64,
            check(run.files.join(name))["samples"]
        );
        assert!(
            !addresses.is_empty()
                && addresses.lines().any(|address| address.trim().len() == 16) == has_kernel,
            "{name}"
        );
    }
    assert_numbered(&run, "traced-1", 0..100);
}

pub(crate) fn probes_modules_and_cgroups(machine: &Machine) {
    let offset = machine.offset_in_workload("call_numbered");
    let run = run(
        &machine.guest.clone().drive(64 << 20, None),
        &format!(
            r#"
        echo "p:probe/in_kernel $(grep -o '__[a-z0-9]*64_sys_getppid$' /proc/kallsyms | head -n 1)" >/sys/kernel/tracing/kprobe_events
        echo "p:probe/in_program $(readlink -f /bin/workload):{offset}" >/sys/kernel/tracing/uprobe_events
        perf-record -e probe:in_kernel -o kprobe workload getppid 2 500
        perf-record -e probe:in_program --unwind -o uprobe workload trickle 100 >/dev/null
        perf-record -a -e block:block_rq_issue -g --kernel-callchains -o module dd if=/dev/vdb of=/dev/null iflag=direct bs=4096 count=20
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir -p /sys/fs/cgroup/inside/below /sys/fs/cgroup/outside
        perf-record -a $numbered -G inside -o /dev/null true 2>/tmp/advice || eval "$(grep -o 'echo .*' /tmp/advice | sed s/sudo//)"
        perf-record -a $numbered -G inside -o cgroup sh -c '
            echo $$ >/sys/fs/cgroup/inside/cgroup.procs; workload range 0 100
            echo $$ >/sys/fs/cgroup/outside/cgroup.procs; workload range 1000 100
            echo $$ >/sys/fs/cgroup/inside/below/cgroup.procs; workload range 100 100'"#
        ),
    );
    let symbols = |name| script(&run, name, &["-F", "event,ip,sym,dso"]);
    assert_eq!(
        symbols("kprobe")
            .lines()
            .filter(|line| line.contains("probe:in_kernel") && line.contains("sys_getppid"))
            .count(),
        1000
    );
    assert_eq!(symbols("uprobe").matches("probe:in_program").count(), 100);
    let stacks = folded(&run, "uprobe");
    assert_eq!(
        weight_of(&stacks, ";main;run;call_numbered;"),
        100,
        "{stacks:?}"
    );
    assert_numbered(&run, "cgroup", 0..200);

    let in_module = weight_of(&folded(&run, "module"), ";virtio_queue_rq");
    let by_perf = symbols("module");
    let by_perf = by_perf.split("\n\n").filter(|sample| {
        sample
            .lines()
            .any(|line| line.contains("virtio_queue_rq") && line.contains("virtio_blk"))
    });
    assert!(
        in_module >= 10 && by_perf.count() as u64 == in_module,
        "{in_module}: {}",
        symbols("module")
    );
    let (mut reader, mut modules) = (Reader::open(run.files.join("module")).unwrap(), Vec::new());
    while let Some(record) = reader.next_record().unwrap() {
        modules.extend(
            Mapping::parse(record)
                .filter(|map| map.kernel)
                .map(|map| (map.start, map.start + map.len)),
        );
    }
    modules.sort();
    assert!(
        modules.len() > 2 && modules.windows(2).all(|pair| pair[0].1 <= pair[1].0),
        "{modules:x?}"
    );
}

pub(crate) fn cpus_that_come_and_go(machine: &Machine) {
    let modes = [
        "",
        "-a",
        "-a --threads",
        "-C 0,1 -z",
        "-a -e {cs/freq=5/,faults}:S",
        "-a -D -1",
    ];
    let recordings: String = (0..)
        .zip(modes)
        .map(|(index, flags)| {
            format!("perf-record $numbered {flags} -o {index} sh cycle 2>{index}.txt\n")
        })
        .collect();
    let run = run(
        &machine.guest,
        &format!(
            r#"
        cat >cycle <<-'END'
            taskset 2 workload range 0 100
            for first in 100 300; do
                echo 0 >/sys/devices/system/cpu/cpu1/online; workload range $first 100
                echo 1 >/sys/devices/system/cpu/cpu1/online; sleep 1.5; taskset 2 workload range $((first + 100)) 100
            done
END
        {recordings}
        echo 0 >/sys/devices/system/cpu/cpu1/online
        perf-record $numbered -o late sh -c 'workload range 0 100; echo 1 >/sys/devices/system/cpu/cpu1/online' 2>late.txt"#
        ),
    );
    for (index, flags) in modes.into_iter().enumerate() {
        let messages = text(&run, &format!("{index}.txt"));
        println!("{flags}: {messages}");
        assert_numbered(
            &run,
            index.to_string(),
            0..if flags.contains("-D") { 0 } else { 500 },
        );
        assert_eq!(
            messages.matches("CPU 1 was offline; what ran").count(),
            if flags.is_empty() { 0 } else { 2 }
        );
    }
    assert_numbered(&run, "late", 0..100);
    assert!(text(&run, "late.txt").contains("CPU 1 came online after the start"));
}

/// With `--fsync`, a file is whole up to its last checkpoint, and a directory after repair.
pub(crate) fn power_cut(machine: &Machine) {
    let modes = ["", "--writer=mmap", "--writer=uring", "-z", "--threads"];
    let start: String = (0..).zip(modes).map(|(index, flags)| format!("perf-record $numbered -B --fsync {flags} -o /disk/{index} workload trickle 100000 >/tmp/{index} &\n")).collect();
    // Only the count is synced, and it is of calls that are then given three seconds.
    let before = format!("{start} for log in 0 1 2 3 4; do until [ -s /tmp/$log ]; do sleep 0.1; done; done
        sleep 2; for log in 0 1 2 3 4; do wc -l </tmp/$log; done | dd of=/disk/counts conv=fsync 2>/dev/null; sleep 3");
    let after =
        "cp -r /disk/[0-3] /disk/counts /proc/kallsyms . && perf-record --repair /disk/4 -o 4";
    let run = machine
        .guest
        .clone()
        .drive(1 << 30, None)
        .run_across_power_cut(&with_prelude(&before), after);
    run.success();
    let counts = text(&run, "counts");
    assert_eq!(counts.lines().count(), modes.len());
    for (index, count) in counts.lines().enumerate() {
        let (found, count) = (
            numbers(&script(&run, index.to_string(), &[])),
            count.parse::<u64>().unwrap(),
        );
        assert!(
            count > 0 && found.len() as u64 >= count,
            "{}: {} of {count}",
            modes[index],
            found.len()
        );
        // The two CPUs' rings can have been drained up to different moments.
        assert_exactly(
            &found
                .into_iter()
                .filter(|&number| number < count)
                .collect::<Vec<_>>(),
            0..count,
        );
    }
}

/// These kernels also give the event of the woken thread a sample, with the registers of the waker.
pub(crate) fn a_waker_outside_has_no_user_stack(machine: &Machine) {
    let run = run(
        &machine.guest,
        r#"
        feed='for each in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; echo; done'
        cp /bin/sh /tmp/sh
        /tmp/sh -c "$feed" | perf-record --wakers --unwind -o outside cat >/dev/null
        perf-record --wakers --unwind -o inside sh -c "/tmp/sh -c '$feed' | cat >/dev/null""#,
    );
    let has_user_frames = |name| {
        let printed = script(&run, name, &["-F", "event,ip"]);
        let wakers = printed.split("\n\n").filter(|it| it.contains("waker-time"));
        let is_user = |word: &str| u64::from_str_radix(word, 16).is_ok_and(|ip| ip >> 63 == 0);
        Vec::from_iter(wakers.map(|it| it.split_whitespace().any(is_user)))
    };
    let outside = has_user_frames("outside");
    assert!(
        !outside.is_empty() && !outside.contains(&true),
        "{outside:?}"
    );
    assert!(has_user_frames("inside").contains(&true));
}
