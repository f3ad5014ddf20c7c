//! The rows of the benchmark, and choosing them by name.

mod latency;
mod sampling;
mod tracing;
mod unwinding;
mod viewing;
mod waiting;

use anyhow::{Context, Result, ensure};

use crate::lab::Lab;
use crate::report::Report;

/// One row.
pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) run: fn(&Lab) -> Result<Report>,
    /// How `nobody` runs it, or `None` if the row is not repeated for that user.
    pub(crate) for_nobody: Option<&'static str>,
}

const PLAIN: Option<&str> = Some("no capabilities");
const STACKS: Option<&str> = Some(
    "no capabilities; perf also gets `--user-callchains`, without which recent kernels refuse it",
);
const CAPABLE: Option<&str> =
    Some("`CAP_PERFMON` and `CAP_DAC_READ_SEARCH`, without which neither recorder may do this");

const fn case(
    name: &'static str,
    run: fn(&Lab) -> Result<Report>,
    for_nobody: Option<&'static str>,
    about: &'static str,
) -> Case {
    Case {
        name,
        about,
        run,
        for_nobody,
    }
}

static CASES: [Case; 20] = [
    case(
        "tracepoint",
        sampling::tracepoint,
        CAPABLE,
        "Two threads call `getppid` 1.5 M times each, recorded as a tracepoint.",
    ),
    case(
        "dwarf",
        sampling::dwarf,
        STACKS,
        "Two busy threads 40 frames deep, `-F 20000 --call-graph dwarf`.",
    ),
    case(
        "overload",
        sampling::overload,
        STACKS,
        "Eight busy threads 40 frames deep, `-F 10000 --call-graph dwarf,64000`.",
    ),
    case(
        "pipe",
        sampling::pipe,
        STACKS,
        "Two deep threads, `-F 997 --call-graph dwarf,64000 -o -`, into a reader that sleeps half of each second.",
    ),
    case(
        "size",
        sampling::size,
        STACKS,
        "Two deep threads, `-F 997 --call-graph dwarf,64000`.",
    ),
    case(
        "startup",
        latency::startup,
        PLAIN,
        "Recording `true`, with a warm build-id cache.",
    ),
    case(
        "exit",
        latency::exit,
        STACKS,
        "From the workload's exit to the recorder's: two deep threads, `-F 20000 --call-graph dwarf,16384`.",
    ),
    case(
        "memory",
        sampling::memory,
        STACKS,
        "Two deep threads, `--call-graph dwarf`, for 0.5 s and for 5 s.",
    ),
    case(
        "attach",
        latency::attach,
        PLAIN,
        "`-p` on a process with 2,000 idle threads.",
    ),
    case(
        "system",
        latency::system,
        CAPABLE,
        "`-a` with 2,000 idle processes.",
    ),
    case(
        "unwind",
        unwinding::cost,
        STACKS,
        "`--unwind` on the workloads of the `dwarf`, `overload`, `pipe` and `startup` rows.",
    ),
    case(
        "stacks",
        unwinding::stacks,
        None,
        "`--unwind` on real programs: the share of whole stacks, and then the file's size and the CPU.",
    ),
    case(
        "build",
        unwinding::memory,
        None,
        "`-a --unwind` over two C++ compilers at once, for one round and for ten.",
    ),
    case(
        "off-cpu",
        waiting::ping_pong,
        None,
        "`--off-cpu` on two threads that switch as fast as they can, against perf's `-e sched:sched_switch --switch-events`.",
    ),
    case(
        "view",
        viewing::speed,
        None,
        "`perf-view` on recordings of g++, against `perf script` and `perf report`; and its memory on two deep threads.",
    ),
    case(
        "flame",
        viewing::flame_graph,
        None,
        "From the command to a flame graph, for a build of ten seconds with g++.",
    ),
    case(
        "always-on",
        unwinding::always_on,
        None,
        "`-a -F 99 -z --switch-output=60s` with whole stacks, for a minute in which half the CPUs are busy.",
    ),
    case(
        "presets",
        tracing::presets,
        None,
        "`sched record` while 100 pairs of threads pass a byte back and forth, and `kmem record` while 400 processes pass messages.",
    ),
    case(
        "writers",
        sampling::writers,
        None,
        "Our four writers, on the workloads of the `tracepoint` and `dwarf` rows.",
    ),
    case(
        "rings",
        rings,
        None,
        "256 simulated rings through the real session.",
    ),
];

/// A row, and who runs it.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) case: &'static Case,
    pub(crate) as_nobody: bool,
}

impl Row {
    pub(crate) fn name(self) -> String {
        format!(
            "{}{}",
            if self.as_nobody { "user-" } else { "" },
            self.case.name
        )
    }

    fn answers_to(self, name: &str) -> bool {
        let group = if self.as_nobody { "user" } else { "own" };
        name.eq_ignore_ascii_case(&self.name()) || name.eq_ignore_ascii_case(group)
    }
}

/// The rows with these names, or all of them for no names.
pub(crate) fn select(names: &[String]) -> Result<Vec<Row>> {
    let own = CASES.iter().map(|case| Row {
        case,
        as_nobody: false,
    });
    let repeated = own.clone().filter(|row| row.case.for_nobody.is_some());
    let mut rows: Vec<_> = own
        .chain(repeated.map(|row| Row {
            as_nobody: true,
            ..row
        }))
        .collect();
    for name in names {
        ensure!(
            rows.iter().any(|row| row.answers_to(name)),
            "no row is called `{name}`; choose from own, user, {}",
            rows.iter()
                .map(|row| row.name())
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
    rows.retain(|row| names.is_empty() || names.iter().any(|name| row.answers_to(name)));
    Ok(rows)
}

fn rings(_: &Lab) -> Result<Report> {
    let table =
        crate::cargo("run --release -p perf-session --features replay --example many_rings");
    Ok(Report {
        details: vec![table.context("the many_rings example")?],
        ..Report::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(asked: &[&str]) -> Result<Vec<String>> {
        let asked: Vec<_> = asked.iter().map(ToString::to_string).collect();
        Ok(select(&asked)?.into_iter().map(Row::name).collect())
    }

    #[test]
    fn rows_are_chosen_by_name_or_group() {
        assert_eq!(
            names(&["user-pipe", "DWARF"]).unwrap(),
            ["dwarf", "user-pipe"]
        );
        assert_eq!(names(&["own", "user"]).unwrap(), names(&[]).unwrap());
        assert!(
            names(&["user"])
                .unwrap()
                .iter()
                .all(|name| name.starts_with("user-"))
        );
        assert!(names(&["dwraf"]).unwrap_err().to_string().contains("dwarf"));
    }
}
