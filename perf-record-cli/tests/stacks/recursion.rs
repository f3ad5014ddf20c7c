//! A recursion's frames are found without a look at each one's rule, and must still be counted exactly.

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
