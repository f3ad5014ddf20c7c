//! Where the kernel's code lies: the image, modules and BPF programs.

use std::collections::{BTreeMap, BTreeSet};

use perf_data::{Encoder, Feature, Features, Ksymbol, Mapping};

use crate::machine::{NO_PROC, Uname};
use crate::{Machine, text};

mod bpf_sys;
mod btf;
mod modules;

/// What readers call the kernel's image.
pub(crate) const IMAGE_NAME: &str = "[kernel.kallsyms]";

/// On x86-64 nothing but the image lies between its start and the modules, which begin here, or
/// 512 MiB lower if the image is never moved from the bottom of its area.
const X86_MODULES: u64 = 0xffff_ffff_c000_0000;
/// Longer than the text of any kernel, and too short to reach the lower place.
const X86_TEXT_BOUND: u64 = 256 << 20;

const HIDDEN: &str = "kernel symbols will not resolve: /proc/kallsyms hides its addresses; \
    record as root or with CAP_SYSLOG and kernel.kptr_restrict below 2, or run \
    `sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`";
const MISSING: &str = "kernel symbols will not resolve: /proc/kallsyms is missing or empty; \
    record outside the container that masks it, or on a kernel with CONFIG_KALLSYMS";

/// A line of `/proc/kallsyms`.
struct Symbol {
    address: u64,
    name: Vec<u8>,
}

impl Machine {
    /// Appends the MMAP records of the kernel and its modules, and returns warnings.
    pub fn kernel_maps(&self, encoder: &Encoder, out: &mut Vec<u8>) -> Vec<String> {
        let Some((start, mut end)) = self.kernel_text() else {
            let warning = match self.symbols().next() {
                Some(_) => HIDDEN,
                None if self.proc.is_missing() => NO_PROC,
                None => MISSING,
            };
            return vec![warning.to_owned()];
        };
        let modules = self.modules();
        let above = modules.iter().filter(|module| module.start > start.address);
        end = above.fold(end, |end, module| end.min(module.start));

        let kernel = Mapping {
            pid: u32::MAX,
            kernel: true,
            ..Mapping::default()
        };
        // Readers relocate by the symbol in the name and its address in `pgoff`.
        let image = Mapping {
            start: start.address,
            len: end.saturating_sub(start.address),
            pgoff: start.address,
            path: &[IMAGE_NAME.as_bytes(), &start.name].concat(),
            ..kernel
        };
        encoder.mmap(out, &image);
        let starts: BTreeSet<_> = modules
            .iter()
            .map(|module| module.start)
            .chain([start.address])
            .collect();
        for module in modules.iter().filter(|module| module.start != 0) {
            // Since Linux 6.4 the size also counts data that lies elsewhere.
            let room = starts
                .range(module.start..)
                .nth(1)
                .map_or(u64::MAX, |next| next - module.start);
            let mapping = Mapping {
                start: module.start,
                len: module.len.min(room),
                path: &module.path,
                ..kernel
            };
            encoder.mmap(out, &mapping);
        }
        Vec::new()
    }

    /// Whether this process gets to see kernel addresses.
    pub(crate) fn shows_kernel_addresses(&self) -> bool {
        text_start(&mut self.symbols()).is_some()
    }

    /// The symbol where the text starts, and an address at or beyond its end.
    fn kernel_text(&self) -> Option<(Symbol, u64)> {
        let mut symbols = self.symbols();
        let start = text_start(&mut symbols)?;
        let bound = start.address.saturating_add(X86_TEXT_BOUND);
        // `_etext` is some 100,000 lines further, which take the kernel 40 ms to format.
        let end = if self.uname(Uname::Arch).as_deref() == Some("x86_64") {
            bound.min(X86_MODULES)
        } else {
            let end = symbols.find(|symbol| symbol.name == b"_etext");
            end.map_or(bound, |symbol| symbol.address)
        };
        Some((start, end))
    }

    fn symbols(&self) -> impl Iterator<Item = Symbol> {
        text::lines(self.path("proc/kallsyms")).filter_map(|line| {
            let mut words = text::words(&line);
            Some(Symbol {
                address: text::hex(words.next()?)?,
                name: words.nth(1)?.to_vec(),
            })
        })
    }

    /// Appends a KSYMBOL record for each function of the BPF programs that are loaded. That takes
    /// `CAP_SYS_ADMIN` and visible kernel addresses; without them, and for any machine but the
    /// [current](Self::current) one, it appends nothing.
    pub fn bpf_programs(&self, encoder: &Encoder, out: &mut Vec<u8>) {
        if !self.is_current() {
            return;
        }
        for program in bpf_sys::programs() {
            // Type information has the whole name, and a name for each function.
            let types = bpf_sys::btf(program.btf_id).unwrap_or_default();
            let names = btf::type_names(&types);
            let (short_name, _) = text::split_once(&program.name, 0).unwrap_or_default();
            let functions = program.functions.iter().enumerate();
            for (index, function) in functions.filter(|(_, function)| function.address != 0) {
                let own_name = names
                    .get(function.type_id as usize)
                    .filter(|name| !name.is_empty());
                let untyped_name = if index == 0 { short_name } else { b"F" };
                let symbol = Ksymbol {
                    start: function.address,
                    len: function.len,
                    kind: Ksymbol::BPF,
                    unregister: false,
                    name: &bpf_symbol(function.tag, own_name.unwrap_or(&untyped_name)),
                };
                encoder.ksymbol(out, &symbol);
            }
        }
    }

    /// Adds the code, lines and types of the loaded BPF programs to `features`, up to `room` bytes, and
    /// appends the records that tie those to the [programs' symbols](Self::bpf_programs). Readers need
    /// both to annotate a program. It takes the same rights.
    pub fn describe_bpf_programs(
        &self,
        mut room: usize,
        features: &mut Features,
        encoder: &Encoder,
        out: &mut Vec<u8>,
    ) {
        let (mut programs, mut types) = (Vec::new(), BTreeMap::new());
        let has_room = room > 0;
        for program in bpf_sys::programs().take_while(|_| self.is_current() && has_room) {
            let Some(description) = bpf_sys::description(program.id) else {
                continue;
            };
            let own_types =
                bpf_sys::btf(program.btf_id).filter(|_| !types.contains_key(&program.btf_id));
            let Some(left) =
                room.checked_sub(description.len() + own_types.as_ref().map_or(0, Vec::len))
            else {
                continue;
            };
            room = left;
            let with_length = |bytes: Vec<u8>| {
                [
                    [program.btf_id, bytes.len() as u32]
                        .map(u32::to_ne_bytes)
                        .concat(),
                    bytes,
                ]
                .concat()
            };
            types.extend(own_types.map(|bytes| (program.btf_id, with_length(bytes))));
            programs.push(description);
            encoder.bpf_load(out, program.id, program.tag);
        }
        for (feature, entries) in [
            (Feature::BPF_PROG_INFO, programs),
            (Feature::BPF_BTF, types.into_values().collect()),
        ] {
            if !entries.is_empty() {
                features.insert(
                    feature,
                    [
                        (entries.len() as u32).to_ne_bytes().into(),
                        entries.concat(),
                    ]
                    .concat(),
                );
            }
        }
    }
}

/// `_text`, or `_stext` where there is none. Symbols are sorted by address and `_text` is never the
/// higher of the two, so the search ends within the first lines.
fn text_start(symbols: &mut impl Iterator<Item = Symbol>) -> Option<Symbol> {
    let first = symbols.find(|symbol| symbol.name == b"_text" || symbol.name == b"_stext")?;
    if first.address == 0 {
        return None;
    }
    if first.name == b"_text" {
        return Some(first);
    }
    let mut aliases = symbols.take_while(|symbol| symbol.address == first.address);
    aliases
        .find(|symbol| symbol.name == b"_text")
        .or(Some(first))
}

/// The name that the kernel itself gives a BPF function.
fn bpf_symbol(tag: [u8; 8], name: &[u8]) -> Vec<u8> {
    let separator = if name.is_empty() { "" } else { "_" };
    let prefix = format!("bpf_prog_{:016x}{separator}", u64::from_be_bytes(tag));
    [prefix.as_bytes(), name].concat()
}
