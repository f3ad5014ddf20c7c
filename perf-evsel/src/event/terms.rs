//! The `key=value` terms between an event's slashes.

use perf_data::Attr;

use super::syntax::{self, Term};
use super::{Selected, names, unknown};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Field, Pmu};
use crate::options::{BranchFilter, CallGraph, Rate};
use crate::text::{fold, nearest, number, quoted};

/// Sampling options that one event sets for itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides {
    pub(crate) name: Option<String>,
    pub(crate) rate: Option<Rate>,
    /// From an alias in sysfs, so it gives way to `-F` and `-c`.
    pub(crate) suggested_rate: Option<Rate>,
    pub(crate) timestamps: Option<bool>,
    pub(crate) call_graph: Option<CallGraph>,
    pub(crate) stack_bytes: Option<u32>,
    pub(crate) max_frames: Option<u16>,
    /// `Some(None)` switches branches off.
    pub(crate) branches: Option<Option<BranchFilter>>,
    pub(crate) inherit: Option<bool>,
    pub(crate) overwrite: Option<bool>,
    /// The value of each `cpu` term.
    pub(crate) cpus: Vec<String>,
    pub(crate) ratio_to_previous: Option<f64>,
}

impl Term<'_> {
    /// A term with no value means 1.
    fn number(&self) -> Result<u64> {
        let text = self.value.unwrap_or("1");
        number(text).ok_or_else(|| {
            Error::usage(format!(
                "term {} needs a decimal or 0x number of up to 64 bits, not {}",
                quoted(self.key),
                quoted(text)
            ))
        })
    }

    fn switch(&self) -> Result<bool> {
        match self.number()? {
            value @ (0 | 1) => Ok(value == 1),
            _ => Err(Error::usage(format!(
                "term {} takes 0 or 1",
                quoted(self.key)
            ))),
        }
    }

    fn ratio(&self) -> Result<f64> {
        let text = self.text()?;
        let ratio = text.parse().ok();
        ratio
            .filter(|it: &f64| it.is_finite() && *it > 0.0)
            .ok_or_else(|| {
                Error::usage(format!(
                    "term {} needs a number above 0, such as 0.5, not {}",
                    quoted(self.key),
                    quoted(text)
                ))
            })
    }

    fn text(&self) -> Result<&str> {
        let text = self.value.filter(|text| !text.is_empty());
        text.ok_or_else(|| Error::usage(format!("term {} needs '=' and a value", quoted(self.key))))
    }

    fn names(&self, key: &str) -> bool {
        fold(self.key) == fold(key)
    }
}

/// Applies the user's terms. Those of an alias go first, so that the others can change them.
pub(super) fn apply(event: &mut Selected, text: &str, pmu: Option<&Pmu>) -> Result<()> {
    let terms: Vec<_> = syntax::terms(text).collect();
    let mut others = Vec::new();
    let mut named = None;
    for term in &terms {
        match pmu {
            Some(pmu) if term.value.is_none() && apply_name(event, term.key, pmu, &terms)? => {
                if let Some(first) = named.replace(term.key) {
                    let (first, second) = (quoted(first), quoted(term.key));
                    return Err(Error::usage(format!(
                        "{first} and {second} are two events; give each its own {}/.../",
                        pmu.name
                    )));
                }
            }
            _ => others.push(term),
        }
    }
    others
        .into_iter()
        .try_for_each(|term| apply_one(event, term, pmu))
}

/// Whether a term can only be the name of an event as vendors write them.
pub(super) fn names_event(term: &Term<'_>, pmu: &Pmu) -> bool {
    let is_other_term = || {
        let mut known = pmu.field_names();
        known.extend(names::COMMON_TERMS.map(String::from));
        nearest(term.key, known).is_some()
            || !matches!(apply_common(&mut Overrides::default(), term), Ok(false))
    };
    term.value.is_none()
        && term.key.contains(['.', '_'])
        && names::generic(term.key).is_none()
        && pmu.alias(term.key).is_none()
        && !is_other_term()
}

/// Applies `name` if it is an event of this PMU.
fn apply_name(event: &mut Selected, name: &str, pmu: &Pmu, given: &[Term<'_>]) -> Result<bool> {
    if pmu.field(name)?.is_some() {
        return Ok(false);
    }
    if let Some(alias) = pmu.alias(name) {
        for term in syntax::terms(&alias.terms) {
            if term.value != Some("?") {
                apply_one(event, &term, Some(pmu))?;
            } else if !given.iter().any(|other| other.names(term.key)) {
                let (pmu, key) = (&pmu.name, term.key);
                return Err(Error::usage(format!(
                    "event '{name}' has a parameter; write {pmu}/{name},{key}=NUMBER/"
                )));
            }
        }
        event.overrides.suggested_rate = event.overrides.rate.take();
        (event.unit, event.scale) = (alias.unit, alias.scale);
        return Ok(true);
    }
    match names::generic(name) {
        Some(generic) if generic.kind == Attr::TYPE_RAW || generic.kind == pmu.kind => {
            event.attr.config = generic.config;
        }
        Some(generic) if pmu.is_core && generic.kind != Attr::TYPE_SOFTWARE => {
            event.attr = generic;
            if event.core_pmu.is_some() {
                pmu.claim(&mut event.attr);
            }
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn apply_one(event: &mut Selected, term: &Term<'_>, pmu: Option<&Pmu>) -> Result<()> {
    if apply_common(&mut event.overrides, term)? {
        return Ok(());
    }
    let field = match (Field::whole(&fold(term.key)), pmu) {
        (None, Some(pmu)) => pmu.field(term.key)?,
        (whole, _) => whole,
    };
    let Some(field) = field else {
        return apply_unless_field(event, term, pmu);
    };
    field
        .store(&mut event.attr, term.number()?)
        .map_err(|largest| {
            let key = quoted(term.key);
            Error::usage(format!(
                "the value of term {key} is too large; the most is {largest:#x}"
            ))
        })
}

/// Applies one of perf 7's terms, whose names a PMU may have taken for fields of its own.
fn apply_unless_field(event: &mut Selected, term: &Term<'_>, pmu: Option<&Pmu>) -> Result<()> {
    match fold(term.key).as_str() {
        "cpu" => event.overrides.cpus.push(term.text()?.into()),
        "ratio-to-prev" => event.overrides.ratio_to_previous = Some(term.ratio()?),
        "legacy-hardware-config" => apply_numbered(event, Attr::TYPE_HARDWARE, term, pmu)?,
        "legacy-cache-config" => apply_numbered(event, Attr::TYPE_HW_CACHE, term, pmu)?,
        // perf lists it among the terms, but does not take it by this name either.
        "raw" => {
            return Err(Error::usage(
                "term 'raw' is written as an r and the code, as in cpu/r1a8/",
            ));
        }
        _ => return Err(unknown::term(term, pmu)),
    }
    Ok(())
}

/// Makes it the generic hardware or cache event of the term's number.
fn apply_numbered(
    event: &mut Selected,
    kind: u32,
    term: &Term<'_>,
    pmu: Option<&Pmu>,
) -> Result<()> {
    let (key, config) = (quoted(term.key), term.number()?);
    let pmu = pmu.filter(|pmu| pmu.is_core).ok_or_else(|| {
        Error::usage(format!(
            "term {key} is for a CPU's own PMU, as in cpu/{}=1/",
            fold(term.key)
        ))
    })?;
    if !names::is_generic(kind, config) {
        return Err(Error::usage(format!(
            "term {key} knows no event {config:#x}; perf_event_open(2) has the numbers"
        )));
    }
    (event.attr.kind, event.attr.config) = (kind, config);
    if event.core_pmu.is_some() {
        pmu.claim(&mut event.attr);
    }
    Ok(())
}

/// Applies a term that every event takes, and says whether it was one.
fn apply_common(own: &mut Overrides, term: &Term<'_>) -> Result<bool> {
    match fold(term.key).as_str() {
        "name" => own.name = Some(term.text()?.into()),
        "period" => own.rate = Some(Rate::parse_period(term.text()?)?),
        "freq" => own.rate = Some(term.text()?.parse()?),
        "time" => own.timestamps = Some(term.switch()?),
        "call-graph" => own.call_graph = Some(term.text()?.parse()?),
        "stack-size" => own.stack_bytes = Some(CallGraph::stack_bytes(term.text()?)?),
        "max-stack" => own.max_frames = Some(CallGraph::max_frames(term.text()?)?),
        "branch-type" if fold(term.text()?) == "no" => own.branches = Some(None),
        "branch-type" => own.branches = Some(Some(term.text()?.parse()?)),
        "inherit" => own.inherit = Some(term.switch()?),
        "no-inherit" => own.inherit = Some(!term.switch()?),
        "overwrite" => own.overwrite = Some(term.switch()?),
        "no-overwrite" => own.overwrite = Some(!term.switch()?),
        // These shape what perf stat, top and trace print. perf record takes them to no effect.
        "percore" | "metric-id" | "nr" => {}
        key if key.starts_with("aux-") || key.starts_with('@') || key == "driver-config" => {
            let message = format!(
                "term {} belongs to AUX tracing, which is not supported; use perf record for it",
                quoted(term.key)
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// The `config` of the event that a PMU has this name for.
pub(super) fn config_of(pmu: &Pmu, alias: &str) -> Option<u64> {
    let mut event = Selected::new(alias, perf_data::Attr::new(pmu.kind, 0));
    apply(&mut event, &pmu.alias(alias)?.terms, Some(pmu)).ok()?;
    Some(event.attr.config)
}
