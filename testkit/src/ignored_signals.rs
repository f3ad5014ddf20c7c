//! Keeps the signals that `nohup` or `&` ignore from being ignored by a test's children too.
#![allow(unsafe_code)]

use libc::{c_int, sighandler_t};
use std::sync::Once;
use std::{mem, ptr};

/// Catches those signals instead. We still survive them, and `exec` resets a caught signal.
pub(crate) fn keep_from_children() {
    extern "C" fn do_nothing(_: c_int) {}
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: zeroes are a valid `sigaction`, and an empty handler may run at any moment.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                if action.sa_sigaction == libc::SIG_IGN {
                    libc::signal(signal, do_nothing as *const () as sighandler_t);
                }
            }
        }
    });
}
