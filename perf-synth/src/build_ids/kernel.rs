//! The build ids of the kernel and its modules.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perf_binaries::Locator;
use perf_data::{BuildId, BuildIdEntry};

use super::BuildIds;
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
            self.copy_unless_deferred();
            found
        })
    }

    fn add_image(&self, found: &mut KernelIds) {
        let running = self.machine.kernel_build_id(None);
        if let Some((id, copies)) = running.zip(self.copies.as_ref())
            && self.machine.shows_kernel_addresses()
        {
            copies.keep_kernel_symbols(id, self.machine.path("proc/kallsyms"));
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
        // The user's path, which is not under the machine's root.
        let id = Locator::keeping(self.copies.clone()).keep_file(&path, running)?;
        found.add(path.as_os_str().as_bytes(), id);
        Ok(())
    }

    fn add_modules(&self, found: &mut KernelIds) {
        for module in self.machine.modules() {
            let Some(id) = self.machine.kernel_build_id(Some(&module.name)) else {
                continue;
            };
            found.add(&module.path, id);
            // Samples hit few of the hundreds of modules, and kallsyms names their functions.
            if self.all {
                let locator = self.identifier().locator();
                // A compressed one is no ELF file.
                let _ = locator.keep_file(text::as_path(&module.path), Some(id));
            }
        }
    }
}
