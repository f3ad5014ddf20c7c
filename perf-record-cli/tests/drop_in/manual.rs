//! The table of flags is complete and true, and the help, man page and completions agree with it.

use crate::common::{RECORDER, recorder, succeeded};
use crate::support::{assert_has, assert_refused};
use std::collections::BTreeSet;
use std::process::Command;
use testkit::{Printed, Scratch, output, require};

struct Row {
    names: Vec<String>,
    /// What stands for its value, unless that may be left out.
    value: Option<String>,
    status: String,
    meaning: String,
}

fn printed_by(flag: &str) -> String {
    Printed::from(output(Command::new(RECORDER).arg(flag))).clean()
}

fn table() -> Vec<Row> {
    let row = |line: &str| {
        let [_, _, flag, status, meaning, _] =
            line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let forms = flag.strip_prefix('`')?.strip_suffix('`')?;
        Some(Row {
            names: forms
                .split("`, `")
                .filter_map(|form| form.split([' ', '[']).next())
                .map(String::from)
                .collect(),
            value: forms
                .rsplit('`')
                .next()?
                .split_once(' ')
                .map(|(_, value)| value.into()),
            status: status.into(),
            meaning: meaning.into(),
        })
    };
    let rows: Vec<_> = printed_by("--generate=markdown")
        .lines()
        .filter_map(row)
        .collect();
    assert!(rows.len() > 90);
    rows
}

/// The flags at the start of a line such as `-G name,..., --cgroup name,...`.
fn flags_in(line: &str) -> impl Iterator<Item = &str> {
    let forms = line
        .trim()
        .split(", ")
        .take_while(|form| form.starts_with('-'));
    forms.filter_map(|form| form.split([' ', '[', '=']).next())
}

#[track_caller]
fn assert_all_listed<'a>(flags: impl Iterator<Item = &'a str>) {
    let rows = table().into_iter().filter(|row| row.status != "ours");
    let listed: BTreeSet<_> = rows.flat_map(|row| row.names).collect();
    let flags: Vec<_> = flags.collect();
    assert!(flags.len() > 90, "{flags:?}");
    let missing: Vec<_> = flags
        .into_iter()
        .filter(|flag| !listed.contains(*flag))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_page_is_what_the_program_generates() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/flags.md")).unwrap();
    assert!(
        page == printed_by("--generate=markdown"),
        "run: cargo run -- --generate=markdown > docs/flags.md"
    );
}

#[test]
fn the_table_has_every_flag_in_perfs_help() {
    require!(Perf);
    let Printed { stdout, stderr, .. } = output(testkit::perf().args(["record", "-h"])).into();
    assert_all_listed((stdout + &stderr).lines().flat_map(flags_in));
}

#[test]
fn the_table_has_every_flag_in_perfs_man_page() {
    let mut man = Command::new("man");
    let page = match man
        .arg("perf-record")
        .envs([("LC_ALL", "C"), ("MANWIDTH", "1000")])
        .output()
    {
        Ok(page) if page.stdout.starts_with(b"PERF-RECORD") => Printed::from(page).stdout,
        _ => return testkit::skip("perf's man page"),
    };
    assert_all_listed(
        page.lines()
            .filter(|line| line.starts_with("       -"))
            .flat_map(flags_in),
    );
}

fn example_of(value: &str) -> &'static str {
    match value {
        "CPUS" => "0",
        "PIDS" | "TIDS" => "PID",
        "USER" => "USER",
        "NAMES" => "/",
        "EVENTS" => "syscalls:sys_enter_getppid",
        "LIST" => "task-clock",
        "FILTER" => "common_pid>0",
        "METHOD" => "fp",
        "CLOCK" => "monotonic",
        "KINDS" => "any",
        "SIZE" => "4M",
        "TIME" => "100ms",
        "NAME" => "write",
        "PLACE" => "cpu",
        "CHANNEL" => "fd:0",
        _ => "1",
    }
}

#[test]
fn each_flag_of_perf_records_or_is_refused_as_the_table_says() {
    require!(Root, Tracefs, Cc);
    let id = (1_200_000_000 + std::process::id()).to_string();
    let idle = crate::support::under(
        &format!("setpriv --reuid={id}"),
        &testkit::workload("gated"),
    );
    let idle = testkit::Gated::spawn(&mut { idle });
    for row in table().iter().filter(|row| row.status != "ours") {
        for name in &row.names {
            let dir = Scratch::new();
            let value = match (&**name, row.value.as_deref().map_or("", example_of)) {
                ("--synth", _) => "all".into(),
                (_, "PID") => idle.child.id().to_string(),
                (_, "USER") => id.clone(),
                (_, value) => value.into(),
            };
            // Some flags need a tracepoint before them, and some cannot be opened without hardware.
            let before = match &**row.names.last().unwrap() {
                "--filter" | "--exclude-perf" => "-e syscalls:sys_enter_getppid",
                "--branch-any" | "--branch-filter" => "--dry-run",
                "--cgroup" => "-a -e cpu-clock",
                _ => "",
            };
            let mut command = recorder(&dir, &format!("-N {before} {name} {value} true"));
            if row.status == "refused" {
                let reason = format!(
                    "{} is not supported. {}",
                    row.names.last().unwrap(),
                    row.meaning
                );
                assert_refused(&mut command, 129, &reason);
            } else {
                println!("{name} {value}");
                succeeded(&output(&mut command));
            }
        }
    }
}

#[test]
fn help_begins_with_examples_that_work() {
    require!(Root, Tracefs);
    let help = printed_by("--help");
    let (before_flags, _) = help.split_once("--help").unwrap();
    let examples: Vec<_> = before_flags
        .lines()
        .filter_map(|line| line.strip_prefix("  perf-record "))
        .collect();
    assert!(examples.len() > 3, "{help}");
    let dir = Scratch::new();
    succeeded(&output(&mut recorder(&dir, "true")));
    for example in examples {
        let flags = example
            .split("  ")
            .next()
            .unwrap()
            .replace('\'', "")
            .replace("1234", &std::process::id().to_string());
        succeeded(&output(&mut recorder(&dir, &format!("--dry-run {flags}"))));
    }
}

#[test]
fn help_man_page_and_completions_know_every_flag() {
    let rows = table();
    for flag in [
        "--help",
        "--generate=man",
        "--generate=bash",
        "--generate=zsh",
        "--generate=fish",
    ] {
        let text = printed_by(flag).replace("\\-", "-").replace("-l ", "--");
        for name in rows
            .iter()
            .flat_map(|row| &row.names)
            .filter(|name| name.len() > 2)
        {
            assert_has(&text, name);
        }
    }
}

#[test]
fn bash_completes_a_flag() {
    let complete = r#"source <("$0" --generate=bash); function=$(complete -p perf-record | grep -o '_perf[^ ]*')
        COMP_WORDS=(perf-record -g --call) COMP_CWORD=2; $function perf-record --call -g; echo "${COMPREPLY[@]}""#;
    let completed = Printed::from(output(
        Command::new("bash").args(["-c", complete, RECORDER]),
    ));
    assert_eq!(completed.clean(), "--call-graph\n");
}

#[test]
fn our_man_page_and_perfs_can_both_be_read() {
    let dir = Scratch::new();
    std::fs::create_dir(dir.join("man1")).unwrap();
    std::fs::write(
        dir.join("man1/perf-record.1rs"),
        printed_by("--generate=man"),
    )
    .unwrap();
    let title = |words: &[&str]| {
        let mut man = Command::new("man");
        // Ours comes first, as ~/.local/share/man does.
        man.env("MANPATH", format!("{}:", dir.path().display()))
            .args(words);
        let page = Printed::from(man.output().ok()?).stdout;
        page.split_whitespace().next().map(String::from)
    };
    if title(&["perf-report"]).as_deref() != Some("PERF-REPORT(1)") {
        return testkit::skip("perf's man pages");
    }
    assert_eq!(title(&["perf-record"]).unwrap(), "PERF-RECORD(1)");
    assert_eq!(title(&["1rs", "perf-record"]).unwrap(), "perf-record(1rs)");
}
