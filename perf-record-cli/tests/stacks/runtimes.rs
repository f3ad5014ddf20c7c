//! Go, Python and Java.

use crate::common::{Folded, prepared, recorder, succeeded};
use testkit::{program, require};

const GO: &str = r#"package main

// __attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 100000000; i++); }
import "C"
import ("crypto/md5"; "crypto/sha256"; "crypto/sha512"; "runtime"; "time")

//go:noinline
func hash(data []byte) { md5.Sum(data); sha256.Sum256(data); sha512.Sum512(data) }

func main() {
    data := make([]byte, 1<<20)
    for i := 0; i < 40; i++ { hash(data) }
    for i := 0; i < 2000; i++ { time.Sleep(time.Microsecond) }
    for i := 0; i < 1000000; i++ { runtime.Gosched() }
    C.spin()
}
"#;

#[test]
fn go_is_whole_through_its_assembly_code_and_has_nothing_above_the_runtimes_stacks() {
    require!(PerfEvents, Cc);
    let Some(_) = program("go") else { return };
    let dir = prepared(&[("p.go", GO)], "CGO_CFLAGS='-O0' go build p.go");
    let stacks = Folded::of(&dir, "./p");
    for package in ["md5", "sha256", "sha512"] {
        let block = format!(";crypto/{package}.block");
        stacks.assert_share(
            98,
            &format!("p;runtime.goexit*;main.main;main.hash;*{block}"),
            &block,
        );
    }
    stacks.assert_share(100, "p;runtime.mstart", ";runtime.mstart");
    stacks.assert_share(100, "p;runtime.mcall", ";runtime.mcall");
    // With frame pointers in the C code, as the warning advises.
    stacks.assert_share(98, ";main.main;*;spin;", ";spin;");
}

#[test]
fn a_chain_of_go_that_the_kernel_has_cut_is_not_whole() {
    require!(PerfEvents);
    let Some(_) = program("go") else { return };
    // The copy holds some 30 of its 100 frames.
    let source = "package main\n//go:noinline\nfunc deep(n int) (sum int) {\n var pad [128]int
        if n > 0 { pad[n%128] = deep(n - 1); return pad[n*7%128] }
        for i := 0; i < 300000000; i++ { sum += i * i }\n return\n}\nfunc main() { deep(100) }";
    let dir = prepared(&[("p.go", source)], "go build p.go");
    for (most, root) in [(50, "p;[callers unknown];"), (127, "p;runtime.goexit")] {
        let words =
            format!("-o perf.data --unwind -e task-clock/max-stack={most},stack-size=32768/ ./p");
        succeeded(&testkit::output(&mut recorder(&dir, &words)));
        Folded::view(&dir, "").assert_share(90, root, ";main.deep;");
    }
}

#[test]
fn pythons_trampolines_are_no_obstacle() {
    require!(PerfEvents);
    let Some((older, newer)) = program("python3.12").zip(program("python3.13")) else {
        return;
    };
    let source = "import os\ndef grind(n):\n    t = 0\n    for i in range(n): t += i * i\ndef serve():\n    for _ in range(30): grind(200000)\n\
        serve()\nopen('pid', 'w').write(str(os.getpid()))";
    let dir = prepared(&[("p.py", source)], "true");
    // The older one gets to a module's trampoline by a tail call.
    for (python, mode) in [(&older, "perf"), (&newer, "perf"), (&newer, "perf_jit")] {
        let stacks = Folded::of(&dir, &format!("-k 1 {} -X {mode} p.py", python.display()));
        let pid = std::fs::read_to_string(dir.join("pid")).unwrap();
        let _ = [
            format!("/tmp/perf-{pid}.map"),
            format!("/tmp/jit-{pid}.dump"),
        ]
        .map(std::fs::remove_file);
        stacks.assert_share(98, ";_start;*;py::serve*;py::grind", ";py::grind");
    }
}

#[test]
fn v8s_builtins_which_have_no_tables_are_whole() {
    require!(PerfEvents);
    let Some(_) = program("node") else { return };
    let source = "for (let i = 0; i < 300; i++) Array.from({length: 3000}, (_, n) => ({n: String(n * i)})).sort((a, b) => a.n < b.n)";
    let dir = prepared(&[("p.js", source)], "true");
    for flags in ["", "--jitless"] {
        Folded::of(&dir, &format!("node {flags} p.js")).assert_share(
            98,
            ";_start;*;Builtins_",
            ";Builtins_",
        );
    }
}

const JAVA: &str = "public class P {
    static long sink;
    static void leaf() { for (int i = 0; i < 2000; i++) sink += i ^ sink; }
    static void middle() { leaf(); sink++; }
    static void outer() { middle(); sink++; }
    public static void main(String[] words) { for (int i = 0; i < 200000; i++) outer(); }
}";

#[test]
fn a_jvm_without_frame_pointers_has_short_stacks_and_no_false_ones() {
    require!(PerfEvents);
    let Some(_) = program("javac") else { return };
    let dir = prepared(&[("P.java", JAVA)], "javac P.java");
    // The two inner methods are compiled, and their caller is interpreted.
    let java = "java -XX:-Inline -Xbatch \
        -XX:CompileCommand=compileonly,P::leaf -XX:CompileCommand=compileonly,P::middle";
    let stacks = Folded::of(&dir, &format!("--jit {java} -XX:-PreserveFramePointer P"));
    assert_eq!(
        stacks.weight(";Interpreter;void P.leaf();"),
        0,
        "{:#?}",
        stacks.lines
    );
    assert!(
        stacks.weight(";[callers unknown];void P.leaf();") > 0
            && stacks.recorder.contains("-XX:+PreserveFramePointer")
    );
    let stacks = Folded::of(&dir, &format!("--jit {java} P"));
    stacks.assert_share(
        95,
        ";Interpreter;void P.middle();void P.leaf();",
        ";void P.leaf();",
    );
}
