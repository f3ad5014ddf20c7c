//! What each format holds, also of names that are meant to break it.

use crate::common::{recorder, succeeded};
use crate::support::*;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use testkit::Scratch;

/// As the outputs show them.
pub(crate) const EVIL_THREAD: &str = r"<a>&;\n\x1b[2J\xff 7";
pub(crate) const EVIL_FUNCTION: &str =
    r#"]]></title><script>x="&amp;"</script>\x1b[31m\xfe\u{ffff} 12"#;

/// Records a thread and a function with such names.
pub(crate) fn record_evil_names(dir: &Scratch) {
    let function = [
        &br#"]]></title><script>x="&amp;"</script>"#[..],
        b"\x1b[31m\xfe\xef\xbf\xbf 12",
    ]
    .concat();
    // The assembler would take no such name, so it goes into the built file.
    let long = "x".repeat(function.len());
    compile(dir, &SHOP.replace("compress_logs", &long), "-o evil");
    let mut program = std::fs::read(dir.join("evil")).unwrap();
    while let Some(at) = program
        .windows(long.len())
        .position(|part| part == long.as_bytes())
    {
        program[at..at + long.len()].copy_from_slice(&function);
    }
    std::fs::write(dir.join("patched"), program).unwrap();
    run(dir, "install patched evil");
    succeeded(&testkit::output(
        recorder(dir, "-g ./evil thread").arg(OsStr::from_bytes(b"<a>&;\n\x1b[2J\xff 7")),
    ));
}

#[test]
fn the_table_has_each_functions_own_and_total_share() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    record(&dir, "--unwind ./shop 10");
    let (stacks, table) = (folded(&dir, ""), view(&dir, "-n 0").stdout);
    let share = |weight: u64| {
        format!(
            "{:.1}%",
            100.0 * weight as f64 / weight_of(&stacks, "") as f64
        )
    };
    for name in ["render_template", "checksum", "serve_request"] {
        let own = stacks
            .iter()
            .filter(|(stack, _)| stack.ends_with(&format!(";{name}")))
            .map(|(_, weight)| weight)
            .sum();
        let row = table
            .lines()
            .find(|line| line.ends_with(&format!(" {name}")))
            .unwrap();
        assert_eq!(
            row.split_whitespace().collect::<Vec<_>>(),
            [
                &share(own),
                &share(weight_of(&stacks, &format!(";{name};"))),
                "shop",
                name
            ]
        );
    }
    for (flags, column) in [("-n 5", 0), ("-n 5 --sort TOTAL", 1)] {
        let table = view(&dir, flags).stdout;
        let shares: Vec<f64> = table
            .lines()
            .skip(4)
            .filter_map(|row| {
                row.split_whitespace()
                    .nth(column)?
                    .strip_suffix('%')?
                    .parse()
                    .ok()
            })
            .collect();
        assert!(
            shares.len() == 5
                && shares.is_sorted_by(|a, b| a >= b)
                && table.ends_with(" more functions\n"),
            "{table}"
        );
    }
}

#[test]
fn pprof_opens_the_file_and_finds_weights_lines_mappings_and_threads() {
    testkit::require!(PerfEvents, Cc);
    if !has("go") {
        return;
    }
    let dir = built();
    record(
        &dir,
        "--unwind -e cpu-clock,page-faults/period=1/ ./shop 10",
    );
    view(&dir, "-o profile.PB.GZ");
    let (stacks, pprof) = (folded(&dir, ""), |flags: &str| {
        run(&dir, &format!("go tool pprof {flags} profile.PB.GZ"))
    });
    let top = pprof("-top -unit=ns -nodefraction=0");
    assert!(top.starts_with("File: shop\nBuild ID: "), "{top}");
    for name in ["checksum (inline)", "serve_request", "compress_logs"] {
        let row = top.lines().find(|line| line.ends_with(name)).unwrap();
        let total = weight_of(
            &stacks,
            &format!(";{};", name.trim_end_matches(" (inline)")),
        );
        assert_eq!(
            row.split_whitespace().nth(3),
            Some(&*format!("{total}ns")),
            "{top}"
        );
    }
    let (raw, notes) = (pprof("-raw"), run(&dir, "readelf -n shop"));
    let id = notes
        .split_once("Build ID: ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    let line = SHOP
        .lines()
        .position(|line| line.contains("void checksum"))
        .unwrap()
        + 1;
    for part in [
        format!("/shop {id} [FN][FL][LN][IN]"),
        format!("checksum {}:{line}", dir.join("shop.c").display()),
        "thread:[logger]".into(),
        " tid:[".into(),
        "page-faults/period=1//count".into(),
    ] {
        assert!(raw.contains(&part), "{part} in {raw}");
    }

    record_evil_names(&dir);
    view(&dir, "-o profile.PB.GZ");
    assert!(pprof("-raw").contains(EVIL_FUNCTION) && pprof("-raw").contains(EVIL_THREAD));
}

#[test]
fn evil_names_stay_text_in_the_table_and_in_folded_stacks() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    record_evil_names(&dir);
    let (table, lines) = (view(&dir, "").stdout, view(&dir, "--format folded").stdout);
    assert!(table.contains(&format!("  {EVIL_FUNCTION}\n")), "{table}");
    let [thread, function] =
        [EVIL_THREAD, EVIL_FUNCTION].map(|name| name.replace(';', ":").replace(' ', "_"));
    assert!(
        parse_folded(&lines)
            .keys()
            .any(|stack| stack.starts_with(&format!("{thread};"))
                && stack.ends_with(&format!(";{function}"))),
        "{lines}"
    );
    let message = refusal(&dir, "--comm other", 255);
    assert!(message.contains(EVIL_THREAD));
    assert!(
        ![table, lines, message]
            .concat()
            .contains(|c: char| c.is_control() && c != '\n')
    );
}

#[test]
fn kernel_generated_inlined_and_waiting_frames_have_colours_of_their_own() {
    testkit::require!(Root, Cc);
    let dir = built();
    std::fs::write(dir.join("both"), "./shop 10; ./jit dump").unwrap();
    record(&dir, "--off-cpu -k 1 sh both");
    // On a busy machine, any function may be mostly waiting for a CPU.
    let svg = view(&dir, "--format svg --running")
        .stdout
        .replace("wait_for_database", "")
        + &view(&dir, "--format svg").stdout;
    let hue = |name: &str| {
        let fill = svg
            .split_once(&format!("<title>{name}\n"))
            .unwrap()
            .1
            .split_once("fill=\"#")
            .unwrap()
            .1;
        let [red, green, blue] =
            [0, 2, 4].map(|at| f64::from(u8::from_str_radix(&fill[at..at + 2], 16).unwrap()));
        (3_f64.sqrt() * (green - blue))
            .atan2(2.0 * red - green - blue)
            .to_degrees()
            .round() as i32
            / 12
    };
    let hues = [
        "render_template",
        "checksum",
        "read_zero",
        "second",
        "wait_for_database",
    ]
    .map(hue);
    assert_eq!(BTreeSet::from(hues).len(), 5, "{hues:?}");
}
