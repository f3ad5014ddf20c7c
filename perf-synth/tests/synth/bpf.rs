#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use perf_data::record::records;
use perf_data::{Ksymbol, Sample};
use perf_synth::Machine;
use testkit::{Scratch, require};

use crate::common::*;

const PROG_LOAD: i32 = 5;
const BTF_LOAD: i32 = 18;

fn load(command: i32, argument: &[u64]) -> Option<OwnedFd> {
    // SAFETY: the callers' pointers are to live buffers of the stated lengths, which are only read.
    let fd = unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            argument.as_ptr(),
            size_of_val(argument),
        )
    };
    // SAFETY: both commands return a new descriptor.
    (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// `int`, `int (void)`, and two static functions of that type, with ids 3 and 4.
fn load_types() -> Option<OwnedFd> {
    let strings = b"\0int\0a_name_of_over_fifteen_bytes\0callee\0";
    let types = [
        1,
        1 << 24,
        4,
        1 << 24 | 32,
        0,
        13 << 24,
        1,
        5,
        12 << 24,
        2,
        34,
        12 << 24,
        2,
    ];
    let len = 4 * types.len() as u32;
    let header = [0x0001_eb9f, 24, 0, len, len, strings.len() as u32];
    let words = header.into_iter().chain(types).flat_map(u32::to_le_bytes);
    let btf: Vec<u8> = words.chain(*strings).collect();
    load(BTF_LOAD, &[btf.as_ptr() as u64, 0, btf.len() as u64])
}

/// A socket filter, never attached, that calls a second function.
fn load_program(name: &[u8; 8], types: Option<&OwnedFd>) -> Option<OwnedFd> {
    let (call_next_but_one, clear_r0, exit) = (1 << 32 | 0x1085, 0xb7, 0x95);
    let code: [u64; 4] = [call_next_but_one, exit, clear_r0, exit];
    let functions: [u32; 4] = [0, 3, 2, 4];
    let mut argument = [0; 12];
    argument[..3].copy_from_slice(&[4 << 32 | 1, code.as_ptr() as u64, c"MIT".as_ptr() as u64]);
    argument[6] = u64::from_le_bytes(*name);
    if let Some(types) = types {
        argument[9..].copy_from_slice(&[
            8 << 32 | types.as_raw_fd() as u64,
            functions.as_ptr() as u64,
            2,
        ]);
    }
    load(PROG_LOAD, &argument)
}

#[test]
fn loaded_programs_get_the_kernels_own_names() {
    require!(Perf, Root);
    let typed = load_types().and_then(|types| load_program(b"short\0\0\0", Some(&types)));
    let (Some(_typed), Some(_plain)) = (typed, load_program(b"untyped\0", None)) else {
        return testkit::skip("permission to load BPF programs");
    };
    let (machine, mut data) = (Machine::current(), Vec::new());
    machine.kernel_maps(&encoder(), &mut data);
    machine.bpf_programs(&encoder(), &mut data);

    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let (mut samples, mut expected) = (Vec::new(), Vec::new());
    for ending in ["_a_name_of_over_fifteen_bytes", "_callee", "_untyped", "_F"] {
        let mut symbols = records(&data).filter_map(Ksymbol::parse);
        let symbol = symbols
            .find(|symbol| symbol.name.ends_with(ending.as_bytes()))
            .expect(ending);
        let (ip, name) = (symbol.start, symbol.name.escape_ascii());
        assert!(
            kallsyms.contains(&format!("{ip:x} t {name}\t[bpf]")),
            "{ip:x} {name}"
        );
        let mut sample = Sample::new(0, 0, ip, 1);
        sample.kernel = true;
        encoder().sample(&mut samples, &sample);
        expected.push(format!("{ip:x} {name}"));
    }
    let mut features = machine.features();
    machine.describe_bpf_programs(usize::MAX, &mut features, &encoder(), &mut data);
    let directory = Scratch::new();
    let file = write_recording(&directory, event(), features, &[data, samples].concat());
    assert_eq!(tidy(&testkit::script(&file, &["-F", "ip,sym"])), expected);

    // perf makes these names and addresses from the programs' descriptions and types alone.
    let header = run(testkit::perf()
        .args(["report", "--header-only", "-I", "-i"])
        .arg(&file));
    for (address, name) in expected
        .iter()
        .filter_map(|line| line.split_once(' '))
        .take(2)
    {
        // perf takes another tag than the kernel for a program's first function.
        let name = &name["bpf_prog_0123456789abcdef".len()..];
        assert!(
            header.contains(&format!("{name} addr 0x{address} size ")),
            "{name} in {header}"
        );
    }
    assert!(
        testkit::script(file, &["--show-bpf-events"])
            .matches("PERF_RECORD_BPF_EVENT type 1")
            .count()
            >= 2
    );
}
