//! The loaded modules and their files.

use std::collections::HashMap;

use crate::machine::Uname;
use crate::{Machine, text};

/// perf does not know a file with another ending for a module, and would lose its symbols.
const ENDINGS: [&str; 3] = [".ko", ".ko.gz", ".ko.xz"];

/// A loaded module.
pub(crate) struct Module {
    pub(crate) name: String,
    /// 0 if it is hidden.
    pub(super) start: u64,
    pub(super) len: u64,
    /// Its file, or else its name in brackets.
    pub(crate) path: Vec<u8>,
}

impl Machine {
    pub(crate) fn modules(&self) -> Vec<Module> {
        let lines = text::lines(self.path("proc/modules"));
        let mut modules: Vec<Module> = lines.filter_map(|line| parse(&line)).collect();
        if let Some(release) = self.uname(Uname::Release).filter(|_| !modules.is_empty()) {
            self.find_files(&format!("/lib/modules/{release}"), &mut modules);
        }
        modules
    }

    /// Reads depmod's index, which is far quicker than walking the tree.
    fn find_files(&self, directory: &str, modules: &mut [Module]) {
        let index = text::value(self.path(directory).join("modules.dep")).unwrap_or_default();
        let mut wanted: HashMap<String, &mut Module> = modules
            .iter_mut()
            .map(|module| (module.name.clone(), module))
            .collect();
        for (file, _needs) in index.lines().filter_map(|line| line.split_once(':')) {
            let file_name = file.rsplit('/').next().unwrap_or(file);
            let stem = ENDINGS
                .iter()
                .find_map(|ending| file_name.strip_suffix(ending));
            if let Some(module) = stem.and_then(|stem| wanted.remove(&stem.replace('-', "_"))) {
                let path = std::path::Path::new(directory).join(file);
                module.path = path.into_os_string().into_encoded_bytes();
            }
        }
    }
}

/// Reads `name size users dependents state address [taints]`.
fn parse(line: &[u8]) -> Option<Module> {
    let mut words = text::words(line);
    let name = str::from_utf8(words.next()?).ok()?;
    Some(Module {
        name: name.to_owned(),
        len: text::decimal(words.next()?)?,
        start: text::hex(words.nth(3)?)?,
        path: format!("[{name}]").into_bytes(),
    })
}
