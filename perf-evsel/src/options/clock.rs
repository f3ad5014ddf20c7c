//! `-k`.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::{choices, fold, lookup, quoted};

const CLOCKS: [(&str, i32); 9] = [
    ("monotonic", libc::CLOCK_MONOTONIC),
    ("monotonic_raw", libc::CLOCK_MONOTONIC_RAW),
    ("realtime", libc::CLOCK_REALTIME),
    ("boottime", libc::CLOCK_BOOTTIME),
    ("tai", libc::CLOCK_TAI),
    ("mono", libc::CLOCK_MONOTONIC),
    ("raw", libc::CLOCK_MONOTONIC_RAW),
    ("real", libc::CLOCK_REALTIME),
    ("boot", libc::CLOCK_BOOTTIME),
];

/// A clock that the kernel can stamp records with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock(i32);

impl Clock {
    /// The number that `clock_gettime` takes.
    pub fn id(self) -> i32 {
        self.0
    }
}

/// Reads a clock's number, or its name with or without `CLOCK_`.
impl FromStr for Clock {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let folded = fold(text);
        let name = folded.strip_prefix("clock-").unwrap_or(&folded);
        let numbered = name.parse().ok();
        let numbered = numbered.filter(|id| CLOCKS.iter().any(|clock| clock.1 == *id));
        numbered.or(lookup(&CLOCKS, name)).map(Self).ok_or_else(|| {
            let cure = choices(name, CLOCKS.map(|clock| clock.0));
            Error::usage(format!("{} is no clock for events; {cure}", quoted(text)))
        })
    }
}
