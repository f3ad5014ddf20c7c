//! The same samples are walked twice: with the tables of their binaries, and with those hidden.

use crate::common::{prepared, recorder, succeeded};
use perf_binaries::{Locator, Stored};
use perf_data::read::Reader;
use perf_data::{Backing, Mapping, Reach};
use perf_stacks::{History, RecordedCode, RecordedStacks};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use testkit::{Scratch, program, require};

/// A copy in `dir` with zeros for its tables.
fn without_tables(binary: &Path, dir: &Scratch) -> PathBuf {
    let sections =
        testkit::output(std::process::Command::new("objdump").arg("-h").arg(binary)).stdout;
    let mut bytes = std::fs::read(binary).unwrap();
    for line in str::from_utf8(&sections)
        .unwrap()
        .lines()
        .filter(|line| line.contains(" .eh_frame"))
    {
        let [len, offset] = [2, 5].map(|word| {
            usize::from_str_radix(line.split_whitespace().nth(word).unwrap(), 16).unwrap()
        });
        bytes[offset..][..len].fill(0);
    }
    let copy = dir.join("hidden").join(binary.file_name().unwrap());
    std::fs::write(&copy, bytes).unwrap();
    copy
}

fn walks(dir: &Scratch, hides_tables: bool) -> Vec<(Vec<u64>, Reach)> {
    let mut reader = Reader::open(dir.join("perf.data")).unwrap();
    let (mut history, mut binaries) = (History::new(&reader.header().events), BTreeSet::new());
    while let Some(record) = reader.next_record().unwrap() {
        history.observe(record);
        let file =
            Mapping::parse(record).filter(|it| hides_tables && it.backing() == Backing::File);
        binaries.extend(file.map(|it| PathBuf::from(std::ffi::OsStr::from_bytes(it.path))));
    }
    let mut hidden = binaries.iter().map(|binary| without_tables(binary, dir));
    let locator = hidden
        .try_fold(Locator::new(None), Locator::with_file)
        .unwrap();
    let code = RecordedCode::new(reader.header(), history, locator.into(), Stored::default());
    let mut stacks = RecordedStacks::of(reader.header(), code).unwrap();
    let (mut reader, mut walks) = (Reader::open(dir.join("perf.data")).unwrap(), Vec::new());
    while let Some(record) = reader.next_record().unwrap() {
        if stacks.unwind(record).is_some() {
            walks.push((stacks.last().0.to_vec(), stacks.last().1));
        }
    }
    walks
}

/// How many stacks are whole with tables, how many of those are without, and how many have a false frame then.
fn compare(rate: u32, command: &str) -> [usize; 3] {
    let text = "#include <map>\n#include <regex>\n#include <sstream>\nint main() { std::map<std::string, std::regex> all;
        for (int i = 0; i < 20000; i++) { std::ostringstream out; out << i * 1.5 << \"a+b\"; all[out.str()] = out.str(); } }";
    let dir = prepared(
        &[("p.cc", text)],
        if command == "./p" {
            "mkdir hidden; g++ -o p p.cc"
        } else {
            "mkdir hidden"
        },
    );
    succeeded(&testkit::output(&mut recorder(
        &dir,
        &format!("-N -e task-clock -F {rate} --call-graph dwarf,32768 {command}"),
    )));
    let mut counts = [0; 3];
    for ((truth, reach), (found, its_reach)) in
        walks(&dir, false).into_iter().zip(walks(&dir, true))
    {
        let is_false = !truth.starts_with(&found) || its_reach == Reach::Whole && truth != found;
        if reach == Reach::Whole {
            counts = [
                counts[0] + 1,
                counts[1] + usize::from(its_reach == Reach::Whole),
                counts[2] + usize::from(is_false),
            ];
            if is_false || its_reach != Reach::Whole && counts[0] - counts[1] < 6 {
                eprintln!("{found:x?}, not {truth:x?}");
            }
        }
    }
    eprintln!("{command}: {counts:?} are whole with tables, whole without, and false");
    counts
}

#[test]
fn instructions_give_what_the_tables_of_libc_libstdcxx_and_a_compiler_do() {
    require!(PerfEvents);
    let Some(_) = program("g++") else { return };
    for command in ["./p", "g++ -O1 -S p.cc"] {
        let [all, whole, wrong] = compare(1000, command);
        // Which instructions are sampled is chance, so this leaves room above the rate of one in 10,000.
        assert!(all > 100 && whole * 100 >= all * 98 && wrong <= 2 + all / 1000);
    }
}

#[test]
#[ignore = "a soak, which needs a gigabyte of disk"]
fn at_most_one_stack_in_ten_thousand_has_a_false_frame() {
    let python = "/usr/bin/python3 -m timeit -n 99999 sorted(map(str,range(99)))";
    let counts = ["./p", "g++ -O2 -S p.cc", python].map(|command| compare(10_000, command));
    let [all, whole, wrong] =
        [0, 1, 2].map(|index| counts.iter().map(|it| it[index]).sum::<usize>());
    assert!(all > 50_000 && whole * 100 >= all * 98 && wrong * 10_000 <= all);
}
