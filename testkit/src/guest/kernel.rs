//! The kernels that `.ci/fetch-guest` unpacks, and where it puts them.

use std::path::PathBuf;

/// A series of Debian's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// Linux 5.10, from Debian 11.
    V5_10,
    /// Linux 6.1.
    V6_1,
    /// Linux 6.12.
    V6_12,
    /// Linux 6.12 with pages of 16 KiB, only for aarch64.
    V6_12Pages16K,
}

/// A guest's architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

impl Kernel {
    pub(super) fn series(self) -> &'static str {
        match self {
            Self::V5_10 => "5.10",
            Self::V6_12Pages16K => "6.12-16k",
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        }
    }

    /// The folder that holds `kernel`, `busybox` and `modules`.
    pub(super) fn folder(self, arch: Arch) -> PathBuf {
        cache().join(arch.name()).join(self.series())
    }
}

impl Arch {
    /// As in the name of a target or a cross compiler.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub(super) fn is_native(self) -> bool {
        self.name() == std::env::consts::ARCH
    }
}

fn cache() -> PathBuf {
    let variable = |name| {
        let value = std::env::var_os(name).filter(|value| !value.is_empty());
        value.map(PathBuf::from)
    };
    variable("PERF_RECORD_GUESTS").unwrap_or_else(|| {
        variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"))
            .join("perf-record-guests")
    })
}
