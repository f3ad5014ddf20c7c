//! Recursions: their frames are counted exactly, and those beyond the largest copy get a cure that works.

use crate::common::{Folded, prepared};
use testkit::require;

const SOURCE: &str = "#include <alloca.h>
    #define FRAME __attribute__((noipa))
    FRAME void spin(void) { for (volatile long i = 0; i < 200000000; i++); }
    FRAME int uneven(int depth) { volatile char *room = alloca(1 + depth / 3 % 2 * 160); *room = 0; return (depth ? uneven(depth - 1) : (spin(), 0)) * *room; }
    FRAME int even(int depth) { volatile char room[200]; *room = 0; return (depth ? even(depth - 1) : uneven(19)) * *room; }
    FRAME int outer(int size) { volatile char *room = alloca(size); *room = 0; return even(29) * *room; }
    int main(int count, char **words) { return outer(count) * count; }";

#[test]
fn each_call_is_one_frame_whether_their_sizes_differ_or_not() {
    require!(PerfEvents, Cc);
    let dir = prepared(
        &[("p.c", SOURCE)],
        "cc -O2 -fomit-frame-pointer p.c -o bare; cc -O2 -fno-omit-frame-pointer p.c -o framed",
    );
    let stack = format!(
        ";main;outer;{}{}spin;",
        "even;".repeat(30),
        "uneven;".repeat(20)
    );
    for program in ["./bare", "./framed"] {
        Folded::of(&dir, program).assert_share(100, &stack, ";spin;");
    }
}

const DEEP: &str = "#include <stdlib.h>
    #include <string.h>
    __attribute__((noipa)) void spin(void) { for (volatile long i = 0; i < 200000000; i++); }
    __attribute__((noipa)) int deep(int depth, int (*next)()) {
        char room[2000]; memset(room, 0, sizeof room); asm(\"\" :: \"r\"(room) : \"memory\");
        return (depth ? next(depth - 1, next) : (spin(), 0)) + *room; }";
const MAIN: &str = "#include <stdlib.h>
    int deep(); int main(int count, char **words) { return 2 * deep(atoi(words[1]), deep); }";

#[test]
fn each_cure_for_a_stack_beyond_the_largest_copy_leads_to_the_next() {
    require!(PerfEvents, Cc);
    let dir = prepared(
        &[("deep.c", DEEP), ("main.c", MAIN)],
        "cc -O2 -fomit-frame-pointer deep.c main.c -o bare; cc -O2 -fno-omit-frame-pointer -c deep.c
         cc -O2 -fomit-frame-pointer deep.o main.c -o half; cc -O2 -fno-omit-frame-pointer deep.o main.c -o framed",
    );
    let largest = |command| Folded::of(&dir, &format!("--call-graph dwarf,65528 -F 500 {command}"));
    for (command, cure) in [
        (
            "./bare 50",
            "/bare; no more fits a sample, so build all their code with -fno-omit-frame-pointer",
        ),
        (
            "./half 50",
            "/half; frame pointers have led that far, so build it with -fno-omit-frame-pointer too",
        ),
        (
            "./framed 2000",
            "only for kernel.perf_event_max_stack frames",
        ),
    ] {
        let said = largest(command).recorder;
        assert!(said.contains(cure), "{said}");
    }
    let cured = largest("./framed 50");
    cured.assert_share(100, &format!(";main;{}spin;", "deep;".repeat(51)), ";spin;");
    assert!(!cured.recorder.contains("-fno-omit"), "{}", cured.recorder);
}
