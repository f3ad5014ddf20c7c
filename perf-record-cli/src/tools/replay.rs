//! `--replay`.

use crate::console::{self, Console, megabytes};
use crate::destination::Place;
use crate::flags::{CommandLine, Usage};
use crate::writers::Writers;
use crate::{report, resolve};
use anyhow::bail;
use perf_session::{Replay, ReplaySummary};
use std::path::Path;
use std::process::ExitCode;

/// The records are held in memory, so that reading them is not measured. Later ones are left out.
const MOST_BYTES: usize = 1 << 30;

pub(super) fn run(
    input: &Path,
    line: &CommandLine,
    writers: &Writers,
    console: &Console,
) -> anyhow::Result<ExitCode> {
    let flags = &line.flags;
    if flags
        .output
        .output
        .as_deref()
        .is_none_or(|path| path == Path::new("-"))
    {
        bail!(Usage("--replay writes a file; name it with -o".into()));
    }
    let (place, writer, config) = (
        Place::choose(flags)?,
        writers.choose(flags, console)?,
        resolve::config(line, None)?,
    );
    place.spare(&crate::input::guard([input]))?;
    let mut reader = crate::input::open_recording(input)?;
    let mut records = Vec::new();
    while let Some(record) = reader.next_record()? {
        if records.len() >= MOST_BYTES {
            console.warn(format_args!(
                "only the first {} are replayed",
                megabytes(MOST_BYTES as u64)
            ));
            break;
        }
        records.extend_from_slice(record.bytes());
    }
    let rings = if config.threads.is_some() {
        std::thread::available_parallelism()?.get()
    } else {
        1
    };
    let mut replay = Replay::new(reader.header().clone(), &records)
        .rings(rings, flags.draining.mmap_pages.unwrap_or(16 << 20));
    drop(records);
    if let Some(rate) = flags.tools.replay_rate {
        replay = replay.rate(rate);
    }
    if let Some(size) = flags.tools.replay_size {
        replay = replay.total(size);
    }
    let measured = replay.run(&config, writer.backend(place.open(flags)?.writer, console))?;
    if let Some(failure) = &measured.recording.failure {
        bail!(report::failed(failure, &measured.recording, &place));
    }
    console::print(describe(&measured).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn describe(measured: &ReplaySummary) -> String {
    let (recording, seconds, cpu) = (
        &measured.recording,
        measured.elapsed.as_secs_f64(),
        measured.cpu_time.as_secs_f64(),
    );
    let lines = [
        format!(
            "offered:        {} in {seconds:.3} s",
            megabytes(measured.offered_bytes)
        ),
        format!(
            "throughput:     {}/s written",
            megabytes((recording.bytes as f64 / seconds) as u64)
        ),
        format!(
            "CPU:            {cpu:.3} s, {:.3} s per GB offered",
            cpu * 1e9 / measured.offered_bytes.max(1) as f64
        ),
        format!(
            "slowest submit: {:.3} ms",
            recording.effort.slowest_submit.as_secs_f64() * 1e3
        ),
        format!(
            "peak buffer:    {}",
            megabytes(recording.peak_buffer_bytes as u64)
        ),
        format!(
            "samples:        {} kept, {} lost",
            recording.samples,
            recording.lost()
        ),
    ];
    lines.join("\n") + "\n"
}
