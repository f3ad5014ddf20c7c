//! The mappings that many running processes share are written once.

use crate::support::{Running, compile, lines_with, script};
use std::process::Command;
use testkit::{Gated, Scratch, require};

#[test]
fn children_borrow_from_their_parent_or_a_sibling() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    let program = compile(&dir, "forked_maps");
    for (with_parent, flags) in [
        (true, ""),
        (false, ""),
        (true, "--num-thread-synthesize=2"),
        (true, "--switch-output"),
    ] {
        let mut family = Gated::spawn(&mut Command::new(&program));
        let parent = family.child.id().to_string();
        let children =
            std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
        let mut pids: Vec<_> = children.split_whitespace().collect();
        pids.extend(with_parent.then_some(&*parent));
        let running = Running::start(
            &dir,
            &format!(
                "--proc-map-timeout 60000 -e faults:u -c 1 {flags} -p {}",
                pids.join(",")
            ),
        );
        family.request("go");
        if with_parent {
            running.stop()
        } else {
            running.ended()
        };
        if let Some(rotated) = crate::common::rotated_files(&dir).pop() {
            std::fs::rename(rotated, dir.join("perf.data")).unwrap();
        }

        let lines = script(&dir, "--show-mmap-events -F comm,pid,ip,sym");
        let written = lines_with(&lines, "PERF_RECORD_MMAP2");
        assert!((2000..6500).contains(&written), "{flags}: {written}");
        let shell = std::fs::canonicalize("/bin/sh").unwrap();
        assert_eq!(lines_with(&lines, shell.to_str().unwrap()), 50);
        let named = lines
            .lines()
            .filter(|line| line.contains("forked_maps") && line.ends_with("touch_fresh_page"));
        let pids: std::collections::HashSet<_> =
            named.map(|line| line.split_whitespace().nth(1)).collect();
        assert_eq!(pids.len(), 50, "{flags}");
    }
}
