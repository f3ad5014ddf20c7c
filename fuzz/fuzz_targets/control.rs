//! Commands of the `--control` channel.
#![no_main]

#[allow(dead_code)]
#[path = "../../perf-session/src/command.rs"]
mod command;

use command::parse;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let line = String::from_utf8_lossy(bytes);
    assert_eq!(parse(&line), parse(&format!(" \t{line} \r")));
});
