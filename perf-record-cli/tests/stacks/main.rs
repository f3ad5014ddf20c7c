//! `--unwind` on the programs that other stack walkers have trouble with.
#![cfg(target_arch = "x86_64")]

#[path = "../common/mod.rs"]
mod common;

mod assembly;
mod oracle;
mod recursion;
mod runtimes;
mod unused_pages;
