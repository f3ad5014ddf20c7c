//! A guest's root file system.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Arch, Ending, Guest, libraries, run_tool};
use crate::{ChildGuard, NOBODY, Scratch};

/// Writes it to `archive`, uncompressed, because an emulated CPU copies far faster than it inflates.
pub(super) fn build(guest: &Guest, script: &str, ending: Ending, archive: &Path) {
    let root = Root(Scratch::new());
    let kernel = guest.kernel.folder(guest.arch);
    root.copy(&kernel.join("busybox"), "/bin/busybox");
    for name in crate::names(kernel.join("modules")) {
        let module = Path::new("modules").join(name);
        root.copy(&kernel.join(&module), Path::new("/guest").join(module));
    }
    root.write("/init", include_str!("init.sh"));
    root.write("/guest/script", script);
    if let Ending::CutPower = ending {
        root.write("/guest/cut-power", "");
    }
    root.write(
        "/etc/passwd",
        &format!("root:x:0:0::/root:/bin/sh\nnobody:x:{NOBODY}:{NOBODY}::/tmp:/bin/sh\n"),
    );
    root.write("/etc/group", &format!("root:x:0:\nnogroup:x:{NOBODY}:\n"));
    for program in &guest.programs {
        root.add_program(program, guest.arch);
    }
    for (source, guest_path) in &guest.files {
        root.copy(source, guest_path);
    }
    root.pack(archive);
}

struct Root(Scratch);

impl Root {
    fn add_program(&self, program: &Path, arch: Arch) {
        // Only links lead to the real path, so that is the one which recordings name.
        let real = resolve(program);
        let mut strip = Command::new(format!("{}-linux-gnu-strip", arch.name()));
        strip.args(["--strip-debug", "-o"]).arg(self.vacate(&real));
        // Stripping keeps symbols and the build id. It only saves boot time, so it may fail.
        if !crate::process::succeeds(strip.arg(&real)) {
            self.copy(&real, &real);
        }
        let name = program.file_name().expect("a program's path");
        self.link(&real, &Path::new("/bin").join(name));
        // The workload executes itself under other names.
        let folder = real.parent().expect("a program's folder");
        for sibling in folder.read_dir().expect("list a program's folder") {
            let sibling = sibling.expect("list a program's folder").path();
            if fs::read_link(&sibling).is_ok_and(|target| folder.join(target) == real) {
                self.link(&real, &sibling);
            }
        }
        for library in libraries::needed_by(&real, arch) {
            let real = resolve(&library.source);
            self.copy(&real, &real);
            self.link(&real, &library.sought_at);
        }
    }

    fn copy(&self, source: &Path, guest_path: impl AsRef<Path>) {
        if let Err(error) = fs::copy(source, self.vacate(guest_path.as_ref())) {
            panic!("cannot copy {source:?} into the guest: {error}");
        }
    }

    fn write(&self, guest_path: &str, text: &str) {
        fs::write(self.vacate(guest_path.as_ref()), text).expect("write a file for the guest");
    }

    fn link(&self, target: &Path, guest_path: &Path) {
        if target != guest_path {
            symlink(target, self.vacate(guest_path)).expect("make a link for the guest");
        }
    }

    /// Where `guest_path` is staged, emptied first: a link there would lead a write to the host's own file.
    fn vacate(&self, guest_path: &Path) -> PathBuf {
        let mut staged = self.0.path().to_owned();
        assert!(guest_path.is_absolute(), "{guest_path:?} is not absolute");
        for name in guest_path.iter().skip(1) {
            if name != ".." {
                staged.push(name);
            } else if staged != self.0.path() {
                staged.pop();
            }
        }
        let parent = staged.parent().expect("a file's folder");
        fs::create_dir_all(parent).expect("make a folder for the guest");
        let _ = fs::remove_file(&staged);
        staged
    }

    fn pack(self, archive: &Path) {
        // Whatever the umask, every user of the guest can read everything.
        run_tool(
            Command::new("chmod")
                .args(["-R", "a+rX"])
                .arg(self.0.path()),
        );
        run_tool(Command::new("chmod").arg("+x").arg(self.0.join("init")));
        let mut find = Command::new("find");
        find.args([".", "-print0"]).current_dir(&self.0);
        let mut find = ChildGuard::spawn(find.stdout(Stdio::piped()));
        let mut cpio = Command::new("cpio");
        cpio.args(["--create", "--null", "--quiet", "--format=newc"])
            .args(["--owner=+0:+0", "--io-size=65536"])
            .current_dir(&self.0)
            .stdin(find.stdout.take().expect("stdout is piped"))
            .stdout(File::create(archive).expect("create the initramfs"));
        let packed = ChildGuard::spawn(&mut cpio).wait().success();
        assert!(packed && find.wait().success(), "cannot pack the initramfs");
    }
}

fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|error| panic!("cannot find {path:?}: {error}"))
}
