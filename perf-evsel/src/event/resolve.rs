//! Finds what a written event means on this machine.

use std::cell::OnceCell;

use perf_data::Attr;

use super::syntax::{self, Written};
use super::{Modifiers, Selected, cpu_term, names, pfm, terms, unknown};
use crate::error::{Error, Result};
use crate::host::{Host, Pmu, Tracefs};
use crate::text::{fold, lookup, nearest, number, quoted};
use crate::vendor::Vendor;

const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;

/// Reads sysfs and tracefs only as far as the events need them.
pub(crate) struct Resolver<'a> {
    pub(super) host: &'a Host,
    hybrid: OnceCell<Vec<Pmu>>,
    tracefs: OnceCell<Tracefs>,
    vendor: Vendor<'a>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(host: &'a Host) -> Self {
        Self {
            host,
            hybrid: OnceCell::new(),
            tracefs: OnceCell::new(),
            vendor: Vendor::new(host),
        }
    }

    /// The tracefs, if an event needed it.
    pub(crate) fn into_tracefs(self) -> Option<Tracefs> {
        self.tracefs.into_inner()
    }

    /// One event, or several for a wildcard or a hybrid CPU.
    pub(super) fn resolve(&self, written: &Written<'_>) -> Result<Vec<Selected>> {
        let mut events = match written.words[..] {
            _ if written.is_breakpoint() => vec![breakpoint(written)?],
            [name] => self.named(name, "", written)?,
            [first, second] => self.two_words(first, second, written)?,
            [system, name, letters] => self.tracepoints(system, name, letters, written)?,
            _ => return Err(too_many_colons(written, "system:tracepoint:uk")),
        };
        cpu_term::confine(&mut events, self.host)?;
        for event in &mut events {
            if let Some(name) = event.overrides.name.take() {
                event.name = name;
                event.is_named_by_user = true;
            }
        }
        Ok(events)
    }

    /// One event of `--pfm-events`.
    pub(super) fn by_pfm(&self, written: &Written<'_>) -> Result<Vec<Selected>> {
        let mut event = pfm::encode(written.text)?;
        let pmus = self.host.pmus();
        if let Some(pmu) = pmus.iter().find(|pmu| pmu.kind == event.attr.kind) {
            self.tie(&mut event, pmu);
            event.terms_of = pmu.is_core.then(|| pmu.clone());
        }
        self.identify_tracepoint(&mut event)?;
        Ok(vec![event])
    }

    /// Tells `cycles:u` from `sched:sched_switch`, and from a probe that is named `u`.
    fn two_words(&self, first: &str, second: &str, written: &Written<'_>) -> Result<Vec<Selected>> {
        let as_tracepoint = || self.tracepoints(first, second, "", written);
        let as_named = || self.named(first, second, written);
        if Modifiers::could_be(second) {
            // Only for a name that is not a probe's either is it worth running perf.
            if names::generic(first).is_none()
                && Tracefs::find(self.host).is_some_and(|it| !it.matching(first, second).is_empty())
                && self.host.pmus().iter().all(|it| it.alias(first).is_none())
            {
                return as_tracepoint();
            }
            return as_named().or_else(|error| as_tracepoint().or(Err(error)));
        }
        // Some tracepoint systems, such as `rb`, could be raw events.
        as_tracepoint().or_else(|error| match names::generic(first) {
            Some(_) => as_named(),
            None if first.contains('.') => as_named(),
            None if second.len() <= 3 && nearest(first, names::all()).is_some() => as_named(),
            None => Err(error),
        })
    }

    fn named(&self, name: &str, letters: &str, written: &Written<'_>) -> Result<Vec<Selected>> {
        unknown::refuse_aux(name)?;
        let mut events = match names::generic(name) {
            Some(attr) => self.generic(name, attr, letters, written)?,
            None => self.in_sysfs(name, letters, written)?,
        };
        let modifiers = modifiers(letters, written)?;
        events
            .iter_mut()
            .for_each(|event| event.modifiers = modifiers.clone());
        Ok(events)
    }

    fn generic(
        &self,
        name: &str,
        attr: Attr,
        letters: &str,
        written: &Written<'_>,
    ) -> Result<Vec<Selected>> {
        let own_terms = written.terms.unwrap_or_default();
        let mut plain = Selected::new(spelled(&usual_spelling(name), letters, written), attr);
        if attr.kind == Attr::TYPE_SOFTWARE || self.hybrid().is_empty() {
            terms::apply(&mut plain, own_terms, None)?;
            return Ok(vec![plain]);
        }
        let on_core = |pmu: &Pmu| {
            let mut event = self.on_pmu(pmu, qualified(pmu, name, letters, written));
            event.attr = attr;
            terms::apply(&mut event, own_terms, None)?;
            event.as_own_event = names::on_arm(&attr)
                .iter()
                .find_map(|alias| Some((pmu.kind, terms::config_of(pmu, alias)?)));
            pmu.claim(&mut event.attr);
            Ok(event)
        };
        self.hybrid().iter().map(on_core).collect()
    }

    /// `pmu/terms/`, or the bare name of an alias, on each PMU that it fits.
    fn in_sysfs(&self, name: &str, letters: &str, written: &Written<'_>) -> Result<Vec<Selected>> {
        let own_terms = written.terms.unwrap_or_default();
        let mut pmus = written
            .terms
            .map_or(Vec::new(), |_| self.host.pmus_named(name));
        let is_alias = pmus.is_empty();
        if is_alias {
            pmus = self.having(name, self.host.pmus())?;
            if pmus.is_empty() {
                let complaint = match written.terms {
                    Some(_) => unknown::pmu,
                    None => unknown::event,
                };
                return Err(complaint(name, self.host, &self.vendor));
            }
        } else if let Some(term) =
            syntax::terms(own_terms).find(|it| terms::names_event(it, &pmus[0]))
        {
            pmus = self.having(term.key, pmus)?;
            if pmus.is_empty() {
                return Err(unknown::event(term.key, self.host, &self.vendor));
            }
        }
        let all_terms = if is_alias {
            format!("{name},{own_terms}")
        } else {
            own_terms.into()
        };
        let on_each = |pmu: &Pmu| {
            unknown::refuse_aux(&pmu.name)?;
            let label = match (is_alias, pmus.len()) {
                (true, 1) => spelled(name, letters, written),
                (true, _) => qualified(pmu, name, letters, written),
                (false, _) => spelled(&pmu.name, letters, written),
            };
            let mut event = self.on_pmu(pmu, label);
            terms::apply(&mut event, &all_terms, Some(pmu))?;
            event.terms_of = pmu.is_core.then(|| pmu.clone());
            self.identify_tracepoint(&mut event)?;
            Ok(event)
        };
        pmus.iter().map(on_each).collect()
    }

    /// Those of the PMUs that have an event of this name, in sysfs or else by their vendor's word.
    fn having(&self, name: &str, mut pmus: Vec<Pmu>) -> Result<Vec<Pmu>> {
        let has_it = |pmu: &Pmu| pmu.alias(name).is_some();
        if !pmus.iter().any(has_it) && unknown::could_be_vendors(name, self.host) {
            self.vendor.teach(name, &mut pmus)?;
        }
        pmus.retain(has_it);
        Ok(pmus)
    }

    fn on_pmu(&self, pmu: &Pmu, name: String) -> Selected {
        let mut event = Selected::new(name, Attr::new(pmu.kind, 0));
        self.tie(&mut event, pmu);
        event
    }

    fn tie(&self, event: &mut Selected, pmu: &Pmu) {
        event.cpus = pmu.cpus.clone();
        event.core_pmu = (pmu.is_core && !self.hybrid().is_empty()).then(|| pmu.name.clone());
    }

    /// A reader needs the format of a tracepoint even if it was given by number.
    fn identify_tracepoint(&self, event: &mut Selected) -> Result<()> {
        if event.attr.kind == Attr::TYPE_TRACEPOINT {
            let id = event.attr.config;
            let found = self
                .tracefs()?
                .matching("*", "*")
                .into_iter()
                .find(|point| point.id == id);
            let point = found.ok_or_else(|| {
                Error::usage(format!(
                    "no tracepoint has the id {id}; name it as system:tracepoint"
                ))
            })?;
            event.tracepoint = Some((point.system, point.name));
        }
        Ok(())
    }

    fn tracepoints(
        &self,
        system: &str,
        name: &str,
        letters: &str,
        written: &Written<'_>,
    ) -> Result<Vec<Selected>> {
        // perf marks a probe on an SDT marker in this way.
        let system = system.strip_prefix('%').unwrap_or(system);
        let tracefs = self.tracefs()?;
        let found = tracefs.matching(system, name);
        if found.is_empty() {
            return Err(unknown::tracepoint(system, name, tracefs));
        }
        let mut events = Vec::new();
        for point in found {
            let attr = Attr::new(Attr::TYPE_TRACEPOINT, point.id);
            let mut event = Selected::new(format!("{}:{}", point.system, point.name), attr);
            event.tracepoint = Some((point.system, point.name));
            event.modifiers = modifiers(letters, written)?;
            terms::apply(&mut event, written.terms.unwrap_or_default(), None)?;
            events.push(event);
        }
        Ok(events)
    }

    fn tracefs(&self) -> Result<&Tracefs> {
        if let Some(tracefs) = self.tracefs.get() {
            return Ok(tracefs);
        }
        let tracefs = Tracefs::find_or_mount(self.host)?;
        Ok(self.tracefs.get_or_init(|| tracefs))
    }

    fn hybrid(&self) -> &[Pmu] {
        self.hybrid.get_or_init(|| self.host.hybrid_pmus())
    }
}

fn modifiers(letters: &str, written: &Written<'_>) -> Result<Modifiers> {
    Modifiers::parse(&format!("{letters}{}", written.suffix))
}

fn usual_spelling(name: &str) -> String {
    let known = names::all()
        .into_iter()
        .find(|known| fold(known) == fold(name));
    known.unwrap_or_else(|| name.into())
}

/// The event as written, without stray spaces around its parts.
fn spelled(name: &str, letters: &str, written: &Written<'_>) -> String {
    match written.terms {
        Some(terms) => format!("{name}/{}/{letters}{}", terms.trim(), written.suffix),
        None if letters.is_empty() => name.into(),
        None => format!("{name}:{letters}"),
    }
}

/// The name of one of the events that a bare name stands for: `cpu_core/cycles/u`.
fn qualified(pmu: &Pmu, name: &str, letters: &str, written: &Written<'_>) -> String {
    let terms = written.terms.filter(|terms| !terms.trim().is_empty());
    let terms = terms.map_or(String::new(), |terms| format!(",{}", terms.trim()));
    format!("{}/{name}{terms}/{letters}{}", pmu.name, written.suffix)
}

fn too_many_colons(written: &Written<'_>, example: &str) -> Error {
    let text = quoted(written.text);
    Error::usage(format!(
        "{text} has too many colons; write modifiers together, as in {example}"
    ))
}

/// `mem:address[/length][:access][:modifiers]`.
fn breakpoint(written: &Written<'_>) -> Result<Selected> {
    let bad = |problem: &str| {
        let text = quoted(written.text);
        Error::usage(format!(
            "breakpoint {text} {problem}; write it as in mem:0x1000/8:rw"
        ))
    };
    let (access, letters) = match written.words[2..] {
        [] => ("rw", ""),
        [letters] if Modifiers::could_be(letters) && !letters.contains(['R', 'W', 'X']) => {
            ("rw", letters)
        }
        [access] => (access, ""),
        [access, letters] => (access, letters),
        _ => return Err(too_many_colons(written, "mem:0x1000:rw:uk")),
    };
    let mut attr = Attr::new(Attr::TYPE_BREAKPOINT, 0);
    attr.bp_type = access_bits(access).ok_or_else(|| bad("needs the access r, w, rw or x"))?;
    let usual_length = if attr.bp_type == EXECUTE && cfg!(target_arch = "x86_64") {
        "8"
    } else {
        "4"
    };
    let place = written.words[1];
    let (address, length) = place.split_once('/').unwrap_or((place, usual_length));
    attr.config1 = number(address).ok_or_else(|| bad("needs a decimal or 0x address"))?;
    attr.config2 = number(length)
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| bad("has a bad length"))?;
    let mut event = Selected::new(written.text, attr);
    event.modifiers = modifiers(letters, written)?;
    terms::apply(&mut event, written.terms.unwrap_or_default(), None)?;
    Ok(event)
}

fn access_bits(access: &str) -> Option<u32> {
    lookup(
        &[
            ("r", READ),
            ("w", WRITE),
            ("rw", READ | WRITE),
            ("wr", READ | WRITE),
            ("x", EXECUTE),
        ],
        access,
    )
}
