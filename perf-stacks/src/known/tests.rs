use super::*;
use crate::Library;
use perf_binaries::{Identifier, Locator};
use perf_data::{Attr, AttrFlags, Comm, Encoder, Event, SampleType};
use perf_synth::TaskModel;
use std::os::unix::ffi::OsStrExt;

const PID: u32 = 7;
const PAGE: u64 = 4096;

fn described(code: Code<'_>) -> String {
    match code {
        Code::Binary(binary, offset) => format!("{binary:p}+{offset}"),
        other => format!("{other:?}"),
    }
}

#[test]
fn what_is_known_is_what_the_task_model_says() {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.set_sample_type(SampleType::TID | SampleType::TIME);
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let events = [Event::new(attr, "clock", Vec::new())];
    let layouts = Layouts::new(&events);
    let library = Library::new(Identifier::live(Locator::new(None).into(), None).into());
    let [one, other] = ["/bin/sh", "/bin/true"].map(|it| std::fs::canonicalize(it).unwrap());
    let paths = [
        one.as_os_str().as_bytes(),
        other.as_os_str().as_bytes(),
        b"//anon",
        b"/none",
    ];
    let (mut in_binaries, mut misses) = (0, 0);
    for seed in 0..40 {
        let mut rng = testkit::Rng::with_seed(seed);
        let (mut model, code) = (TaskModel::new(&events), KnownCode::default());
        let (mut time, mut learnt) = (1, 1);
        for _ in 0..60 {
            time += rng.u64(1..3 * DOUBTFUL_NANOSECONDS);
            let (encoder, mut record) = (Encoder::new(&attr).at(time), Vec::new());
            let (start, len) = (PAGE * rng.u64(1..24), PAGE * rng.u64(1..6));
            let path = paths[rng.usize(..paths.len())];
            match rng.u8(..20) {
                0 => encoder.comm(
                    &mut record,
                    &Comm {
                        pid: PID,
                        tid: PID,
                        name: b"new",
                        exec: true,
                    },
                ),
                kind => {
                    let (pid, tid, data) = (PID, PID, kind == 1);
                    encoder.mmap(
                        &mut record,
                        &Mapping {
                            pid,
                            tid,
                            start,
                            len,
                            path,
                            data,
                            ..Mapping::default()
                        },
                    );
                }
            }
            model.observe(&record);
            model.settle(time + 1);
            code.observe(&layouts, &record);

            let maps = model.maps_of(PID, 0);
            let mut truth = ProcessSpace::new(&maps, &library, time);
            let mut known = code.space_of(PID);
            for _ in 0..40 {
                // Rings are drained one after another, so time goes back and forth.
                let address = rng.u64(..32 * PAGE);
                truth.time = rng.u64(learnt..=time);
                let at = truth.time;
                let expected = described(truth.code_at(address));
                let Some(known) = &mut known else { continue };
                known.begin_walk(at);
                let found = described(known.code_at(address));
                assert!(
                    known.has_missed || found == expected,
                    "seed {seed}: {found}, not {expected}"
                );
                misses += u32::from(known.has_missed);
                in_binaries += u32::from(!known.has_missed && found.contains('+'));
            }
            if rng.u8(..4) == 0 {
                code.learn(PID, &truth, time);
                learnt = time;
            }
        }
    }
    assert!(
        in_binaries > 5000 && misses > 5000,
        "{in_binaries} {misses}"
    );
}

#[test]
fn a_process_is_unknown_once_changes_since_its_snapshot_are_forgotten() {
    let mut changes = Changes::default();
    let at = |time| Change {
        time,
        addresses: 0..1,
        is_anonymous_code: false,
    };
    changes.add(PID, at(20));
    assert_eq!(changes.after(10, PID).map(|it| it.len()), Some(1));
    (0..10_000).for_each(|_| changes.add(PID + 1, at(30)));
    assert!(changes.after(10, PID).is_none());
    assert_eq!(changes.after(30, PID).map(|it| it.len()), Some(0));
}

#[test]
fn nothing_is_known_after_a_mapping_without_a_time() {
    let attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    let library = Library::new(Identifier::live(Locator::new(None).into(), None).into());
    let (code, maps, mut record) = (KnownCode::default(), ProcessMaps::default(), Vec::new());
    code.learn(PID, &ProcessSpace::new(&maps, &library, 1), 1);
    assert!(code.space_of(PID).is_some());
    Encoder::new(&attr).mmap(
        &mut record,
        &Mapping {
            pid: PID,
            len: PAGE,
            path: b"/a",
            ..Mapping::default()
        },
    );
    code.observe(
        &Layouts::new(&[Event::new(attr, "clock", Vec::new())]),
        &record,
    );
    assert!(code.space_of(PID).is_none());
}
