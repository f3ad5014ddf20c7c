//! Where the kernel's code lies: the image, modules and BPF programs.

use perf_data::{Encoder, Ksymbol, Mapping};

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
                None if self.lacks_proc() => NO_PROC,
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
        for module in modules.iter().filter(|module| module.start != 0) {
            let mapping = Mapping {
                start: module.start,
                len: module.len,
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
