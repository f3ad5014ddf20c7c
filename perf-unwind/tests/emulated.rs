//! A real aarch64 program with signed return addresses, run by QEMU. libgcc gives the answers.
#![cfg(target_arch = "x86_64")]

use perf_unwind::{AddressSpace, Arch, Binary, Code, End, Registers, Sample, Unwinder};
use std::collections::BTreeSet;
use std::process::Command;

const CC: &str = "aarch64-linux-gnu-gcc";
const QEMU: &str = "qemu-aarch64";
const BASE: u64 = 0x40_0000;

struct Process(Binary);

impl AddressSpace for Process {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        match address {
            BASE..0x50_0000 => Code::Binary(&self.0, address - BASE),
            _ => Code::Nothing,
        }
    }
}

fn stdout(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    output.stdout
}

fn words(bytes: &[u8]) -> Vec<u64> {
    let word = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().unwrap());
    bytes.chunks(8).map(word).collect()
}

#[test]
fn every_sample_agrees_with_libgcc() {
    for tool in [CC, QEMU] {
        if Command::new(tool).arg("--version").output().is_err() {
            assert!(std::env::var_os("CI").is_none(), "{tool} is missing");
            return eprintln!("skipped: {tool} is missing");
        }
    }
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/emulated");
    for flags in ["-fno-omit-frame-pointer", "-fomit-frame-pointer"] {
        stdout(
            Command::new(CC)
                .args(["-O2", "-w", "-static", "-mbranch-protection=standard"])
                .args([flags, "-o", program])
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/emulated.c")),
        );
        // So that a signal can come at any instruction. The option has had two names.
        let samples = stdout(
            Command::new(QEMU)
                .envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")])
                .args(["-cpu", "max,pauth-impdef=on", program]),
        );
        let mut process = Process(Binary::from_bytes(&std::fs::read(program).unwrap()).unwrap());
        let (mut unwinder, mut frames) = (Unwinder::new(), Vec::new());
        let (mut compared, mut was_signed) = (BTreeSet::new(), false);
        for sample in samples.chunks(96 * 8 + 8192) {
            let (head, stack) = sample.split_at(96 * 8);
            let head = words(head);
            let (values, trace) = head.split_at(33);
            let registers = Registers::from_sample(Arch::Aarch64, (1 << 33) - 1, values.to_vec());
            let end = unwinder.unwind(&Sample::new(registers, stack), &mut process, &mut frames);
            assert_eq!(end, End::Root, "{flags}: {frames:x?}");
            // It begins with the handler, the trampoline and the interrupted instruction.
            let callers = trace[3..].iter().take_while(|&&address| address != 0);
            let callers = Vec::from_iter(callers.map(|address| address - 1));
            // libgcc cannot leave a PLT stub.
            if !callers.is_empty() {
                assert_eq!((frames[0], &frames[1..]), (trace[2], &callers[..]));
                compared.insert(frames[0]);
            }
            was_signed |= values[30] >> 48 != 0;
        }
        assert!(compared.len() > 40 && was_signed, "{}", compared.len());
    }
}
