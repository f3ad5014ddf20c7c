//! Code whose tables are unusual, wrong or missing.

use crate::common::{Folded, prepared};
use testkit::{Scratch, program, require};

const CUT: &str = ";[callers unknown];";

fn built(compiler: &str, flags: &str) -> Scratch {
    let files = [
        ("ways.c", include_str!("ways.c")),
        ("frames.s", include_str!("frames.s")),
    ];
    prepared(
        &files,
        &format!("{compiler} -O2 -w -pthread -o p ways.c frames.s {flags}"),
    )
}

#[test]
fn assembly_code_has_all_its_callers() {
    require!(PerfEvents, Cc);
    let stacks = Folded::of(&built("cc", ""), "./p assembly");
    for function in [
        "frame_in_rax;helper",
        "realigned;helper",
        "realigned",
        "wrong_table",
    ] {
        stacks.assert_share(
            100,
            &format!("p;_start;*;main;through;{function};"),
            &format!(";{function};"),
        );
    }
    stacks.assert_share(100, ";through;*;helper;", ";helper;");
}

#[test]
fn a_zero_is_no_root_and_a_cut_stack_stands_under_a_root_that_says_so() {
    require!(PerfEvents, Cc);
    let stacks = Folded::of(&built("cc", ""), "./p hopeless");
    stacks.assert_share(99, &format!("p{CUT}hopeless;"), ";hopeless;");
    assert!(
        stacks
            .recorder
            .contains("/p, whose unwind tables make no sense"),
        "{}",
        stacks.recorder
    );
}

#[test]
fn waits_in_musl_have_their_callers_in_every_thread() {
    require!(PerfEvents, Root);
    let Some(_) = program("musl-gcc") else { return };
    for flags in ["", "-static", "-static -fno-asynchronous-unwind-tables"] {
        let dir = built("musl-gcc", flags);
        Folded::of(&dir, "--off-cpu ./p naps");
        let stacks = Folded::view(&dir, "--waiting");
        assert_eq!(
            stacks.weight(&format!("{CUT}*;nap;")),
            0,
            "{flags}: {:#?}",
            stacks.lines
        );
        for first in ["p;_start;*;main", ";thread"] {
            assert!(
                stacks.weight(&format!("{first};through;nap;")) >= 99_000_000,
                "{flags}: {:#?}",
                stacks.lines
            );
        }
    }
}

#[test]
fn a_coroutine_is_whole_at_its_first_function() {
    require!(PerfEvents, Cc);
    let dir = built("cc", "-DBOOST -lboost_context");
    for kind in ["ucontext", "boost"] {
        let stacks = Folded::of(&dir, &format!("./p {kind}"));
        stacks.assert_share(100, ";coroutine;through;spin;", ";spin;");
        assert_eq!(stacks.weight(&format!("{CUT}*;spin;")), 0, "{kind}");
    }
}

#[test]
fn a_return_probe_hides_no_caller_of_a_function_with_a_frame_pointer() {
    require!(PerfEvents, Root, Cc);
    let dir = built("cc", "-fno-omit-frame-pointer -no-pie");
    let symbols = testkit::output(std::process::Command::new("nm").arg(dir.join("p"))).stdout;
    let line = str::from_utf8(&symbols)
        .unwrap()
        .lines()
        .find(|line| line.ends_with(" probed"));
    let offset = u64::from_str_radix(&line.unwrap()[..16], 16).unwrap() - 0x40_0000;
    let source = include_str!("return_probe.c");
    let prober = prepared(&[("a.c", source)], "cc -o a a.c");
    let stacks = Folded::of(
        &dir,
        &format!("{} {offset} ./p probed", prober.join("a").display()),
    );
    stacks.assert_share(99, "p;_start;*;main;through;probed;spin;", ";spin;");
}

#[test]
fn beyond_the_copy_no_caller_is_guessed() {
    require!(PerfEvents, Cc);
    let stacks = Folded::of(&built("cc", ""), "./p turns");
    stacks.assert_share(100, &format!("p{CUT}huge;spin;"), ";spin;");
}

#[test]
fn openssl_and_luajit_are_whole() {
    require!(PerfEvents);
    let lua = "local t = 0 for i = 1, 2e7 do t = (t + i * i) % 1000003 end";
    let dir = prepared(&[("p.lua", lua)], "true");
    if program("openssl").is_some() {
        let stacks = Folded::of(
            &dir,
            "openssl speed -seconds 1 -bytes 16384 -evp aes-256-gcm",
        );
        stacks.assert_share(98, "__libc_start_main*;libcrypto", ";libcrypto");
    }
    if program("luajit").is_some() {
        let warning = Folded::of(&dir, "luajit p.lua").recorder;
        assert!(
            warning.contains("as with -joff") && !warning.contains("JVM"),
            "{warning}"
        );
        Folded::of(&dir, "luajit -joff p.lua").assert_share(
            98,
            "__libc_start_main*;lua_pcall;",
            ";luajit",
        );
    }
}
