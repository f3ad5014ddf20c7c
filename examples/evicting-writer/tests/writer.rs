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

#[test]
fn help_and_completions_offer_it() {
    let recorder = env!("CARGO_BIN_EXE_evicting-writer");
    let printed =
        |command: &mut Command| String::from_utf8(command.output().unwrap().stdout).unwrap();
    for flags in ["--help", "-h writer", "--generate=zsh", "--generate=fish"] {
        let text = printed(Command::new(recorder).args(flags.split(' ')));
        assert!(text.contains("evicting"), "{flags}");
    }
    let complete = r#"source <("$0" --generate=bash); function=$(complete -p perf-record | grep -o '_perf[^ ]*')
        COMP_WORDS=(perf-record --writer e) COMP_CWORD=2; $function perf-record e --writer; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        printed(Command::new("bash").args(["-c", complete, recorder])),
        "evicting\n"
    );
}
