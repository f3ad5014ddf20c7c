//! The shared libraries that a program needs.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Arch, run_tool};
use crate::{Printed, output};

pub(super) struct Library {
    /// The file on the host.
    pub(super) source: PathBuf,
    /// Where the guest's loader looks for it.
    pub(super) sought_at: PathBuf,
}

/// They include the loader. A static program or a script has none.
pub(super) fn needed_by(program: &Path, arch: Arch) -> Vec<Library> {
    if arch.is_native() {
        return ask_loader(program);
    }
    let mut libraries = Vec::new();
    let folder = PathBuf::from(format!("/usr/{}-linux-gnu/lib", arch.name()));
    if is_elf(program) {
        follow_headers(program, &folder, &mut libraries);
    }
    libraries
}

fn is_elf(program: &Path) -> bool {
    crate::process::succeeds(Command::new("readelf").arg("-h").arg(program))
}

fn ask_loader(program: &Path) -> Vec<Library> {
    let listed = Printed::from(output(Command::new("ldd").arg(program))).stdout;
    assert!(!listed.contains("not found"), "{program:?}:\n{listed}");
    let paths = listed
        .lines()
        .filter_map(|line| line.get(line.find('/')?..line.rfind(" (0x")?));
    paths
        .map(|path| Library {
            source: path.into(),
            sought_at: path.into(),
        })
        .collect()
}

/// `ldd` cannot load a foreign program, whose libraries are in the cross toolchain's `folder`.
fn follow_headers(file: &Path, folder: &Path, libraries: &mut Vec<Library>) {
    let dynamic = run_tool(Command::new("readelf").arg("-d").arg(file));
    let names = dynamic
        .lines()
        .filter_map(|line| line.split_once("Shared library: [")?.1.strip_suffix(']'));
    for name in names {
        let source = folder.join(name);
        if libraries.iter().all(|known| known.source != source) {
            libraries.push(Library {
                source: source.clone(),
                sought_at: Path::new("/lib").join(name),
            });
            follow_headers(&source, folder, libraries);
        }
    }
}
