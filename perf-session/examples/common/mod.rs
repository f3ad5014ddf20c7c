//! The load of the benchmarks with simulated rings.

use perf_aio::{AsyncWriter, Destination};
use perf_data::{
    Attr, AttrFlags, DataWriter, Encoder, Event, Features, Format, Header, Output, Sample,
    SampleType,
};
use perf_session::{Backend, Replay, ReplaySummary};
use std::io;
use std::path::Path;

pub(crate) const MIB: u64 = 1 << 20;

pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Samples of 72 bytes.
pub(crate) fn replay() -> Replay {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.set_sample_type(
        SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CALLCHAIN,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let mut records = Vec::new();
    for time in 1..100_000 {
        let mut sample = Sample::default();
        (sample.pid, sample.tid, sample.time, sample.callchain) = (1, 1, time, &[1, 2, 3, 4]);
        Encoder::new(&attr).sample(&mut records, &sample);
    }
    let header = Header::new(
        vec![Event::new(attr, "cpu-clock", vec![1])],
        Features::default(),
    );
    Replay::new(header, &records)
}

pub(crate) fn backend(
    folder: &Path,
    format: Format,
    open_writer: impl FnMut(Destination) -> io::Result<Box<dyn AsyncWriter>> + Send + 'static,
) -> Outcome<Backend> {
    let output = Output::new(folder.join("perf.data"));
    let data: Box<dyn DataWriter> = match format {
        Format::Directory => Box::new(output.directory()?),
        _ => Box::new(output.file()?),
    };
    Ok(Backend::new(data, open_writer))
}

pub(crate) fn percent_lost(run: &ReplaySummary) -> f64 {
    100.0 * run.recording.lost() as f64 / (run.recording.lost() + run.recording.samples) as f64
}

pub(crate) fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
