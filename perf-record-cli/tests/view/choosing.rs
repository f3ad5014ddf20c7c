//! By event, thread and time; running and waiting; the change from another recording.

use crate::support::*;

fn total(stacks: &Weights) -> u64 {
    stacks.values().sum()
}

#[test]
fn threads_are_chosen_by_name_and_by_id() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    record(&dir, "-g ./shop 3");
    let all = folded(&dir, "");
    let of_logger: Weights = all
        .clone()
        .into_iter()
        .filter(|(stack, _)| stack.starts_with("logger;"))
        .collect();
    assert!(!of_logger.is_empty());
    assert_eq!(folded(&dir, "--comm logger"), of_logger);
    assert_eq!(
        total(&folded(&dir, "-c logger --thread shop")),
        total(&of_logger) + weight_of(&all, "shop;")
    );

    let script = testkit::script(dir.join("perf.data"), &["-G", "-F", "pid,tid,period"]);
    let samples: Vec<Vec<u64>> = script
        .lines()
        .map(|line| {
            line.split([' ', '/'])
                .filter_map(|word| word.parse().ok())
                .collect()
        })
        .collect();
    let &[pid, tid, _] = &samples
        .iter()
        .find(|sample| sample[0] != sample[1])
        .unwrap()[..]
    else {
        panic!()
    };
    assert_eq!(folded(&dir, &format!("-p 1,{pid}")), all);
    assert_eq!(
        total(&folded(&dir, &format!("-t {tid}"))),
        samples
            .iter()
            .filter(|sample| sample[1] == tid)
            .map(|sample| sample[2])
            .sum::<u64>()
    );
    assert!(
        refusal(&dir, "--comm nobody", 255).contains(&format!("logger (pid {pid}, tid {tid})"))
    );
    assert!(refusal(&dir, "-p shop", 129).contains("use --comm"));

    record(&dir, "./shop thread a-name-of-over-15-bytes");
    assert!(
        weight_of(
            &folded(&dir, "-c a-name-of-over-15-bytes"),
            "a-name-of-over-;compress_logs"
        ) > 0
    );
}

#[test]
fn a_span_counts_from_the_first_sample_of_all_files() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    record(&dir, "-o early ./shop 10");
    record(&dir, "-o late ./shop 3");
    let script = testkit::script(dir.join("early"), &["--ns", "-F", "time,period"]);
    let samples: Vec<Vec<u64>> = script
        .lines()
        .map(|line| {
            line.replace(['.', ':'], "")
                .split_whitespace()
                .map(|word| word.parse().unwrap())
                .collect()
        })
        .collect();
    let inside = samples
        .iter()
        .filter(|sample| (20_000_000..50_000_000).contains(&(sample[0] - samples[0][0])));
    assert_eq!(
        total(&folded(&dir, "late early --time 20-50ms")),
        inside.map(|sample| sample[1]).sum::<u64>()
    );
    assert!(
        view(&dir, "early --time 0.02,0.05")
            .stdout
            .starts_with("early: 30.0 ms, ")
    );
    assert_eq!(
        total(&folded(&dir, "late early --time -30ms"))
            + total(&folded(&dir, "late early --time 30ms-")),
        total(&folded(&dir, "late early"))
    );
    assert!(refusal(&dir, "early --time 1h-", 255).contains("times count from its start"));
    record(&dir, "--no-timestamp ./shop 1");
    assert!(refusal(&dir, "--time 0-1", 255).contains("no times"));
}

#[test]
fn events_are_chosen_by_name_as_people_type_it() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    record(&dir, "-e task-clock:u,page-faults/period=1/u ./shop 3");
    let table = view(&dir, "").stdout;
    assert!(
        table.contains("\ntask-clock:u: ") && table.contains("\npage-faults/period=1/u: "),
        "{table}"
    );
    assert!(
        view(&dir, "--format folded")
            .stderr
            .contains("choose another event with -e, such as page-faults")
    );
    assert_eq!(folded(&dir, "-e CPU-Clock"), folded(&dir, ""));
    assert_eq!(folded(&dir, "--running"), folded(&dir, ""));
    assert_ne!(folded(&dir, "-e faults"), folded(&dir, ""));
    assert_eq!(
        view(&dir, "-e cpu-clock,page-faults/period=1,name=x/").stdout,
        table
    );
    assert!(refusal(&dir, "-e cycles", 255).contains("only task-clock:u, page-faults"));
    assert!(refusal(&dir, "--waiting", 255).contains("record with --off-cpu"));
    assert!(refusal(&dir, "-e faults --running -o both.svg", 129).contains("one measure"));
}

#[test]
fn wall_time_is_running_and_waiting_together() {
    testkit::require!(Root, Cc);
    let dir = built();
    record(&dir, "--off-cpu ./shop 10");
    let [running, waiting, wall] =
        ["--running", "--waiting", "--wall"].map(|flag| folded(&dir, flag));
    assert!(weight_of(&waiting, ";wait_for_database;") >= 39_000_000);
    assert_eq!(summed(running.into_iter().chain(waiting.clone())), wall);
    assert_eq!(folded(&dir, ""), wall);

    let in_user_space = folded(&dir, "--waiting --no-kernel");
    assert!(weight_of(&waiting, "schedule;") > 0 && weight_of(&in_user_space, "schedule;") == 0);
    assert_eq!(
        weight_of(&in_user_space, ";wait_for_database;"),
        weight_of(&waiting, ";wait_for_database;")
    );
    // On a busy machine, preempted functions fill the first rows.
    let table = view(&dir, "--waiting -n 0").stdout;
    assert!(
        table.contains("\nwaiting: ") && table.contains(" wait_for_database\n"),
        "{table}"
    );
}

#[test]
fn a_diff_pairs_the_two_clocks_and_functions_of_other_builds() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    compile(
        &dir,
        &SHOP.replace("escape_html", "quote_html"),
        "-o slower",
    );
    record(&dir, "--unwind -e cpu-clock -o base ./shop 5");
    record(&dir, "--unwind -e task-clock ./slower 5 40000000");
    let table = view(&dir, "--diff base").stdout;
    let row = |name: &str| {
        table
            .lines()
            .find(|line| line.ends_with(&format!(" {name}")))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
    };
    assert!(
        table.starts_with("Base base: ") && table.lines().nth(5).unwrap().ends_with(" checksum"),
        "{table}"
    );
    assert!(row("checksum")[4].starts_with('+'));
    assert_eq!(
        (row("escape_html")[2], row("quote_html")[0]),
        ("0", "0"),
        "{table}"
    );

    let lines = view(&dir, "--diff base --format folded").stdout;
    let column = |back| {
        lines
            .lines()
            .filter(|line| line.contains(";checksum"))
            .map(|line| line.rsplit(' ').nth(back).unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        [column(1), column(0)],
        ["base", "perf.data"].map(|file| weight_of(&folded(&dir, file), ";checksum;"))
    );

    let svg = view(&dir, "--diff base --format svg").stdout;
    let fill = |name: &str| {
        svg.split_once(&format!("<title>{name}\n"))
            .unwrap()
            .1
            .split_once("fill=\"")
            .unwrap()
            .1[..7]
            .to_owned()
    };
    assert_eq!(
        [fill("quote_html"), fill("escape_html")],
        ["#ff6666", "#6666ff"]
    );

    record(&dir, "-e page-faults -o faults ./shop 1");
    assert!(refusal(&dir, "--diff faults", 255).contains("faults has no event task-clock"));
    assert!(refusal(&dir, "--diff base -o x.pb.gz", 129).contains("-diff_base"));
}

#[test]
fn user_and_kernel_time_add_up_but_are_not_taken_for_each_other() {
    testkit::require!(Root, Cc);
    let dir = built();
    record(&dir, "-e cpu-clock:u,task-clock:u,cpu-clock:k ./shop 5");
    let parts = ["-e cpu-clock:u", "-e cpu-clock:k"].map(|flags| total(&folded(&dir, flags)));
    assert!(parts[1] > 0 && total(&folded(&dir, "--running")) == parts[0] + parts[1]);

    record(&dir, "-e cpu-clock:u -o user ./shop 5");
    record(&dir, "-e cpu-clock:k -o kernel ./shop 5");
    assert_eq!(
        folded(&dir, "user kernel -e cpu-clock:u"),
        folded(&dir, "user")
    );
    assert!(refusal(&dir, "user --diff kernel", 255).contains("kernel has no event cpu-clock:u"));
}

#[test]
fn stack_copies_of_32_bit_processes_get_a_warning() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    let source = "void _start(void) { for (volatile int i = 0; i < 30000000; i++); asm(\"int $0x80\" :: \"a\"(1), \"b\"(0)); }";
    if cfg!(target_arch = "x86_64") {
        compile(&dir, source, "-m32 -nostdlib -static -o old");
        // The kernel may be unable to run it.
        if std::process::Command::new(dir.join("old"))
            .status()
            .is_ok_and(|status| status.success())
        {
            record(&dir, "--call-graph dwarf ./old");
            assert!(
                view(&dir, "")
                    .stderr
                    .contains("samples are of 32-bit processes")
            );
        }
    }
}
