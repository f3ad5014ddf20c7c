//! The lines and commands of the `--control` channel.
#![no_main]

#[allow(dead_code)]
#[path = "../../perf-session/src/handover/command.rs"]
mod command;

use command::{LONGEST_COMMAND, Lines, parse};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut lines = Lines::default();
    let mut found: Vec<_> = bytes.iter().filter_map(|&byte| lines.push(byte)).collect();
    found.push(lines.end());
    let sent = bytes.split(|byte| b"\n\0".contains(byte));
    let cut = sent.map(|line| &line[..line.len().min(LONGEST_COMMAND + 1)]);
    assert!(cut.eq(&found) && !lines.is_within_a_line());
    for line in found {
        let line = String::from_utf8_lossy(&line);
        assert_eq!(parse(&line), parse(&format!(" \t{line} \r")));
    }
});
