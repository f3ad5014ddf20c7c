//! The build ids of the kernel, its modules and its vdso.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perf_data::{BuildId, BuildIdEntry};

use super::cache::{KALLSYMS_LEAF, VDSO_LEAF};
use super::{BuildIds, Job, VDSO, elf, open, sys};
use crate::kernel::IMAGE_NAME;
use crate::text;

/// What is found out once, since it does not change while the machine runs.
#[derive(Debug, Default)]
pub(super) struct KernelIds {
    pub(super) entries: Vec<BuildIdEntry>,
    pub(super) warnings: Vec<String>,
}

impl KernelIds {
    fn add(&mut self, path: &[u8], id: BuildId) {
        let mut entry = BuildIdEntry::new(id, path);
        entry.kernel = true;
        self.entries.push(entry);
    }
}

impl BuildIds {
    pub(super) fn kernel_ids(&self) -> &KernelIds {
        self.kernel_ids.get_or_init(|| {
            let mut found = KernelIds::default();
            if self.kernel {
                self.add_image(&mut found);
                self.add_modules(&mut found);
            }
            found
        })
    }

    fn add_image(&self, found: &mut KernelIds) {
        let running = self.machine.kernel_build_id(None);
        if let Some(id) = running.filter(|_| self.machine.shows_kernel_addresses()) {
            let name = Path::new(IMAGE_NAME);
            self.keep(id, name, |cache| {
                let symbols = Job::Kallsyms(self.machine.path("proc/kallsyms"));
                (!cache.has_special(name, KALLSYMS_LEAF, id)).then_some(symbols)
            });
        }
        if let Some(vmlinux) = &self.vmlinux {
            match self.add_vmlinux(vmlinux, running, found) {
                Ok(()) => return,
                Err(error) => found.warnings.push(format!(
                    "ignoring --vmlinux {vmlinux:?}: {error}; give the running kernel's ELF image"
                )),
            }
        }
        if let Some(id) = running {
            found.add(IMAGE_NAME.as_bytes(), id);
        }
    }

    fn add_vmlinux(
        &self,
        path: &Path,
        running: Option<BuildId>,
        found: &mut KernelIds,
    ) -> io::Result<()> {
        let path = fs::canonicalize(path)?;
        let file = open::regular(&path)?;
        let id = elf::of_file(&file).ok_or_else(|| io::Error::other("it has no build id"))?;
        if let Some(running) = running.filter(|&running| running != id) {
            return Err(io::Error::other(format!(
                "its build id is {id}, not {running}"
            )));
        }
        let name = path.as_os_str().as_bytes();
        self.keep_binary(&path, id, file, vec![path.clone()]);
        found.add(name, id);
        Ok(())
    }

    fn add_modules(&self, found: &mut KernelIds) {
        for module in self.machine.modules() {
            let Some(id) = self.machine.kernel_build_id(Some(&module.name)) else {
                continue;
            };
            found.add(&module.path, id);
            // Samples hit few of the hundreds of modules, and kallsyms names their functions.
            let path = text::as_path(&module.path);
            if self.all
                && let Ok(file) = open::regular(&self.machine.path(path))
                && elf::of_file(&file) == Some(id)
            {
                self.keep_binary(path, id, file, vec![self.machine.path(path)]);
            }
        }
    }

    pub(super) fn vdso_id(&self) -> Option<BuildId> {
        *self.vdso_id.get_or_init(|| {
            let image = sys::vdso().filter(|_| self.machine.is_current())?;
            let id = elf::of_image(image)?;
            let name = Path::new(VDSO);
            self.keep(id, name, |cache| {
                (!cache.has_special(name, VDSO_LEAF, id)).then_some(Job::Vdso(image))
            });
            Some(id)
        })
    }
}
