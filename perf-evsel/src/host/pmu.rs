//! The PMUs in sysfs: their numbers, CPUs, fields and named events.

use std::path::PathBuf;

use perf_data::Attr;

use super::{Host, entries, read, read_value};
use crate::error::{Error, ErrorKind, Result};
use crate::options::CpuList;
use crate::text::{Wildcard, fold, quoted};

const DEVICES: &str = "/sys/bus/event_source/devices";
/// Files in `events/` that describe the event of the same stem.
const ALIAS_DETAILS: [&str; 4] = [".unit", ".scale", ".per-pkg", ".snapshot"];

#[derive(Clone, Debug)]
pub(crate) struct Pmu {
    pub(crate) name: String,
    pub(crate) kind: u32,
    /// It is part of a CPU core, and so knows the generic hardware events.
    pub(crate) is_core: bool,
    pub(crate) cpus: Option<CpuList>,
    directory: PathBuf,
    /// The folded names, and the terms, of events that sysfs does not list.
    learned: Vec<(String, String)>,
}

/// An event that a PMU has a name for.
pub(crate) struct Alias {
    pub(crate) terms: String,
    pub(crate) unit: Option<String>,
    pub(crate) scale: Option<f64>,
}

impl Host {
    fn pmu(&self, name: &str) -> Option<Pmu> {
        let directory = self.path(DEVICES).join(name);
        let kind = read_value(directory.join("type"))?;
        // A kind of core whose CPUs are all offline has an empty list.
        let core_cpus = read(directory.join("cpus")).map(|list| list.parse().unwrap_or_default());
        Some(Pmu {
            name: name.into(),
            kind,
            is_core: name == "cpu" || core_cpus.is_some(),
            cpus: core_cpus.or_else(|| read_value(directory.join("cpumask"))),
            directory,
            learned: Vec::new(),
        })
    }

    pub(crate) fn pmus(&self) -> Vec<Pmu> {
        entries(&self.path(DEVICES))
            .iter()
            .filter_map(|name| self.pmu(name))
            .collect()
    }

    /// The PMU of this name, or those that fit it with wildcards, `uncore_` or a number added.
    pub(crate) fn pmus_named(&self, name: &str) -> Vec<Pmu> {
        if let Some(exact) = self.pmu(name) {
            return vec![exact];
        }
        let pattern = Wildcard::new(name);
        let fits = |full: &&String| {
            let short = full.strip_prefix("uncore_").unwrap_or(full);
            [full, short].into_iter().any(|name| {
                let unnumbered = name
                    .trim_end_matches(|c: char| c.is_ascii_digit())
                    .trim_end_matches('_');
                pattern.matches(name) || pattern.matches(unnumbered)
            })
        };
        entries(&self.path(DEVICES))
            .iter()
            .filter(fits)
            .filter_map(|name| self.pmu(name))
            .collect()
    }

    /// The core PMUs, if there are several.
    pub(crate) fn hybrid_pmus(&self) -> Vec<Pmu> {
        let devices = self.path(DEVICES);
        // A server has hundreds of PMUs, but one called `cpu` is the only one of its kind.
        if devices.join("cpu").exists() {
            return Vec::new();
        }
        let mut names = entries(&devices);
        names.retain(|name| devices.join(name).join("cpus").exists());
        let cores: Vec<_> = names.iter().filter_map(|name| self.pmu(name)).collect();
        if cores.len() > 1 { cores } else { Vec::new() }
    }
}

impl Pmu {
    /// Directs a generic hardware, cache or raw event to this PMU among several.
    pub(crate) fn claim(&self, attr: &mut Attr) {
        match attr.kind {
            Attr::TYPE_RAW => attr.kind = self.kind,
            _ => attr.config |= u64::from(self.kind) << 32,
        }
    }

    /// A file in one of its folders, by its exact name or else whatever the case.
    fn file(&self, folder: &str, name: &str) -> Option<PathBuf> {
        let folder = self.directory.join(folder);
        let exact = folder.join(name);
        if !name.contains('/') && exact.is_file() {
            return Some(exact);
        }
        let name = fold(name);
        entries(&folder)
            .iter()
            .find(|entry| fold(entry) == name)
            .map(|entry| folder.join(entry))
    }

    pub(crate) fn field_names(&self) -> Vec<String> {
        entries(&self.directory.join("format"))
    }

    pub(crate) fn field(&self, name: &str) -> Result<Option<Field>> {
        let Some(path) = self.file("format", name) else {
            return Ok(None);
        };
        let text = read(&path).unwrap_or_default();
        Field::parse(&text).map(Some).ok_or_else(|| {
            let (path, text) = (perf_data::Escaped::path(&path), quoted(&text));
            let message =
                format!("cannot use the format {text} in {path}; set the bits with config=");
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    pub(crate) fn alias_names(&self) -> Vec<String> {
        let mut names = entries(&self.directory.join("events"));
        names.retain(|name| !is_detail(name));
        names
    }

    pub(crate) fn learn(&mut self, name: &str, terms: &str) {
        self.learned.push((fold(name), terms.into()));
    }

    pub(crate) fn alias(&self, name: &str) -> Option<Alias> {
        if let Some((_, terms)) = self.learned.iter().find(|(known, _)| *known == fold(name)) {
            return Some(Alias {
                terms: terms.clone(),
                unit: None,
                scale: None,
            });
        }
        let path = self
            .file("events", name)
            .filter(|_| !is_detail(&fold(name)))?;
        Some(Alias {
            terms: read(&path)?,
            unit: read(path.with_added_extension("unit")),
            scale: read_value(path.with_added_extension("scale")),
        })
    }
}

fn is_detail(name: &str) -> bool {
    ALIAS_DETAILS.iter().any(|ending| name.ends_with(ending))
}

/// The bits of an attr that a term fills, from the lowest up.
pub(crate) struct Field {
    word: usize,
    mask: u64,
}

impl Field {
    /// All of `config`, `config1` and so on.
    pub(crate) fn whole(name: &str) -> Option<Self> {
        let words = ["config", "config1", "config2", "config3", "config4"];
        let word = words.iter().position(|word| *word == name)?;
        Some(Self {
            word,
            mask: u64::MAX,
        })
    }

    /// Reads a format such as `config:0-7,32-35`.
    fn parse(text: &str) -> Option<Self> {
        let (word, bits) = text.split_once(':')?;
        // Bits are listed the way that CPUs are.
        let bits: CpuList = bits.parse().ok()?;
        let fits = bits.without(&(0..u64::BITS).collect()).is_empty();
        let mask = fits.then(|| bits.iter().map(|bit| 1u64 << bit).sum())?;
        Some(Self {
            mask,
            ..Self::whole(word.trim())?
        })
    }

    /// Fails with the largest value that fits.
    pub(crate) fn store(&self, attr: &mut Attr, value: u64) -> Result<(), u64> {
        let largest = u64::MAX >> self.mask.count_zeros();
        if value > largest {
            return Err(largest);
        }
        let places = (0..64).filter(|place| self.mask >> place & 1 == 1);
        let spread: u64 = places
            .zip(0..)
            .map(|(place, bit)| (value >> bit & 1) << place)
            .sum();
        let words = [
            &mut attr.config,
            &mut attr.config1,
            &mut attr.config2,
            &mut attr.config3,
            &mut attr.config4,
        ];
        *words[self.word] = *words[self.word] & !self.mask | spread;
        // Older kernels and readers refuse a longer attr, so it grows only when it must.
        attr.size = match (attr.config3, attr.config4) {
            (0, 0) => 128,
            (_, 0) => 136,
            _ => 144,
        };
        Ok(())
    }
}
