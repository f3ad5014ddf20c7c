#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod event;
mod extract;
mod ledger;
mod runs;
mod samples;
mod tracker;

pub use event::{Cause, Change, Stack, Stacks, Stop, Thread, ThreadEvent};
pub use extract::Extractor;
pub use ledger::{Totals, Waited};
pub use samples::{WaitEncoder, is_cause_frame};
pub use tracker::{Coverage, MOST_PENDING, WaitTracker};
