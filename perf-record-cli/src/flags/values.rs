//! The values of flags that have a small grammar of their own.

use super::units;
use perf_session::{Affinity, Delay};
use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// How many values a flag takes whose value may be left out.
pub(super) const OPTIONAL: RangeInclusive<usize> = 0..=1;

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// Process or thread ids. `pidof` and `pgrep` separate them by spaces and newlines.
#[derive(Clone)]
pub(crate) struct Ids(pub(crate) Vec<u32>);

impl FromStr for Ids {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let id = |text: &str| match text.parse::<i32>() {
            Ok(id @ 1..) => Ok(id.cast_unsigned()),
            _ => Err(format!(
                "{text:?} is not a process or thread id; pgrep finds one by name"
            )),
        };
        let ids: Vec<_> = items(list)
            .flat_map(str::split_whitespace)
            .map(id)
            .collect::<Result<_, _>>()?;
        if ids.is_empty() {
            Err("the list of ids is empty; is the process running?".into())
        } else {
            Ok(Self(ids))
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SwitchOutput {
    pub(crate) signal: bool,
    pub(crate) bytes: Option<u64>,
    pub(crate) period: Option<Duration>,
}

impl SwitchOutput {
    /// Both sets of triggers; of two sizes or times, the later.
    pub(crate) fn and(self, later: Self) -> Self {
        Self {
            signal: self.signal || later.signal,
            bytes: later.bytes.or(self.bytes),
            period: later.period.or(self.period),
        }
    }
}

impl FromStr for SwitchOutput {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut triggers = Self::default();
        for item in items(list) {
            match (units::split(item), units::time(item), units::size(item)) {
                _ if item.eq_ignore_ascii_case("signal") => triggers.signal = true,
                (Some((_, unit)), ..) if unit.is_empty() => {
                    return Err(format!(
                        "{item:?} could be a size or a time; add a unit, as in {item}M or {item}s"
                    ));
                }
                // Only here does case matter: m is minutes, and M megabytes.
                (_, Ok(period), _) if !period.is_zero() && !item.ends_with('M') => {
                    triggers.period = Some(period)
                }
                (_, _, Ok(bytes @ 1..)) => triggers.bytes = Some(bytes),
                _ => {
                    return Err(format!(
                        "{item:?} is not 'signal', a size such as 10M, or a time such as 30s"
                    ));
                }
            }
        }
        triggers.signal |= triggers == Self::default();
        Ok(triggers)
    }
}

/// The time between checkpoints, if there are any.
#[derive(Clone, Copy)]
pub(crate) struct Checkpoint(pub(crate) Option<Duration>);

impl FromStr for Checkpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if ["off", "no", "none", "never"].contains(&text.trim().to_lowercase().as_str()) {
            return Ok(Self(None));
        }
        match units::time(text).map_err(|problem| format!("{problem}, or 'off'"))? {
            Duration::ZERO => {
                Err("the time must be more than zero; 'off' does without checkpoints".into())
            }
            interval => Ok(Self(Some(interval))),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Synth {
    pub(crate) tasks: bool,
    pub(crate) maps: bool,
    pub(crate) cgroups: bool,
}

impl FromStr for Synth {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut synth = Self {
            tasks: false,
            maps: false,
            cgroups: false,
        };
        for item in items(list) {
            match item.to_lowercase().as_str() {
                "no" | "none" => {}
                "all" => {
                    synth = Self {
                        tasks: true,
                        maps: true,
                        cgroups: true,
                    }
                }
                "task" => synth.tasks = true,
                "mmap" => (synth.tasks, synth.maps) = (true, true),
                "cgroup" => synth.cgroups = true,
                _ => {
                    return Err(format!(
                        "{item:?} is not one of all, no, task, mmap and cgroup"
                    ));
                }
            }
        }
        Ok(synth)
    }
}

#[derive(Clone)]
pub(crate) enum ControlSpec {
    Descriptors(i32, Option<i32>),
    Fifos(PathBuf, Option<PathBuf>),
}

impl ControlSpec {
    pub(super) fn parse(text: OsString) -> Result<Self, String> {
        let parsed = || {
            let mut halves = text.as_bytes().splitn(2, |&byte| byte == b':');
            let kind = halves.next()?.trim_ascii().to_ascii_lowercase();
            let mut ends = halves
                .next()?
                .splitn(2, |&byte| byte == b',')
                .map(OsStr::from_bytes);
            let (commands, acks) = (
                ends.next().filter(|end| !end.is_empty())?,
                ends.next().filter(|end| !end.is_empty()),
            );
            let number = |end: &OsStr| end.to_str()?.trim().parse().ok().filter(|fd| *fd >= 0);
            match (&kind[..], acks) {
                (b"fifo", _) => Some(Self::Fifos(commands.into(), acks.map(PathBuf::from))),
                (b"fd", Some(acks)) => {
                    Some(Self::Descriptors(number(commands)?, Some(number(acks)?)))
                }
                (b"fd", None) => Some(Self::Descriptors(number(commands)?, None)),
                _ => None,
            }
        };
        parsed().ok_or_else(|| format!("{text:?} is not fifo:PATH[,ACK_PATH] or fd:N[,ACK_N]"))
    }
}

pub(super) fn delay(text: &str) -> Result<Delay, String> {
    if text.trim().parse::<i64>().is_ok_and(i64::is_negative) {
        return Ok(Delay::UntilEnabled);
    }
    if !text.contains('-') {
        return units::milliseconds(text).map(Delay::Until);
    }
    let mut ranges: Vec<std::ops::Range<Duration>> = Vec::new();
    for item in items(text) {
        let (start, end) = item
            .split_once('-')
            .ok_or_else(|| format!("{item:?} is not a range such as 10-20"))?;
        // In 1-2s the unit is meant for both ends.
        let has_unit = |text| {
            units::split(text)
                .map(|(_, unit)| unit)
                .filter(|unit| !unit.is_empty())
        };
        let unit = has_unit(end)
            .filter(|_| has_unit(start).is_none())
            .unwrap_or_default();
        let range = units::milliseconds(&format!("{start}{unit}"))?..units::milliseconds(end)?;
        if range.is_empty() || ranges.last().is_some_and(|last| last.end > range.start) {
            return Err(format!(
                "{item:?} is out of order; each range must end after it starts, and before the next"
            ));
        }
        ranges.push(range);
    }
    Ok(Delay::Ranges(ranges))
}

/// A bare number counts pages.
pub(super) fn ring_bytes(text: &str) -> Result<usize, String> {
    if text.contains(',') {
        return Err(
            "the size after the comma is for AUX tracing, which is left to perf; give one size"
                .into(),
        );
    }
    let page = rustix::param::page_size();
    let bytes = match text.trim().parse::<usize>() {
        Ok(pages) => pages.saturating_mul(page),
        Err(_) => units::size(text)? as usize,
    };
    Some(bytes)
        .filter(|bytes| (1..=1 << 40).contains(&(*bytes as u64)))
        .ok_or_else(|| format!("{text:?} is no size for a ring; try 256 or 16M"))
}

/// Level 0 is no compression, as in perf.
pub(super) fn compression_level(text: &str) -> Result<i32, String> {
    let level = text.trim().parse().map_err(|_| {
        format!("{text:?} is not a level such as 3; put -z last in a cluster, as in -gz or -gz3")
    })?;
    if level != 0 {
        perf_compress::Zstd::new(level).map_err(|error| error.to_string())?;
    }
    Ok(level)
}

pub(super) fn affinity(text: &str) -> Result<Affinity, String> {
    match text.trim().to_lowercase().as_str() {
        "cpu" => Ok(Affinity::Cpu),
        "node" | "numa" => Ok(Affinity::Node),
        _ => Err(format!("{text:?} is not 'cpu' or 'node'")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_switch_output_m_is_minutes_and_capital_m_megabytes() {
        let parse = |text: &str| {
            text.parse::<SwitchOutput>().map(|it| {
                (
                    it.signal,
                    it.bytes,
                    it.period.map(|period| period.as_millis()),
                )
            })
        };
        assert_eq!(parse("10m"), Ok((false, None, Some(600_000))));
        for size in ["10M", "10MB", "10mb", "10MiB"] {
            assert_eq!(parse(size), Ok((false, Some(10 << 20), None)));
        }
        assert_eq!(parse("500ms, Signal,1k"), Ok((true, Some(1024), Some(500))));
        for bad in ["10", "0s", "0M", "0m", "sometimes"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn delays() {
        let ms = Duration::from_millis;
        assert_eq!(delay("-1"), Ok(Delay::UntilEnabled));
        assert_eq!(delay("250"), Ok(Delay::Until(ms(250))));
        assert_eq!(
            delay("10-20, 1-2s"),
            Ok(Delay::Ranges(vec![ms(10)..ms(20), ms(1000)..ms(2000)]))
        );
        for bad in ["20-10", "10-30,20-40", "10-20,30", "soon", "-"] {
            assert!(delay(bad).is_err(), "{bad}");
        }
    }
}
