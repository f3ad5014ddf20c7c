//! Reading the bodies of features.

use crate::record::records;
use crate::wire::{MISC_KERNEL, take, until_nul};
use crate::{BuildId, BuildIdEntry, Feature, Features};

const MISC_HAS_LENGTH: u16 = 1 << 15;
const MISC_MODE_MASK: u16 = 7;

impl Features {
    /// The text of a feature that is one string, such as [`Feature::ARCH`].
    pub fn text_of(&self, feature: Feature) -> Option<&[u8]> {
        Some(until_nul(self.get(feature)?.get(size_of::<u32>()..)?))
    }

    /// The list of build ids, as far as it is whole.
    pub fn build_id_entries(&self) -> Vec<BuildIdEntry> {
        let entries = records(self.get(Feature::BUILD_ID).unwrap_or_default());
        let entries = entries.filter_map(|record| {
            let mut body = record.body();
            let (_pid, id): (i32, [u8; 20]) = (take(&mut body)?, take(&mut body)?);
            let [len, ..]: [u8; 4] = take(&mut body)?;
            let id = match record.misc() & MISC_HAS_LENGTH {
                0 => &id,
                _ => id.get(..len.into())?,
            };
            let mut entry = BuildIdEntry::new(BuildId::new(id), until_nul(body));
            entry.kernel = record.misc() & MISC_MODE_MASK == MISC_KERNEL;
            Some(entry).filter(|_| id.iter().any(|&byte| byte != 0))
        });
        entries.collect()
    }
}
