//! Events in libpfm4's own syntax, for `--pfm-events`.

use perf_data::{Attr, AttrFlags};

use super::{Modifiers, Selected};
use crate::error::{Error, ErrorKind, Result};
use crate::options::Rate;
use crate::text::quoted;
use crate::vendor::pfm;

/// The event as libpfm4 encodes it, which is yet to be tied to its PMU.
pub(super) fn encode(text: &str) -> Result<Selected> {
    let attr = pfm::library().ok_or_else(no_library)?.encode(text);
    let attr = attr.map_err(|reason| {
        Error::usage(format!(
            "libpfm4 does not take {} on this CPU: {reason}\n\
             write EVENT:MASK:MODIFIER, as in INST_RETIRED:ANY_P:u; perf's names go after -e",
            quoted(text)
        ))
    })?;
    let mut event = Selected::new(text, attr);
    event.modifiers = Modifiers::in_attr();
    event.overrides.rate = rate(&attr);
    Ok(event)
}

fn rate(attr: &Attr) -> Option<Rate> {
    match attr.sample_period {
        0 => None,
        hertz if attr.has(AttrFlags::FREQ) => Some(Rate::Frequency(hertz)),
        period => Some(Rate::Period(period)),
    }
}

fn no_library() -> Error {
    let (kind, problem) = match pfm::CAN_LOAD {
        true => (
            ErrorKind::Unsupported,
            "which is not installed: sudo apt install libpfm4 (or dnf install libpfm)",
        ),
        false => (ErrorKind::Refused, "which a static build cannot load"),
    };
    let cure =
        "or use -e, with perf's name for the event or its codes: -e cpu/event=0xa8,umask=0x1/";
    let message = format!("--pfm-events needs libpfm4, {problem}\n{cure}");
    Error::new(kind, message)
}
