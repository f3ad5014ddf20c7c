//! What to say about a name that means nothing here.

use super::names;
use super::syntax::Term;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Host, Pmu, Tracefs};
use crate::text::{choices, fold, nearest, quoted};
use crate::vendor::{Authority, Vendor, pfm};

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

/// Whether a name that sysfs lacks is worth looking up. Nearly all of the vendors' have a dot or an
/// underscore, so one without that is close to a known name is a mistake.
pub(super) fn could_be_vendors(name: &str, host: &Host) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    name.chars().all(is_word)
        && !TOOL_EVENTS.contains(&&*fold(name))
        && (name.contains(['.', '_']) || nearest(name, known_names(host)).is_none())
        && host.pmus().iter().any(|pmu| pmu.is_core)
}

fn known_names(host: &Host) -> Vec<String> {
    let mut known = names::all();
    known.extend(host.pmus().iter().flat_map(Pmu::alias_names));
    known
}

/// For a name that looks like a vendor's, and like no other.
fn vendor_event(name: &str, core: Option<&Pmu>, asked: Option<&Authority>) -> Error {
    let name = quoted(name);
    let (Some(core), Some(source)) = (core, asked) else {
        let lack = match core {
            Some(_) => "",
            None => "vendor events need hardware counters, and there is no CPU PMU\n",
        };
        return Error::usage(format!("unknown event {name}; {lack}{SEE_LIST}"));
    };
    let by_code = format!(
        "give its codes: -e {}/event=0xa8,umask=0x1/ or -e r1a8",
        core.name
    );
    match source {
        Authority::Perf(_) => Error::usage(format!(
            "unknown event {name}; neither sysfs nor 'perf list' has it for this CPU\n\
             set REAL_PERF to a newer perf, try --pfm-events, or {by_code}"
        )),
        Authority::Pfm(_) => Error::usage(format!(
            "unknown event {name}; neither sysfs nor libpfm4 has it for this CPU\n\
             install perf, which knows more names, or {by_code}"
        )),
        Authority::Nobody => {
            let or_library = if pfm::CAN_LOAD { " or libpfm4" } else { "" };
            refused(format!(
                "{name} is not in sysfs, and vendor event names need a working perf{or_library}\n\
                 install it (on Debian, linux-perf{or_library}), or {by_code}"
            ))
        }
    }
}

fn with_nearest(what: &str, typed: &str, nearest: Option<String>) -> Error {
    let cure = nearest.map_or(SEE_LIST.into(), |name| format!("did you mean '{name}'?"));
    Error::usage(format!("unknown {what} {}; {cure}", quoted(typed)))
}

pub(super) fn event(name: &str, host: &Host, vendor: &Vendor<'_>) -> Error {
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
    let mut known = known_names(host);
    if let Some(Authority::Perf(entries)) = vendor.asked()
        && could_be_vendors(name, host)
    {
        if let Some(entry) = entries.iter().find(|it| fold(&it.name) == fold(name)) {
            let cure = match pmus.iter().any(|pmu| entry.is_of(pmu)) {
                true => "write the name alone",
                false => "the kernel has none of that name, so it cannot be sampled",
            };
            let (name, pmu) = (quoted(name), quoted(&entry.pmu));
            return Error::usage(format!("{name} is an event of the PMU {pmu}; {cure}"));
        }
        known.extend(entries.iter().map(|entry| entry.name.clone()));
    }
    let tracepoints = || Tracefs::find(host).map_or(Vec::new(), |tracefs| tracefs.names());
    let guess = nearest(name, known).or_else(|| nearest_tracepoint(name, tracepoints()));
    if guess.is_none() && name.contains(['.', '_']) {
        let core = pmus.iter().find(|pmu| pmu.is_core);
        return vendor_event(name, core, vendor.asked());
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

pub(super) fn pmu(name: &str, host: &Host, vendor: &Vendor<'_>) -> Error {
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
    let known = pmus.into_iter().map(|pmu| pmu.name).chain(names::all());
    match nearest(name, known) {
        None if name.contains('.') || name.contains('_') && vendor.asked().is_some() => {
            event(name, host, vendor)
        }
        guess => with_nearest("PMU or event", name, guess),
    }
}

pub(super) fn term(term: &Term<'_>, pmu: Option<&Pmu>) -> Error {
    let mut known = pmu.map_or(Vec::new(), Pmu::field_names);
    known.extend(names::COMMON_TERMS.map(String::from));
    if let Some(pmu) = pmu.filter(|_| term.value.is_none())
        && let Some(alias) = nearest(term.key, pmu.alias_names())
    {
        return with_nearest("event", term.key, Some(alias));
    }
    let cure = choices(term.key, known.iter().map(String::as_str));
    Error::usage(format!("unknown term {}; {cure}", quoted(term.key)))
}
