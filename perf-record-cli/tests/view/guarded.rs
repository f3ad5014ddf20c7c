//! No output replaces an input, no other user steers us, and no outside file holds us up.

use crate::common::{RECORDER, at_home, stderr, succeeded};
use crate::support::*;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Output};
use testkit::{Scratch, require};

/// `$R` records, `$V` views, and `$AS` runs a command as an ordinary user.
fn shell(dir: &Scratch, script: &str) -> Output {
    let mut shell = Command::new("sh");
    at_home(&mut shell, dir)
        .env("R", RECORDER)
        .env("V", VIEWER)
        .env("AS", "setpriv --reuid 65534 --regid 65534 --clear-groups");
    testkit::output(shell.args(["-ec", script]))
}

/// All that a script printed, which must have succeeded.
#[track_caller]
fn printed(dir: &Scratch, script: &str) -> String {
    let output = shell(dir, script);
    succeeded(&output) + &String::from_utf8_lossy(&output.stdout)
}

/// The same where root's home is `root`, so that the real one is left alone.
#[track_caller]
fn printed_with_own_root_home(dir: &Scratch, script: &str) -> String {
    fs::write(dir.join("script"), script).unwrap();
    printed(
        dir,
        "mkdir -p root; echo root:x:0:0::$PWD/root:/bin/sh >passwd
         unshare -m sh -ec 'mount --bind passwd /etc/passwd; . ./script'",
    )
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    require!(PerfEvents, Cc);
    let dir = built();
    printed(
        &dir,
        "for round in 1 2; do $R -e task-clock -o a --call-graph dwarf -N ./shop 1; done
         cp shop copy; ln copy hard; ln -s copy soft; cp shop run.old; echo >run; echo words >notes.txt
         echo '[record]' >.perfconfig; echo >.perf; mkdir bin; cp shop bin/tool",
    );
    let contents = || printed(&dir, "find . -type f | sort | xargs md5sum");
    let before = contents();
    for script in [
        "$R --replay a.old -o a",
        "$R --replay a -o a",
        "$R --replay - -o a <a.old",
        "$R --replay a -o new >>a",
        "$R --repair a.old -o a",
        "$R --convert a.old -o a",
        "$R --convert a --unwind -o shop",
        "$R --convert a --unwind -o .perfconfig",
        "$R --check a >>a",
        "$R -o a $V a.old",
        "$R -o a cat <a.old",
        "$R -o shop ./shop 1",
        "$R -o run ./run.old 1",
        "PATH=$PWD/bin $R -o bin/tool tool 1",
        "$R -o soft --vmlinux copy true",
        "$R -o .perfconfig true",
        "$R -o new --view=notes.txt cat notes.txt",
        "$V a --symbols copy --format table -o copy",
        "$V a --symbols soft --format folded -o hard",
        "$V a --format svg -o shop",
        "$V a --format table -o .perfconfig",
        "$V a >>a",
    ] {
        let output = shell(&dir, script);
        let message = stderr(&output);
        assert!(
            !output.status.success() && message.contains("would replace or change the input"),
            "{script}: {message}"
        );
        assert_eq!(contents(), before, "{script}");
    }
    // A command may watch the recording, and a device is no input.
    printed(
        &dir,
        "$R -o a echo a; $R -o /dev/null cat /dev/null </dev/null",
    );
}

#[test]
fn root_uses_its_own_cache_in_another_users_home() {
    require!(Root, Mount, PerfEvents, Cc);
    for planted in [
        "true",
        "ln -s $PWD/private home/.debug",
        "mkdir home/.debug",
    ] {
        let dir = built();
        dir.install(RECORDER);
        let script = format!(
            "mkdir -m 700 private; mkdir home; chown 65534 home; $AS {planted}; export HOME=$PWD/home
             $R -e task-clock -o perf.data ./shop 1; mv shop gone; $V
             find private home -user root -mindepth 1 | sed 's/^/litter: /'"
        );
        let said = printed_with_own_root_home(&dir, &script);
        assert!(said.contains("checksum"), "{planted}: {said}");
        assert!(
            !said.contains("litter") && !said.contains("build-id"),
            "{said}"
        );
        assert!(dir.join("root/.debug/.build-id").is_dir());
        if !planted.starts_with("ln") {
            let said = printed(&dir, "HOME=$PWD/home $AS ./perf-record -o home/p ./gone 1");
            assert!(!said.contains("build-id") && dir.join("home/.debug/.build-id").is_dir());
        }
    }
}

#[test]
fn a_named_cache_of_another_user_is_passed_over_with_a_word() {
    require!(Root, Mount, PerfEvents);
    let dir = Scratch::public();
    let said = printed_with_own_root_home(
        &dir,
        "$AS mkdir theirs; PERF_BUILDID_DIR=theirs $R -o perf.data true",
    );
    assert!(said.contains("theirs is not this user's, so"), "{said}");
    assert!(testkit::names(dir.join("theirs")).is_empty());
    assert!(dir.join("root/.debug/.build-id").is_dir());
}

#[test]
fn capabilities_take_no_write_or_read_where_their_user_could_not_go() {
    require!(Root, PerfEvents, Cc);
    let dir = built();
    dir.install(RECORDER);
    let said = printed(
        &dir,
        "mkdir -m 700 private; mkdir home; chown 65534 home; export HOME=$PWD/home
         objcopy --only-keep-debug shop private/app.dbg
         objcopy -S --add-gnu-debuglink=private/app.dbg shop home/app
         $AS ln -s $PWD/private/app.dbg home/app.dbg
         caps=+perfmon,+dac_override; WITH=\"$AS --inh-caps $caps --ambient-caps $caps\"
         $WITH ./perf-record -o home/1 home/app 1
         find home/.debug -path '*/app/*' -type f -printf 'kept %f\n'
         for cache in private private/new; do PERF_BUILDID_DIR=$cache $WITH ./perf-record -o home/2 ./jit; done
         $AS rm -r home/.debug/.build-id; $AS ln -s $PWD/private home/.debug/.build-id
         $WITH ./perf-record -o home/3 ./jit",
    );
    assert!(
        said.contains("kept elf") && !said.contains("kept debug"),
        "{said}"
    );
    assert_eq!(said.matches("cannot keep").count(), 3, "{said}");
    assert_eq!(testkit::names(dir.join("private")), ["app.dbg"]);
}

#[test]
fn root_views_nothing_that_a_users_link_or_recording_points_to_unless_they_can_read_it() {
    require!(Root, PerfEvents, Cc);
    let perf_map = "$AS ./jit map secret >pid; map=/tmp/perf-$(cat pid).map";
    let jitdump = "dump=$(echo jit-*.dump)";
    let debug_file = "objcopy --only-keep-debug shop private/file; objcopy -S --add-gnu-debuglink=private/file shop";
    for (name, make, plant) in [
        (
            ";first",
            format!("$R -k 1 ./jit dump; {jitdump}; mv $dump private/file"),
            "$AS ln -s private/file $dump",
        ),
        (
            ";checksum",
            format!("{debug_file}; $R ./shop 1"),
            "$AS ln -s private/file file",
        ),
        (
            ";checksum",
            "$R ./shop 1; mv shop private/file".into(),
            "$AS ln -s private/file shop",
        ),
        (
            ";checksum",
            "mv shop private; $R -B private/shop 1".into(),
            "chown 65534 perf.data",
        ),
        (
            ";checksum",
            "mv shop private; $R private/shop 1".into(),
            "chown 65534 perf.data",
        ),
    ] {
        let dir = built();
        let recorder = "R=\"$R -q -N -e task-clock -o perf.data\"; mkdir -m 700 private";
        printed(&dir, &format!("{recorder}; {make}; {plant}"));
        assert_eq!(weight_of(&folded(&dir, ""), name), 0, "{make}");
        printed(&dir, "chmod 755 private");
        assert!(weight_of(&folded(&dir, ""), name) > 0, "{make}");
    }
    for link in ["$AS ln -s", "ln"] {
        let dir = built();
        let said = printed(
            &dir,
            &format!(
                "$R -q -N -e task-clock -o perf.data {perf_map}; $V | sed 's/secret/named/'
                 kept=/tmp/$(basename $PWD).map; mv $map $kept; {link} $kept $map; $V; rm $map $kept"
            ),
        );
        assert!(said.contains("named") && !said.contains("secret"), "{said}");
    }
}

#[test]
fn a_users_link_takes_roots_output_nowhere_that_they_could_not_write() {
    require!(Root, PerfEvents);
    let dir = Scratch::public();
    printed(
        &dir,
        "mkdir -m 700 private; echo kept >private/o.svg; $R -N -o a true; $AS mkdir theirs
         $AS ln -s private/o.svg o.svg; $AS ln -s private folder; $AS ln -s theirs allowed",
    );
    for script in [
        "$V a -o o.svg",
        "$V a -o folder/o.svg",
        "$R -N -o b --view=o.svg true",
        "$R -N -o folder/o.svg true",
    ] {
        let output = shell(&dir, script);
        assert!(
            !output.status.success() && stderr(&output).contains(" link "),
            "{script}: {}",
            stderr(&output)
        );
        assert_eq!(
            printed(&dir, "ls -A private; cat private/*"),
            "o.svg\nkept\n"
        );
    }
    printed(&dir, "$R -N -o allowed/a true; $V a -o allowed/o.svg");
    assert_eq!(testkit::names(dir.join("theirs")), ["a", "o.svg"]);
}

#[test]
fn a_map_that_another_user_has_written_names_nothing() {
    require!(Root, PerfEvents, Cc);
    let dir = built();
    let said = printed(
        &dir,
        r#"$R -e task-clock -o perf.data sh -c 'echo 0 ffffffffffff planted | $AS tee /tmp/perf-$$.map >/dev/null; exec ./jit map' >pid
           $V; rm /tmp/perf-$(cat pid).map"#,
    );
    assert!(
        said.contains("[jit]") && !said.contains("planted"),
        "{said}"
    );
}

#[test]
fn fifos_and_sparse_files_hold_nothing_up_and_fill_no_cache() {
    require!(PerfEvents, Cc);
    for spoil in [
        "rm shop.dbg; mkfifo shop.dbg",
        "truncate -s 0 shop.dbg; truncate -s 200G shop.dbg",
        "truncate -s 200G shop.dbg",
        "truncate -s 15G shop.dbg",
    ] {
        let dir = built();
        compile(&dir, SHOP, "-Wl,--build-id=none -o shop");
        let said = printed(
            &dir,
            &format!(
                "objcopy --only-keep-debug shop shop.dbg; objcopy -S --add-gnu-debuglink=shop.dbg shop
                 {spoil}; mkfifo .perfconfig; $R -e task-clock -o perf.data --unwind ./shop 1; $V
                 find .debug -path '*/shop/*' -type f -printf 'kept %f\n'"
            ),
        );
        assert_eq!(
            said.matches(".perfconfig is skipped: it is not a regular file")
                .count(),
            2
        );
        assert!(
            said.contains("shop+0x") && said.contains("kept elf") && !said.contains("kept debug"),
            "{said}"
        );
    }
    let dir = built();
    let said = printed(
        &dir,
        "$R -e task-clock -o perf.data sh -c 'truncate -s 900M /tmp/perf-$$.map; exec ./jit map' >pid
         $V; rm /tmp/perf-$(cat pid).map
         $R -e task-clock -o perf.data -N -k 1 ./jit dump; truncate -s 200G jit-*.dump; $V",
    );
    assert!(said.contains(".map is not kept: it is sparse"), "{said}");
    assert!(said.contains(".dump: it is larger than 16 GiB"), "{said}");
    assert!(
        dir.join(".debug/tmp")
            .read_dir()
            .unwrap()
            .flatten()
            .all(|entry| { !entry.file_name().as_encoded_bytes().ends_with(b".map") })
    );
    assert_eq!(dir.join(".debug").metadata().unwrap().mode() & 0o077, 0);
}
