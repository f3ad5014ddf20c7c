//! Advice that changes the whole machine, followed in a guest with Debian's kernel.

use crate::common::RECORDER;
use std::time::Duration;
use testkit::{Guest, require};

/// `follow PARANOID CAPS FLAGS [CAPS]` records as an ordinary user, then runs the command that was
/// advised, or else takes the second capabilities, and records again.
const FOLLOW: &str = r#"
chmod 777 /out
sudo() { "$@"; }
id() { echo 1000; }
record() {
    rm -f x
    /usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups --inh-caps=$1 --ambient-caps=$1 \
        perf-record -B -N -o x $2 true 2>&1
}
follow() {
    sysctl -qw kernel.perf_event_paranoid=$1
    said=$(record $2 "$3")
    [ -n "$4" ] || eval "$(echo "$said" | grep -oE '(sudo |sysctl )[^`]*' | head -1)" >/dev/null
    echo "$said"; echo THEN; record ${4:-$2} "$3"; echo "status $?"; echo NEXT
}
grep -q tracefs /proc/mounts || mount -t tracefs nodev /sys/kernel/tracing
"#;

#[test]
fn sysctls_mounts_and_capabilities() {
    require!(Guest);
    let cases = [
        ("3 -all ''", "any recording needs CAP_SYS_ADMIN"),
        ("3 +perfmon ''", "any recording needs CAP_SYS_ADMIN"),
        (
            "3 +perfmon '' +sys_admin",
            "any recording needs CAP_SYS_ADMIN",
        ),
        ("3 -all -a", "paranoid=0"),
        ("3 -all '-e cs:k'", "paranoid=1"),
        ("2 -all -a", "recording whole CPUs"),
        ("2 -all '-e cs --phys-data'", "--phys-data needs"),
        ("2 -all --namespaces +perfmon", "--namespaces needs"),
        ("2 -all '-e cs' +perfmon", "user space only"),
        ("2 -all '-p 1' +perfmon,+sys_ptrace", "is another user's"),
        ("2 -all '-r 1' +sys_nice", "CAP_SYS_NICE"),
        ("2 +perfmon ''", "/proc/kallsyms hides"),
        ("2 +perfmon '' +perfmon,+syslog", "/proc/kallsyms hides"),
        ("0 -all -a +sys_ptrace", "not allowed to read the mappings"),
        (
            "2 +perfmon '-e sched:sched_process_exit'",
            "no permission to read the tracepoints",
        ),
        (
            "2 -all '-e sched:sched_process_exit'",
            "this tracepoint's data",
        ),
        ("2 -all '--call-graph fp,200'", "keeps at most 127 frames"),
        ("2 -all '-e faults -F 200000'", "above the kernel's limit"),
    ];
    let calls: String = cases
        .iter()
        .map(|(call, _)| format!("follow {call}\n"))
        .collect();
    let guest = Guest::new().program(RECORDER).program("/usr/bin/setpriv");
    let run = guest
        .time_limit(Duration::from_secs(300))
        .run(&format!("{FOLLOW}{calls}"));
    let answers: Vec<_> = run.success().split_terminator("NEXT\n").collect();
    assert_eq!(answers.len(), cases.len());
    let is_cured = |answer: &str, words: &str| {
        let (before, after) = answer.split_once("THEN").unwrap();
        before.contains(words) && !after.contains(words) && after.contains("status 0")
    };
    let failed: Vec<_> = cases
        .iter()
        .zip(answers)
        .filter(|((_, words), answer)| !is_cured(answer, words))
        .collect();
    assert!(failed.is_empty(), "{failed:#?}\n{}", run.stderr);
}
