//! The list of events, for a person or a controlling script.

use std::str::FromStr;

use perf_data::{Attr, AttrFlags, Event};

use super::OpenEvents;
use crate::error::{Error, Result};
use crate::text::quoted;

/// How much [`OpenEvents::evlist`] tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListStyle {
    /// Only names.
    #[default]
    Plain,
    /// Every field that is set (`-v`).
    Verbose,
    /// Names, with each group in braces (`-g`).
    Groups,
    /// The frequency or period (`-F`).
    Frequency,
}

/// Reads what follows `evlist`: nothing, `-v`, `-g` or `-F`.
impl FromStr for ListStyle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim() {
            "" => Ok(Self::Plain),
            "-v" | "--verbose" => Ok(Self::Verbose),
            "-g" | "--group" => Ok(Self::Groups),
            "-F" | "--freq" => Ok(Self::Frequency),
            other => Err(Error::usage(format!(
                "evlist takes -v, -g or -F, not {}",
                quoted(other)
            ))),
        }
    }
}

impl OpenEvents {
    /// One line for each event or group, each ending in a newline.
    pub fn evlist(&self, style: ListStyle) -> String {
        let events: Vec<_> = self.plan.events().into_iter().zip(self.listed()).collect();
        let line = |group: &[(Event, &crate::plan::Planned)]| {
            let (Event { name, attr, .. }, leader) = &group[0];
            match style {
                ListStyle::Verbose => format!("{name}: {}\n", fields(attr).join(", ")),
                ListStyle::Frequency => {
                    format!("{name}: {}={}\n", rate_name(attr), attr.sample_period)
                }
                _ if group.len() == 1 => format!("{name}\n"),
                _ => {
                    let names: Vec<_> = group.iter().map(|(event, _)| &*event.name).collect();
                    format!("{}{{{}}}\n", leader.group_name, names.join(","))
                }
            }
        };
        events
            .chunk_by(|_, (_, next)| style == ListStyle::Groups && next.rank > 0)
            .map(line)
            .collect()
    }
}

fn rate_name(attr: &Attr) -> &'static str {
    if attr.has(AttrFlags::FREQ) {
        "sample_freq"
    } else {
        "sample_period"
    }
}

/// The fields that are not zero, by their names in perf_event_open(2).
fn fields(attr: &Attr) -> Vec<String> {
    let mut fields = vec![
        format!("type: {}", attr.kind),
        format!("size: {}", attr.size),
        format!("config: {:#x}", attr.config),
        format!("{}: {}", rate_name(attr), attr.sample_period),
        format!("sample_type: {}", joined(attr.sample_type().iter_names())),
        format!("read_format: {}", joined(attr.read_format().iter_names())),
    ];
    let flags = AttrFlags::all()
        .iter_names()
        .filter(|(_, flag)| attr.has(*flag));
    fields.extend(flags.map(|(name, _)| format!("{}: 1", name.to_ascii_lowercase())));
    let counts = [
        ("precise_ip", i64::from(attr.precise_ip())),
        ("wakeup_events", attr.wakeup.into()),
        ("bp_type", attr.bp_type.into()),
        ("sample_stack_user", attr.sample_stack_user.into()),
        ("sample_max_stack", attr.sample_max_stack.into()),
        ("clockid", attr.clockid.into()),
    ];
    fields.extend(
        counts
            .iter()
            .filter(|(_, n)| *n != 0)
            .map(|(name, n)| format!("{name}: {n}")),
    );
    let masks = [
        ("config1", attr.config1),
        ("config2", attr.config2),
        ("config3", attr.config3),
        ("config4", attr.config4),
        ("branch_sample_type", attr.branch_sample_type),
        ("sample_regs_user", attr.sample_regs_user),
        ("sample_regs_intr", attr.sample_regs_intr),
    ];
    fields.extend(
        masks
            .iter()
            .filter(|(_, n)| *n != 0)
            .map(|(name, n)| format!("{name}: {n:#x}")),
    );
    fields
}

fn joined<T>(named: impl Iterator<Item = (&'static str, T)>) -> String {
    named.map(|(name, _)| name).collect::<Vec<_>>().join("|")
}
