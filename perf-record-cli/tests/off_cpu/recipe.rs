//! The manual's recipe, run as it is written.

use crate::common::{RECORDER, succeeded};
use crate::support::*;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use testkit::require;

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/recipes.md");

#[test]
fn the_recipe_shows_the_longest_wait_first() {
    require!(Perf, Root, Cc);
    let recipes = std::fs::read_to_string(RECIPES).unwrap();
    let (_, recipe) = recipes.split_once("when the CPU is idle?").unwrap();
    let commands = recipe.split("```").nth(1).unwrap().strip_prefix("sh");

    let dir = built(NO_FRAME_POINTERS);
    let program = dir.join("program");
    std::fs::write(&program, "#!/bin/sh\nexec ./waits sleeps >/dev/null").unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    symlink(RECORDER, dir.join("perf-record")).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("PATH=$PWD:$PATH{}", commands.unwrap())])
        .current_dir(&dir)
        .env("HOME", dir.path());
    let output = testkit::output(&mut shell);
    succeeded(&output);

    let report = String::from_utf8(output.stdout).unwrap();
    let first = report.lines().find(|line| line.contains(";main;"));
    let (nanoseconds, stack) = first.expect(&report).split_once(' ').unwrap();
    assert!(
        stack.contains(";long_sleep;") && stack.contains("do_nanosleep"),
        "{report}"
    );
    assert!(
        nanoseconds.parse::<u64>().unwrap() >= 590_000_000,
        "{report}"
    );
}
