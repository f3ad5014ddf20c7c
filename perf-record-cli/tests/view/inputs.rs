//! Every kind of recording gives the weights that stock perf finds in it.

use crate::common::{check, recorder, rotated_files, succeeded};
use crate::support::*;
use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use testkit::{ChildGuard, Printed};

const WHOLE_STACK: &str =
    ";main;serve_request;render_template;render_template;render_template;escape_html;";

#[test]
fn our_recordings_agree_with_perf() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    for flags in [
        "",
        "-g",
        "--unwind -z",
        "--call-graph dwarf",
        "--threads -z -g",
        "--threads --call-graph dwarf",
        "--overwrite -g",
        "--no-timestamp",
        "--buildid-mmap -c 300000",
        "-B -e cpu-clock,page-faults/period=1/ -g",
        "-e {cpu-clock,task-clock,page-faults}:S",
        "--off-cpu",
    ] {
        record(&dir, &format!("{flags} ./shop 5"));
        assert_own_weights_are_perfs(&dir, "perf.data", flags);
        if flags.contains("dwarf") || flags.contains("--unwind") {
            assert!(weight_of(&folded(&dir, ""), WHOLE_STACK) > 0, "{flags}");
        }
    }
}

#[test]
fn stock_recordings_agree_with_perf() {
    testkit::require!(Perf, Root, Tracefs, Cc);
    let dir = built();
    for flags in [
        "-g",
        "-z",
        "--threads -g",
        "-F 500 --call-graph dwarf",
        "--per-thread",
        "-e syscalls:sys_enter_read,sched:sched_switch -g",
    ] {
        let mut perf = testkit::perf();
        perf.current_dir(&dir).env("HOME", dir.path());
        perf.args(format!("record --no-bpf-event -o perf.data {flags} ./shop 5").split(' '));
        succeeded(&testkit::output(&mut perf));
        assert_own_weights_are_perfs(&dir, "perf.data", flags);
    }
}

#[test]
fn processes_that_fork_and_exec_keep_their_own_names_and_code() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    compile(
        &dir,
        &SHOP.replace("compress_logs", "rotate_logs"),
        "-no-pie -o other",
    );
    compile(&dir, SHOP, "-no-pie -o shop");
    std::fs::write(
        dir.join("both"),
        "./shop thread one & ./other thread two; wait; exec ./other 1",
    )
    .unwrap();
    for flags in ["--threads -g", "--call-graph dwarf"] {
        record(&dir, &format!("{flags} sh both"));
        assert_own_weights_are_perfs(&dir, "perf.data", flags);
        let own = own_weights(folded(&dir, ""));
        assert!(own.contains_key("one;compress_logs") && own.contains_key("two;rotate_logs"));
    }
}

#[test]
fn a_pipe_is_read_from_standard_input_a_fifo_or_a_file() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    let stream = record(&dir, "-o - -z --call-graph dwarf ./shop 5");
    std::fs::write(dir.join("pipe.data"), &stream).unwrap();
    assert_own_weights_are_perfs(&dir, "pipe.data", "a pipe in a file");
    let expected = folded(&dir, "pipe.data");
    assert!(weight_of(&expected, WHOLE_STACK) > 0);
    for name in ["-", "/dev/stdin"] {
        let mut command = viewer(&dir, &format!("--format folded {name}"));
        let mut child = ChildGuard::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        child.stdin.take().unwrap().write_all(&stream).unwrap();
        assert_eq!(
            parse_folded(&Printed::from(child.output()).stdout),
            expected
        );
    }
    record(&dir, "./shop 1");
    let redirected = viewer(&dir, "--format folded -")
        .stdin(File::open(dir.join("perf.data")).unwrap())
        .output()
        .unwrap();
    assert_eq!(
        parse_folded(&Printed::from(redirected).stdout),
        folded(&dir, "")
    );
}

#[test]
fn a_killed_recording_is_shown_up_to_its_checkpoint() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    std::fs::write(dir.join("kill"), "./shop 5; sleep 0.3; kill -9 $PPID").unwrap();
    testkit::output(&mut recorder(&dir, "-z -g --checkpoint=20ms sh kill"));
    assert_own_weights_are_perfs(&dir, "perf.data", "killed");
    assert!(view(&dir, "").stderr.contains("perf.data is unfinished"));
}

#[test]
fn the_files_of_a_rotation_merge_and_each_counts_once() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    record(&dir, "--unwind --switch-output=100K ./shop 40");
    let files = rotated_files(&dir);
    assert!(files.len() > 1);
    let names = files
        .iter()
        .map(|path| path.to_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ");
    let theirs = summed(
        files
            .iter()
            .flat_map(|path| by_perf(&dir, path).into_values().flatten()),
    );
    assert_same(
        &own_weights(folded(&dir, &format!("{AS_PERF} {names} {names}"))),
        &theirs,
        "rotation",
    );
    let samples: u64 = files
        .iter()
        .map(|path| check(path)["samples"].as_u64().unwrap())
        .sum();
    assert!(
        view(&dir, &names)
            .stdout
            .contains(&format!(" {samples} samples, none lost"))
    );
}

#[test]
fn recorder_and_viewer_give_one_share_of_whole_stacks() {
    testkit::require!(PerfEvents, Root, Cc);
    let share = |text: &str, after: &str| -> f64 {
        let (before, _) = text.split_once(after).expect(text);
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    let dir = built();
    for flags in ["--unwind", "--unwind --off-cpu", "--call-graph dwarf"] {
        compile(&dir, SHOP, "-o shop");
        compile(
            &dir,
            &format!(
                "#define main shop\n{SHOP}\n#undef main
                 int main(int count, char **words) {{ volatile char more_than_a_copy[100000] = {{0}}; return shop(count, words) + more_than_a_copy[0]; }}"
            ),
            "-fomit-frame-pointer -o blind",
        );
        let record = |words: &str, script: &[&str]| {
            let mut command = crate::common::recorder(&dir, words);
            share(
                &crate::common::succeeded(&testkit::output(command.args(script))),
                "% of the user stacks",
            )
        };
        // The stacks of the second are cut.
        let script = ["./shop 3; ./blind 3"];
        let recorded = if flags.starts_with("--unwind") {
            record(&format!("-N -e task-clock {flags} -- sh -c"), &script)
        } else {
            let mut command =
                crate::common::recorder(&dir, &format!("-N -e task-clock {flags} -o raw -- sh -c"));
            crate::common::succeeded(&testkit::output(command.args(script)));
            let converted = record("--convert raw --unwind -o perf.data", &[]);
            assert_eq!(share(&view(&dir, "raw").stdout, "% whole"), converted);
            converted
        };
        assert!((10.0..90.0).contains(&recorded), "{flags}: {recorded}");
        let viewed = |flags| share(&view(&dir, flags).stdout, "% whole");
        assert_eq!(
            [viewed(""), viewed("--no-kernel")],
            [recorded; 2],
            "{flags}"
        );
        run(&dir, "rm shop blind");
        assert_eq!(viewed(""), recorded, "{flags}");
    }
}

#[test]
fn the_header_tells_of_losses_and_of_whole_stacks() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    let whole = |flags: &str| {
        record(&dir, &format!("{flags} ./shop 10"));
        let table = view(&dir, "").stdout;
        let (before, _) = table.split_once("% whole stacks")?;
        before.rsplit(' ').next()?.parse::<f64>().ok()
    };
    assert_eq!(whole(""), None);
    assert_eq!(whole("-g"), None);
    assert!(
        view(&dir, "")
            .stdout
            .contains(", not known how many stacks are whole")
    );
    assert!(whole("--unwind").unwrap() > 95.0);
    assert!(whole("--call-graph dwarf").unwrap() > 95.0);
    assert!(whole("--call-graph dwarf,8").unwrap() < 5.0);

    std::fs::write(
        dir.join("stall"),
        "kill -STOP $PPID; ./shop 2; kill -CONT $PPID",
    )
    .unwrap();
    record(&dir, "-m1 sh stall");
    let lost = check(dir.join("perf.data"))["lost"].as_u64().unwrap();
    assert!(
        lost > 0
            && view(&dir, "")
                .stdout
                .contains(&format!(" samples, {lost} lost"))
    );
    for name in ["o.folded", "o.pb.gz", "o.svg"] {
        let warnings = view(&dir, &format!("-o {name}")).stderr;
        assert!(
            warnings.contains(&format!(" {lost} samples were lost")),
            "{name}"
        );
    }
}

#[test]
fn a_loaded_module_is_named_in_its_guest_and_from_the_cache_outside() {
    testkit::require!(Guest, Cc);
    let script = "export HOME=/out; perf-record -q -e block:block_rq_issue -g -- dd if=/dev/vdb of=/dev/null iflag=direct bs=4096 count=20 2>/dev/null \
        && perf-view -o inside.folded && cp .debug/.build-id/*/*/kallsyms . && perf-view --buildid-dir /none -o uncached.folded";
    let run = testkit::Guest::new()
        .drive(64 << 20, None)
        .program(crate::common::RECORDER)
        .program(VIEWER)
        .run(script);
    run.success();
    let read = |name| parse_folded(&std::fs::read_to_string(run.files.join(name)).unwrap());
    let in_kernel = |stacks: Weights| {
        summed(stacks.into_iter().filter_map(|(stack, weight)| {
            Some((stack.split_once(";vfs_read;")?.1.to_owned(), weight))
        }))
    };
    let inside = in_kernel(read("inside.folded"));
    assert!(weight_of(&inside, ";virtio_queue_rq") > 0, "{inside:?}");
    assert_eq!(weight_of(&inside, "+0x"), 0);
    assert_eq!(in_kernel(read("uncached.folded")), inside);

    let (dir, recording) = (testkit::Scratch::new(), run.files.join("perf.data"));
    let flags = recording.to_str().unwrap();
    assert!(weight_of(&folded(&dir, flags), ";[virtio_blk]+0x") > 0);
    let id = perf_data::read::Reader::open(&recording)
        .unwrap()
        .header()
        .features
        .build_id_entries()
        .into_iter()
        .find(|entry| entry.path == b"[kernel.kallsyms]");
    let id = id.unwrap().id.to_string();
    let entry = dir.join(format!(".debug/.build-id/{}/{}", &id[..2], &id[2..]));
    std::fs::create_dir_all(&entry).unwrap();
    std::fs::copy(run.files.join("kallsyms"), entry.join("kallsyms")).unwrap();
    assert_eq!(in_kernel(folded(&dir, flags)), inside);
}
