#![doc = include_str!("../README.md")]

mod needs;
mod process;
mod stock;

pub use needs::{Need, skip};
pub use process::{ChildGuard, PATIENCE, output, wait_timeout, wait_until};
pub use stock::{Printed, perf, script, script_lenient, script_stdin};
