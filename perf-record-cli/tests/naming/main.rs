//! Names for stripped programs, and for the code of real runtimes.
#![cfg(target_arch = "x86_64")]

#[path = "../common/mod.rs"]
mod common;

mod debuginfod;
mod runtimes;
mod stripped;

const SERVER: [(&str, &str); 1] = [("p.c", include_str!("server.c"))];
const ALL_NAMED: &str = ";main;serve;grind;";
