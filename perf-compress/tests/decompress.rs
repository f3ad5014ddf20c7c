//! Streams like stock perf's, and bad ones.

mod common;

use std::io::Write;

use common::{inflate, noise};
use perf_compress::{Decompressor, Error};

/// A frame that is flushed and never ended.
fn open_frame(data: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(data).unwrap();
    encoder.flush().unwrap();
    encoder.get_ref().clone()
}

#[test]
fn an_open_frame_may_be_cut_anywhere_and_read_in_any_steps() {
    let data = noise(1, 3000).repeat(50);
    let stream = open_frame(&data, 27);
    for (cut, step) in [(1, 4096), (7, 1), (1000, 150_000), (usize::MAX, 1000)] {
        let mut decompressor = Decompressor::new();
        let pieces = stream
            .chunks(cut)
            .flat_map(|payload| inflate(&mut decompressor, payload, step));
        assert!(pieces.eq(data.iter().copied()), "cut {cut}, step {step}");
    }
}

#[test]
fn frames_may_follow_one_another_in_a_payload() {
    let frames = [&b"one"[..], b"", b"two"].map(|data| zstd::encode_all(data, 1).unwrap());
    assert_eq!(
        inflate(&mut Decompressor::new(), &frames.concat(), 3),
        b"onetwo"
    );
}

#[test]
fn a_bomb_is_inflated_only_as_far_as_asked() {
    let bomb = open_frame(&vec![0; 32 << 20], 17);
    let (mut payload, mut piece) = (&bomb[..], [1; 4096]);
    assert_eq!(
        Decompressor::new()
            .inflate(&mut payload, &mut piece)
            .unwrap(),
        4096
    );
    assert_eq!(piece, [0; 4096]);
    assert!(payload.len() > bomb.len() * 9 / 10);
}

#[test]
fn garbage_and_huge_windows_are_errors() {
    for payload in [noise(1, 100), vec![0; 16], open_frame(b"data", 28)] {
        let result = Decompressor::new().inflate(&mut &payload[..], &mut [0; 64]);
        assert!(matches!(result, Err(Error::Inflate(_))), "{result:?}");
    }
}
