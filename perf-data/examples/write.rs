//! Writes a made-up profile of two functions with a 3:1 split, for trying out a viewer.
//!
//! `cargo run -p perf-data --example write -- demo.data && perf report -i demo.data`

use perf_data::{
    Attr, AttrFlags, Encoder, Event, Features, Header, Ksymbol, Mapping, Recording, Sample,
    SampleType,
};

const KERNEL: u64 = 0xffff_ffff_8100_0000;
const MAIN: u64 = 0xffff_ffff_c000_0000;
const PARSE: u64 = MAIN + 0x100;
const RENDER: u64 = MAIN + 0x200;

fn main() -> Result<(), perf_data::Error> {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_period = 1_000_000;
    attr.set_sample_type(
        SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CALLCHAIN,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let header = Header::new(
        vec![Event::new(attr, "cpu-clock", vec![1])],
        Features::default(),
    );

    let (encoder, mut records) = (Encoder::new(&attr), Vec::new());
    // Without a map of the kernel, perf warns that its addresses were hidden.
    let kernel = Mapping {
        pid: u32::MAX,
        start: KERNEL,
        pgoff: KERNEL,
        len: 0x1000,
        path: b"[kernel.kallsyms]_text",
        kernel: true,
        ..Mapping::default()
    };
    encoder.mmap(&mut records, &kernel);
    // Symbols of kernel code made at run time need no file on disk.
    for (start, name) in [(MAIN, "main"), (PARSE, "parse"), (RENDER, "render")] {
        let symbol = Ksymbol {
            start,
            len: 0x100,
            kind: Ksymbol::BPF,
            name: name.as_bytes(),
            unregister: false,
        };
        encoder.ksymbol(&mut records, &symbol);
    }
    for tick in 1..=1000 {
        let ip = if tick % 4 == 0 { RENDER } else { PARSE };
        let time = tick * attr.sample_period;
        let mut sample = Sample::new(0, 0, ip, time);
        sample.kernel = true;
        let callchain = [ip, MAIN];
        sample.callchain = &callchain;
        encoder.sample(&mut records, &sample);
    }

    let path = std::env::args_os()
        .nth(1)
        .unwrap_or_else(|| "demo.data".into());
    let mut recording = Recording::create(path, &header)?;
    recording.append(&records)?;
    let finished = recording.finish(&Features::default())?;
    println!(
        "wrote {} bytes to {}",
        finished.bytes,
        finished.path.display()
    );
    Ok(())
}
