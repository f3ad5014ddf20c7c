use perf_synth::{ThreadSpec, Topology};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::MadeUp;

/// Two sockets of two cores of two threads, numbered as on x86, with CPU 6 offline.
pub(crate) fn two_sockets() -> MadeUp {
    let root = MadeUp::new();
    root.put("sys/devices/system/cpu/present", "0-7\n");
    root.put("sys/devices/system/cpu/online", "0-5,7\n");
    let packages = ["0-1,4-5", "2-3,7"];
    for cpu in [0, 1, 2, 3, 4, 5, 7] {
        let file = |name| format!("sys/devices/system/cpu/cpu{cpu}/topology/{name}");
        let package = cpu % 4 / 2;
        root.put(&file("core_id"), format!("{}\n", cpu % 2))
            .put(
                &file("thread_siblings_list"),
                ["0,4", "1,5", "2", "3,7"][cpu % 4],
            )
            .put(&file("physical_package_id"), format!("{package}\n"))
            .put(&file("core_siblings_list"), packages[package]);
    }
    for (node, cpus) in packages.iter().enumerate() {
        let memory = format!(
            "Node {node} MemTotal:  {}000 kB\nNode {node} MemFree:  5 kB\n",
            node + 1
        );
        root.put(&format!("sys/devices/system/node/node{node}/cpulist"), cpus)
            .put(
                &format!("sys/devices/system/node/node{node}/meminfo"),
                memory,
            );
    }
    root
}

const ONLINE: [u32; 7] = [0, 1, 2, 3, 4, 5, 7];

/// The groups as `cpus/affinity:...`, or the error.
fn layout(topology: &Topology, spec: &str, monitored: &[u32]) -> String {
    let list = |cpus: &[u32]| {
        cpus.iter()
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(",")
    };
    match spec
        .parse()
        .and_then(|spec| topology.groups(&spec, monitored))
    {
        Ok(groups) => {
            let groups = groups
                .iter()
                .map(|g| format!("{}/{}", list(&g.cpus), list(&g.affinity)));
            groups.collect::<Vec<_>>().join(":")
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn specs_share_out_two_sockets() {
    let topology = two_sockets().machine().topology();
    for (spec, monitored, expected) in [
        ("", &[7, 2, 2][..], "2/2:7/7"),
        (" CPU\r\n", &[0, 1], "0/0:1/1"),
        ("core", &ONLINE, "0,4/0,4:1,5/1,5:2/2:3,7/3,7"),
        ("Package", &ONLINE, "0,1,4,5/0,1,4,5:2,3,7/2,3,7"),
        ("numa", &[1, 4], "1,4/1,4"),
        ("0,2-4/2-4:1,5-7/5-7", &ONLINE, "0,2,3,4/2,3,4:1,5,7/5,7"),
        (" 0 , 2 - 3 / 1 : ", &ONLINE, "0,2,3/1:1,4,5,7/"),
        ("0,,1,/1", &[0, 1], "0,1/1"),
        ("0-1/0:2-4294967295/7", &[3], "3/7"),
    ] {
        assert_eq!(layout(&topology, spec, monitored), expected, "{spec:?}");
    }
}

#[test]
fn bad_specs_name_their_fault() {
    let topology = two_sockets().machine().topology();
    for (spec, expected) in [
        ("socket", "\"socket\" is not a thread layout"),
        ("0/0:1", "\"1\" is not"),
        ("3-1/0", "\"3-1/0\" is not"),
        ("0/", "\"0/\" is not"),
        (":", "\"\" is not"),
        ("0-1/0:1/1", "CPU 1 is in the monitored list of two"),
        ("0/0-1:1/1", "CPU 1 is in the affinity list of two"),
        ("6,9/0", "no CPU in \"6,9\" is online; choose from 0-5,7"),
        ("0/6", "no CPU in \"6\""),
    ] {
        let message = layout(&topology, spec, &ONLINE);
        assert!(message.starts_with(expected), "{spec:?}: {message}");
    }
}

#[test]
fn eight_nodes_with_sparse_numbers() {
    let root = MadeUp::new();
    root.put("sys/devices/system/cpu/online", "0-700\n");
    for node in 0..8 {
        let cpus = format!("{0}-{1}\n", node * 100, node * 100 + 1);
        root.put(
            &format!("sys/devices/system/node/node{}/cpulist", node * 2),
            cpus,
        );
    }
    root.put("sys/devices/system/node/node3/cpulist", "\n");
    let topology = root.machine().topology();
    assert_eq!(
        layout(&topology, "numa", &[0, 1, 50, 600, 700]),
        "0,1/0,1:600/600:700/700:50/"
    );
    assert_eq!(topology.node_cpus(501), [500, 501]);
    assert_eq!(topology.node_cpus(700), [700]);
    assert_eq!(topology.node_cpus(50).len(), 701);
}

#[test]
fn every_monitored_cpu_is_in_exactly_one_group() {
    let topology = two_sockets().machine().topology();
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let specs = "cpu|core|package|numa|([0-3](-[3-9])?/[0-3]:)?[4-7](,[0-9])?/[4-7]";
    proptest!(config, |(spec in specs, monitored in prop::collection::btree_set(0..9u32, 0..9))| {
        let monitored = Vec::from_iter(monitored);
        if let Ok(groups) = topology.groups(&spec.parse::<ThreadSpec>().unwrap(), &monitored) {
            prop_assert!(groups.iter().all(|group| !group.cpus.is_empty()));
            let mut all: Vec<u32> = groups.into_iter().flat_map(|group| group.cpus).collect();
            all.sort_unstable();
            prop_assert_eq!(all, monitored);
        }
    });
}
