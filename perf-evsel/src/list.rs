//! The events that a machine offers.

use std::fmt;

use perf_data::AttrFlags;

use crate::event::names;
use crate::host::{Host, Tracefs};
use crate::plan::tracking;
use crate::sys::Site;
use crate::text::{Wildcard, fold, lookup};

/// An event that [`Request::events`](crate::Request::events) takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// Where it comes from.
    pub kind: EventKind,
}

/// Where an event comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A generic hardware counter.
    Hardware,
    /// A generic cache counter.
    Cache,
    /// A count or clock that the kernel keeps.
    Software,
    /// An event that a PMU names in sysfs.
    Pmu,
    /// A tracepoint, kprobe or uprobe.
    Tracepoint,
}

const KINDS: [(&str, EventKind); 8] = [
    ("hardware", EventKind::Hardware),
    ("cache", EventKind::Cache),
    ("software", EventKind::Software),
    ("pmu", EventKind::Pmu),
    ("tracepoint", EventKind::Tracepoint),
    ("hw", EventKind::Hardware),
    ("hwcache", EventKind::Cache),
    ("sw", EventKind::Software),
];

impl fmt::Display for EventKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(
            KINDS
                .iter()
                .find(|(_, kind)| kind == self)
                .map_or("", |(name, _)| name),
        )
    }
}

/// The events of this machine, by kind. Generic counters are listed only if they open, and
/// tracepoints only if tracefs can be read.
///
/// `pattern` is a kind such as `sw` or `tracepoint`, a name with wildcards, or a part of a name.
pub fn list_events(host: &Host, pattern: Option<&str>) -> Vec<Listed> {
    let pattern = pattern.unwrap_or_default();
    let only = lookup(&KINDS, pattern);
    let (wildcard, part) = (Wildcard::new(pattern), fold(pattern));
    let fits = |name: &str| only.is_some() || wildcard.matches(name) || fold(name).contains(&part);
    let kinds = KINDS[..5]
        .iter()
        .map(|&(_, kind)| kind)
        .filter(|&kind| only.is_none_or(|only| only == kind));
    let of_kind = |kind| {
        offered(host, kind, &fits)
            .into_iter()
            .map(move |name| Listed { name, kind })
    };
    kinds.flat_map(of_kind).collect()
}

fn offered(host: &Host, kind: EventKind, fits: &impl Fn(&str) -> bool) -> Vec<String> {
    let spellings = |table: &[&[&str]]| table.concat().into_iter().map(String::from).collect();
    let mut names: Vec<String> = match kind {
        EventKind::Hardware => spellings(&names::HARDWARE),
        EventKind::Software => spellings(&names::SOFTWARE),
        EventKind::Cache => names::cache_events(),
        EventKind::Pmu => (host.pmus().iter())
            .flat_map(|pmu| {
                pmu.alias_names()
                    .into_iter()
                    .map(|alias| format!("{}/{alias}/", pmu.name))
            })
            .collect(),
        EventKind::Tracepoint => {
            Tracefs::find_or_mount(host).map_or(Vec::new(), |tracefs| tracefs.names())
        }
    };
    names.retain(|name| {
        fits(name)
            && (!matches!(kind, EventKind::Hardware | EventKind::Cache) || has_counter(host, name))
    });
    names
}

fn has_counter(host: &Host, name: &str) -> bool {
    names::generic(name).is_some_and(|generic| {
        let mut attr = tracking::dummy();
        (attr.kind, attr.config) = (generic.kind, generic.config);
        attr.set(AttrFlags::DISABLED | AttrFlags::EXCLUDE_GUEST, true);
        (host.open_event)(
            &attr,
            Site {
                tid: Some(0),
                ..Site::default()
            },
        )
        .is_ok()
    })
}
