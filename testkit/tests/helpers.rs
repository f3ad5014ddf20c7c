//! The helpers fail when they should, and clean up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;

use testkit::*;

#[test]
fn a_missing_repeated_or_foreign_number_fails() {
    assert_exactly(&[2, 0, 1], 0..3);
    for wrong in [&[0, 1][..], &[0, 1, 1], &[0, 1, 2, 2], &[0, 1, 2, 3]] {
        assert!(
            catch_unwind(|| assert_exactly(wrong, 0..3)).is_err(),
            "{wrong:?}"
        );
    }
}

#[test]
fn ordinary_seeks_are_not_numbered_calls() {
    let text = "fd: 0x00000003, offset: 0x00000001, whence: 0x0\n\
                fd: 0xffffffffffffffff, offset: 0x0000001f, whence: 0x0\n";
    assert_eq!(numbers(text), [31]);
}

#[test]
#[should_panic = "expected success and silence"]
fn a_failure_is_not_clean() {
    Printed::from(output(&mut workload("nonsense"))).clean();
}

#[test]
fn a_child_that_outstays_its_limit_is_killed() {
    let mut child = ChildGuard::spawn(Command::new("sleep").arg("600"));
    assert!(
        catch_unwind(AssertUnwindSafe(|| wait_timeout(
            &mut child,
            Duration::ZERO
        )))
        .is_err()
    );
    assert!(child.try_wait().unwrap().is_some());
}

#[test]
fn a_tmpfs_fills_up_and_goes_away_while_in_use() {
    require!(Mount);
    let disk = Tmpfs::new(65536);
    let error = std::fs::write(disk.join("big"), [1; 70000]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    let (root, _open) = (
        disk.path().to_owned(),
        std::fs::File::open(disk.join("big")).unwrap(),
    );
    drop(disk);
    assert!(!root.exists());
}

#[test]
fn nobody_has_the_usual_limit_and_only_the_capabilities_asked_for() {
    require!(Root);
    let text = |command: &mut Command| Printed::from(output(command)).clean();
    let state = text(as_nobody(&mut workload("state")));
    let memlock = state
        .lines()
        .find(|line| line.starts_with("Max locked memory"));
    assert_eq!(memlock.unwrap().matches("8388608").count(), 2);
    let plain = text(as_nobody(Command::new("cat").arg("/proc/self/status")));
    assert!(plain.contains("Uid:\t65534\t65534") && plain.contains("CapEff:\t0000000000000000"));
    let able = text(as_nobody_with_perfmon(
        Command::new("cat").arg("/proc/self/status"),
    ));
    assert!(able.contains("CapEff:\t0000004000000004"), "{able}");
}
