//! The lines that end a recording: perf's two, then losses and warnings.

use crate::console::{Console, compression_note, megabytes};
use crate::destination::Place;
use crate::flags::Flags;
use perf_data::{Escaped, Format};
use perf_session::{Ending, Error, Summary};
use std::io::ErrorKind;
use std::time::Duration;

/// After a failure, a file up to this size is read back to say how many samples it kept.
const QUICK_TO_COUNT: u64 = 256 << 20;

pub(crate) fn finished(summary: &Summary, flags: &Flags, place: &Place, console: &Console) {
    if summary.ending == Ending::SizeLimit {
        console.bracketed(format_args!(
            "perf size limit reached ({} KB), stopping session",
            summary.bytes >> 10
        ));
    }
    console.bracketed(format_args!(
        "Woken up {} times to write data",
        summary.effort.wakeups
    ));
    // Someone may have moved the file.
    let path = if place.timestamped || place.format == Format::Pipe {
        &place.path
    } else {
        &summary.path
    };
    let mut name = Escaped::path(path).to_string();
    if place.timestamped {
        if !summary.deleted.includes_last {
            console.bracketed(format_args!("Dump {}", Escaped::path(&summary.path)));
        }
        name += ".<timestamp>";
    }
    let compression = compression_note(summary.compression);
    console.bracketed(format_args!(
        "Captured and wrote {} {name} ({} samples){compression}",
        megabytes(summary.bytes),
        summary.samples
    ));
    crate::stacks::share_of_whole(summary)
        .into_iter()
        .for_each(|line| console.bracketed(line));
    if let Some(off_cpu) = summary.off_cpu {
        console.bracketed(format_args!(
            "Threads were blocked for {:.3} s, and preempted for {:.3} s",
            off_cpu.blocked.as_secs_f64(),
            off_cpu.preempted.as_secs_f64()
        ));
    }
    for loss in &summary.losses {
        console.bracketed(format_args!(
            "Lost {} samples of {}",
            loss.samples,
            Escaped::new(&loss.event)
        ));
    }
    console.detail(crate::losses::by_cause(summary));
    if let Some(quality) = &summary.stacks.quality {
        console.detail(format_args!(
            "{} stacks were unwound without a copy out of the ring",
            quality.from_known_code
        ));
    }
    warnings(summary, flags)
        .into_iter()
        .for_each(|warning| console.warn(warning));
}

fn warnings(summary: &Summary, flags: &Flags) -> Vec<String> {
    let mut warnings = crate::losses::warnings(summary, flags);
    let taken = summary.samples + summary.deleted.samples + summary.lost();
    // A clock has no time to tick in a command as short as `true`.
    let had_its_chance =
        !flags.events.event.is_empty() || summary.duration > Duration::from_millis(20);
    if taken == 0
        && had_its_chance
        && !flags.events.no_samples
        && summary.ending != Ending::SizeLimit
    {
        warnings.push("no samples arrived: the target was idle, the event did not happen, or it was filtered out or disabled".into());
    }
    warnings.extend(crate::stacks::warnings(summary, flags));
    warnings
}

/// One line with the cause, the cure and what was saved.
pub(crate) fn failed(failure: &Error, summary: &Summary, place: &Place) -> String {
    let cause = match failure {
        Error::Write(cause) | Error::Data(perf_data::Error::Io { cause, .. }) => {
            let cure = match cause.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                    if summary.compression.is_some() =>
                {
                    " (free some space)"
                }
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    " (free some space, or use -z)"
                }
                ErrorKind::FileTooLarge => {
                    " (raise ulimit -f, or use --switch-output=SIZE with half the limit)"
                }
                ErrorKind::BrokenPipe => " (its reader has gone)",
                _ => "",
            };
            format!("cannot write {}: {cause}{cure}", Escaped::path(&place.path))
        }
        other => other.to_string(),
    };
    format!("{cause}; {}", saved(summary, place))
}

fn saved(summary: &Summary, place: &Place) -> String {
    let (size, path) = (megabytes(summary.bytes), Escaped::path(&summary.path));
    match summary.files {
        _ if place.format == Format::Pipe => format!("{size} had been sent"),
        0 if summary.deleted.includes_last => "no whole recording was saved".into(),
        0 => "what the last checkpoint covers was saved".into(),
        1 => {
            let readable = Some(&summary.path)
                .filter(|_| summary.bytes <= QUICK_TO_COUNT)
                .filter(|path| path.is_file() || path.is_dir());
            match readable
                .and_then(|path| crate::input::open_recording(path).ok())
                .map(perf_data::read::check)
            {
                Some(report) => format!("saved {} samples ({size}) in {path}", report.samples),
                None => format!("saved {size} in {path}"),
            }
        }
        files => format!("saved {size} in {files} files, up to {path}"),
    }
}
