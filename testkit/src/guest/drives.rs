//! A guest's drives: a raw one on which it sends its results as a tar archive, and the one for `/disk`.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use super::run_tool;
use crate::Scratch;

const RESULTS: &str = "results.img";
const DISK: &str = "disk.img";

/// The image is sparse, so room to spare costs nothing.
const RESULTS_BYTES: u64 = 16 << 30;

#[derive(Clone, Copy, Debug)]
pub(super) struct Drive {
    pub(super) bytes: u64,
    pub(super) write_limit: Option<u64>,
}

impl Drive {
    pub(super) fn format(self, work: &Scratch) {
        let image = work.join(DISK);
        create_sparse(&image, self.bytes);
        // Lazy initialisation would use up the write limit in the guest.
        let options = "lazy_itable_init=0,lazy_journal_init=0";
        let mut mke2fs = Command::new("/sbin/mke2fs");
        mke2fs.args(["-q", "-t", "ext4", "-b4096", "-m0", "-E", options]);
        run_tool(mke2fs.arg(image));
    }
}

/// Attaches the results as `vda` and the drive as `vdb`, for a QEMU that runs in their folder.
pub(super) fn attach(qemu: &mut Command, drive: Option<Drive>) {
    let mut add = |id: &str, file: &str, write_limit: Option<u64>| {
        // The host need not flush: its page cache outlasts the guest's power.
        let backend = format!(
            "if=none,id={id},file={file},format=raw,cache=unsafe,throttling.bps-write={}",
            write_limit.unwrap_or(0)
        );
        let device = format!("virtio-blk-pci,drive={id},num-queues=1");
        qemu.args(["-drive", &backend, "-device", &device]);
    };
    add("results", RESULTS, None);
    if let Some(drive) = drive {
        add("disk", DISK, drive.write_limit);
    }
}

pub(super) fn clear_results(work: &Scratch) {
    create_sparse(&work.join(RESULTS), RESULTS_BYTES);
}

/// Empty if the guest sent nothing, because zeros are an empty archive.
pub(super) fn unpack_results(work: &Scratch) -> Scratch {
    let results = Scratch::new();
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xf"]).arg(work.join(RESULTS));
    run_tool(tar.current_dir(&results));
    results
}

fn create_sparse(path: &Path, bytes: u64) {
    File::create(path)
        .and_then(|image| image.set_len(bytes))
        .expect("create a drive's image");
}
