//! Names that are already there.

use crate::common::{Folded, prepared, recorder, succeeded};
use crate::{ALL_NAMED, SERVER};
use std::process::{Command, Stdio};
use testkit::{program, require};

#[test]
fn mini_debug_info_names_a_stripped_program() {
    require!(PerfEvents, Cc);
    let script = "cc -O2 -o p p.c; objcopy --only-keep-debug p mini; xz mini; strip p; objcopy --add-section .gnu_debugdata=mini.xz p";
    let stacks = Folded::of(&prepared(&SERVER, script), "./p");
    stacks.assert_share(100, ALL_NAMED, ";grind;");
    assert!(!stacks.viewer.contains("for p"), "{}", stacks.viewer);
}

#[test]
fn inlined_frames_come_from_split_dwarf_and_from_what_dwz_has_moved() {
    require!(PerfEvents, Cc);
    let Some(_) = program("dwz") else { return };
    let twice = "cc -O2 -g -o p p.c; cp p q; mkdir common";
    for script in [
        "cc -O2 -g -gsplit-dwarf -o p p.c".into(),
        "cc -O2 -gdwarf-4 -gsplit-dwarf -o p p.c; dwp -e p; rm *.dwo".into(),
        format!("{twice}; dwz -5 -m common/all -r p q"),
        format!("{twice}; dwz -m common/all -r p q"),
        format!("{twice}; mkdir .debug; mv q .debug; objcopy --only-keep-debug p .debug/p.debug; dwz -m common/all -r .debug/*
            strip p; objcopy --add-gnu-debuglink=.debug/p.debug p"),
    ] {
        Folded::of(&prepared(&SERVER, &script), "./p").assert_share(20, ";grind;stir;", ";grind;");
    }
}

#[test]
fn a_dwo_of_another_build_names_nothing() {
    require!(PerfEvents, Cc);
    let script = "cc -O2 -g -gsplit-dwarf -o p p.c; mv p kept; sed -i s/stir/spoon/ p.c; cc -O2 -g -gsplit-dwarf -o p p.c; mv kept p";
    let stacks = Folded::of(&prepared(&SERVER, script), "./p");
    assert!(stacks.weight(ALL_NAMED) > 0 && stacks.weight("spoon") == 0);
}

#[test]
fn stripped_go_has_its_names_and_lines() {
    require!(PerfEvents);
    let Some(_) = program("go") else { return };
    let source = "package main\nvar sink int\n//go:noinline\nfunc cold() {\nfor i := 0; i < 2e8; i++ { sink += i } }\nfunc main() { cold() }";
    for mode in ["exe", "pie"] {
        let dir = prepared(
            &[("p.go", source)],
            &format!("go build -buildmode={mode} -ldflags='-s -w' p.go"),
        );
        Folded::of(&dir, "./p").assert_share(
            95,
            "p;runtime.goexit;runtime.main;main.main;main.cold;",
            ";main.cold;",
        );
        let options = perf_profile::Options::new().source_lines(true).cache(None);
        let profile = perf_profile::Profile::read(
            &[perf_profile::Source::open(dir.join("perf.data")).unwrap()],
            &options,
        )
        .unwrap();
        let mut frames = profile.stacks().flat_map(|stack| stack.frames());
        assert!(frames.any(|it| {
            it.name == "main.cold"
                && it
                    .source
                    .is_some_and(|(file, line)| file.ends_with("/p.go") && line == 5)
        }));
    }
}

#[test]
fn code_that_has_moved_to_huge_pages_keeps_its_names() {
    require!(PerfEvents, Cc);
    let dir = prepared(
        &[("p.c", include_str!("huge_pages.c"))],
        "cc -O2 -fno-toplevel-reorder -no-pie -o p p.c",
    );
    Folded::of(&dir, "./p").assert_share(90, ";main;moved;", ";main;");
    let mut running = Command::new(dir.join("p"))
        .arg("stay")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(running.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let attached = testkit::output(&mut recorder(
        &dir,
        &format!("--unwind -p {} sleep 0.3", running.id()),
    ));
    running.kill().and_then(|()| running.wait()).unwrap();
    succeeded(&attached);
    Folded::view(&dir, "").assert_share(100, ";main;moved;", "p;");
}

#[test]
fn of_several_names_the_public_one_is_shown() {
    require!(PerfEvents, Cc);
    let source = r#"__attribute__((noipa)) void __inner64(void) { for (volatile int i = 0; i < 5e7; i++); }
        void outer64(void) __attribute__((alias("__inner64"))), outer(void) __attribute__((weak, alias("__inner64")));
        __attribute__((noipa)) void copy(void) __asm__("work.isra.0");
        void copy(void) { __inner64(), __asm__(""); } int main(void) { copy(); return 0; }"#;
    let dir = prepared(
        &[("p.c", &source.replace("(), __asm__", "(); __asm__"))],
        "cc -O2 -o p p.c",
    );
    assert!(Folded::of(&dir, "./p").weight(";__libc_start_main;*;main;work;outer;") > 0);
    assert!(Folded::view(&dir, "--no-demangle").weight(";main;work.isra.0;outer64;") > 0);
}
