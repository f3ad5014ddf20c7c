#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod event;
mod extract;
mod ledger;
mod namespace;
mod runs;
mod samples;
mod stored;
mod tracker;

pub use event::{Cause, Change, Stack, Stacks, Stop, Thread, ThreadEvent, Waker, WakerKind};
pub use extract::{Extractor, WakeEvents};
pub use ledger::{Totals, Waited};
pub use samples::{WaitEncoder, is_cause_frame, is_wait_for_cpu};
pub use stored::{StoredWaker, Timing};
pub use tracker::{Coverage, MOST_PENDING, WaitTracker};
