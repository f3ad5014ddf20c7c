//! Debug information that lies in further files: what dwz has moved out, and split DWARF.

use crate::image::Image;
use crate::sections::{Slice, endian, section};
use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, EndianSlice, Reader, SectionId};
use object::{Object, ObjectSection};
use perf_binaries::Locator;
use perf_data::BuildId;
use perf_procfs::text::as_path;
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use typed_arena::Arena;

/// The name of the other file, and the checksum that both have.
fn supplement<'a>(file: &object::File<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let mut rest = EndianSlice::new(
        file.section_by_name(".debug_sup")?.data().ok()?.get(3..)?,
        endian(file),
    );
    let name = rest.read_null_terminated_slice().ok()?;
    let len = rest.read_uleb128().ok()?.try_into().ok()?;
    Some((name.slice(), rest.split(len).ok()?.slice()))
}

/// The file with what several binaries have in common, for the debug file of the build `id` at `path`.
pub(crate) fn shared_file(
    file: &object::File<'_>,
    (id, path): (BuildId, &[u8]),
    locator: &Locator,
) -> Option<Image> {
    let link = file.gnu_debugaltlink().ok().flatten();
    let (name, proof) = link.or_else(|| supplement(file))?;
    let is_it = |image: &Image| {
        image.parse().is_some_and(|it| {
            it.build_id() == Ok(Some(proof)) || supplement(&it).is_some_and(|(_, sum)| sum == proof)
        })
    };
    let by_id = link.and_then(|_| locator.shared_debug_file(BuildId::new(proof), name));
    let files = by_id
        .into_iter()
        .chain(locator.named_by_debug_file(id, path, as_path(name)));
    files.filter_map(|file| Image::map(&file)).find(is_it)
}

/// Loads the units of one binary from `BINARY.dwp`, or else each from its `.dwo`.
pub(crate) struct SplitUnits<'a> {
    locator: &'a Locator,
    binary: &'a Path,
    kept: &'a Kept,
    package: Option<Option<DwarfPackage<Slice<'a>>>>,
}

/// What the units borrow.
#[derive(Default)]
pub(crate) struct Kept {
    files: Arena<Image>,
    inflated: Arena<Vec<u8>>,
}

impl<'a> SplitUnits<'a> {
    pub(crate) fn new(locator: &'a Locator, binary: &'a [u8], kept: &'a Kept) -> Self {
        Self {
            locator,
            binary: as_path(binary),
            kept,
            package: None,
        }
    }

    /// A unit of another build has another id, and is not taken.
    pub(crate) fn load(
        &mut self,
        wanted: &SplitDwarfLoad<Slice<'a>>,
    ) -> Option<Arc<Dwarf<Slice<'a>>>> {
        if self.package.is_none() {
            let sections = self.sections(&self.binary.with_added_extension("dwp"));
            self.package = Some(sections.and_then(|load| {
                DwarfPackage::load(&load, load(SectionId::DebugFrame).ok()?).ok()
            }));
        }
        let package = self.package.as_ref()?.as_ref();
        let packed = package.and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let alone = |folder: &Path| {
            let mut dwarf =
                Dwarf::load(self.sections(&folder.join(as_path(wanted.path?.slice())))?).ok()?;
            dwarf.make_dwo(&wanted.parent);
            let mut units = dwarf.units();
            let mut units = std::iter::from_fn(|| dwarf.unit(units.next().ok()??).ok());
            units
                .any(|unit| unit.dwo_id == Some(wanted.dwo_id))
                .then_some(dwarf)
        };
        let folders = [
            wanted.comp_dir.map(|it| as_path(it.slice())),
            self.binary.parent(),
        ];
        packed
            .or_else(|| folders.into_iter().flatten().find_map(alone))
            .map(Arc::new)
    }

    fn sections(
        &self,
        path: &Path,
    ) -> Option<impl Fn(SectionId) -> gimli::Result<Slice<'a>> + use<'a>> {
        let kept = self.kept;
        let image: &Image = kept
            .files
            .alloc(Image::map(&self.locator.open(path).ok()?)?);
        let file = image.parse()?;
        Some(move |id: SectionId| {
            let bytes = match id
                .dwo_name()
                .and_then(|name| section(&file, name))
                .unwrap_or_default()
            {
                Cow::Borrowed(bytes) => bytes,
                Cow::Owned(bytes) => kept.inflated.alloc(bytes),
            };
            Ok(EndianSlice::new(bytes, endian(&file)))
        })
    }
}
