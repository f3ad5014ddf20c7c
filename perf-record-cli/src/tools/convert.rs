//! `--convert`.

use super::repair::features_of_this_machine;
use crate::console::{Console, compression_note, megabytes};
use crate::destination::Place;
use crate::flags::{CommandLine, Flags, Usage};
use crate::input::{guard, open_recording, open_source};
use crate::perfconfig::PerfConfig;
use crate::stacks;
use crate::stacks::Reason;
use crate::writers::Writers;
use anyhow::bail;
use perf_data::read::WholeRecords;
use perf_data::{Escaped, Format, Layouts};
use perf_session::perf_unwind::End;
use perf_session::{Conversion, Converted, StackQuality};
use std::path::Path;
use std::process::ExitCode;

/// The flags that have a meaning here.
const TAKEN: [&str; 14] = [
    "convert",
    "output",
    "compression_level",
    "writer",
    "aio",
    "mmap_window",
    "fsync",
    "timestamp_filename",
    "threads",
    "single_file",
    "unwind",
    "no_trim_stacks",
    "quiet",
    "verbose",
];

pub(super) fn run(
    input: &Path,
    line: &CommandLine,
    writers: &Writers,
    console: &Console,
) -> anyhow::Result<ExitCode> {
    let flags = &line.flags;
    let place = place(line)?;
    place.spare(&guard([input]))?;
    let mut settings = flags.samples.unwind.then(PerfConfig::read);
    if let Some(settings) = &settings {
        place.spare(&settings.files)?;
    }
    let writer = writers.choose(flags, console)?;
    let is_stdin = input == Path::new("-");
    let path = if is_stdin {
        Path::new("/dev/stdin")
    } else {
        input
    };
    let is_stream =
        path.exists() && !path.is_file() && !path.is_dir() || is_stdin && !path.is_file();
    let copy = (is_stream && flags.samples.unwind)
        .then(|| open_source(input))
        .transpose()?;
    let open = || {
        let reader = match &copy {
            Some(copy) => copy.reader()?,
            None => open_recording(input)?,
        };
        anyhow::Ok(WholeRecords::new(reader, features_of_this_machine))
    };

    let records = open()?;
    let has_stacks = Layouts::new(&records.header().events).copies_stacks();
    let data = place.open(flags)?.writer;
    let mut conversion = Conversion::new(records).trim_stacks(!flags.samples.no_trim_stacks);
    if !place.is_stdout {
        conversion = conversion.written_to(&place.path);
    }
    if let Some(settings) = settings.as_mut().filter(|_| has_stacks) {
        conversion = conversion.unwind(open()?, settings.cache(console))?;
        settings.warnings.iter().for_each(|it| console.warn(it));
    } else if !is_stream && place.format != Format::Directory {
        conversion = conversion.check_rounds(open()?)?;
    }
    let converted = conversion.run(writer.backend(data, console))?;
    report(converted, flags, console);
    if flags.samples.unwind && !has_stacks {
        console.warn("--unwind found nothing to do: the recording has no stack copies");
    }
    Ok(ExitCode::SUCCESS)
}

/// Where the output goes, unless a flag would have no effect.
fn place(line: &CommandLine) -> anyhow::Result<Place> {
    let flags = &line.flags;
    if let Some(name) = line.given.first_other_than(&TAKEN) {
        bail!(Usage(format!(
            "{name} has no meaning with --convert; leave it out"
        )));
    }
    if flags.output.output.is_none() {
        bail!(Usage(
            "--convert leaves its input alone; name the new recording with -o".into()
        ));
    }
    let place = Place::choose(flags)?;
    let has_spec = |(id, value): (&str, Option<_>)| id == "threads" && value.is_some();
    let problem = if line.given.iter().any(has_spec) {
        "--threads takes no value with --convert, where it only asks for a directory"
    } else if flags.draining.threads.is_some() && place.format == Format::Pipe {
        "--threads asks --convert for a directory, which a pipe cannot hold; name one with -o"
    } else if flags.output.fsync && place.format == Format::Pipe {
        "--fsync has no meaning for a pipe; leave it out"
    } else if flags.samples.unwind && flags.samples.no_trim_stacks {
        "--no-trim-stacks has no meaning with --unwind, which keeps no stack copy; leave it out"
    } else {
        return Ok(place);
    };
    bail!(Usage(problem.into()))
}

fn report(converted: Converted, flags: &Flags, console: &Console) {
    let (mut summary, mut warnings) = (converted.recording, converted.warnings);
    let compression = compression_note(summary.compression);
    console.bracketed(format_args!(
        "Converted and wrote {} {} ({} samples){compression}",
        megabytes(summary.bytes),
        Escaped::path(&summary.path),
        summary.samples
    ));
    if let Some(line) = stacks::share_of_whole(&summary) {
        console.bracketed(line);
    }
    if let Some(quality) = &mut summary.stacks.quality {
        warnings.extend(take_own_advice(quality));
    }
    warnings.extend(stacks::warnings(&summary, flags));
    warnings.iter().for_each(|warning| console.warn(warning));
}

/// Takes out of `quality` what has another cure here than in a live recording.
fn take_own_advice(quality: &mut StackQuality) -> Vec<String> {
    let mut advice = Vec::new();
    if let Reason {
        stacks: stacks @ 1..,
        places,
    } = Reason::of(End::Unreadable, quality)
    {
        // So that they call for no second line.
        quality.whole += stacks;
        quality
            .early_ends
            .retain(|early| early.end != End::Unreadable);
        advice.push(format!(
            "{stacks} stacks end in {places}, whose recorded build is neither in the build-id cache nor at that path; \
             put it in either, and convert again"
        ));
    }
    if let count @ 1.. = std::mem::take(&mut quality.of_32_bit_processes) {
        advice.push(format!(
            "{count} samples are of 32-bit processes, whose stacks are not unwound; keep the input for them"
        ));
    }
    advice
}
