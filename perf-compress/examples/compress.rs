//! Compresses an existing recording into a file that stock perf still opens.
//!
//! `cargo run -p perf-compress --example compress -- perf.data small.data [LEVEL]`

use std::error::Error;
use std::path::Path;

use perf_compress::{Compressor, Decompressor, Zstd};
use perf_data::read::Reader;
use perf_data::record::Kind;
use perf_data::{Features, Layouts, Recording};

const BATCH_LEN: usize = 1 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (input, output, level) = match &arguments[..] {
        [input, output] => (input, output, 3),
        [input, output, level] => (input, output, level.to_string_lossy().parse()?),
        _ => return Err("usage: compress INPUT OUTPUT [LEVEL]".into()),
    };
    let bytes = compress(input.as_ref(), output.as_ref(), Zstd::new(level)?)?;
    println!("wrote {bytes} bytes");
    Ok(())
}

fn compress(input: &Path, output: &Path, mut zstd: Zstd) -> Result<u64, Box<dyn Error>> {
    let mut reader = Reader::open(input)?.inflating(Decompressor::new, Decompressor::inflate);
    let layouts = Layouts::new(&reader.header().events);
    let mut recording = Recording::create(output, reader.header())?;
    let (mut batch, mut stored) = (Vec::new(), Vec::new());
    let (mut len_before, mut len_after) = (0, 0);
    loop {
        let record = reader.next_record()?;
        if record.is_some_and(|record| record.kind() == Kind::AUXTRACE) {
            return Err(
                "hardware trace is indexed by file offset, so it cannot be compressed".into(),
            );
        }
        // Round markers and synthesized records, which have no time, must stay in plain sight.
        let packs = record
            .is_some_and(|record| record.kind() == Kind::SAMPLE || layouts.time(record) > Some(0));
        let bytes = record.map_or(&[][..], |record| record.bytes());
        if packs {
            batch.extend_from_slice(bytes);
        }
        if !packs || batch.len() >= BATCH_LEN {
            zstd.compress(&batch, &mut stored)?;
            (len_before, len_after) = (len_before + batch.len(), len_after + stored.len());
            stored.extend_from_slice(if packs { &[] } else { bytes });
            recording.append(&stored)?;
            batch.clear();
            stored.clear();
        }
        if record.is_none() {
            break;
        }
    }
    let (description, ratio) = (zstd.description(), len_before / len_after.max(1));
    let mut features = Features::default();
    features.compression(
        description.level,
        ratio.try_into()?,
        description.max_inflated_len,
    );
    Ok(recording.finish(&features)?.bytes)
}
