//! What lay at the kernel's addresses: its image, its modules, and code made at run time.

use crate::binary::{Binaries, Code, FrameKind, KERNEL_IMAGE, Kernel, Module, Placement};
use crate::text::{Numbered, number};
use perf_data::record::Record;
use perf_data::{BuildId, BuildIdEntry, FileId, Ksymbol, Mapping};
use perf_symbols::{TimedSymbol, TimedSymbols};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

struct Region {
    path: Box<[u8]>,
    id: Option<BuildId>,
    placement: Placement,
}

#[derive(Default)]
pub(super) struct KernelRecords {
    image: Option<Region>,
    modules: BTreeMap<u64, Region>,
    programs: Vec<TimedSymbol>,
    wait_causes: Vec<TimedSymbol>,
    for_cpu: Vec<u64>,
}

pub(super) struct KernelMap {
    image: u32,
    /// The start, length and binary of each, by address.
    modules: Vec<(u64, u64, u32)>,
    programs: (TimedSymbols, u32),
    wait_causes: (TimedSymbols, u32),
    /// The addresses of the causes that are waits for a CPU.
    for_cpu: Vec<u64>,
}

impl KernelRecords {
    pub(super) fn observe(
        &mut self,
        record: Record<'_>,
        time: u64,
        texts: &mut Numbered<Box<[u8]>>,
    ) {
        if let Some(symbol) = Ksymbol::parse(record).filter(|symbol| !symbol.unregister) {
            self.for_cpu
                .extend(perf_offcpu::is_wait_for_cpu(symbol.name).then_some(symbol.start));
            let list = if perf_offcpu::is_cause_frame(symbol.name) {
                &mut self.wait_causes
            } else {
                &mut self.programs
            };
            list.push(TimedSymbol {
                since: time,
                start: symbol.start,
                len: symbol.len.into(),
                name: number(texts, symbol.name.into()),
            });
        } else if let Some(Mapping {
            kernel: true,
            path,
            file,
            start,
            len,
            pgoff,
            ..
        }) = Mapping::parse(record)
        {
            let id = match file {
                FileId::BuildId(id) => Some(id),
                _ => None,
            };
            let region = Region {
                path: path.into(),
                id,
                placement: Placement { pgoff, start, len },
            };
            if path.starts_with(KERNEL_IMAGE) {
                self.image = Some(region);
            } else if path.starts_with(b"/") || path.starts_with(b"[") {
                self.modules.insert(start, region);
            }
        }
    }

    pub(super) fn finish(
        self,
        ids: &[BuildIdEntry],
        is_this_release: Option<bool>,
        binaries: &Binaries,
    ) -> KernelMap {
        let ids = ids.iter().filter(|entry| entry.kernel);
        let by_path: FxHashMap<&[u8], BuildId> = ids
            .clone()
            .map(|entry| (&entry.path[..], entry.id))
            .collect();
        // With `--vmlinux`, the image is listed under that file's path.
        let is_module =
            |path: &[u8]| path.starts_with(b"[") || path.windows(3).any(|part| part == b".ko");
        let listed = ids
            .filter(|entry| entry.path == KERNEL_IMAGE || !is_module(&entry.path))
            .map(|entry| entry.id)
            .next();
        let image = self.image.as_ref();
        let anchor = image.map(|image| {
            (
                image.path[KERNEL_IMAGE.len()..].into(),
                image.placement.pgoff,
            )
        });
        let kernel = Kernel {
            id: image.and_then(|image| image.id).or(listed),
            is_this_release,
            end: image.map_or(0, |image| {
                image.placement.start.wrapping_add(image.placement.len)
            }),
            anchor: anchor.filter(|&(_, address)| address != 0),
        };
        let placed = |code, placement| {
            binaries.number(
                code,
                Placement {
                    pgoff: 0,
                    ..placement
                },
            )
        };
        let module = |(start, region): (u64, Region)| {
            let id = region.id.or(by_path.get(&*region.path).copied());
            let code = Code::Module(Module {
                kernel: kernel.clone(),
                path: region.path,
                id,
                start,
            });
            (start, region.placement.len, placed(code, region.placement))
        };
        let named = |symbols, kind| {
            (
                TimedSymbols::new(symbols),
                placed(Code::Named(kind), Placement::default()),
            )
        };
        KernelMap {
            image: placed(
                Code::Kernel(kernel.clone()),
                image.map(|image| image.placement).unwrap_or_default(),
            ),
            modules: self.modules.into_iter().map(module).collect(),
            programs: named(self.programs, FrameKind::Kernel),
            wait_causes: named(self.wait_causes, FrameKind::WaitCause),
            for_cpu: self.for_cpu,
        }
    }
}

impl KernelMap {
    /// The binary and the name's number, if `address` is no code but says why a thread waits.
    #[inline]
    pub(super) fn wait_cause_at(&self, address: u64) -> Option<(u32, u32)> {
        Some((self.wait_causes.1, self.wait_causes.0.at(address, 0)?))
    }

    /// Whether `chain` is of a wait for a CPU.
    pub(super) fn is_for_cpu(&self, chain: &[u64]) -> bool {
        chain
            .get(1)
            .is_some_and(|cause| self.for_cpu.contains(cause))
    }

    /// The same for a BPF program or a trampoline.
    #[inline]
    pub(super) fn program_at(&self, address: u64, time: u64) -> Option<(u32, u32)> {
        Some((self.programs.1, self.programs.0.at(address, time)?))
    }

    /// Since Linux 6.4 the recorded lengths of modules overlap, so the nearest start wins.
    #[inline]
    pub(super) fn binary_at(&self, address: u64) -> u32 {
        let below = &self.modules[..self
            .modules
            .partition_point(|&(start, ..)| start <= address)];
        let module = below
            .last()
            .filter(|(start, len, _)| address - start < *len);
        module.map_or(self.image, |&(.., binary)| binary)
    }
}
