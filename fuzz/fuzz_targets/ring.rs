//! Ring bytes, forward and overwrite, and what a lane does with each record.
#![no_main]

use arbitrary::Arbitrary;
use perf_data::Layouts;
use perf_data::record::{Record, records};
use perf_mmap::{RingReader, simulate};
use perf_record_fuzz::{AnyAttr, AnyRecord, events};

#[derive(Arbitrary, Debug)]
struct Input {
    attrs: (AnyAttr, Option<AnyAttr>),
    size_log: u8,
    position: u64,
    steps: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Record(AnyRecord),
    Garbage(Vec<u8>),
    Drain,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let size = 64 << (input.size_log % 7);
    let honest = !input
        .steps
        .iter()
        .any(|step| matches!(step, Step::Garbage(_)));
    let layouts = Layouts::new(&events(&input.attrs));
    let (mut forward, mut forward_reader) = simulate::forward(size, input.position);
    let (mut overwrite, mut overwrite_reader) = simulate::overwrite(size, input.position);
    let (mut oldest_first, mut newest_first) = (Vec::new(), Vec::new());
    for step in input.steps.iter().chain([&Step::Drain]) {
        let bytes = match step {
            Step::Record(record) => record.bytes(),
            Step::Garbage(bytes) => bytes.clone(),
            Step::Drain => {
                overwrite_reader.peek(&mut Vec::new());
                let all = drain(&mut *forward_reader, size);
                let newest = drain(&mut *overwrite_reader, size);
                if honest {
                    assert_eq!(all.as_ref(), Some(&oldest_first));
                    assert!(newest_first.starts_with(&newest.unwrap()));
                }
                records(&all.unwrap_or_default()).for_each(|record| examine(&layouts, record));
                (oldest_first, newest_first) = (Vec::new(), Vec::new());
                continue;
            }
        };
        if forward.write(&bytes) {
            oldest_first.extend(&bytes);
        }
        if overwrite.write(&bytes) {
            newest_first.splice(..0, bytes);
        }
    }
});

/// One pass, unless the ring is corrupt.
fn drain(reader: &mut dyn RingReader, size: usize) -> Option<Vec<u8>> {
    let promised = reader.begin_pass().ok()?;
    assert!(promised <= size);
    let mut drained = Vec::new();
    loop {
        let pending = reader.pending().ok()?;
        if pending.is_empty() {
            assert_eq!(drained.len(), promised);
            return Some(drained);
        }
        let whole = records(pending).map(|record| record.bytes().len()).sum();
        assert!(whole > 0, "pending bytes begin with a whole record");
        drained.extend(&pending[..whole]);
        reader.release(whole).ok()?;
    }
}

fn examine(layouts: &Layouts, record: Record<'_>) {
    let facts = |record| {
        (
            layouts.event_of(record),
            layouts.pid(record),
            layouts.time(record),
        )
    };
    let before = facts(record);
    let Some(stack) = layouts.user_stack(record) else {
        return;
    };
    let mut bytes = Vec::new();
    stack.trim(record, |piece| bytes.extend(piece));
    let trimmed = Record::first(&bytes).unwrap();
    assert_eq!(trimmed.bytes().len(), bytes.len());
    assert_eq!(stack.trimmed_len(record), bytes.len());
    // With two events, the id may be read from within the stack if their layouts disagree.
    if facts(trimmed).0 == before.0 {
        assert_eq!(facts(trimmed), before);
        let again = layouts.user_stack(trimmed).unwrap();
        assert_eq!(again.trimmed_len(trimmed), bytes.len());
    }
}
