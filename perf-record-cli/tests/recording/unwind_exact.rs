//! `--unwind` where a wrong table or rule would show: every sample of a tight loop is checked.

use crate::common::{recorder, succeeded};
use crate::unwind::{assert_some_were_unwound_in_rings, build, percent_whole, stacks};
use std::collections::BTreeSet;
use testkit::{Scratch, require};

const WHOLE: &str = "inner outer loop main _start";

/// Without a build id, perf takes the symbols of any build, and all have the same.
const CC: &str = "cc='cc -O2 -fomit-frame-pointer -fno-builtin -fno-reorder-blocks-and-partition \
    -w -Wl,--build-id=none unwind_exact.c'";
const TWO_BUILDS: &str = "$cc -DROOM=200 -o p; $cc -DROOM=904 -o q";

fn record(build_script: &str, script: &str) -> (Scratch, String) {
    let dir = build(&format!("{CC}; {build_script}"));
    let flags = "--unwind --call-graph dwarf,16384 -e cpu-clock:u -F 5000 sh -ec";
    let messages = succeeded(&testkit::output(recorder(&dir, flags).arg(script)));
    (dir, messages)
}

/// Only the program's own functions.
fn own(stack: &[String]) -> String {
    let ours = "inner outer loop handler by_bare_signal main _start";
    let names = stack.iter().map(String::as_str);
    let names = names.filter(|name| ours.split(' ').any(|our| our == *name));
    names.collect::<Vec<_>>().join(" ")
}

/// The distinct stacks that pass through `inner`, by the name of their thread.
fn ways_to_inner(dir: &Scratch) -> Vec<String> {
    let ways = stacks(dir, "comm,ip,sym").into_iter();
    let ways = ways.map(|(comm, stack)| format!("{comm}: {}", own(&stack)));
    Vec::from_iter(BTreeSet::from_iter(
        ways.filter(|way| way.contains("inner")),
    ))
}

fn whole_in(comms: &[&str]) -> Vec<String> {
    Vec::from_iter(comms.iter().map(|comm| format!("{comm}: {WHOLE}")))
}

#[test]
fn prologues_epilogues_plt_stubs_and_the_vdso_lose_no_frame() {
    require!(Perf, PerfEvents, Cc);
    let mut cases = vec![("", ""), ("-fno-omit-frame-pointer", "")];
    if cfg!(target_arch = "x86_64") {
        // With LD_BIND_NOT, each call goes through the PLT's head and the dynamic linker.
        cases.extend([
            ("-Wl,-z,lazy", "LD_BIND_NOT=1"),
            ("-Wl,--no-ld-generated-unwind-info", ""),
            ("-Wl,-z,lazy,--no-ld-generated-unwind-info", "LD_BIND_NOT=1"),
            (
                "-fcf-protection -Wl,-z,lazy,-z,ibtplt,--no-ld-generated-unwind-info",
                "LD_BIND_NOT=1",
            ),
        ]);
    }
    for (flags, variable) in cases {
        let (dir, _) = record(
            &format!("$cc -DROOM=200 {flags} -o p"),
            &format!("{variable} exec ./p 300000"),
        );
        let (names, files) = (stacks(&dir, "ip,sym"), stacks(&dir, "ip,dso"));
        let samples = Vec::from_iter(names.iter().zip(&files).map(|(a, b)| (&a.1, &b.1[0])));
        let is_in_loop = |(stack, _): &(&Vec<String>, _)| own(stack).contains("outer");
        let first = samples.iter().position(is_in_loop).unwrap();
        let last = samples.iter().rposition(is_in_loop).unwrap();
        let (mut in_stubs, mut in_vdso) = (0, 0);
        for &(stack, file) in &samples[first..=last] {
            let expected = match stack[0].as_str() {
                "outer" => &["outer loop main _start"][..],
                "loop" => &["loop main _start"],
                "inner" | "labs" => &[WHOLE],
                // `loop` reads a clock too.
                _ => &[WHOLE, "loop main _start"],
            };
            assert!(expected.contains(&&*own(stack)), "{flags}: {stack:?}");
            in_stubs += usize::from(file.ends_with("/p)") && stack[1] == "inner");
            in_vdso += usize::from(file == "([vdso])");
        }
        // The dynamic linker leaves little time for the rest.
        assert!(
            !variable.is_empty() || in_stubs > 0 && in_vdso > 0,
            "{flags}"
        );
    }
}

#[test]
fn processes_that_live_a_millisecond_have_whole_stacks() {
    require!(Perf, PerfEvents, Cc);
    let (dir, messages) = record(TWO_BUILDS, "for i in $(seq 100); do ./p 600; ./q 600; done");
    assert_eq!(ways_to_inner(&dir), whole_in(&["p", "q"]));
    assert!(percent_whole(&messages) >= 98.0, "{messages}");
}

#[test]
fn a_lane_takes_no_table_across_an_exec_to_the_same_addresses() {
    require!(Perf, PerfEvents, Cc);
    let dir = build(&format!("{CC}; cc=\"$cc -static\"; {TWO_BUILDS}"));
    for lanes in ["", "--threads --single-file"] {
        let flags =
            format!("-v --unwind -e cpu-clock:u -F 2000 {lanes} ./p 300000 ./q 300000 ./p 100000");
        let messages = succeeded(&testkit::output(&mut recorder(&dir, &flags)));
        assert_eq!(ways_to_inner(&dir), whole_in(&["p", "q"]), "{lanes}");
        assert_some_were_unwound_in_rings(&messages);
    }
}

#[test]
fn a_replaced_binary_and_its_successor_each_have_their_own_tables() {
    require!(Perf, PerfEvents, Cc);
    // The links give the processes different names.
    let builds = format!("{TWO_BUILDS}; ln -s p old; ln -s p new; cp q r");
    let (dir, _) = record(&builds, "./old stay r p; ./new stay");
    assert_eq!(ways_to_inner(&dir), whole_in(&["new", "old"]));
}

#[test]
fn another_mount_namespace_has_its_own_file_at_the_same_path() {
    require!(Perf, PerfEvents, Cc, Mount);
    let (dir, _) = record(
        &format!("{TWO_BUILDS}; ln -s p inside"),
        "./p 50000; unshare -m sh -ec 'mount --bind q p; ./inside stay'; ./p 50000",
    );
    assert_eq!(ways_to_inner(&dir), whole_in(&["inside", "p"]));
}

#[test]
fn instructions_stand_in_for_a_damaged_table() {
    require!(Perf, PerfEvents, Cc);
    let (dir, messages) = record(
        "$cc -DROOM=200 -o p; objcopy --dump-section .eh_frame=table p
         tr '\\0-\\377' '\\177' <table >junk; objcopy --update-section .eh_frame=junk p bad",
        "./bad 100000; ./p 50000",
    );
    assert_eq!(ways_to_inner(&dir), whole_in(&["bad", "p"]), "{messages}");
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::*;

    const BARE: &str = "cc -O0 -static -nostdlib -fno-pie -no-pie -fno-stack-protector \
        -fno-asynchronous-unwind-tables unwind_bare.c -o p";

    #[test]
    fn a_handler_that_returns_through_code_without_a_table_leads_on() {
        require!(Perf, PerfEvents, Cc);
        let (dir, _) = record("$cc -DROOM=200 -o p", "./p signal");
        let expected = "p: inner outer loop handler by_bare_signal main _start";
        assert_eq!(ways_to_inner(&dir), [expected]);
    }

    #[test]
    fn stripped_go_keeps_a_leafs_caller_and_leads_from_the_system_stack_to_its_own() {
        require!(Perf, PerfEvents, Cc);
        let (dir, messages) = record(BARE, "exec ./p");
        assert_eq!(ways_to_inner(&dir), ["p: inner outer loop _start"]);
        assert!(percent_whole(&messages) >= 90.0, "{messages}");
    }

    #[test]
    fn a_32_bit_process_keeps_the_kernels_chain_and_one_line_says_so() {
        require!(Perf, PerfEvents, Cc);
        let (dir, messages) = record(&format!("{BARE} -m32"), "exec ./p");
        assert_eq!(ways_to_inner(&dir), ["p: inner outer loop _start"]);
        assert_eq!(messages.matches("32-bit").count(), 1, "{messages}");
    }
}
