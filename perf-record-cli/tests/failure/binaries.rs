//! Binaries that are gone or changed by the time that the recording is read.

use crate::common::{check, recorder, succeeded};
use crate::support::*;
use std::fs;
use std::process::Command;
use testkit::{ReadBack, Scratch, require};

/// Computes for 0.1 s in a function that is named by `-DNAME`. The linker leaves symbols out of
/// the build id, so the name is in the data too.
const PROGRAM: &str = "#include <time.h>
const char *volatile label;
void NAME(void) { label = __func__; while (clock() < CLOCKS_PER_SEC / 10) for (volatile int i = 0; i < 99999; i++); }
int main(void) { NAME(); }";

fn shell(dir: &Scratch, script: &str) {
    fs::write(dir.join("program.c"), PROGRAM).unwrap();
    let mut command = Command::new("sh");
    succeeded(&testkit::output(
        command.current_dir(dir).args(["-ec", script]),
    ));
}

fn record_script(dir: &Scratch, script: &str) {
    let mut command = recorder(dir, "-e cpu-clock:u -F 999 -- sh -ec");
    let messages = succeeded(&testkit::output(command.arg(script)));
    assert!(!messages.contains("build-id"), "{messages}");
}

fn stock(dir: &Scratch, words: &str) -> String {
    let mut command = testkit::perf();
    command.current_dir(dir).env("HOME", dir.path());
    let output = testkit::output(command.args(words.split(' ')).args(["-i", "perf.data"]));
    assert_eq!(succeeded(&output), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn binaries_that_run_for_a_moment_and_are_deleted_keep_their_symbols() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    shell(
        &dir,
        "cc -DNAME=work_00 -Wl,--build-id=0x7e577e577e577e57 program.c -o template",
    );
    let template = fs::read(dir.join("template")).unwrap();
    let find = |bytes: &[u8]| {
        template
            .windows(bytes.len())
            .position(|at| at == bytes)
            .unwrap()
    };
    for number in 10..30 {
        let mut image = template.clone();
        image[find(b"\x7e\x57\x7e\x57\x7e\x57")] = number;
        for at in (0..image.len()).filter(|&at| template[at..].starts_with(b"work_00")) {
            image[at..][..7].copy_from_slice(format!("work_{number}").as_bytes());
        }
        fs::write(dir.join(format!("test{number}")), image).unwrap();
    }
    record_script(
        &dir,
        "chmod +x test*; for test in test*; do ./$test; rm $test; done",
    );
    let script = stock(&dir, "script -F ip,sym");
    let lost: Vec<_> = (10..30)
        .filter(|number| !script.contains(&format!("work_{number}")))
        .collect();
    assert_eq!(lost, [0; 0]);
}

#[test]
fn symbols_outlast_a_binary_that_is_overwritten_and_a_debug_file_that_is_deleted() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    shell(
        &dir,
        "for name in plain split; do cc -Wl,--build-id -DNAME=in_$name program.c -o $name; done
         objcopy --only-keep-debug split split.dbg; objcopy -S --add-gnu-debuglink=split.dbg split",
    );
    record_script(&dir, "./plain; ./split");
    shell(&dir, "cp /bin/true plain; rm split split.dbg");
    let script = stock(&dir, "script -F ip,sym");
    assert!(
        script.contains("in_plain") && script.contains("in_split"),
        "{script}"
    );
}

#[test]
fn a_killed_recording_has_the_build_ids_of_its_last_checkpoint() {
    require!(Perf, PerfEvents, Cc);
    let mut variants = each_writer_with(&[""]);
    variants.extend(["-z", "--threads", "--max-size=1M"].map(String::from));
    in_parallel(2, &variants, |flags| {
        let dir = Scratch::new();
        let path = dir.join("perf.data");
        shell(
            &dir,
            "for name in first second; do cc -Wl,--build-id -DNAME=in_$name program.c -o $name; done",
        );
        let flags = format!("-e cpu-clock:u -F 999 --checkpoint=20ms {flags} -- sh -c");
        let victim = Victim::spawn(recorder(&dir, &flags).arg("./first; ./second; sleep 600"));
        testkit::wait_until("the cache and a checkpoint", || {
            let mut list = testkit::perf();
            list.current_dir(&dir).env("HOME", dir.path());
            let listed =
                testkit::output(list.args(["buildid-list", "-H", "-i", "perf.data"])).stdout;
            let listed = String::from_utf8_lossy(&listed);
            ["/first", "/second"].iter().all(|name| {
                let id = listed.lines().find(|line| line.ends_with(name));
                id.is_some_and(|id| {
                    dir.join(format!(".debug/.build-id/{}/{}", &id[..2], &id[2..40]))
                        .exists()
                })
            })
        });
        victim.kill();
        shell(&dir, "rm first second");
        assert_eq!(check(&path)["finished"], false);
        assert!(stock(&dir, "script -F ip,sym").contains("in_first"));
        succeeded(&tool(&dir, "--repair perf.data -o mended"));
        for file in [path, dir.join("mended")]
            .iter()
            .filter(|file| file.is_file())
        {
            let ids = ReadBack::file(file).build_ids;
            assert!(ids.contains_key(&dir.join("first")) && ids.contains_key(&dir.join("second")));
        }
    });
}

#[test]
fn copies_for_the_cache_leave_the_disk_to_the_workload() {
    require!(PerfEvents, Cc, Mount);
    let (dir, disk) = (Scratch::new(), testkit::Tmpfs::new(24 << 20));
    let build = "for n in $(seq 10 33); do
        cc -DNAME=work -Wl,--build-id=0x7e577e577e577e$n -x c - -o $DISK/test$n <<END
char padding[400000] = {1}; int main(void) { return 0; }
END
    done";
    shell(&dir, &format!("DISK={}; {build}", disk.path().display()));
    let mut command = recorder(&dir, "-e cpu-clock:u -- sh -ec");
    command.arg("for test in ~/test*; do $test; done; sleep 1; head -c 10M /dev/zero >~/result");
    let messages = succeeded(&testkit::output(command.env("HOME", disk.path())));
    assert!(messages.contains("a tenth of the free space"), "{messages}");
}
