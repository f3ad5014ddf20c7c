//! Saying that a test is skipped.

use std::io::Write;

/// Says that this test is skipped for want of `what`, or panics when `CI` is set. The caller returns.
#[track_caller]
pub fn skip(what: &str) {
    assert!(
        std::env::var_os("CI").is_none_or(|value| value.is_empty()),
        "needs {what}, and CI allows no skipped test"
    );
    let thread = std::thread::current();
    let line = format!(
        "skipped: needs {what} ({})\n",
        thread.name().unwrap_or("a test")
    );
    // The harness captures `eprintln!`, but not the handle.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
