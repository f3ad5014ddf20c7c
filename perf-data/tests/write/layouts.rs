//! Finding fields in samples of any layout.

use perf_data::record::{FINISHED_ROUND, Record};
use perf_data::{SampleType as S, *};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::fixture::{attr, seeded};

const ID: u64 = 0x1d;
const PID: u32 = 0x51d;
const TIME: u64 = 0x71e;
const FILL: u64 = 0xf1f1_f1f1_f1f1_f1f1;
const STALE: u8 = 0xee;

fn any_attr() -> impl Strategy<Value = Attr> {
    (
        0..1_u64 << 25,
        0..32_u64,
        0..1_u64 << 20,
        any::<u64>(),
        any::<bool>(),
    )
        .prop_map(|(fields, read, branch, regs, all)| {
            let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
            attr.set_sample_type(S::from_bits_retain(fields));
            attr.set_read_format(ReadFormat::from_bits_retain(read));
            attr.set(AttrFlags::SAMPLE_ID_ALL, all);
            (
                attr.branch_sample_type,
                attr.sample_regs_user,
                attr.sample_stack_user,
            ) = (branch, regs, 256);
            attr
        })
}

fn with(mut attr: Attr, fields: S) -> Attr {
    attr.set_sample_type(attr.sample_type() | fields);
    attr
}

fn layouts(attrs: [Attr; 2]) -> Layouts {
    Layouts::new(&[
        Event::new(attrs[0], "a", vec![1, 2]),
        Event::new(attrs[1], "b", vec![ID]),
    ])
}

fn frame(kind: u32, body: &[u8]) -> Vec<u8> {
    [
        &kind.to_ne_bytes()[..],
        &[2, 0],
        &(body.len() as u16 + 8).to_ne_bytes(),
        body,
    ]
    .concat()
}

/// A sample as perf_event_open(2) lays it out, with `n` of everything that repeats.
fn kernel_sample(attr: &Attr, n: usize, stack: &[u8], used: usize) -> Vec<u8> {
    let words = |head: &[u64], fill: usize| -> Vec<u8> {
        [head, &vec![FILL; fill]]
            .concat()
            .iter()
            .flat_map(|word| word.to_ne_bytes())
            .collect()
    };
    let has = |bits: u64, bit: u32| (bits >> bit & 1) as usize;
    let (read, branch) = (attr.read_format().bits(), attr.branch_sample_type);
    let (times, counter) = (has(read, 0) + has(read, 1), 1 + has(read, 2) + has(read, 4));
    let count = [n as u64];
    let parts = [
        (S::IDENTIFIER, words(&[ID], 0)),
        (S::IP, words(&[], 1)),
        (S::TID, [PID.to_ne_bytes(), [9; 4]].concat()),
        (S::TIME, words(&[TIME], 0)),
        (S::ADDR, words(&[], 1)),
        (S::ID, words(&[ID], 0)),
        (S::STREAM_ID, words(&[], 1)),
        (S::CPU, words(&[], 1)),
        (S::PERIOD, words(&[], 1)),
        (
            S::READ,
            if has(read, 3) == 1 {
                words(&count, times + n * counter)
            } else {
                words(&[], times + counter)
            },
        ),
        (S::CALLCHAIN, words(&count, n)),
        (
            S::RAW,
            [
                &(8 * n as u32 + 4).to_ne_bytes()[..],
                &[7; 4],
                &words(&[], n),
            ]
            .concat(),
        ),
        (
            S::BRANCH_STACK,
            words(&count, has(branch, 17) + n * (3 + has(branch, 19))),
        ),
        (
            S::REGS_USER,
            words(
                &count,
                n.min(1) * attr.sample_regs_user.count_ones() as usize,
            ),
        ),
        (
            S::STACK_USER,
            [
                &words(&[stack.len() as u64], 0),
                stack,
                &words(&[used as u64], 0),
            ]
            .concat(),
        ),
        (S::WEIGHT, words(&[], 1)),
        (S::DATA_SRC, words(&[], 1)),
    ];
    let present = parts
        .into_iter()
        .filter(|(field, _)| attr.sample_type().contains(*field));
    frame(9, &present.flat_map(|(_, bytes)| bytes).collect::<Vec<_>>())
}

fn trimmed(stack: UserStack, record: Record<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    stack.trim(record, |piece| out.extend_from_slice(piece));
    assert_eq!(out.len(), stack.trimmed_len(record));
    out
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn trimming_drops_exactly_the_stale_bytes(other in any_attr(), attr in any_attr(), n in 0..4_usize, used in 0..=256_usize) {
        let attr = with(attr, S::IDENTIFIER | S::STACK_USER);
        let layouts = layouts([with(other, S::IDENTIFIER), attr]);
        let stack = |len: usize, rest| [vec![0x5a; used], vec![rest; len - used]].concat();
        let bytes = kernel_sample(&attr, n, &stack(256, STALE), used);
        let record = Record::first(&bytes).unwrap();
        let found = layouts.user_stack(record).unwrap();
        prop_assert!(layouts.copies_stacks());
        prop_assert_eq!(found.is_cut_short(), used == 256);
        let short = trimmed(found, record);
        prop_assert_eq!(&short, &kernel_sample(&attr, n, &stack(used.next_multiple_of(8).max(8), 0), used));
        let again = layouts.user_stack(Record::first(&short).unwrap()).unwrap();
        prop_assert_eq!(again.is_cut_short(), used == 256);
    }

    #[test]
    fn ids_pids_and_times_are_found(other in any_attr(), attr in any_attr(), same in any::<bool>()) {
        let [mut other, attr] = if same { [with(attr, S::ID); 2] } else { [other, attr].map(|attr| with(attr, S::IDENTIFIER)) };
        let trailer = attr.has(AttrFlags::SAMPLE_ID_ALL);
        other.set(AttrFlags::SAMPLE_ID_ALL, trailer);
        let layouts = layouts([other, attr]);
        let time = attr.sample_type().contains(S::TIME).then_some(TIME);
        let pid = attr.sample_type().contains(S::TID).then_some(PID);
        let encoder = Encoder::new(&attr).id(ID).at(TIME).cpu(3);
        let (mut made_up, mut named) = (Vec::new(), Vec::new());
        let mut sample = Sample::new(PID, 0, 0, TIME);
        sample.callchain = &[1];
        sample.raw = &[2];
        sample.user_regs = &[3];
        sample.user_stack = &[4];
        encoder.sample(&mut made_up, &sample);
        encoder.comm(&mut named, &perf_data::Comm { pid: 1, tid: 1, name: b"name", exec: false });
        // The encoder leaves the trailer's pid zero; the kernel does not.
        if trailer && pid.is_some() {
            named[24..28].copy_from_slice(&PID.to_ne_bytes());
        }
        let facts = |bytes: &[u8]| {
            let record = Record::first(bytes).unwrap();
            (layouts.event_of(record), layouts.pid(record), layouts.time(record), layouts.user_stack(record).is_some())
        };
        let of_sample = (Some(1), pid, time, attr.sample_type().contains(S::STACK_USER));
        prop_assert_eq!(facts(&kernel_sample(&attr, 2, &[0; 8], 8)), of_sample);
        prop_assert_eq!(facts(&made_up), of_sample);
        prop_assert_eq!(facts(&named), (Some(trailer.into()), pid.filter(|_| trailer), time.filter(|_| trailer), false));
        prop_assert_eq!(facts(&FINISHED_ROUND), (None, None, None, false));
    }

    #[test]
    fn any_bytes_give_a_whole_record_or_nothing(
        attr in any_attr(),
        kind in prop_oneof![Just(9), 0..70_u32],
        words in vec(prop_oneof![8 => Just(0), 4 => Just(8), 1 => any::<u64>(), 1 => Just(u64::MAX)], 0..60),
        ragged in 0..8_usize,
    ) {
        let layouts = layouts([attr; 2]);
        let body: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).chain(vec![0; ragged]).collect();
        let bytes = frame(kind, &body);
        let record = Record::first(&bytes).unwrap();
        prop_assert!(layouts.event_of(record).is_none_or(|event| event < 2));
        prop_assert!(!body.is_empty() || (layouts.pid(record), layouts.time(record)) == (None, None));
        if let Some(stack) = layouts.user_stack(record) {
            let short = trimmed(stack, record);
            prop_assert_eq!(Record::first(&short).unwrap().bytes(), &short);
            prop_assert_eq!(trimmed(stack, Record::first(&FINISHED_ROUND).unwrap()), FINISHED_ROUND);
        }
    }
}

#[test]
fn id_zero_is_the_first_event_and_a_stranger_is_none() {
    let attr = attr(S::empty());
    for (id, event) in [(0, Some(0)), (2, Some(0)), (ID, Some(1)), (3, None)] {
        let mut bytes = Vec::new();
        Encoder::new(&attr)
            .id(id)
            .sample(&mut bytes, &Sample::default());
        let record = Record::first(&bytes).unwrap();
        assert_eq!(layouts([attr; 2]).event_of(record), event);
        assert_eq!(
            Layouts::new(&[Event::new(attr, "only", Vec::new())]).event_of(record),
            Some(0)
        );
        assert_eq!(Layouts::new(&[]).event_of(record), None);
    }
}
