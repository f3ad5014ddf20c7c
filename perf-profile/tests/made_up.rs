//! Recordings that this machine cannot make, and damaged ones.

use perf_data::record::Kind;
use perf_data::{
    Attr, AttrFlags, CallChain, Comm, CpuTime, Encoder, Event, Features, Header, Ksymbol, Mapping,
    ReadFormat, Recording, SampleType as S, Spent,
};
use perf_profile::{Caveat, Choice, Options, Profile, Source, Table};
use std::io::Read;
use std::time::Duration;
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

fn waits() -> Event {
    event("offcpu-time", Attr::TYPE_SOFTWARE, 10, S::empty(), 3)
}

const BY_APP: Spent = Spent::ByThread { pid: 7, tid: 7 };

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

    /// Under the last event, at the present time.
    fn cpu_time(&mut self, spent: Spent, since: u64, nanoseconds: u64) {
        let event = self.events.last().unwrap();
        let encoder = Encoder::new(&event.attr).id(event.ids[0]).at(self.time);
        encoder.cpu_time(
            &mut self.records,
            &CpuTime {
                spent,
                nanoseconds,
                since,
            },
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
fn cycles_of_both_kinds_of_core_share_out_the_time_between_waits() {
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
    assert!(made.read().view(Choice::Running).is_err());
    made.cpu_time(BY_APP, 0, 3200);
    let profile = made.read();
    assert_eq!(folded(&profile, Choice::Main), "app;a+0x0 3233\n");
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

#[test]
fn what_a_clock_lacks_of_the_time_between_waits_has_a_frame() {
    for (name, config, expected) in [
        (
            "cpu-clock:u",
            0,
            "app;[in the kernel] 1700\napp;a+0x0 300\n",
        ),
        ("page-faults:u", 2, "app;[running] 2000\n"),
        ("cycles:u", 9, "app;[running] 2000\n"),
    ] {
        let mut sampled = event(name, Attr::TYPE_SOFTWARE, config, S::empty(), 1);
        sampled.attr.set(AttrFlags::EXCLUDE_KERNEL, true);
        let mut made = MadeUp::new(vec![sampled, waits()]);
        made.sample(1, 300, &[USER, PROGRAM], &[]);
        assert!(made.read().view(Choice::Wall).is_err(), "{name}");
        made.time = 5000;
        made.cpu_time(BY_APP, 1000, 2000);
        assert_eq!(folded(&made.read(), Choice::Wall), expected);

        let half = Options::new().time(Duration::ZERO..Duration::from_nanos(2000));
        let half = Profile::read(&[made.write(&Scratch::new())], &half).unwrap();
        assert_eq!(half.view(Choice::Running).unwrap().total(), 1000);
    }
}

/// The weights of a group's two events. Each sample has a thread and their totals, and a period of 100.
fn group_weights(flags: AttrFlags, is_first_file: bool, samples: &[[u64; 3]]) -> Vec<u64> {
    let member = |name, config, id| {
        let mut member = event(name, Attr::TYPE_SOFTWARE, config, S::READ, id);
        member
            .attr
            .set_read_format(ReadFormat::GROUP | ReadFormat::ID);
        member.attr.set(flags, true);
        member
    };
    let mut made = MadeUp::new(vec![member("cpu-clock", 0, 1), member("faults", 2, 2)]);
    if is_first_file {
        let held = Comm {
            pid: 7,
            tid: 7,
            name: b"perf-exec",
            exec: false,
        };
        Encoder::new(&made.events[0].attr).comm(&mut made.records, &held);
    }
    for (time, &[tid, clock, faults]) in (1..).zip(samples) {
        let words = [
            1,
            PROGRAM,
            tid << 32 | tid,
            time,
            100,
            2,
            clock,
            1,
            faults,
            2,
            0,
        ];
        made.record(Kind::SAMPLE, 2, &words);
    }
    made.read()
        .events()
        .iter()
        .map(|event| event.weight)
        .collect()
}

#[test]
fn counters_give_only_what_their_file_stands_for() {
    let samples = [[7, 5000, 500], [7, 5100, 530]];
    assert_eq!(
        group_weights(AttrFlags::empty(), true, &samples),
        [5100, 530]
    );
    assert_eq!(
        group_weights(AttrFlags::empty(), false, &samples),
        [200, 40]
    );
    let threads = [
        [7, 100, 1],
        [8, 100, 2],
        [7, 200, 5],
        [8, 200, 6],
        [8, 100, 3],
    ];
    assert_eq!(group_weights(AttrFlags::INHERIT, true, &threads), [500, 14]);
    let snapshots = [[7, 1000, 100], [7, 900, 95], [7, 9000, 900], [7, 8900, 893]];
    assert_eq!(
        group_weights(AttrFlags::WRITE_BACKWARD, true, &snapshots),
        [400, 32]
    );
}

#[test]
fn what_is_known_against_a_profile_is_in_its_outputs() {
    let mut made = MadeUp::new(vec![clock()]);
    made.sample(1, 1, &[KERNEL, SYSTEM_CALL], &[]);
    assert_eq!(made.read().caveats(), []);
    Encoder::new(&made.events[0].attr).lost(&mut made.records, 1, 9);
    made.record(Kind::THROTTLE, 0, &[5, 1, 1, THREAD, 5, 1]);
    made.cpu_time(Spent::InUserSpace, 0, 1_000_000_000);
    made.cpu_time(Spent::InKernel, 0, 3_000_000_000);
    let profile = made.read();
    let [user, kernel] = [1, 3].map(Duration::from_secs);
    assert_eq!(
        profile.caveats(),
        [
            Caveat::Lost {
                samples: 9,
                with_waits: false
            },
            Caveat::Throttled(1),
            Caveat::KernelLeftOut { user, kernel }
        ]
    );
    let [table, _, svg, pprof] = write_all(&profile);
    for text in [table, svg].map(|bytes| String::from_utf8(bytes).unwrap()) {
        assert!(
            text.contains("9 lost, throttled 1 times, 3.00 s in the kernel missing"),
            "{text}"
        );
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&pprof[..])
        .read_to_end(&mut plain)
        .unwrap();
    assert!(String::from_utf8_lossy(&plain).contains("75% of the CPU time (3.00 s)"));
}

#[test]
fn the_stream_has_each_chosen_sample_with_its_time_cpu_thread_and_stack() {
    let mut made = MadeUp::new(vec![event("cpu-clock", Attr::TYPE_SOFTWARE, 0, S::CPU, 1)]);
    // Enough for several batches, and so for several sinks.
    let expected =
        Vec::from_iter((1..=20_000).map(|it| (1000 * it, it as u32 % 5, it % 7, it % 300)));
    for &(time, cpu, weight, offset) in &expected {
        let (leaf, caller) = (PROGRAM + offset, PROGRAM + 0x1000);
        made.record(
            Kind::SAMPLE,
            2,
            &[
                1,
                leaf,
                THREAD,
                time,
                cpu.into(),
                weight,
                3,
                USER,
                leaf,
                caller,
            ],
        );
    }
    let dir = Scratch::new();
    let options = Options::new().time(Duration::from_millis(1)..Duration::MAX);
    let (profile, sinks) = Profile::stream(&[made.write(&dir)], &options, Vec::new).unwrap();
    let mut samples = sinks.concat();
    samples.sort_by_key(|sample| sample.time);
    assert_eq!(samples.len(), 19_000);
    for (sample, &(time, cpu, weight, offset)) in samples.iter().zip(&expected[1000..]) {
        assert_eq!(
            (sample.time, sample.cpu, sample.weight),
            (Some(time), Some(cpu), weight)
        );
        assert_eq!(
            (sample.thread.tid, profile.thread_name(sample.thread)),
            (7, "app")
        );
        let names = Vec::from_iter(profile.frames(sample.stack).map(|frame| frame.name));
        assert_eq!(names, [&format!("a+{offset:#x}"), "a+0x1000"]);
    }
}

#[test]
fn a_flame_graph_stays_under_five_megabytes_and_accounts_for_what_it_leaves_out() {
    let mut made = MadeUp::new(vec![clock()]);
    made.sample(1, 900, &[USER, PROGRAM + 0xaaaa, PROGRAM], &[]);
    for branch in 1..=300 {
        let frames = (0..200).map(|depth| PROGRAM + 0x10000 + 200 * branch + depth);
        made.sample(
            1,
            1,
            &Vec::from_iter([USER].into_iter().chain(frames).chain([PROGRAM])),
            &[],
        );
    }
    let mut svg = Vec::new();
    made.read()
        .view(Choice::Main)
        .unwrap()
        .write_flame_graph(&mut svg)
        .unwrap();
    assert!((4_000_000..5_000_000).contains(&svg.len()), "{}", svg.len());
    let svg = String::from_utf8(svg).unwrap();
    assert!(svg.contains("a+0xaaaa\n900 ns (75.00%), self 900 ns, in a"));
    assert_eq!(svg.matches(", 1 ns not drawn").count(), 300);
}
