//! What to say about a name that means nothing here.

use super::names;
use super::syntax::Term;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, Pmu, Tracefs};
use crate::text::{choices, fold, nearest, quoted};

const SEE_LIST: &str = "--list-events shows what this machine offers";
const AUX_PMUS: [&str; 5] = ["intel-pt", "intel-bts", "cs-etm", "arm-spe", "hisi-ptt"];
const TOOL_EVENTS: [&str; 3] = ["duration-time", "user-time", "system-time"];

fn refused(message: String) -> Error {
    Error::new(ErrorKind::Refused, message)
}

pub(super) fn refuse_aux(pmu: &str) -> Result<()> {
    if AUX_PMUS.iter().any(|aux| fold(pmu).starts_with(aux)) {
        return Err(refused(format!(
            "{} is an AUX tracing unit, and AUX tracing is not supported; use perf record for it",
            quoted(pmu)
        )));
    }
    Ok(())
}

/// A scriptlet is a path, whose slashes would be taken for those around terms.
pub(super) fn refuse_scriptlet(list: &str) -> Result<()> {
    let is_scriptlet =
        |part: &&str| !part.contains('=') && (part.ends_with(".c") || part.ends_with(".o"));
    match list.split([',', '/']).map(str::trim).find(is_scriptlet) {
        Some(file) => Err(refused(format!(
            "{} is a BPF scriptlet, and those are not supported; record a tracepoint with --filter",
            quoted(file)
        ))),
        None => Ok(()),
    }
}

fn vendor_event(name: &str, pmu: &str) -> Error {
    refused(format!(
        "{} is not in sysfs, and vendor event tables are not built in\n\
         give its codes, which 'perf list --details' shows: -e {pmu}/event=0xa8,umask=0x1/ or -e r1a8",
        quoted(name)
    ))
}

fn with_nearest(what: &str, typed: &str, nearest: Option<String>) -> Error {
    let cure = nearest.map_or(SEE_LIST.into(), |name| format!("did you mean '{name}'?"));
    Error::usage(format!("unknown {what} {}; {cure}", quoted(typed)))
}

pub(super) fn event(name: &str, host: &Host) -> Error {
    if TOOL_EVENTS.contains(&&*fold(name)) {
        let name = quoted(name);
        return refused(format!(
            "{name} is computed by perf stat and has no samples; try cpu-clock"
        ));
    }
    let pmus = host.pmus();
    if let Some(pmu) = pmus.iter().find(|pmu| fold(&pmu.name) == fold(name)) {
        let name = &pmu.name;
        return Error::usage(format!(
            "'{name}' is a PMU; name its event as in {name}/config=1/"
        ));
    }
    let mut known = names::all();
    known.extend(pmus.iter().flat_map(Pmu::alias_names));
    let tracepoints = || Tracefs::find(host).map_or(Vec::new(), |tracefs| tracefs.names());
    let guess = nearest(name, known).or_else(|| nearest_tracepoint(name, tracepoints()));
    if guess.is_none() && name.contains(['.', '_']) {
        let core = pmus.iter().find(|pmu| pmu.is_core);
        return vendor_event(name, core.map_or("cpu", |pmu| &pmu.name));
    }
    with_nearest("event", name, guess)
}

/// The tracepoint whose name, without its system, is nearest.
fn nearest_tracepoint(name: &str, all: Vec<String>) -> Option<String> {
    let short = |full: &String| full.split_once(':').map(|(_, name)| name.to_owned());
    let best = nearest(name, all.iter().filter_map(short));
    all.into_iter().find(|full| short(full) == best)
}

pub(super) fn tracepoint(system: &str, name: &str, tracefs: &Tracefs) -> Error {
    let (typed, all) = (format!("{system}:{name}"), tracefs.names());
    if all.is_empty() || tracefs.is_forbidden(system, name) {
        return tracefs.forbidden();
    }
    let guess = nearest(&typed, &all)
        .cloned()
        .or_else(|| nearest_tracepoint(name, all));
    with_nearest("tracepoint", &typed, guess)
}

pub(super) fn pmu(name: &str, host: &Host) -> Error {
    if host.lacks_sysfs() {
        let message = format!(
            "cannot look for the PMU {}: /sys is not mounted\nmount it: sudo mount -t sysfs sysfs /sys",
            quoted(name)
        );
        return Error::new(ErrorKind::Unsupported, message);
    }
    let pmus = host.pmus();
    if fold(name).starts_with("cpu") && !pmus.iter().any(|pmu| pmu.is_core) && !name.contains('-') {
        let message = format!(
            "{} needs hardware counters, and this machine has no CPU PMU; use -e cpu-clock",
            quoted(name)
        );
        return Error::new(ErrorKind::Unsupported, message);
    }
    if name.contains('.') {
        return event(name, host);
    }
    let known = pmus.into_iter().map(|pmu| pmu.name).chain(names::all());
    with_nearest("PMU or event", name, nearest(name, known))
}

pub(super) fn term(term: &Term<'_>, pmu: Option<&Pmu>) -> Error {
    let mut known = pmu.map_or(Vec::new(), Pmu::field_names);
    known.extend(names::COMMON_TERMS.map(String::from));
    if let Some(pmu) = pmu.filter(|_| term.value.is_none()) {
        if let Some(alias) = nearest(term.key, pmu.alias_names()) {
            return with_nearest("event", term.key, Some(alias));
        }
        if term.key.contains('.') {
            return vendor_event(term.key, &pmu.name);
        }
    }
    let cure = choices(term.key, known.iter().map(String::as_str));
    Error::usage(format!("unknown term {}; {cure}", quoted(term.key)))
}
