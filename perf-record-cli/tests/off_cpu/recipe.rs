//! The manual's recipes, run as they are written.

use crate::common::{RECORDER, at_home, succeeded};
use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use testkit::require;

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/recipes.md");

/// What the first commands under this heading print.
fn follow(heading: &str, causes: &str) -> String {
    let recipes = std::fs::read_to_string(RECIPES).unwrap();
    let commands = recipes
        .split_once(heading)
        .unwrap()
        .1
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh")
        .unwrap();
    let dir = with_causes();
    std::fs::write(
        dir.join("program"),
        format!("#!/bin/sh\nexec ./causes {causes} >/dev/null"),
    )
    .unwrap();
    std::fs::set_permissions(dir.join("program"), PermissionsExt::from_mode(0o755)).unwrap();
    let script = format!(
        "PATH={}:$PATH{commands}",
        Path::new(RECORDER).parent().unwrap().display()
    );
    let output = testkit::output(at_home(&mut Command::new("sh"), &dir).args(["-ec", &script]));
    succeeded(&output);
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_recipe_for_an_idle_cpu_shows_the_lock_and_its_holder() {
    require!(Root, Tracefs, Cc);
    let printed = follow("when the CPU is idle?", "lock");
    assert!(
        printed
            .lines()
            .any(|row| row.contains("%  lock ") && row.ends_with(" on_lock"))
            && printed.contains("on_lock [woken by causes] hold"),
        "{printed}"
    );
}

#[test]
fn the_recipe_for_one_slow_request_finds_both_kinds() {
    require!(Root, Tracefs, Cc);
    let printed = follow("in a thousand slow?", "server");
    assert!(
        printed.contains("hiccup") && printed.contains("rehash"),
        "{printed}"
    );
}
