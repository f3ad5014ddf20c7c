//! Side-band records, through the model that names the tasks of later files.
#![no_main]

use arbitrary::Arbitrary;
use perf_data::record::records;
use perf_record_fuzz::{AnyAttr, AnyRecord, events};
use perf_synth::TaskModel;

#[derive(Arbitrary, Debug)]
enum Step {
    Observe(AnyRecord),
    Settle(u64),
    Forget(u64, Option<u8>),
    Replay,
}

libfuzzer_sys::fuzz_target!(|input: ((AnyAttr, Option<AnyAttr>), Vec<Step>)| {
    let events = events(&input.0);
    let mut model = TaskModel::new(&events);
    for step in input
        .1
        .iter()
        .chain(&[Step::Settle(u64::MAX), Step::Replay])
    {
        match step {
            Step::Observe(record) => model.observe(&record.bytes()),
            Step::Settle(time) => model.settle(*time),
            Step::Forget(time, needed) => model.forget(*time, |_| needed.map(u64::from)),
            Step::Replay => {
                let (mut owed, mut out) = (perf_synth::DeferredMaps::default(), Vec::new());
                owed.open(&model, &mut out);
                owed.append_all(&model, &mut out);
                let framed: usize = records(&out).map(|record| record.bytes().len()).sum();
                assert_eq!(framed, out.len());
                TaskModel::new(&events).observe(&out);
            }
        }
    }
});
