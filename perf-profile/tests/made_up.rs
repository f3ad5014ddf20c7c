//! Recordings that this machine cannot make, and damaged ones.

use perf_data::record::Kind;
use perf_data::{
    Attr, AttrFlags, CallChain, Comm, Encoder, Event, Features, Header, Ksymbol, Mapping,
    Recording, SampleType as S,
};
use perf_profile::{Choice, Options, Profile, Source, Table};
use std::io::Read;
use testkit::Scratch;

const KERNEL: u64 = CallChain::KERNEL_MARK;
const USER: u64 = CallChain::USER_MARK;
const DEFERRED: u64 = -640_i64 as u64;
/// In the kernel.
const SYSTEM_CALL: u64 = 0xffff_ffff_c000_0000;
/// A file that does not exist is mapped from here, so frames show as their offsets.
const PROGRAM: u64 = 0x40_0000;
const THREAD: u64 = 7 << 32 | 7;

struct MadeUp {
    events: Vec<Event>,
    records: Vec<u8>,
    time: u64,
}

fn event(name: &str, kind: u32, config: u64, more: S, id: u64) -> Event {
    let mut attr = Attr::new(kind, config);
    attr.set_sample_type(
        S::IDENTIFIER | S::IP | S::TID | S::TIME | S::PERIOD | S::CALLCHAIN | more,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    Event::new(attr, name, vec![id])
}

fn clock() -> Event {
    event("cpu-clock", Attr::TYPE_SOFTWARE, 0, S::empty(), 1)
}

impl MadeUp {
    fn new(events: Vec<Event>) -> Self {
        let (encoder, mut records) = (Encoder::new(&events[0].attr), Vec::new());
        encoder.comm(
            &mut records,
            &Comm {
                pid: 7,
                tid: 7,
                name: b"app",
                exec: true,
            },
        );
        encoder.mmap(
            &mut records,
            &Mapping {
                pid: 7,
                tid: 7,
                start: PROGRAM,
                len: 1 << 24,
                path: b"/none/a",
                ..Mapping::default()
            },
        );
        encoder.ksymbol(
            &mut records,
            &Ksymbol {
                start: SYSTEM_CALL,
                len: 16,
                kind: Ksymbol::BPF,
                unregister: false,
                name: b"call",
            },
        );
        Self {
            events,
            records,
            time: 0,
        }
    }

    fn record(&mut self, kind: Kind, misc: u64, words: &[u64]) {
        let header = u64::from(kind.0) | misc << 32 | (8 + 8 * words.len() as u64) << 48;
        self.records.extend(
            [header]
                .iter()
                .chain(words)
                .flat_map(|word| word.to_ne_bytes()),
        );
    }

    /// `rest` follows the chain.
    fn sample(&mut self, id: u64, period: u64, chain: &[u64], rest: &[u64]) {
        self.time += 1000;
        let fields = [id, chain[1], THREAD, self.time, period, chain.len() as u64];
        self.record(
            Kind::SAMPLE,
            if chain[0] == KERNEL { 1 } else { 2 },
            &[&fields, chain, rest].concat(),
        );
    }

    fn write(&self, dir: &Scratch) -> Source {
        let mut recording = Recording::create(
            dir.join("perf.data"),
            &Header::new(self.events.clone(), Features::default()),
        )
        .unwrap();
        recording.append(&self.records).unwrap();
        Source::open(recording.finish(&Features::default()).unwrap().path).unwrap()
    }

    fn read(&self) -> Profile {
        Profile::read(&[self.write(&Scratch::new())], &Options::new()).unwrap()
    }
}

fn folded(profile: &Profile, choice: Choice) -> String {
    let mut out = Vec::new();
    profile
        .view(choice)
        .unwrap()
        .write_folded(&mut out)
        .unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn deferred_user_frames_join_their_samples_in_either_order() {
    let mut made = MadeUp::new(vec![clock()]);
    let frames = |made: &mut MadeUp, cookie, leaf| {
        made.record(
            Kind::CALLCHAIN_DEFERRED,
            2,
            &[cookie, 2, PROGRAM + leaf, PROGRAM + 1, THREAD, 5, 1],
        )
    };
    frames(&mut made, 10, 0xa);
    for (period, cookie) in [(1, 10), (2, 11), (4, 12), (8, 11)] {
        made.sample(1, period, &[KERNEL, SYSTEM_CALL, DEFERRED, cookie], &[]);
    }
    frames(&mut made, 11, 0xb);
    assert_eq!(
        folded(&made.read(), Choice::Main),
        "app;a+0x1;a+0xa;call 1\napp;a+0x1;a+0xb;call 10\napp;call 4\n"
    );
}

#[test]
fn the_cpus_own_call_stack_follows_the_first_user_frame() {
    let mut cycles = event("cycles", Attr::TYPE_HARDWARE, 0, S::BRANCH_STACK, 1);
    cycles.attr.branch_sample_type = 1 << 11 | 1 << 17;
    let mut made = MadeUp::new(vec![cycles]);
    made.sample(
        1,
        5,
        &[KERNEL, SYSTEM_CALL, USER, PROGRAM + 0x30, 0xbad],
        &[2, 0, PROGRAM + 0x20, 0, 0, PROGRAM + 0x10, 0, 0],
    );
    assert_eq!(
        folded(&made.read(), Choice::Main),
        "app;a+0x11;a+0x21;a+0x30;call 5\n"
    );
}

#[test]
fn cycles_of_both_kinds_of_core_count_as_time_beside_waits() {
    let cycles = |name, id| {
        let mut cycles = event(name, Attr::TYPE_HARDWARE, 0, S::empty(), id);
        cycles.attr.set(AttrFlags::FREQ, true);
        cycles.attr.sample_period = 4000;
        cycles
    };
    let waits = event("offcpu-time", Attr::TYPE_SOFTWARE, 10, S::empty(), 3);
    let mut made = MadeUp::new(vec![
        cycles("cpu_atom/cycles/P", 1),
        cycles("cpu_core/cycles/P", 2),
        waits,
    ]);
    for (id, period) in [(1, 700), (2, 900), (3, 33)] {
        made.sample(id, period, &[USER, PROGRAM], &[]);
    }
    let profile = made.read();
    assert_eq!(folded(&profile, Choice::Main), "app;a+0x0 500033\n");
    assert_eq!(
        folded(&profile, Choice::Event("cycles".into())),
        "app;a+0x0 1600\n"
    );
    assert_eq!(
        folded(&profile, Choice::Event("cpu_core/cycles/P".into())),
        "app;a+0x0 900\n"
    );
}

#[test]
fn a_wait_from_perfs_bpf_program_is_read_from_its_raw_bytes() {
    let mut made = MadeUp::new(vec![event(
        "offcpu-time",
        Attr::TYPE_SOFTWARE,
        10,
        S::RAW,
        1,
    )]);
    let payload = [THREAD, 5000, 3, USER, PROGRAM + 2, PROGRAM + 1, 0]
        .map(u64::to_ne_bytes)
        .concat();
    let raw = [&60_u32.to_ne_bytes()[..], &payload, &[0; 4]].concat();
    let raw: Vec<_> = raw
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_ne_bytes(word))
        .collect();
    made.sample(1, 1, &[KERNEL, SYSTEM_CALL], &raw);
    assert_eq!(
        folded(&made.read(), Choice::Waiting),
        "app;a+0x1;a+0x2 5000\n"
    );
}

fn write_all(profile: &Profile) -> [Vec<u8>; 4] {
    let mut outs = <[Vec<u8>; 4]>::default();
    let (views, main) = (profile.views(), profile.view(Choice::Main).unwrap());
    Table::new(profile, &views)
        .width(Some(1))
        .write(&mut outs[0])
        .unwrap();
    main.write_folded(&mut outs[1]).unwrap();
    main.write_flame_graph(&mut outs[2]).unwrap();
    profile.write_pprof(&views, &mut outs[3]).unwrap();
    outs
}

#[test]
fn the_deepest_stack_and_many_distinct_ones_are_written_whole() {
    let mut made = MadeUp::new(vec![clock()]);
    made.sample(
        1,
        1 << 40,
        &[USER]
            .into_iter()
            .chain(PROGRAM..PROGRAM + 8000)
            .collect::<Vec<_>>(),
        &[],
    );
    (0..10_000).for_each(|leaf| made.sample(1, 1, &[USER, PROGRAM + leaf], &[]));
    let profile = made.read();
    assert_eq!(
        profile.stacks().map(|stack| stack.frames().count()).max(),
        Some(8000)
    );
    let [_, folded, svg, pprof] = write_all(&profile);
    assert_eq!(
        folded.split(|byte| b";\n".contains(byte)).count(),
        8001 + 20_000 + 1
    );
    assert_eq!(
        String::from_utf8(svg).unwrap().matches("<title>").count(),
        1024
    );

    #[derive(prost::Message)]
    struct Samples {
        #[prost(bytes = "vec", repeated, tag = "2")]
        sample: Vec<Vec<u8>>,
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&pprof[..])
        .read_to_end(&mut plain)
        .unwrap();
    assert_eq!(
        <Samples as prost::Message>::decode(&plain[..])
            .unwrap()
            .sample
            .len(),
        10_001
    );
}

#[test]
fn changed_bytes_give_a_profile_or_an_error() {
    let mut made = MadeUp::new(vec![
        clock(),
        event("offcpu-time", Attr::TYPE_SOFTWARE, 10, S::empty(), 2),
    ]);
    (0..8).for_each(|step| {
        made.sample(
            1 + step % 2,
            u64::MAX / 3,
            &[KERNEL, SYSTEM_CALL, USER, PROGRAM + step, PROGRAM],
            &[],
        )
    });
    let (dir, mut random) = (Scratch::new(), fastrand::Rng::with_seed(15));
    let source = made.write(&dir);
    let whole = std::fs::read(source.name()).unwrap();
    let used: Vec<_> = (0..whole.len())
        .filter(|&at| whole[at & !7..].iter().take(8).any(|&byte| byte != 0))
        .collect();
    let mut shown = 0;
    for _ in 0..500 {
        let mut bytes = whole.clone();
        for _ in 0..3 {
            bytes[used[random.usize(..used.len())]] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        std::fs::write(source.name(), bytes).unwrap();
        if let Ok(profile) = Profile::read(std::slice::from_ref(&source), &Options::new()) {
            let [table, folded, ..] = write_all(&profile);
            assert!(
                !String::from_utf8([table, folded].concat())
                    .unwrap()
                    .contains(|c: char| c.is_control() && c != '\n')
            );
            shown += 1;
        }
    }
    assert!((100..500).contains(&shown), "{shown}");
}

#[test]
fn a_recording_lasts_from_the_start_of_its_first_wait() {
    let waits = event("offcpu-time", Attr::TYPE_SOFTWARE, 10, S::empty(), 2);
    let header_after = |id| {
        let mut made_up = MadeUp::new(vec![clock(), waits.clone()]);
        made_up.time = 9_000_000_000;
        made_up.sample(id, 2_000_000_000, &[USER, PROGRAM], &[]);
        let mut table = Vec::new();
        Table::new(&made_up.read(), &[]).write(&mut table).unwrap();
        String::from_utf8(table).unwrap()
    };
    assert!(header_after(2).contains("perf.data: 2.00 s, 1 sample, "));
    assert!(header_after(1).contains("perf.data: 0 ns, 1 sample, "));
}
