//! `-F` and `-c`.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::{fold, number, quoted};

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rate {
    /// This many times a second.
    Frequency(u64),
    /// As often as the kernel allows.
    MaxFrequency,
    /// Once in this many occurrences.
    Period(u64),
}

impl Rate {
    /// Reads the value of `-c`.
    pub fn parse_period(text: &str) -> Result<Self> {
        // The kernel keeps the top bit for itself.
        match number(text).filter(|&period| period > 0 && period < 1 << 63) {
            Some(period) => Ok(Self::Period(period)),
            None => Err(Error::usage(format!(
                "{} is not a period; give a whole number of events from 1 up, such as 100000",
                quoted(text)
            ))),
        }
    }
}

/// Reads the value of `-F`: `max`, or a frequency such as `99`, `99Hz` or `10k`.
impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let folded = fold(text);
        if folded == "max" {
            return Ok(Self::MaxFrequency);
        }
        let amount = folded.strip_suffix("hz").unwrap_or(&folded);
        let hertz = match amount.strip_suffix('k') {
            Some(thousands) => number(thousands).and_then(|n| n.checked_mul(1000)),
            None => number(amount),
        };
        match hertz {
            Some(hertz @ 1..) => Ok(Self::Frequency(hertz)),
            _ => Err(Error::usage(format!(
                "{} is not a frequency; give samples a second from 1 up, such as 99, or 'max'",
                quoted(text)
            ))),
        }
    }
}
