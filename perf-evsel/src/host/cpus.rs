//! Which CPUs are online, also where sysfs is not mounted.

use std::os::unix::fs::MetadataExt;

use perf_data::{Attr, AttrFlags};
use perf_event_open_sys::bindings::PERF_COUNT_SW_DUMMY;

use super::{Host, read_value};
use crate::error::{Error, ErrorKind, Result};
use crate::options::CpuList;
use crate::sys::Site;

/// The most that Linux can be built for.
const MOST_CPUS: u32 = 8192;

impl Host {
    pub(crate) fn online_cpus(&self) -> Result<CpuList> {
        let any = |cpus: &CpuList| !cpus.is_empty();
        read_value(self.path("/sys/devices/system/cpu/online"))
            .filter(any)
            .or_else(|| self.cpus_with_statistics().filter(any))
            .or_else(|| self.is_current().then(|| self.cpus_that_take_events()))
            .ok_or_else(|| {
                let message = "neither /sys nor /proc lists the CPUs; mount one of them";
                Error::new(ErrorKind::System, message)
            })
    }

    /// It changes when any device comes or goes, CPUs among them.
    pub(crate) fn device_changes(&self) -> Option<u64> {
        read_value(self.path("/sys/kernel/uevent_seqnum"))
    }

    /// Tells one spell online of a CPU from another: sysfs makes this directory anew for each.
    pub(crate) fn spell_online(&self, cpu: u32) -> Option<u64> {
        let topology = self.path(format!("/sys/devices/system/cpu/cpu{cpu}/topology"));
        Some(topology.metadata().ok()?.ino())
    }

    fn cpus_with_statistics(&self) -> Option<CpuList> {
        Some(self.proc.cpus().collect()).filter(|cpus: &CpuList| !cpus.is_empty())
    }

    /// Our own affinity would not do: the target's may be wider.
    fn cpus_that_take_events(&self) -> CpuList {
        let mut attr = Attr::new(Attr::TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY.into());
        attr.set(AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL, true);
        let refusal = |tid, cpu| {
            let site = Site {
                tid,
                cpu: Some(cpu),
                ..Site::default()
            };
            (self.open_event)(&attr, site).err()?.raw_os_error()
        };
        // A task's event opens on any possible CPU. If none does, the recording will say why.
        let possible = (1..MOST_CPUS).take_while(|&cpu| refusal(Some(0), cpu).is_none());
        std::iter::once(0)
            .chain(possible)
            .filter(|&cpu| refusal(None, cpu) != Some(libc::ENODEV))
            .collect()
    }
}
