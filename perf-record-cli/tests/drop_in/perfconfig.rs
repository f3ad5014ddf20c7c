//! perf's configuration files are read as perf reads them, and flags win.

use crate::common::{recorder, succeeded};
use crate::support::{assert_has, assert_refused, perf_in, sampled_events, under};
use std::fs;
use std::process::Command;
use testkit::{Printed, Scratch, output, require};

const DWARF: &str = "[call-graph]\nrecord-mode = dwarf\ndump-size = 4096\n";
const SIZED: &str = "sample_stack_user: 4096";

fn home_with(config: impl AsRef<[u8]>) -> Scratch {
    let dir = Scratch::new();
    fs::write(dir.join(".perfconfig"), config).unwrap();
    dir
}

fn ours(dir: &Scratch, flags: &str) -> Command {
    recorder(dir, &format!("-e task-clock:u {flags} true"))
}

/// The messages, and the event that was recorded.
fn recorded(dir: &Scratch, command: &mut Command) -> (String, String) {
    let messages = succeeded(&output(command));
    (messages, sampled_events(dir).concat())
}

#[test]
fn the_call_graph_is_the_one_that_perf_chooses() {
    require!(Perf, Root);
    for (config, flags) in [
        (DWARF, "-g"),
        (DWARF, ""),
        (DWARF, "-g --call-graph fp"),
        ("[call-graph]\nrecord-mode = fp,9", "-g"),
        ("[call-graph]\ndump-size=4096\nrecord-mode=dwarf", "-g"),
        (
            "[record]\ncall-graph=dwarf\n[call-graph]\ndump-size=64",
            "-g",
        ),
        (
            "[record]\ncall-graph=dwarf,512\n[call-graph]\nrecord-mode=fp",
            "-g",
        ),
        ("[call-graph]\nrecord-mode=dwarf\nrecord-mode=fp", "-g"),
        ("[call-graph]\nrecord-mode=dwarf\noops\ndump-size=64", "-g"),
    ] {
        let dir = home_with(config);
        let (_, event) = recorded(&dir, &mut ours(&dir, flags));
        let mut perf = testkit::perf();
        perf.current_dir(&dir)
            .env("PERF_CONFIG", ".perfconfig")
            .args("record -B --no-bpf-event -o perf.data -e task-clock:u".split(' '))
            .args(flags.split_whitespace());
        assert_eq!(
            event,
            recorded(&dir, perf.arg("true")).1,
            "{config} {flags}"
        );
    }
}

#[test]
fn typed_files_give_the_same_as_a_clean_one() {
    require!(Perf, PerfEvents);
    for config in [
        DWARF,
        "\u{feff}[call-graph]\r\n\trecord-mode = dwarf\r\n\tdump-size = 4096",
        "# ours\n[Call-Graph] ; stacks\nRecord-Mode=\"DWARF\" # no frames\n\nDump_Size = 4K\n[tui]\nreport = off",
    ] {
        let dir = home_with(config);
        let (messages, event) = recorded(&dir, &mut ours(&dir, "-g"));
        assert_has(&event, SIZED);
        assert!(!messages.contains("perfconfig"), "{messages}");
    }
}

#[test]
fn the_environment_chooses_the_files() {
    require!(Perf, Root, Mount);
    let dir = home_with("[call-graph]\ndump-size = 2048");
    fs::write(dir.join("system"), DWARF).unwrap();
    fs::write(dir.join("named"), "[record]\ncall-graph = dwarf,512").unwrap();
    let own_etc = "mount -t tmpfs none /etc && cp system /etc/perfconfig && exec \"$@\"";
    fs::write(dir.join("own-etc"), own_etc).unwrap();
    for (variable, value, size) in [
        ("PERF_CONFIG_NOSYSTEM", "Off", Some("2048")),
        ("PERF_CONFIG_NOGLOBAL", "1", Some("4096")),
        ("PERF_CONFIG_NOSYSTEM", "yes", None),
        ("PERF_CONFIG", "named", Some("512")),
        ("PERF_CONFIG", "missing", None),
    ] {
        let mut command = under("unshare -m sh own-etc", &ours(&dir, "-g"));
        command
            .env_remove("PERF_CONFIG_NOSYSTEM")
            .env(variable, value);
        let (_, event) = recorded(&dir, &mut command);
        let copied = event.split_once("sample_stack_user: ");
        assert_eq!(copied.map(|it| it.1), size, "{variable}={value}");
    }
}

#[test]
fn another_users_file_is_skipped_until_it_is_named() {
    require!(Perf, Root);
    let dir = home_with(DWARF);
    std::os::unix::fs::chown(dir.join(".perfconfig"), Some(65534), None).unwrap();
    let (messages, event) = recorded(&dir, &mut ours(&dir, "-g"));
    assert_has(&messages, "belongs to another user");
    assert!(!event.contains(SIZED));
    let (_, event) = recorded(&dir, ours(&dir, "-g").env("PERF_CONFIG", ".perfconfig"));
    assert_has(&event, SIZED);
}

#[test]
fn build_ids_go_where_the_file_says_unless_a_flag_says_otherwise() {
    require!(Perf, PerfEvents);
    for (config, flags, cache, is_listed) in [
        ("[buildid]\ndir = team", "", Some("team"), true),
        ("[buildid]\ndir = ~/team", "", Some("team"), true),
        ("[buildid]\ndir = team", "-N", None, true),
        ("[buildid]\ndir = /dev/null", "", None, true),
        ("[record]\nbuild-id = no-cache", "", None, true),
        (
            "[record]\nbuild-id = no-cache",
            "--buildid-cache",
            Some(".debug"),
            true,
        ),
        ("[record]\nbuild-id = skip", "", None, false),
        (
            "[record]\nbuild-id = skip",
            "--buildid",
            Some(".debug"),
            true,
        ),
    ] {
        let dir = home_with(config);
        let flags = format!("-e page-faults:u -c1 {flags} true");
        let messages = succeeded(&output(&mut recorder(&dir, &flags)));
        assert_eq!(
            messages.contains("warning"),
            config.contains('~'),
            "{messages}"
        );
        let mut caches = ["team", ".debug", "~"].into_iter();
        assert_eq!(
            caches.find(|it| dir.join(it).exists()),
            cache,
            "{config} {flags}"
        );
        let header = perf_in(&dir, "report --header-only -i perf.data").stdout;
        let missing = header.lines().find(|it| it.contains("missing features"));
        assert_eq!(
            !missing.unwrap().contains(" BUILD_ID"),
            is_listed,
            "{config} {flags}"
        );
    }
}

#[test]
fn perf_view_finds_a_deleted_program_in_the_configured_cache() {
    require!(PerfEvents, Cc);
    let dir = home_with("[buildid]\ndir = team");
    let argv = testkit::workload_argv("split 20");
    let program = dir.install(&argv[0]);
    succeeded(&output(recorder(&dir, "").arg(&program).args(&argv[1..])));
    fs::remove_file(program).unwrap();
    let names_it = |config| {
        let mut view = Command::new(env!("CARGO_BIN_EXE_perf-view"));
        view.current_dir(&dir).env("HOME", dir.path());
        view.env("PERF_CONFIG", config)
            .env_remove("PERF_BUILDID_DIR");
        Printed::from(output(&mut view)).stdout.contains("heavy")
    };
    assert!(names_it(".perfconfig") && !names_it("/dev/null"));
}

#[test]
fn verbose_shows_what_came_from_where() {
    require!(Perf, PerfEvents);
    let dir = home_with(format!(
        "{DWARF}[record]\naio = 2\n[core]\nproc-map-timeout = 900"
    ));
    let (messages, _) = recorded(&dir, &mut ours(&dir, "-v -g"));
    assert_has(
        &messages,
        "/.perfconfig:2: call-graph.record-mode = dwarf\n",
    );
    assert_has(&messages, "/.perfconfig:7: core.proc-map-timeout = 900\n");
    assert!(messages.contains("writer: uring") || messages.contains("writer: threads"));
    let (messages, _) = recorded(&dir, &mut ours(&dir, "-v --writer=write"));
    assert_has(&messages, ":5: record.aio = 2 (unused: a flag wins)");
    assert_has(&messages, "dwarf (unused: it only chooses what -g does)");
    assert_has(&messages, "writer: write");
    let dir = home_with("[record]\ncall-graph = lbr");
    let messages = succeeded(&output(&mut ours(&dir, "-v --dry-run --off-cpu -g")));
    assert_has(&messages, "lbr (unused: a flag wins)");
}

#[test]
fn a_bad_value_names_the_file_and_the_line() {
    for (config, words) in [
        (
            "[record]\n\nbuild-id = maybe",
            ":3: record.build-id = maybe: write cache",
        ),
        (
            "[call-graph]\r\nrecord-mode = dwraf",
            ":2: call-graph.record-mode = dwraf: ",
        ),
        (
            "[call-graph]\ndump-size = 99999",
            ":2: call-graph.dump-size = 99999: ",
        ),
        ("[record]\naio = many", ":2: record.aio = many: "),
    ] {
        let dir = home_with(config);
        assert_refused(&mut ours(&dir, ""), 255, &format!("/.perfconfig{words}"));
        assert!(!dir.join("perf.data").exists());
    }
}

#[test]
fn what_is_ignored_gets_a_warning() {
    let endless = vec![b'#'; 2 << 20];
    for (config, words) in [
        (
            &b"[record]\naio"[..],
            ":2: this is neither [section] nor key = value",
        ),
        (b"[record]\nbuildid = skip", "did you mean record.build-id?"),
        (b"[record]\ndebuginfod = system", "never uses the network"),
        (b"\xff\xfe[\0r\0]\0", ":1: this is neither"),
        (&endless, "larger than 1 MiB"),
    ] {
        let dir = home_with(config);
        assert_has(&succeeded(&output(&mut ours(&dir, "--dry-run"))), words);
    }
}
