//! perf's configuration files: defaults for what the flags leave open.

mod files;
mod recording;
mod syntax;

use crate::console::Console;
use anyhow::anyhow;
use perf_data::Escaped;
use perf_data::read::Inputs;
use perf_synth::BuildIds;
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use recording::apply;

#[derive(Default)]
pub(crate) struct PerfConfig {
    /// In the order in which they were read.
    settings: Vec<Setting>,
    /// Those that were read.
    pub(crate) files: Inputs,
    /// What was skipped, and why.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Setting {
    file: Rc<Path>,
    entry: syntax::Entry,
}

impl PerfConfig {
    pub(crate) fn read() -> Self {
        let mut config = Self::default();
        for (path, text) in files::read_all() {
            match text {
                Ok(text) => config.add(path.into(), &text),
                Err(warning) => config.warnings.push(warning),
            }
        }
        config
    }

    fn add(&mut self, file: Rc<Path>, text: &[u8]) {
        self.files.add(&file);
        let (entries, mistake) = syntax::parse(text);
        self.warnings.extend(mistake.map(|mistake| {
            let (file, line, problem) = (Escaped::path(&*file), mistake.line, mistake.problem);
            format!("{file}:{line}: {problem}; the file is ignored from there on")
        }));
        self.settings
            .extend(entries.into_iter().map(|entry| Setting {
                file: file.clone(),
                entry,
            }));
    }

    /// The setting that wins.
    pub(crate) fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|it| it.entry.key == key)
    }

    /// The build-id cache, or none if it is turned off.
    pub(crate) fn cache(&mut self, console: &Console) -> Option<PathBuf> {
        let setting = self.get("buildid.dir");
        let Some(setting) = setting.filter(|it| !it.entry.value.is_empty()) else {
            return BuildIds::default_cache();
        };
        if std::env::var_os("PERF_BUILDID_DIR").is_some_and(|path| !path.is_empty()) {
            setting.tell(console, Some("PERF_BUILDID_DIR wins"));
            return BuildIds::default_cache();
        }
        setting.tell(console, None);
        let path = Path::new(OsStr::from_bytes(&setting.entry.value));
        let Some((inside, home)) = path.strip_prefix("~").ok().zip(std::env::home_dir()) else {
            return (path != "/dev/null").then(|| path.into());
        };
        let path = home.join(inside);
        self.warnings.push(format!(
            "{setting}: perf does not expand ~, and will look elsewhere; write {}",
            Escaped::path(&path)
        ));
        Some(path)
    }
}

impl Setting {
    /// The value as `parse` reads it. An error names the file and the line.
    pub(crate) fn parse<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> anyhow::Result<T> {
        let text = String::from_utf8_lossy(&self.entry.value);
        parse(&text.trim().to_lowercase()).map_err(|problem| anyhow!("{self}: {problem}"))
    }

    /// For `-v`.
    fn tell(&self, console: &Console, why_unused: Option<&str>) {
        match why_unused {
            Some(reason) => console.detail(format_args!("{self} (unused: {reason})")),
            None => console.detail(self),
        }
    }
}

impl Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let syntax::Entry { key, value, line } = &self.entry;
        let (file, value) = (Escaped::path(&*self.file), Escaped::new(value));
        write!(out, "{file}:{line}: {key} = {value}")
    }
}
