//! A recording or an archive through to all outputs, and the files that give it names.
#![no_main]

use perf_data::{
    Attr, AttrFlags, BuildId, Encoder, Event, Features, FileId, Header, Mapping, Recording, Sample,
    SampleType,
};
use perf_profile::{Archive, Archives, Choice, Options, Profile, Source, Table, Timeline};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const KERNEL: u64 = 0xffff_ffff_8100_0000;
const GENERATED: u64 = 0x1000;
const PROGRAM: u64 = 0x100_0000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("perf.data");
    let is_tar = bytes.get(257..262) == Some(b"ustar");
    match is_tar || bytes.starts_with(b"PERFILE2") {
        true => fs::write(&path, bytes).unwrap(),
        false => record_with_names_from(bytes, &path),
    }
    let mut archives = Archives::default();
    let sources = match Archive::open(&path) {
        Ok(None) => vec![Source::open(path).unwrap()],
        Ok(Some(archive)) => {
            let sources = Source::all_in(&archive, &path).unwrap_or_default();
            archives.read.push(archive.into());
            sources
        }
        Err(_) => return,
    };
    let options = Options::new()
        .archives(archives)
        .wakers(true)
        .source_lines(true)
        .thread_ids(true)
        .cache(Some(scratch.path().into()));
    let Ok(profile) = Profile::read(&sources, &options) else {
        return;
    };
    let (views, main) = (profile.views(), profile.view(Choice::Main).unwrap());
    let (mut text, mut folded) = (profile.warnings().concat().into_bytes(), Vec::new());
    Table::new(&profile, &views)
        .width(Some(80))
        .write(&mut text)
        .unwrap();
    main.write_flame_graph(&mut text).unwrap();
    main.write_folded(&mut folded).unwrap();
    profile.write_pprof(&views, std::io::sink()).unwrap();
    if let Ok(timeline) = Timeline::read(&sources, &options, Choice::Main) {
        timeline.write_stalls(20, &mut text).unwrap();
        timeline.write_lanes(&mut text).unwrap();
        timeline.write_firefox_profile(std::io::sink()).unwrap();
    }
    assert!(
        !String::from_utf8(text)
            .unwrap()
            .contains(|c: char| c.is_control() && c != '\n')
    );
    let weights = str::from_utf8(&folded)
        .unwrap()
        .lines()
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap());
    assert_eq!(weights.fold(0, u64::saturating_add), main.total());
});

/// A recording for which `bytes` is the program, the jitdump, the perf map and the kernel's list.
fn record_with_names_from(bytes: &[u8], path: &Path) {
    let (file, entry) = (
        path.with_file_name("jit-1.dump"),
        path.with_file_name(".build-id/01/01"),
    );
    fs::create_dir_all(&entry).unwrap();
    for place in [&file, &entry.join("kallsyms"), &entry.join("map")] {
        fs::write(place, bytes).unwrap();
    }
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.set_sample_type(
        SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CALLCHAIN,
    );
    attr.set(AttrFlags::SAMPLE_ID_ALL | AttrFlags::USE_CLOCKID, true);
    (attr.sample_period, attr.clockid) = (1, 1);
    let (encoder, mut records, id) = (Encoder::new(&attr), Vec::new(), BuildId::new(&[1, 1]));
    let region = |start, path| Mapping {
        pid: 1,
        tid: 1,
        start,
        len: 0x80_0000,
        path,
        ..Mapping::default()
    };
    encoder.mmap(&mut records, &region(PROGRAM, file.as_os_str().as_bytes()));
    encoder.mmap(&mut records, &region(GENERATED, b"//anon"));
    encoder.mmap(
        &mut records,
        &Mapping {
            kernel: true,
            pgoff: KERNEL,
            file: FileId::BuildId(id),
            ..region(KERNEL, b"[kernel.kallsyms]_text")
        },
    );
    for start in [PROGRAM + 0x1000, GENERATED, KERNEL] {
        let chain: Vec<_> = (0..100).map(|step| start + 9 * step).collect();
        let mut sample = Sample::new(1, 1, start, 5);
        (sample.callchain, sample.kernel) = (&chain, start == KERNEL);
        encoder.sample(&mut records, &sample);
    }
    let mut features = Features::default();
    features.build_ids(&[perf_data::BuildIdEntry::new(id, "/tmp/perf-1.map")]);
    let mut recording = Recording::create(
        path,
        &Header::new(vec![Event::new(attr, "cpu-clock", vec![1])], features),
    )
    .unwrap();
    recording.append(&records).unwrap();
    recording.finish(&Features::default()).unwrap();
}
