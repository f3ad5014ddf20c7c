//! Writes a recording of what runs on this machine, with no samples, and says how long each part
//! took. Read it with `perf buildid-list -i FILE` or `perf report --header-only -I -i FILE`.

use std::error::Error;
use std::time::Instant;

use perf_data::{Attr, AttrFlags, Encoder, Event, Features, Header, Recording, SampleType};
use perf_synth::{BuildIds, Machine, TaskScan};

const DUMMY_EVENT: u64 = 9;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: inventory FILE")?;
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, DUMMY_EVENT);
    attr.set_sample_type(SampleType::IP | SampleType::TID | SampleType::TIME);
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let (machine, encoder, mut records) = (Machine::current(), Encoder::new(&attr), Vec::new());

    let mut features = timed("machine", || machine.features());
    let mut warnings = timed("kernel", || machine.kernel_maps(&encoder, &mut records));
    timed("BPF programs", || {
        machine.bpf_programs(&encoder, &mut records)
    });
    warnings.extend(timed("tasks", || {
        TaskScan::new(&machine).all(&encoder, &mut records)
    }));
    let mut ids = BuildIds::new(&machine).all(true).cache(None);
    timed("build ids", || ids.observe_existing(&records));
    features.build_ids(&ids.entries());
    for warning in warnings.into_iter().chain(ids.warnings()) {
        eprintln!("warning: {warning}");
    }

    let header = Header::new(vec![Event::new(attr, "dummy", vec![1])], features);
    let mut recording = Recording::create(path, &header)?;
    recording.append(&records)?;
    recording.finish(&Features::default())?;
    Ok(())
}

fn timed<T>(part: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    println!("{part}: {:.2?}", began.elapsed());
    result
}
