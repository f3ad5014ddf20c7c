//! The warning about stacks that are cut short agrees with what perf unwinds.

use crate::common::{recorder, succeeded};
use crate::support::{compile, script};
use testkit::{Scratch, output, require};

#[test]
fn only_stacks_that_perf_cannot_unwind_whole_are_warned_of() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    compile(&dir, "depth");
    // 64 frames fill the copy. What lies above the stack does so from about 30 on.
    for (thread, outermost) in [("main", " _start"), ("thread", "clone")] {
        for (frames, cut) in [(40, false), (56, false), (68, true)] {
            let flags =
                format!("-N -e cpu-clock:u -F 999 --call-graph dwarf ./depth {thread} {frames}");
            let said = succeeded(&output(&mut recorder(&dir, &flags)));
            let stacks = script(&dir, "-F ip,sym,dso --no-inline");
            let deepest = stacks
                .split("\n\n")
                .find(|stack| stack.contains(" bottom "));
            // Without libc's symbols, a thread's outermost frames are known only by their file.
            let last = deepest.unwrap().lines().last().unwrap();
            let whole = last.contains(outermost) || thread == "thread" && last.contains("libc");
            assert_eq!(
                (!whole, said.contains("cut short")),
                (cut, cut),
                "{flags}: {last}\n{said}"
            );
        }
    }
}
