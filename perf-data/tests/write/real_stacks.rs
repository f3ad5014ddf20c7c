//! Trimming the kernel's own stack copies.

use std::fs::File;

use perf_data::read::Reader;
use perf_data::record::Kind;
use perf_data::*;
use testkit::{Printed, Scratch, output, perf, require, script, script_stdin, workload_argv};

use crate::fixture::append;

#[test]
fn trimmed_stacks_in_a_pipe_without_build_ids_unwind_as_before() {
    require!(Perf, PerfEvents, Cc);
    let dir = Scratch::new();
    let mut record = perf();
    record.args("record -q -N -e cpu-clock:u -F 300 --call-graph dwarf,32000 -o".split(' '));
    Printed::from(output(
        record
            .arg(dir.join("stock"))
            .arg("--")
            .args(workload_argv("split 20")),
    ))
    .clean();

    let mut reader = Reader::open(dir.join("stock")).unwrap();
    let layouts = Layouts::new(&reader.header().events);
    let mut writer = PipeWriter::new(File::create(dir.join("ours")).unwrap(), "-");
    let mut stream = writer.begin(reader.header(), &[], 1).unwrap().remove(0);
    let (mut records, mut untrimmed_len) = (Vec::new(), 0);
    while let Some(record) = reader.next_record().unwrap() {
        untrimmed_len += record.bytes().len();
        match layouts.user_stack(record) {
            Some(stack) => stack.trim(record, |piece| records.extend_from_slice(piece)),
            None if record.kind() < Kind::HEADER_ATTR => records.extend_from_slice(record.bytes()),
            None => {}
        }
    }
    append(&mut stream, &records).unwrap();

    assert!(records.len() < untrimmed_len * 3 / 4);
    let args = ["--no-inline", "-F", "comm,time,ip,sym,dso"];
    let expected = script(dir.join("stock"), &args);
    assert!(expected.contains("split_outer"), "{expected}");
    assert_eq!(
        script_stdin(&std::fs::read(dir.join("ours")).unwrap(), &args),
        expected
    );
}
