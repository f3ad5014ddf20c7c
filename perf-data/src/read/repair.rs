//! Copies what is whole into a conventional file.

use std::path::Path;

use super::{Error, Inputs, Reader};
use crate::{Event, Features, Recording};

mod header;
mod tail;
mod whole;

pub use whole::WholeRecords;

/// What [`repair`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// The samples in the new file.
    pub samples: u64,
    /// Its size.
    pub bytes: u64,
    /// What could not be recovered, a sentence for each thing. Empty if nothing is missing.
    pub unrecovered: Vec<String>,
}

/// Writes a finished, uncompressed, single file from all that is whole in `input`, a reader that
/// has not been read from. That includes the records after a killed file's last checkpoint.
///
/// If the input has lost its features, as a killed stock recording has, `supply` is asked for those
/// that it can give for these events: ARCH, and TRACING_DATA for the tracepoints, whose ids are in
/// `attr.config`. Tracepoints that stay without a format become raw events, so that perf opens them.
///
/// `output` follows the rules of [`Output`](crate::Output). The input is never changed, so an output
/// that is the input under any name, or that would move onto it as `<output>.old`, is refused.
///
/// ```no_run
/// use perf_data::Features;
/// use perf_data::read::{Reader, repair};
///
/// let repaired = repair(Reader::open("killed.data")?, "perf.data", |_| Features::default())?;
/// println!("kept {} samples", repaired.samples);
/// # Ok::<(), perf_data::read::Error>(())
/// ```
pub fn repair(
    input: Reader<'_>,
    output: impl AsRef<Path>,
    supply: impl FnOnce(&[Event]) -> Features,
) -> Result<Repaired, Error> {
    let output = output.as_ref();
    if let Some(origin) = &input.origin {
        Inputs::default().add(origin).refuse_recording(output)?;
    }
    let mut records = WholeRecords::new(input, supply);
    let mut recording = Recording::create(output, records.header())?;
    while let Some(record) = records.next_record()? {
        recording.append(record.bytes())?;
    }
    let samples = records.samples();
    let (late, unrecovered) = records.finish();
    Ok(Repaired {
        samples,
        bytes: recording.finish(&late)?.bytes,
        unrecovered,
    })
}
