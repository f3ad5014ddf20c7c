//! The tables of real libraries are the oracle for their instructions.

use super::*;
use crate::binary::{Advice, Binary};
use crate::registers::PC;
use std::process::Command;

/// Of the addresses whose table goes by the stack pointer: how many get the same frame, none, or another.
fn compare(compiler: &str, library: &str, every: usize) -> Option<[u32; 3]> {
    let Ok(found) = Command::new(compiler)
        .arg(format!("-print-file-name={library}"))
        .output()
    else {
        assert!(std::env::var_os("CI").is_none(), "{compiler} is missing");
        eprintln!("skipped: {compiler} is missing");
        return None;
    };
    let image = std::fs::read(str::from_utf8(&found.stdout).unwrap().trim()).unwrap();
    let binary = Binary::from_bytes(&image).unwrap();
    let (arch, text) = (binary.arch, &binary.text);
    let (mut counts, mut scratch, mut rng) = ([0; 3], Box::default(), fastrand::Rng::with_seed(1));
    let elf = crate::elf::Elf::read(crate::elf::Storage::Bytes(&image)).unwrap();
    // In a library, code has its offset as its address.
    let std::ops::Range { start: mut at, end } = elf.addresses(".text").unwrap();
    while at < end {
        let step = Code::new(arch, text).step(at).unwrap();
        let is_call = matches!(step.flow, Flow::Call(_));
        let here = at;
        at += step.len.max(1);
        if step.flow == Flow::Nothing || rng.usize(..every) > 0 {
            continue;
        }
        let Advice::Rule(
            truth @ Rule {
                cfa: Cfa::Offset(base, _),
                ..
            },
        ) = binary.advice_at(here, &mut scratch)
        else {
            continue;
        };
        let frame = |rule: &Rule| (rule.cfa, rule.recovery(PC).filter(|_| arch == Arch::X86_64));
        match read(arch, text, if is_call { at } else { here }, !is_call).unwrap() {
            _ if base != arch.stack_pointer() => {}
            Reading::Returns(rule) | Reading::Endless(rule) if frame(&rule) == frame(&truth) => {
                counts[0] += 1
            }
            Reading::Returns(rule) | Reading::Endless(rule) if matches!(rule.cfa, Cfa::Offset(its, _) if its == base) =>
            {
                eprintln!("{library} {here:x}: {:?}, not {:?}", rule.cfa, truth.cfa);
                counts[2] += 1;
            }
            _ => counts[1] += 1,
        }
    }
    Some(counts)
}

/// Code for errors, which seldom runs, counts here like any other, and no stack is there to check a rule against.
#[test]
fn nearly_every_address_of_the_c_library_gets_the_rule_of_its_table() {
    for compiler in ["x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc"] {
        if let Some([same, none, other]) = compare(compiler, "libc.so.6", 100) {
            eprintln!("{compiler}: {same} the same, {none} none, {other} another");
            assert!(same > 1000 && none < same / 20 && other < same / 100);
        }
    }
}
