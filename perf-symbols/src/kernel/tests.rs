use super::*;
use crate::sources::Options;
use perf_synth::Machine;
use std::fs;
use std::path::Path;

const RECORDED_TEXT: u64 = 0xffff_ffff_8100_0000;
const RECORDED_MODULE: u64 = 0xffff_ffff_c000_0000;

fn put(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

fn note(id: u8) -> Vec<u8> {
    [
        &[4_u32, 4, 3].map(u32::to_ne_bytes).concat()[..],
        b"GNU\0",
        &[id; 4],
    ]
    .concat()
}

/// The list of a boot that put everything `shift` further up.
fn list(shift: u64, prefix: &str) -> String {
    let (text, module) = (RECORDED_TEXT + shift, RECORDED_MODULE + 2 * shift);
    format!(
        "{text:x} T _text\n{:x} t {prefix}alias\n{:x} T {prefix}schedule\n{:x} d variable\n\
         {:x} t {prefix}second\t[snd_pcm]\n{module:x} t {prefix}first\t[snd_pcm]\n",
        text + 0x100,
        text + 0x100,
        text + 0x108,
        module + 0x40,
    )
}

/// The names in the image and in the module, on a machine that runs these builds of them.
fn names(running: [u8; 2], cached_shift: Option<u64>) -> [Result<String, Lack>; 2] {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    put(&root.join("sys/kernel/notes"), note(running[0]));
    put(
        &root.join("sys/module/snd_pcm/notes/.note.gnu.build-id"),
        note(running[1]),
    );
    put(&root.join("proc/kallsyms"), list(0x20_0000, "running_"));
    if let Some(shift) = cached_shift {
        put(
            &root.join("cache/.build-id/01/010101/kallsyms"),
            list(shift, "cached_"),
        );
    }
    let sources = Sources {
        options: Options::default(),
        machine: Machine::at(root),
        locator: &perf_binaries::Locator::new(Some(root.join("cache"))),
    };
    let kernel = Kernel {
        id: Some(BuildId::new(&[1; 4])),
        is_this_release: Some(true),
        end: 0,
        anchor: Some((b"_text"[..].into(), RECORDED_TEXT)),
    };
    let path = b"/lib/modules/6.1/snd-pcm.ko.xz"[..].into();
    let module = Module {
        kernel: kernel.clone(),
        path,
        id: Some(BuildId::new(&[2; 4])),
        start: RECORDED_MODULE,
    };
    [
        (None, RECORDED_TEXT + 0x110),
        (Some(&module), RECORDED_MODULE + 0x50),
    ]
    .map(|(module, offset)| {
        let asked = Address {
            offset,
            is_return: false,
        };
        let (found, lack) = Kallsyms::default().name(&kernel, module, &[asked], &sources);
        lack.map_or(Ok(found[0].function.name.to_string()), Err)
    })
}

#[test]
fn a_later_boot_of_the_same_builds_names_both() {
    assert_eq!(
        names([1, 2], None),
        [Ok("running_schedule".into()), Ok("running_second".into())]
    );
}

#[test]
fn other_builds_name_nothing() {
    assert_eq!(
        names([3, 4], None),
        [Err(Lack::OtherKernel), Err(Lack::OtherKernel)]
    );
    assert_eq!(
        names([1, 4], None),
        [Ok("running_schedule".into()), Err(Lack::OtherKernel)]
    );
}

#[test]
fn the_cache_names_a_module_only_if_it_is_of_the_recorded_boot() {
    assert_eq!(
        names([3, 4], Some(0)),
        [Ok("cached_schedule".into()), Ok("cached_second".into())]
    );
    assert_eq!(
        names([3, 4], Some(0x40_0000)),
        [Ok("cached_schedule".into()), Err(Lack::OtherKernel)]
    );
}
