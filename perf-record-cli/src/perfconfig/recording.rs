//! The settings that stand in for the recorder's flags.

use super::{PerfConfig, Setting};
use crate::console::Console;
use crate::flags::{CommandLine, units};
use perf_evsel::CallGraph;

const KEYS: [&str; 8] = [
    "buildid.dir",
    "call-graph.dump-size",
    "call-graph.record-mode",
    "core.proc-map-timeout",
    "record.aio",
    "record.build-id",
    "record.call-graph",
    "record.debuginfod",
];

const A_FLAG_WINS: &str = "a flag wins";

/// Fills in what the command line leaves open. A bad value is an error even if a flag wins.
pub(crate) fn apply(
    config: &mut PerfConfig,
    line: &mut CommandLine,
    console: &Console,
) -> anyhow::Result<()> {
    call_graph(config, line, console)?;
    if let Some(setting) = config.get("record.build-id") {
        build_ids(setting, line, console)?;
    }
    let is_given = |id| line.given.state(id).is_some();
    if let Some(setting) = config.get("record.aio") {
        let writes = setting.parse(units::number(0..=256))?.max(1);
        let is_decided = is_given("aio") || is_given("writer");
        setting.tell(console, is_decided.then_some(A_FLAG_WINS));
        if !is_decided {
            line.flags.output.aio = Some(writes);
        }
    }
    if let Some(setting) = config.get("core.proc-map-timeout") {
        let timeout = setting.parse(units::milliseconds)?;
        let chosen = &mut line.flags.symbols.proc_map_timeout;
        setting.tell(console, chosen.map(|_| A_FLAG_WINS));
        chosen.get_or_insert(timeout);
    }
    let warnings: Vec<_> = config.settings.iter().filter_map(why_ignored).collect();
    config.warnings.extend(warnings);
    Ok(())
}

/// They only choose what `-g` does.
fn call_graph(
    config: &PerfConfig,
    line: &mut CommandLine,
    console: &Console,
) -> anyhow::Result<()> {
    let for_all = config.get("call-graph.record-mode");
    let for_record = config.get("record.call-graph");
    let size = config.get("call-graph.dump-size");
    let modes = for_all.iter().chain(&for_record);
    let modes = modes.map(|mode| mode.parse(str::parse::<CallGraph>));
    let mut method = modes.collect::<Result<Vec<_>, _>>()?.pop();
    let suits_waits = matches!(
        method,
        Some(CallGraph::FramePointer { .. } | CallGraph::Dwarf { .. })
    );
    let rules_it_out = line.flags.events.off_cpu && !suits_waits;
    let samples = &mut line.flags.samples;
    let why_unused = match samples.call_graph.is_some() || samples.unwind || rules_it_out {
        true => Some(A_FLAG_WINS),
        false => (!samples.call_stacks).then_some("it only chooses what -g does"),
    };
    if let Some(mode) = for_all {
        mode.tell(
            console,
            why_unused.or(for_record.map(|_| "record.call-graph wins")),
        );
    }
    if let Some(mode) = for_record {
        mode.tell(console, why_unused);
    }
    if let Some(size) = size {
        let sized = size.parse(|bytes| format!("dwarf,{bytes}").parse::<CallGraph>())?;
        // In perf, each `dwarf` resets the size, and record.call-graph is read last.
        let position = |it| config.settings.element_offset(it);
        let counts = matches!(method, Some(CallGraph::Dwarf { .. }))
            && for_record.is_none()
            && for_all.is_some_and(|mode| position(mode) < position(size));
        let misplaced = "it counts only after call-graph.record-mode = dwarf";
        size.tell(console, why_unused.or((!counts).then_some(misplaced)));
        method = counts.then_some(sized).or(method);
    }
    if why_unused.is_none() {
        samples.call_graph = method;
    }
    Ok(())
}

fn build_ids(setting: &Setting, line: &mut CommandLine, console: &Console) -> anyhow::Result<()> {
    let symbols = &mut line.flags.symbols;
    let mut default = false;
    let (flag, rivals): (_, &[_]) = setting.parse(|value| match &*value.replace('_', "-") {
        "cache" | "no-mmap" => Ok((&mut default, &[][..])),
        "no-cache" => Ok((&mut symbols.no_buildid_cache, &["no_buildid_cache"])),
        "mmap" => Ok((&mut symbols.buildid_mmap, &["buildid_mmap"])),
        "skip" => Ok((
            &mut symbols.no_buildid,
            &["no_buildid", "no_buildid_cache", "buildid_all", "vmlinux"],
        )),
        _ => Err("write cache, no-cache, skip, mmap or no-mmap"),
    })?;
    let is_decided = rivals.iter().any(|id| line.given.state(id).is_some());
    setting.tell(console, is_decided.then_some(A_FLAG_WINS));
    *flag |= !is_decided;
    Ok(())
}

/// Most keys are for perf's other commands, so only those that seem meant for us get a warning.
fn why_ignored(setting: &Setting) -> Option<String> {
    let key = &*setting.entry.key;
    if key == "record.debuginfod" && !setting.entry.value.is_empty() {
        return Some(format!(
            "{setting} is ignored, since recording never uses the network; give --debuginfod to perf-view"
        ));
    }
    let is_near = |known: &&&str| strsim::damerau_levenshtein(key, known) <= 2;
    let may_be_typo = !KEYS.contains(&key) && key.len() < 30;
    let meant = KEYS.iter().filter(|_| may_be_typo).find(is_near)?;
    Some(format!("{setting} is ignored; did you mean {meant}?"))
}
