use super::*;
use crate::testing::disk::zstd;
use crate::testing::world::{World, ms};
use perf_compress::{Decompressor, Description};
use perf_data::record::records;

fn job() -> Job {
    let mut world = World::new(1);
    let chunk = world.chunk(world.shell, 100, ms(1));
    Job {
        ticket: 7,
        chunk,
        maps: Maps::default(),
    }
}

#[test]
fn a_chunk_comes_back_under_its_ticket_and_inflates_to_its_records() {
    let (ticket, chunk) = Worker::compressing(zstd()).work(job()).unwrap();
    assert_eq!((ticket, chunk.tally.samples), (7, 100));
    assert!(chunk.stored().len() < chunk.batch.len());
    let (mut decompressor, mut out, mut len) = (Decompressor::new(), vec![0; 1 << 20], 0);
    for record in records(chunk.stored()) {
        let mut payload = record.body();
        while !payload.is_empty() {
            len += decompressor.inflate(&mut payload, &mut out[len..]).unwrap();
        }
    }
    assert!(out[..len] == chunk.batch[..]);
}

struct Panicking;

impl Compressor for Panicking {
    fn compress(&mut self, _: &[u8], _: &mut Vec<u8>) -> Result<(), perf_compress::Error> {
        panic!("made-up bug")
    }

    fn bound(&self, input_len: usize) -> usize {
        input_len
    }

    fn description(&self) -> Description {
        Description::new(1, 4096)
    }
}

#[test]
fn a_panic_of_the_compressor_is_an_error() {
    let outcome = Worker::compressing(Box::new(Panicking)).work(job());
    assert!(matches!(outcome, Err(Error::Panic(text)) if text == "made-up bug"));
}
