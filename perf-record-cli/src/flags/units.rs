//! Numbers, sizes and times, as people type them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Splits `1.5 MiB` into its number and its unit in lower case.
pub(super) fn split(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    Some((number.parse().ok()?, unit.trim_start().to_lowercase()))
}

/// Bytes. As in perf, every multiple is of 1024.
pub(super) fn size(text: &str) -> Result<u64, String> {
    let bytes = split(text).and_then(|(number, unit)| {
        let prefix = unit
            .strip_suffix("ib")
            .filter(|prefix| !prefix.is_empty())
            .or(unit.strip_suffix('b'))
            .unwrap_or(&unit);
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|known| *known == prefix)?;
        Some(number * 1024f64.powi(power as i32))
    });
    match bytes {
        Some(bytes) if bytes >= 2f64.powi(62) => Err(format!("{text:?} is too large")),
        Some(bytes) => Ok(bytes as u64),
        None => Err(format!(
            "{text:?} is not a size; write it like 512K, 10M or 1.5G"
        )),
    }
}

/// A time with its unit.
pub(super) fn time(text: &str) -> Result<Duration, String> {
    let seconds = split(text).and_then(|(number, unit)| {
        Some(
            number
                * match unit.as_str() {
                    "ms" | "msec" | "msecs" => 0.001,
                    "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
                    "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
                    "h" | "hr" | "hour" | "hours" => 3600.0,
                    "d" | "day" | "days" => 86400.0,
                    _ => return None,
                },
        )
    });
    match seconds {
        Some(seconds) if seconds > 1e9 => Err(format!("{text:?} is too long")),
        Some(seconds) => Ok(Duration::from_secs_f64(seconds)),
        None => Err(format!(
            "{text:?} is not a time; write it like 500ms, 30s, 10m or 2h"
        )),
    }
}

/// A time that is in milliseconds unless it has a unit.
pub(crate) fn milliseconds(text: &str) -> Result<Duration, String> {
    match split(text) {
        Some((number, unit)) if unit.is_empty() => time(&format!("{number}ms")),
        _ => time(text),
    }
}

pub(crate) fn number(
    range: RangeInclusive<usize>,
) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| {
        let number = text
            .trim()
            .parse()
            .ok()
            .filter(|number| range.contains(number));
        number.ok_or_else(|| {
            format!(
                "{text:?} is not a number from {} to {}",
                range.start(),
                range.end()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for text in [
            "10M",
            "10m",
            "10MB",
            "10MiB",
            " 10 mb\r",
            "10240K",
            "10485760",
            "10485760B",
        ] {
            assert_eq!(size(text), Ok(10 << 20), "{text}");
        }
        assert_eq!(size("1.5G"), Ok(3 << 29));
        for text in [
            "",
            "M",
            "-1M",
            "10X",
            "10iB",
            "1,5M",
            "1.2.3",
            "9999999999T",
        ] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times() {
        for text in ["2h", "2H", "120m", "120 min", "7200s", "7200000ms"] {
            assert_eq!(time(text), Ok(Duration::from_secs(7200)), "{text}");
        }
        assert_eq!(milliseconds("500"), time("0.5s"));
        for text in ["", "10", "-1s", "1y", "99999999999d"] {
            assert!(time(text).is_err(), "{text}");
        }
    }
}
