//! Each piece of advice, followed, makes its problem go away; and no message acts on the terminal.

use crate::common::{RECORDER, recorder, stderr, succeeded};
use crate::support::{assert_has, gated, script};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use testkit::{Printed, Scratch, as_nobody, as_nobody_with_perfmon, output, require};

/// Runs a line of shell, in which `r` is the recorder and `$A` and `$B` are processes.
fn shell(dir: &Scratch, line: &str, pids: [u32; 2]) -> Printed {
    let mut shell = Command::new("sh");
    let define = r#"r() { "$RECORDER" -B -o perf.data "$@"; }"#;
    shell.arg("-c").arg(format!("{define}; {line}"));
    shell.current_dir(dir).env("RECORDER", RECORDER);
    shell.envs(["A", "B"].into_iter().zip(pids.map(|pid| pid.to_string())));
    output(&mut shell).into()
}

/// A mistake, the advice that it gets, and the line that follows the advice.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str)] = &[
    ("r -p $A $B true", "pids are joined by commas (as pgrep -d, does); write -p $A,$B", "r -p $A,$B true"),
    ("r -t $A $B -- true", "write -t $A,$B", "r -t $A,$B -- true"),
    ("r -C 0 0-0 true", "write -C 0,0-0", "r -C 0,0-0 true"),
    ("r -e cs faults true", "write -e cs,faults", "r -e cs,faults true"),
    ("r --call-graph dwarf 4096 true", "write --call-graph dwarf,4096", "r --call-graph dwarf,4096 true"),
    ("r -g dwarf true", "write --call-graph dwarf", "r --call-graph dwarf true"),
    ("r -g $A", "write -p $A for a process", "r -g -p $A true"),
    ("r -z 3 true", "write --compression-level=3", "r --compression-level=3 true"),
    ("r -zg true", "as in -gz", "r -gz true"),
    ("r -p $A --duration 5", "end with: sleep 5", "r -p $A sleep 0.01"),
    ("r --timeout=5 true", "start it with: timeout 5", "r timeout 5 true"),
    ("r --frequency 99 true", "did you mean --freq?", "r --freq 99 true"),
    ("r report", "run: perf report", "r true && perf report -i perf.data"),
    ("r list", "write --list-events", "r --list-events"),
    ("r check perf.data", "write --check", "r true && r --check perf.data"),
    ("r record true", "'record' is not needed", "r true"),
    ("r stat .", "write -- stat if that is meant", "r -- stat ."),
    ("r 'ls -l'", "run it with sh -c", "r sh -c 'ls -l'"),
    ("r X=1 true", "write env X=1", "r env X=1 true"),
    ("cp /bin/true mine; r mine", "write ./mine", "r ./mine"),
    ("chmod -x mine; r ./mine", "a file that you may execute", "chmod +x mine; r ./mine"),
    ("echo '#!./none' >mine; r ./mine", "install the interpreter", "cp /bin/true none; r ./mine"),
    ("r -p sleep true", "pgrep finds one", "r -p \"$(pgrep -P $PPID | grep -x $A)\" true"),
    ("r -F 99 -c 9 true", "give one of them", "r -F 99 true"),
    ("r -m 0 true", "try 256 or 16M", "r -m 256 true && r -m 16M true"),
    ("r -m 16,16 true", "give one size", "r -m 16 true"),
    ("r --max-size big true", "like 512K, 10M or 1.5G", "r --max-size 1.5G true"),
    ("r --buffer-size 1K true", "at least 256K", "r --buffer-size 256K true"),
    ("r --checkpoint 5 true", "like 500ms", "r --checkpoint 500ms true"),
    ("r --checkpoint 0s true", "'off' does without", "r --checkpoint off true"),
    ("r -D 20-10 true", "must end after it starts", "r -D 10-20 true"),
    ("r --switch-output=10 true", "as in 10M or 10s", "r --switch-output=10M,10s true"),
    ("r --switch-max-files 2 true", "without --switch-output", "r --switch-max-files 2 --switch-output true"),
    ("r -o - --switch-output true", "name a file with -o", "r -o a --switch-output true"),
    ("r -o - --timestamp-filename true", "name a file with -o", "r -o a --timestamp-filename true"),
    ("r --control fifo:f true", "create it with mkfifo", "mkfifo f; r --control fifo:f true"),
    ("r --control fifo:mine true", "under another name", "mkfifo g; r --control fifo:g true"),
    ("r --control fd:9 true", "open it in the calling shell", "r --control fd:9 true 9<>f"),
    ("r -S true", "use --overwrite", "r --overwrite true"),
    ("r --off-cpu --overwrite true", "--switch-output with --switch-max-files", "r --off-cpu --switch-output=1s --switch-max-files 2 true"),
    ("r --off-cpu -k realtime true", "use -k monotonic", "r --off-cpu -k monotonic true"),
    ("r --off-cpu --no-timestamp true", "leave out one", "r --off-cpu true"),
    ("r --off-cpu --call-graph no true", "use -g or --unwind", "r --off-cpu -g true"),
    ("r --off-cpu-thresh 5 true", "without --off-cpu", "r --off-cpu --off-cpu-thresh 5 true"),
    ("r --list-events nothing-like-it", "--list-events alone", "r --list-events"),
    ("r true; r --repair perf.data new", "named with -o", "r --repair perf.data -o new"),
    ("r --replay perf.data -o -", "name it with -o", "r --replay perf.data -o played"),
    ("r --generate tcsh", "is not one of man, bash", "r --generate bash"),
    (
        "ulimit -f 4000; r --call-graph dwarf --no-trim-stacks -F 999 dd if=/dev/zero of=/dev/null bs=1M count=100000",
        "--switch-output=SIZE with half the limit",
        "ulimit -f 4000; r --call-graph dwarf --no-trim-stacks -F 999 --switch-output=1000K \
         sh -c 'ulimit -t 1; (while :; do :; done); true'",
    ),
];

#[test]
fn following_the_advice_works() {
    require!(Perf, Root, Tracefs, Cc);
    let (dir, targets) = (Scratch::new(), [gated(), gated()]);
    let pids = [0, 1].map(|index| targets[index].child.id());
    for (mistake, advice, cure) in CASES {
        let advice = advice
            .replace("$A", &pids[0].to_string())
            .replace("$B", &pids[1].to_string());
        assert_has(&shell(&dir, mistake, pids).stderr, &advice);
        let cured = shell(&dir, cure, pids);
        assert!(
            cured.status.success() && !cured.stderr.contains(&advice),
            "{cure}: {}",
            cured.stderr
        );
    }
}

#[test]
fn a_program_that_is_named_like_a_mistake_still_runs() {
    require!(PerfEvents);
    let line = "for name in report 456 faults; do ln -s /bin/echo $name; done; PATH=$PWD:$PATH; \
                r -q report a && r -qp $$ 456 b && r -qe cs faults c";
    assert_eq!(shell(&Scratch::new(), line, [0, 0]).clean(), "a\nb\nc\n");
}

#[test]
fn help_shows_only_what_is_asked_for() {
    let help = |words: &[&str]| Printed::from(output(Command::new(RECORDER).args(words))).clean();
    let call = help(&["-h", "call"]);
    for flag in ["  -g", "--call-graph", "--user-callchains"] {
        assert_has(&call, flag);
    }
    assert!(
        !call.contains("--freq") && !call.contains("Examples"),
        "{call}"
    );
    let two = help(&["-h", "-F", "--output"]);
    assert!(two.contains("--freq") && two.contains("--output") && !two.contains("--call-graph"));
    assert_has(&help(&["--help", "zzz"]), "No flag is about 'zzz'");
}

#[test]
fn outside_text_is_shown_escaped() {
    require!(PerfEvents);
    let dir = Scratch::new();
    let (text, bytes) = (&b"a\x1b[2J\nb"[..], &b"a\x1b[2J\nb\xff"[..]);
    for (line, word, shown) in [
        ("@", bytes, r"a\x1b[2J\nb\xff"),
        ("-o @ true", bytes, r"a\x1b[2J\nb\xff"),
        (
            "-o @ --switch-output=20ms sleep 0.1",
            bytes,
            r"Dump a\x1b[2J\nb\xff.",
        ),
        ("--control fifo:@x", bytes, r"a\x1b[2J\nb\xffx"),
        ("-e @ true", bytes, r"a\x1b[2J\nb\xff"),
        ("--generate @", text, r"a\x1b[2J\nb"),
        ("--call-graph @", text, r"[2J\nb"),
        ("--@", text, r"a\x1b[2j\nb"),
        ("-Y@", bytes, r"a\x1b[2J\nb\xff"),
    ] {
        let mut command = recorder(&dir, "-B");
        for part in line.split(' ') {
            let pieces: Vec<_> = part.split('@').map(str::as_bytes).collect();
            command.arg(OsStr::from_bytes(&pieces.join(word)));
        }
        let said = String::from_utf8(output(&mut command).stderr).unwrap();
        assert_has(&said.to_lowercase(), &shown.to_lowercase());
        let is_whole = |line: &str| line.starts_with("perf-record: ") || line.starts_with("[ perf");
        assert!(
            said.lines().all(is_whole) && !said.contains('\x1b'),
            "{said:?}"
        );
    }
}

#[test]
fn an_ordinary_user_is_told_of_much_time_in_the_kernel() {
    require!(Perf, Root, Cc);
    if crate::support::sysctl("perf_event_paranoid") != 2 {
        return testkit::skip("kernel.perf_event_paranoid at 2");
    }
    const WARNING: &str = "was spent in the kernel and is not in the profile";
    let dir = Scratch::public();
    let program = dir.install(RECORDER);
    let run = |demote: fn(&mut Command) -> &mut Command, line: &str| {
        let mut shell = Command::new("sh");
        // The limit makes each busy program take one second of CPU time, on any machine.
        let busy =
            r#"busy() { ulimit -t 1; exec "$@"; }; r() { "$0" -B -F 99 -o perf.data "$@"; }"#;
        shell
            .arg("-c")
            .arg(format!("{busy}; {line}; true"))
            .arg(&program);
        let printed = output(demote(shell.current_dir(&dir)));
        assert_has(&succeeded(&printed), "Captured and wrote");
        stderr(&printed)
    };
    let dd = "dd if=/dev/urandom of=/dev/null bs=1M";
    let launched = format!("prlimit --cpu=1 {dd}");
    assert_has(&run(as_nobody, &format!("r {launched}")), WARNING);
    assert_has(&run(as_nobody, &format!("busy {dd} & r -p $!")), WARNING);
    for quiet in [
        format!("r --all-user {launched}"),
        "r prlimit --cpu=1 sh -c 'while :; do :; done'".into(),
    ] {
        assert!(!run(as_nobody, &quiet).contains(WARNING), "{quiet}");
    }
    assert!(!run(as_nobody_with_perfmon, &format!("r {launched}")).contains(WARNING));
    let addresses = script(&dir, "-f -F ip");
    assert!(addresses.lines().filter(|ip| ip.trim().len() == 16).count() > 50);
}
