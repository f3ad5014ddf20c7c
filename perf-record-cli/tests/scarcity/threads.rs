//! Our threads count against the limit on processes that the workload has too.

use crate::{kept_and_lost, run, text};
use testkit::{Guest, require};

const LIMITED: &str = r#"
mkdir /cg; mount -t cgroup2 none /cg; echo +pids >/cg/cgroup.subtree_control; mkdir /cg/few
limited() {
    name=$1; echo $2 >/cg/few/pids.max; shift 2
    sh -c 'echo $$ >/cg/few/cgroup.procs; exec "$@"' sh perf-record -e syscalls:sys_enter_getppid -o $name "$@" 2>$name.messages
    echo $? >$name.status
}
limited plain 8 -- hog 0 100 0
limited busy 8 --threads -z -- sh -c 'hog 0 50 0 & hog 0 50 0 & wait $! && wait'
limited least 5 -- hog 0 100 0
limited none 3 -- hog 0 100 0
sysctl kernel.perf_event_paranoid=2
cd /tmp
for most in 3 64; do
    su nobody -c "ulimit -u $most; exec perf-record -N -o $most.data -- /bin/true" 2>/out/user-$most.messages
    echo $? >/out/user-$most.status
done
"#;

#[test]
fn few_threads_will_do_and_too_few_name_the_limit() {
    require!(Perf, Cc, Guest);
    let run = run(Guest::new().cpus(4), LIMITED);
    let outcome = |name| ["status", "messages"].map(|kind| text(&run, &format!("{name}.{kind}")));
    for name in ["plain", "busy", "least"] {
        let [status, messages] = outcome(name);
        assert_eq!(status, "0\n", "{name}: {messages}");
        // A shell asks for its parent too.
        let calls = 100 + u64::from(name == "busy");
        assert_eq!(kept_and_lost(&run, name), (calls, 0), "{name}: {messages}");
    }
    assert!(outcome("busy")[1].contains("1 draining thread instead of 4"));
    for (name, limit) in [
        (
            "none",
            "/cg/few/pids.max allows only 3 processes and threads",
        ),
        ("user-3", "only 3 processes and threads; raise ulimit -u"),
    ] {
        let [status, messages] = outcome(name);
        assert!(status == "255\n" && messages.contains(limit), "{messages}");
    }
    assert_eq!(outcome("user-64")[0], "0\n");
}
