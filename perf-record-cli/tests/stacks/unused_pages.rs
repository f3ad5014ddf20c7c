//! A frame with pages that the program never uses, at which the kernel's copy stops.

use crate::common::{Folded, RECORDER, at_home, prepared, recorder, succeeded};
use std::process::Command;
use testkit::require;

const SOURCE: &str = "#include <pthread.h>
    #include <time.h>
    __attribute__((noipa)) void spin(char *room) { for (volatile long i = 0; i < 9999999; i++) *room = i; }
    __attribute__((noipa)) void roomy(void) { char room[20000]; while (clock() < 1.5 * CLOCKS_PER_SEC) spin(room); }
    __attribute__((noipa)) void *outer(void *unused) { roomy(); return unused; }
    int main(void) { pthread_t thread; pthread_create(&thread, 0, outer, 0); return pthread_join(thread, 0); }";

#[test]
fn later_copies_go_on_past_them_and_the_advice_for_stored_copies_works() {
    require!(PerfEvents, Cc);
    let dir = prepared(
        &[("p.c", SOURCE)],
        "cc -O2 -pthread -fno-stack-clash-protection p.c -o p; cc -O2 -pthread -fstack-clash-protection p.c -o probed",
    );
    Folded::of(&dir, "./p").assert_share(50, ";outer;roomy;spin;", ";spin;");
    let converted = |program| {
        let flags = format!("--call-graph dwarf,32768 -e cpu-clock:u -F 500 {program}");
        succeeded(&testkit::output(&mut recorder(&dir, &flags)));
        let mut converter = Command::new(RECORDER);
        at_home(&mut converter, &dir).args("--convert perf.data --unwind -o unwound".split(' '));
        succeeded(&testkit::output(&mut converter))
    };
    let (plain, probed) = (converted("./p"), converted("./probed"));
    assert!(
        plain.contains("build it with -fstack-clash-protection"),
        "{plain}"
    );
    assert!(!probed.contains("warning"), "{probed}");
}
