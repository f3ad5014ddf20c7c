//! `/proc` and sysfs text: a made-up machine, with a piece of one file replaced.
#![no_main]

use perf_data::record::records;
use perf_data::{Attr, Encoder};
use perf_evsel::{Host, Plan, Request, list_events};
use perf_record_fuzz::{MACHINE, write_machine};
use perf_synth::{BuildIds, Machine, TaskScan};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use tempfile::TempDir;

static ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    write_machine(root.path());
    root
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [file, start, len, new @ ..] = bytes else {
        return;
    };
    let (name, text) = MACHINE[usize::from(*file) % MACHINE.len()];
    let (before, rest) = text.as_bytes().split_at(usize::from(*start) % text.len());
    let after = rest.get(usize::from(*len)..).unwrap_or_default();
    let path = ROOT.path().join(name);
    fs::write(&path, [before, new, after].concat()).unwrap();
    synthesize(ROOT.path());
    plan(ROOT.path());
    fs::write(&path, text).unwrap();
});

fn synthesize(root: &Path) {
    let (machine, mut out) = (Machine::at(root), Vec::new());
    let encoder = Encoder::new(&Attr::new(Attr::TYPE_SOFTWARE, 0));
    machine.features();
    machine.kernel_maps(&encoder, &mut out);
    machine.cgroups(&encoder, &mut out);
    TaskScan::new(&machine)
        .data_maps(true)
        .all(&encoder, &mut out);
    let framed: usize = records(&out).map(|record| record.bytes().len()).sum();
    assert_eq!(framed, out.len());

    let mut build_ids = BuildIds::new(&machine).cache(None).all(true);
    build_ids.observe_existing(&out);
    build_ids.entries();
    let topology = machine.topology();
    for spec in ["core", "package", "numa"] {
        let _ = topology.groups(&spec.parse().unwrap(), &[0, 1, 2, 3]);
    }
}

fn plan(root: &Path) {
    let host = Host::at(root);
    list_events(&host, Some("mem"));
    let _ = host.tracepoints_by_id(&[10]);
    let mut request = Request::default();
    request
        .events("mem-loads,sched:*,probe_app:run")
        .target
        .pids = vec![7];
    let _ = Plan::new(&request, &host);
    let mut request = Request::default();
    request.events("cycles,imc/reads/").target.all_cpus = true;
    let _ = Plan::new(&request, &host);
}
