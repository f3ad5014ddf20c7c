//! Reading, checking and repairing recordings: files, directories and pipe streams, from this
//! crate or from stock perf, finished or not.
//!
//! ```no_run
//! use perf_compress::Decompressor;
//! use perf_data::read::Reader;
//!
//! let mut reader = Reader::open("perf.data")?.inflating(Decompressor::new, Decompressor::inflate);
//! println!("the first event is {}", reader.header().events[0].name);
//! while let Some(record) = reader.next_record()? {
//!     println!("{:?}, {} bytes", record.kind(), record.bytes().len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Limits
//!
//! Records pass through buffers of a fixed size, and memory for the rest grows only with bytes
//! that the input really holds. A recording past one of these limits is refused on sight.
//!
//! | What | At most |
//! |---|---|
//! | Events | 65,536, of which a pipe may announce 256 after its first record |
//! | Ids of all events | 4,194,304 |
//! | Feature sections together | 64 MiB |
//! | Hardware trace data after one AUXTRACE record | 256 MiB |
//! | Files in a directory | 65,536 |

mod check;
mod error;
mod events;
mod features;
mod file_header;
mod frames;
mod inflation;
mod input;
mod inputs;
mod limit;
mod open;
mod pipe_header;
mod reader;
mod regular_file;
mod repair;
mod samples;
mod tracepoints;
mod window;

pub use check::{EventReport, Report, check, check_each};
pub use error::{Cause, Damage, Error};
pub use inputs::Inputs;
pub use open::peek_format;
pub use reader::Reader;
pub use repair::{Repaired, WholeRecords, repair};
