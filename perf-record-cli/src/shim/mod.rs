//! `perf-record-shim`: records where it can, and hands all else to the real perf.

mod perf_line;
mod presets;
mod real_perf;

use crate::console::Console;
use crate::flags;
use crate::record::FAILURE;
use crate::run::{Run, is_usage};
use crate::writers::Writers;
use perf_data::Escaped;
use perf_line::{Ours, PerfLine};
use real_perf::RealPerf;
use std::ffi::OsString;
use std::process::ExitCode;

pub(crate) fn run(arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let problem = match PerfLine::read(arguments)? {
        PerfLine::Ours(Ours { flags, cache }) => {
            let writers = Writers::default();
            match Run::prepare(flags.clone(), cache, &writers) {
                Ok(run) => return run.carry_out(),
                // Whatever we do not understand, a newer perf may.
                Err(error) if is_usage(&error) && may_suit_perf(&flags) => {
                    let Ok(perf) = RealPerf::find() else {
                        return Err(error);
                    };
                    hand_over(&perf, arguments, &format!("{error:#}"))
                }
                Err(error) => return Err(error),
            }
        }
        PerfLine::Refused(reason) => match RealPerf::find() {
            Ok(perf) => hand_over(&perf, arguments, &reason),
            Err(_) => return Err(flags::Usage(reason).into()),
        },
        PerfLine::Other { reads } => {
            let problem = RealPerf::find().map_or_else(|missing| missing, |it| it.exec(arguments));
            match reads {
                true => format!("{problem}; perf-view shows a recording without perf"),
                false => problem,
            }
        }
    };
    say(&problem);
    Ok(ExitCode::from(FAILURE))
}

fn may_suit_perf(flags: &[OsString]) -> bool {
    !flags::has_own(flags) && flags::of_environment().is_ok()
}

fn hand_over(perf: &RealPerf, arguments: &[OsString], reason: &str) -> String {
    let (path, reason) = (Escaped::path(&perf.path), reason.replace('\n', "; "));
    say(&format!("handing over to {path}: {reason}"));
    perf.exec(arguments)
}

fn say(text: &str) {
    Console::new(false, false).say(format_args!("perf-record-shim: {text}"));
}
