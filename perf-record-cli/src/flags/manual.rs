//! What the help and the man page say besides the flags.

/// A command line, and what it does.
pub(crate) const EXAMPLES: [(&str, &str); 6] = [
    (
        "--unwind --view -- ./program",
        "Profile a program, and list its heaviest functions",
    ),
    (
        "-g -- ./program",
        "Record it with call stacks from frame pointers",
    ),
    (
        "--call-graph dwarf -z -p 1234",
        "Attach until Ctrl-C, and compress",
    ),
    (
        "-a -e 'sched:*' -- sleep 5",
        "Trace the whole machine for five seconds",
    ),
    (
        "-a -g --overwrite --switch-output",
        "Keep the last moments; SIGUSR2 saves them",
    ),
    ("--check perf.data", "Count what a recording holds"),
];

/// A heading, and a paragraph.
pub(crate) const NOTES: [(&str, &str); 4] = [
    (
        "Event syntax",
        "An event is a name (cycles), a vendor's name that the installed perf or libpfm4 knows \
         (br_inst_retired.near_taken), a tracepoint or probe (sched:sched_switch, syscalls:*), a raw code \
         (r1a8), PMU terms (cpu/event=0xa8,umask=1/) or a breakpoint (mem:0x1000/8:w). It may have \
         terms of its own (cpu-clock/freq=99,name=slow/) and modifiers from ukhpPSDGHIWeRX (cycles:u). \
         Braces make a group ({cycles,instructions}:S).",
    ),
    (
        "Spelling",
        "A long flag may be shortened while it is unambiguous, and --no-FLAG takes one back. An \
         optional value must touch its flag, as in -z3 or --aio=8. -h WORD shows only the flags about that word. Sizes take K, M, G or T, each 1024 \
         times the last; times take ms, s, m, h or d.",
    ),
    (
        "Signals",
        "SIGINT, SIGTERM and SIGHUP finish the file, send the command SIGTERM and wait for it. A second \
         SIGINT or SIGTERM gives up what is still in memory, and a third stops waiting. Other fatal \
         signals finish the file and leave the command alone. SIGUSR2 serves --overwrite and \
         --switch-output.",
    ),
    (
        "Exit status",
        "That of the command, or 129 for bad usage, or 255 for another failure.",
    ),
];

pub(super) fn examples() -> String {
    let lines = EXAMPLES.map(|(flags, purpose)| format!("\n  perf-record {flags:<35} {purpose}"));
    format!("Examples:{}", lines.concat())
}

pub(super) fn notes() -> String {
    NOTES
        .map(|(heading, text)| format!("{heading}:\n  {text}"))
        .join("\n\n")
}
