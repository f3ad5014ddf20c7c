//! Names come from the very build, and the very process, that ran.

use crate::common::{recorder, succeeded};
use crate::support::*;
use std::fs;
use testkit::{Scratch, require};

/// Runs `script` under the recorder.
fn record_script(dir: &Scratch, flags: &str, script: &str) -> String {
    let mut command = recorder(dir, &format!("-e task-clock {flags} -- sh -ec"));
    let output = testkit::output(command.arg(script));
    succeeded(&output);
    String::from_utf8_lossy(&output.stdout).into()
}

/// `shop`, and `new`, in which `parse_request` is called `wrong_request`.
fn two_builds(flags: &str) -> Scratch {
    let dir = Scratch::public();
    let other = SHOP.replace("parse_request", "wrong_request");
    compile(&dir, &other, &format!("{flags} -o new"));
    compile(&dir, SHOP, &format!("{flags} -o shop"));
    dir
}

#[test]
fn a_binary_without_a_build_id_is_cached_and_never_taken_for_its_successor() {
    require!(Perf, PerfEvents, Cc);
    for padding in [0, 2 << 20] {
        let dir = two_builds("-Wl,--build-id=none");
        run(&dir, &format!("truncate -s +{padding} shop new"));
        record(&dir, "--call-graph dwarf ./shop 1");
        assert_own_weights_are_perfs(&dir, "perf.data", "no build id");
        let before = folded(&dir, "");
        assert!(weight_of(&before, ";serve_request;parse_request;") > 0);
        run(&dir, "cp new shop");
        succeeded(&testkit::output(&mut recorder(
            &dir,
            "--convert perf.data -z -o z",
        )));
        assert_eq!(folded(&dir, "z"), before);
        assert_eq!(
            weight_of(&folded(&dir, "z --buildid-dir none"), "wrong_request"),
            0
        );
    }
}

#[test]
fn a_program_that_cp_replaces_between_its_runs_has_the_right_names_or_none() {
    require!(PerfEvents, Cc);
    for (flags, id) in [
        ("-o perf.data", "sha1"),
        ("-o perf.data", "none"),
        ("-o pipe", "sha1"),
    ] {
        let dir = two_builds(&format!("-Wl,--build-id={id}"));
        // The link gives the second run another name.
        run(&dir, "ln -s shop later");
        let script = "./shop 1; cp -p new shop; ./later 1";
        if flags.ends_with("pipe") {
            let mut piped = recorder(&dir, "-e task-clock --unwind -o - -- sh -ec");
            piped
                .arg(script)
                .stdout(fs::File::create(dir.join("perf.data")).unwrap());
            assert!(
                piped
                    .stderr(std::process::Stdio::null())
                    .status()
                    .unwrap()
                    .success()
            );
        } else {
            record_script(&dir, "--unwind", script);
        }
        let [first, second] = ["shop", "later"].map(|name| folded(&dir, &format!("--comm {name}")));
        assert_eq!(weight_of(&first, "wrong_request"), 0, "{flags} {id}");
        assert_eq!(weight_of(&second, "parse_request"), 0, "{flags} {id}");
        assert!(weight_of(&second, ";wrong_request;") > 0, "{flags} {id}");
    }
}

#[test]
fn a_successor_of_the_same_length_and_date_is_told_apart() {
    require!(PerfEvents, Cc);
    let dir = two_builds("");
    run(&dir, "touch -r shop new");
    run(&dir, "ln -s shop later");
    record_script(&dir, "", "./shop 1; sleep 0.3; cp -p new shop; ./later 1");
    let second = folded(&dir, "--comm later");
    assert!(weight_of(&second, "parse_request") == 0 && weight_of(&second, "wrong_request") > 0);
}

#[test]
fn a_map_that_was_copied_into_place_names_a_recording_from_stock_perf() {
    require!(Perf, PerfEvents, Cc);
    let dir = built();
    let mut perf = testkit::perf();
    perf.current_dir(&dir)
        .args("record -N -o perf.data -e task-clock ./jit map copied".split(' '));
    let pid = String::from_utf8(testkit::output(&mut perf).stdout).unwrap();
    let map = format!("/tmp/perf-{}.map", pid.trim());
    run(&dir, &format!("touch -d +1min {map}"));
    let stacks = folded(&dir, "");
    fs::remove_file(map).unwrap();
    assert!(weight_of(&stacks, ";copied;") > 0);
}

#[test]
fn the_cache_keeps_the_copy_that_names_more() {
    require!(PerfEvents, Cc);
    let dir = built();
    run(&dir, "objcopy -S shop stripped");
    for program in ["stripped", "shop", "stripped"] {
        record(&dir, &format!("./{program} 1"));
    }
    run(&dir, "rm shop stripped");
    assert!(weight_of(&folded(&dir, ""), ";checksum;") > 0);
}

#[test]
fn a_given_file_also_supplies_the_callers() {
    require!(PerfEvents, Cc);
    let dir = built();
    compile(&dir, SHOP, "-fomit-frame-pointer -o shop");
    record(&dir, "-N --call-graph dwarf ./shop 1");
    let before = folded(&dir, "");
    run(&dir, "mv shop moved");
    assert!(weight_of(&before, ";serve_request;parse_request;") > 0);
    assert_eq!(folded(&dir, "--symbols moved"), before);
}

#[test]
fn a_map_that_is_older_than_its_process_names_nothing() {
    require!(PerfEvents, Cc);
    let dir = built();
    for flags in ["", "-N"] {
        let script = "map=/tmp/perf-$$.map; echo 0 ffffffffffff stale >$map; touch -d '3 days ago' $map; exec ./jit map";
        let pid = record_script(&dir, flags, script);
        let stacks = folded(&dir, "");
        fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
        assert!(
            weight_of(&stacks, "[jit]") > 0 && weight_of(&stacks, "stale") == 0,
            "{flags}"
        );
    }
}

#[test]
fn a_forked_child_inherits_its_parents_names() {
    require!(PerfEvents, Cc);
    let dir = built();
    for flags in ["", "-N"] {
        let pid = String::from_utf8(record(&dir, &format!("{flags} ./jit map handed_down fork")))
            .unwrap();
        let stacks = folded(&dir, "");
        fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
        assert!(
            weight_of(&stacks, ";handed_down;") > 0 && weight_of(&stacks, "[jit]") == 0,
            "{flags}"
        );
    }
    record(&dir, "-k 1 ./jit dump fork");
    let stacks = folded(&dir, "");
    assert!(weight_of(&stacks, ";second;") > 0 && weight_of(&stacks, "[jit]") == 0);
}

#[test]
fn two_jits_with_one_pid_keep_their_own_names() {
    require!(Root, Mount, PerfEvents, Cc);
    let dir = Scratch::public_in("/var/tmp").unwrap();
    compile(&dir, include_str!("jit.c"), "-o one");
    run(&dir, "cp one two");
    compile(&dir, include_str!("with_pid.c"), "-o with_pid");
    // In a pid namespace of its own, nothing else gets as far as that pid. Each waits until the last is in the cache.
    let jits = "for name in one two; do
            ./with_pid 30000 ./$name map in_$name
            until grep -rqs in_$name .debug/tmp; do sleep 0.05; done; sleep 0.1
        done";
    fs::write(dir.join("jits"), jits).unwrap();
    let script = format!(
        "mount -t tmpfs none /tmp; exec {} -e task-clock -o perf.data sh -e jits",
        crate::common::RECORDER
    );
    let mut unshare = std::process::Command::new("unshare");
    crate::common::at_home(&mut unshare, &dir).args(["-pf", "--mount-proc", "sh", "-ec", &script]);
    let output = testkit::output(&mut unshare);
    succeeded(&output);
    assert_eq!(output.stdout, b"30000\n30000\n");
    let stacks = folded(&dir, "");
    for (name, other) in [("one", "two"), ("two", "one")] {
        assert!(
            weight_of(&stacks, &format!("{name};in_{name};")) > 0,
            "{stacks:?}"
        );
        assert_eq!(weight_of(&stacks, &format!("{name};in_{other};")), 0);
    }
}
