//! Stock perf and `linux-perf-data` find every sample in what we compress.

mod common;

use common::{noise, record};
use perf_compress::{Compressor, Zstd};
use perf_data::record::{FINISHED_ROUND, Kind};
use perf_data::{Attr, Event, Features, Header, Recording, SampleType};
use testkit::{Need, ReadBack, Rng, Scratch};

/// A sample of `len` bytes, filled with raw data that compresses or not.
fn sample(time: u64, len: usize, noisy: bool) -> Vec<u8> {
    let raw_len = len - 28;
    let raw = if noisy {
        noise(time, raw_len)
    } else {
        vec![1; raw_len]
    };
    let fields = [
        &[1; 8][..],
        &time.to_ne_bytes(),
        &(raw_len as u32).to_ne_bytes(),
        &raw,
    ];
    record(Kind::SAMPLE, &fields.concat())
}

/// Writes batches of samples of these shapes, with two compressors in turn, and reads them back.
fn assert_readable(level: i32, batches: &[Vec<(usize, bool)>]) {
    let mut compressors = [Zstd::new(level).unwrap(), Zstd::new(level).unwrap()];
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_period = 1;
    attr.set_sample_type(SampleType::TID | SampleType::TIME | SampleType::RAW);
    let mut features = Features::default();
    features.cpu_counts(8, 8);
    features.compression(level, 1, compressors[0].description().max_inflated_len);
    let header = Header::new(vec![Event::new(attr, "cpu-clock", vec![1])], features);

    let dir = Scratch::new();
    let mut recording = Recording::create(dir.join("perf.data"), &header).unwrap();
    let mut count = 0;
    for (index, shapes) in batches.iter().enumerate() {
        let (mut batch, mut out) = (Vec::new(), Vec::new());
        for &(len, noisy) in shapes {
            count += 1;
            batch.extend(sample(count, len, noisy));
        }
        compressors[index % 2].compress(&batch, &mut out).unwrap();
        recording.append(&out).unwrap();
        recording.append(&FINISHED_ROUND).unwrap();
    }
    recording.finish(&Features::default()).unwrap();

    assert_eq!(
        ReadBack::file(dir.join("perf.data")).times,
        Vec::from_iter(1..=count)
    );
    if Need::Perf.check() {
        let times = testkit::script(dir.join("perf.data"), &["--ns", "-F", "time"]);
        assert!(
            times
                .split_whitespace()
                .eq((1..=count).map(|time| format!("0.{time:09}:")))
        );
    }
}

#[test]
fn the_largest_records() {
    for level in [-5, 1, 22] {
        assert_readable(
            level,
            &[
                vec![(65_528, true); 3],
                vec![(65_528, false); 3],
                vec![(32, true)],
            ],
        );
    }
}

#[test]
fn incompressible_outputs_around_the_record_limit() {
    let sizes = (64_960..=65_528).step_by(8);
    let batches = sizes.flat_map(|len| [vec![(len, true)], vec![(len - 32, true), (32, true)]]);
    assert_readable(1, &Vec::from_iter(batches));
}

#[test]
fn seeded_mixtures() {
    for (seed, level) in [(1, -1), (2, 1), (3, 5)] {
        let mut rng = Rng::with_seed(seed);
        let batch = |_| {
            let most_words = rng.choice([10, 2000, 8192]).unwrap();
            let count = rng.usize(1..(1 << 17) / most_words);
            Vec::from_iter((0..count).map(|_| (8 * rng.usize(4..most_words), rng.bool())))
        };
        assert_readable(level, &Vec::from_iter((0..8).map(batch)));
    }
}
