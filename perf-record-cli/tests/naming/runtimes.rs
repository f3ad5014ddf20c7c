//! `--jit`, with real runtimes.

use crate::common::{Folded, at_home, prepared, recorder, succeeded};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use testkit::{Scratch, program, require};

// Each prints its pid once it is warm, and runs on for so many milliseconds of which `grind` takes most.
const NODE: &str = "function grind(n) { let t = 0; for (let i = 0; i < n; i++) t = (t + i * i) % 1000003; return t }
    function serve(end) { while (Date.now() < end) [300000].forEach(grind.bind(null)) }
    console.log(process.pid); serve(Date.now() + Number(process.argv[2]))";
const PYTHON: &str = "import os, sys, time\ndef grind(n):\n t = 0\n for i in range(n): t += i * i\n\
    def serve(end):\n while time.time() < end: grind(99999)\nprint(os.getpid(), flush=True)\nserve(time.time() + int(sys.argv[1]) / 1e3)";
const JAVA: &str = r#"public class P {
    static long sink;
    static void grind(int n) { for (int i = 0; i < n; i++) sink += i ^ sink; }
    static void serve(int n) { grind(n); sink++; }
    public static void main(String[] words) {
        for (int i = 0; i < 99999; i++) serve(9);
        System.out.println(ProcessHandle.current().pid());
        for (long end = System.currentTimeMillis() + Long.parseLong(words[0]); System.currentTimeMillis() < end;) serve(99999);
    } }"#;
const JAVA_COMMAND: &str =
    "java -Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,P::* P";
const CSHARP: &str = "using System; using System.Runtime.CompilerServices; static class P {
    static long sink;
    [MethodImpl(MethodImplOptions.NoInlining)] static void grind(int n) { for (int i = 0; i < n; i++) sink += i ^ sink; }
    [MethodImpl(MethodImplOptions.NoInlining)] static void serve(long end) { while (Environment.TickCount64 < end) grind(99999); }
    static void Main(string[] words) { Console.WriteLine(Environment.ProcessId); serve(Environment.TickCount64 + long.Parse(words[0])); } }";

fn files_of(pid: &str) -> Vec<String> {
    let files = [
        format!("/tmp/perf-{pid}.map"),
        format!("/tmp/jit-{pid}.dump"),
    ];
    files
        .into_iter()
        .filter(|it| Path::new(it).exists())
        .collect()
}

/// `grind` is in the table's first three rows and under `serve`, and nothing is left behind. Without the flag, one line names it.
#[track_caller]
fn assert_named(dir: &Scratch, command: &str, runtime: &str) {
    let before = dir.path().read_dir().unwrap().count();
    let mut recording = recorder(
        dir,
        &format!("-v --unwind --jit -e task-clock --view -- {command} 1500"),
    );
    let output = testkit::output(recording.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"));
    assert!(succeeded(&output).contains(&format!("for {runtime}: ")));
    let table = String::from_utf8(output.stdout).unwrap();
    let mut rows = table
        .lines()
        .skip_while(|line| !line.contains("Function"))
        .skip(1)
        .take(3);
    assert!(rows.any(|row| row.contains("grind")), "{table}");
    Folded::view(dir, "").assert_share(95, "serve*grind", "grind");
    assert_eq!(files_of(table.lines().next().unwrap()), [""; 0]);
    let has_only_ours =
        dir.path().read_dir().unwrap().count() == before + ["perf.data", ".debug"].len();
    assert!(has_only_ours);

    let mut recording = recorder(dir, &format!("--unwind -e task-clock {command} 700"));
    succeeded(&testkit::output(
        recording.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
    ));
    let warnings = Folded::view(dir, "").viewer;
    assert!(
        warnings.contains(&format!("that {runtime} has not named; record with --jit"))
            && !warnings.contains("[jit]"),
        "{warnings}"
    );
}

struct Running(Child, String);

impl Running {
    fn start(dir: &Scratch, command: &str) -> Self {
        let mut shell = Command::new("sh");
        let mut child = at_home(&mut shell, dir)
            .args(["-c", &format!("exec {command} 99999")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut pid = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut pid)
            .unwrap();
        Self(child, pid.trim().into())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn node_names_its_code_and_keeps_the_users_options_and_files() {
    require!(PerfEvents);
    let Some(_) = program("node") else { return };
    let dir = prepared(&[("p.js", NODE)], "true");
    assert_named(&dir, "node p.js", "node");
    let mut own = recorder(&dir, "--jit node -p process.title+process.pid");
    let output = testkit::output(own.env(
        "NODE_OPTIONS",
        "--title=mine --perf-basic-prof-only-functions",
    ));
    let left = files_of(
        str::from_utf8(&output.stdout)
            .unwrap()
            .trim()
            .strip_prefix("mine")
            .unwrap(),
    );
    std::fs::remove_file(&left[0]).unwrap();
    for (in_script, is_left) in [
        ("--perf-basic-prof", true),
        ("$NODE_OPTIONS --perf-basic-prof", true),
        ("$NODE_OPTIONS --title=mine", false),
    ] {
        let script = format!("NODE_OPTIONS=\"{in_script}\" node p.js 500");
        let output = testkit::output(recorder(&dir, "--jit sh -c").arg(script));
        let left = files_of(str::from_utf8(&output.stdout).unwrap().trim());
        left.iter().for_each(|it| std::fs::remove_file(it).unwrap());
        assert_eq!(!left.is_empty(), is_left, "{in_script}");
    }

    let running = Running::start(&dir, "node p.js");
    let advice = Folded::of(&dir, &format!("--jit -p {} sleep 0.1", running.1)).recorder;
    let (_, setting) = advice
        .lines()
        .find_map(|line| line.split_once("restart it with "))
        .expect(&advice);
    let restarted = Running::start(&dir, &format!("env {setting} node p.js"));
    let stacks = Folded::of(&dir, &format!("--jit -p {} sleep 0.5", restarted.1));
    std::fs::remove_file(&files_of(&restarted.1)[0]).unwrap();
    assert!(
        stacks.weight("serve") > 0 && !stacks.recorder.contains("restart"),
        "{}",
        stacks.recorder
    );
}

#[test]
fn python_names_its_code_and_its_interpreter_is_folded_away() {
    require!(PerfEvents);
    let Some(python) = program("python3.13") else {
        return;
    };
    let dir = prepared(&[("p.py", PYTHON)], "true");
    assert_named(&dir, &format!("{} p.py", python.display()), "Python");
    let stacks = Folded::of(&dir, &format!("--jit {} p.py 300", python.display()));
    assert_eq!(stacks.weight("py::serve*_PyEval"), 0);
    Folded::view(&dir, "--interpreter").assert_share(
        95,
        "py::serve*_PyEval*py::grind",
        "py::grind",
    );
}

#[test]
fn a_jvm_names_its_code_and_a_running_one_is_asked_unless_that_could_kill_it() {
    require!(PerfEvents);
    let Some(_) = program("javac") else { return };
    let dir = prepared(&[("P.java", JAVA)], "javac P.java");
    assert_named(&dir, JAVA_COMMAND, "Java");
    for (flag, has_stale_request, can_be_asked) in [
        ("-Xint -Xmixed", false, true),
        ("-Xint -Xmixed", true, true),
        ("-Xrs -XX:+DisableAttachMechanism", false, false),
    ] {
        let mut running =
            Running::start(&dir, &JAVA_COMMAND.replace("java", &format!("java {flag}")));
        let request = format!("/tmp/.attach_pid{}", running.1);
        if has_stale_request {
            std::fs::write(&request, "").unwrap();
        }
        let stacks = Folded::of(&dir, &format!("--jit -p {} sleep 0.3", running.1));
        assert_eq!(std::fs::remove_file(request).is_ok(), has_stale_request);
        let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", running.1));
        assert_eq!(
            (
                stacks.weight("P.grind") > 0,
                stacks.recorder.contains("cannot be asked")
            ),
            (can_be_asked, !can_be_asked),
            "{}",
            stacks.recorder
        );
        assert!(running.0.try_wait().unwrap().is_none() && files_of(&running.1).is_empty());
    }
}

#[test]
fn dotnet_names_its_code_and_what_was_compiled_ahead_of_time() {
    require!(PerfEvents);
    let Some(dotnet) = program("dotnet") else {
        return;
    };
    // The compiler alone needs no package.
    let script = format!(
        r#"root=$(dirname $(realpath {0})); version=$(ls $root/shared/Microsoft.NETCore.App | tail -1)
        DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 {0} $(ls $root/sdk/*/Roslyn/bincore/csc.dll | tail -1) -nologo -o -out:p.dll p.cs \
            $(printf ' -r:%s' $root/shared/Microsoft.NETCore.App/$version/System.Private.CoreLib.dll $root/shared/Microsoft.NETCore.App/$version/System.Runtime.dll \
            $root/shared/Microsoft.NETCore.App/$version/System.Console.dll)
        echo '{{"runtimeOptions": {{"framework": {{"name": "Microsoft.NETCore.App", "version": "'$version'"}}}}}}' >p.runtimeconfig.json"#,
        dotnet.display()
    );
    let dir = prepared(&[("p.cs", CSHARP)], &script);
    assert_named(&dir, &format!("{} p.dll", dotnet.display()), ".NET");
    let stacks = Folded::view(&dir, "perf.data.old");
    assert!(stacks.weight("[PreJIT]") > 0, "{:#?}", stacks.lines);
}

#[test]
fn a_jitdump_in_a_container_is_kept() {
    require!(PerfEvents, Root, Mount);
    let Some(_) = program("node") else { return };
    let script = "mount -t tmpfs none box; cd box; node --perf-prof ../p.js 1500";
    let dir = prepared(&[("p.js", NODE), ("run", script)], "mkdir box");
    Folded::of(&dir, "-k 1 unshare -pf --mount-proc sh -e run").assert_share(50, "grind", "node;");
}

#[test]
fn what_a_running_jit_has_not_yet_written_to_its_dump_is_named() {
    require!(Root, Cc);
    let dir = prepared(
        &[("jit.c", include_str!("../view/jit.c"))],
        "cc -w jit.c -o jit",
    );
    let running = Running::start(&dir, "./jit hold");
    let dump = dir.join(format!("jit-{}.dump", running.1));
    // The second file finds a copy in the cache that is longer than the dump.
    let flags = format!(
        "--unwind -e task-clock -k 1 --switch-output=1s -o rotated -p {} sleep 1.5",
        running.1
    );
    succeeded(&testkit::output(&mut recorder(&dir, &flags)));
    let names = dir
        .path()
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let files = Vec::from_iter(names.filter(|name| name.starts_with("rotated.")));
    let stacks = Folded::view(&dir, &files.join(" "));
    stacks.assert_share(95, ";first;", ";");
    assert_eq!((&*stacks.viewer, dump.metadata().unwrap().len()), ("", 40));
}
