use std::process::Command;

#[test]
fn it_keeps_the_contract() {
    perf_aio::conformance::check(evicting_writer::open).unwrap();
}

#[test]
fn the_recorder_uses_it_by_name() {
    let dir = tempfile::tempdir().unwrap();
    let run = |arguments: &str| {
        let mut recorder = Command::new(env!("CARGO_BIN_EXE_evicting-writer"));
        recorder
            .current_dir(&dir)
            .args(arguments.split(' '))
            .output()
            .unwrap()
    };
    assert!(
        run("--writer=evicting -B -e page-faults:u -c1 -o first.data true")
            .status
            .success()
    );
    assert!(
        run("--writer=evicting --replay first.data -o second.data")
            .status
            .success()
    );
    let [first, second] =
        ["--check first.data", "--check second.data"].map(|check| run(check).stdout);
    assert!(!first.is_empty() && first == second);
    // Only this writer refuses a device.
    let refusal = run("--writer=evicting -o /dev/null true").stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("this writer needs a regular file"));
}
