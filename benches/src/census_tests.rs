use testkit::{GETPPID_EVENT, Gated, Scratch, require};

use super::*;

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    let size = (RECORD_HEADER + body.len()) as u16;
    [&kind.to_le_bytes()[..], &[0, 0], &size.to_le_bytes(), body].concat()
}

fn pipe(records: &[Vec<u8>]) -> Result<Census> {
    Census::of_stream(
        &[
            &b"PERFILE2"[..],
            &PIPE_HEADER.to_le_bytes(),
            &records.concat(),
        ]
        .concat()[..],
    )
}

#[test]
fn the_two_kinds_of_loss_are_not_added() {
    let in_ring = record(LOST, &[99u64.to_le_bytes(), 5u64.to_le_bytes()].concat());
    assert_eq!(
        pipe(&[in_ring.clone(), in_ring.clone()]).unwrap().lost(),
        10
    );
    assert_eq!(
        pipe(&[in_ring, record(LOST_SAMPLES, &7u64.to_le_bytes())])
            .unwrap()
            .lost(),
        7
    );
}

#[test]
fn a_sample_may_span_compressed_records_of_either_type() {
    let samples = record(SAMPLE, &[1; 24]).repeat(3);
    let [first, second] =
        [&samples[..44], &samples[44..]].map(|part| zstd::encode_all(part, 1).unwrap());
    let padded = [&(second.len() as u64).to_le_bytes()[..], &second, &[0; 3]].concat();
    assert_eq!(
        pipe(&[record(COMPRESSED, &first), record(COMPRESSED2, &padded)])
            .unwrap()
            .kept,
        3
    );
}

#[test]
fn damage_is_an_error() {
    assert!(pipe(&[vec![0; 8]]).is_err());
    assert!(pipe(&[record(SAMPLE, &[0; 16])[..20].to_vec()]).is_err());
    assert!(pipe(&[record(LOST, &[0; 8])]).is_err());
}

#[test]
fn every_call_is_kept_or_lost_in_each_of_stock_perfs_layouts() {
    require!(Perf, Tracefs);
    for layout in ["-B", "-z", "--threads"] {
        let dir = Scratch::new();
        let mut perf = testkit::perf();
        perf.args([
            "record",
            "-q",
            "-N",
            "--no-bpf-event",
            "-m8",
            layout,
            "-e",
            GETPPID_EVENT,
            "-o",
        ]);
        let mut gated = Gated::spawn(
            perf.arg(dir.join("out"))
                .args(testkit::workload_argv("gated")),
        );
        gated.child.stop();
        gated.request("getppid 5000");
        gated.child.resume();
        assert!(gated.child.wait().success());
        let census = Census::of_path(&dir.join("out")).unwrap();
        let script = testkit::script_lenient(dir.join("out"), &[]).stdout;
        assert_eq!(census.kept, script.lines().count() as u64, "{layout}");
        // The ring may also have been full for the workload's EXIT record.
        assert!(
            (5000..=5001).contains(&(census.kept + census.lost())),
            "{layout}: {census:?}"
        );
    }
}

#[test]
fn a_pipes_tracing_data_is_stepped_over() {
    require!(Perf, Tracefs);
    let mut perf = testkit::perf();
    perf.args([
        "record",
        "-q",
        "--no-bpf-event",
        "-e",
        GETPPID_EVENT,
        "-o",
        "-",
    ]);
    let stream = testkit::output(perf.args(testkit::workload_argv("getppid 2 50"))).stdout;
    assert_eq!(Census::of_stream(&stream[..]).unwrap().kept, 100);
}
