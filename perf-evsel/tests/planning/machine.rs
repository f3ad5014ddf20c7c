//! Made-up `/proc` and `/sys` trees.

use std::fs;

use perf_data::Event;
use perf_evsel::{Error, Host, Plan, Request};
use testkit::Scratch;

pub(crate) struct Machine {
    root: Scratch,
    finds_vendor_names: bool,
}

impl Machine {
    /// Four CPUs, some tracepoints and no PMU.
    pub(crate) fn bare() -> Self {
        let (root, finds_vendor_names) = (Scratch::new(), false);
        Self {
            root,
            finds_vendor_names,
        }
        .with("sys/devices/system/cpu", &[("online", "0-3")])
        .with(
            "proc/sys/kernel",
            &[("perf_event_max_sample_rate", "50000")],
        )
        .with(
            "sys/kernel/tracing/events",
            &[
                ("sched/sched_switch/id", "10"),
                ("sched/sched_wakeup/id", "11"),
                ("sched/sched_waking/id", "12"),
                ("sched/enable", "0"),
                ("probe_app/u/id", "13"),
                ("xhci-hcd/xhci_urb/id", "14"),
            ],
        )
    }

    pub(crate) fn server() -> Self {
        let memory = |kind| {
            [
                ("type", kind),
                ("cpumask", "0,2"),
                ("format/event", "config:0-7"),
                ("events/reads", "event=4"),
                ("events/reads.unit", "MiB"),
            ]
        };
        Self::bare()
            .with_pmu(
                "cpu",
                &[
                    ("type", "4"),
                    ("format/event", "config:0-7,32-35"),
                    ("format/umask", "config:8-15"),
                    ("format/inv", "config:23"),
                    ("format/ldlat", "config1:0-15"),
                    ("format/wide", "config3:0-63"),
                    ("format/broken", "config:60-70"),
                    ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
                    ("events/slow", "event=1,period=777"),
                    ("events/by-core", "event=2,umask=?"),
                ],
            )
            .with_pmu("uncore_imc_0", &memory("20"))
            .with_pmu("uncore_imc_1", &memory("21"))
            .with_pmu("tracepoint", &[("type", "2")])
            .with_pmu("intel_pt", &[("type", "8")])
    }

    pub(crate) fn hybrid() -> Self {
        let core = |kind, cpus| {
            [
                ("type", kind),
                ("cpus", cpus),
                ("format/event", "config:0-7"),
                ("events/slots", "event=9"),
            ]
        };
        Self::bare()
            .with_pmu("cpu_core", &core("4", "0-1"))
            .with_pmu("cpu_atom", &core("10", "2-3"))
    }

    /// Like Sapphire Rapids.
    pub(crate) fn recent_intel() -> Self {
        Self::server().with_pmu(
            "cpu",
            &[
                ("events/slots", "event=0x00,umask=0x4"),
                ("events/topdown-retiring", "event=0x00,umask=0x80"),
                ("events/topdown-be-bound", "event=0x00,umask=0x83"),
                ("events/mem-loads-aux", "event=0x03,umask=0x82"),
            ],
        )
    }

    pub(crate) fn with_vendor_names(mut self) -> Self {
        self.finds_vendor_names = true;
        self
    }

    pub(crate) fn sysfs(&self) -> std::path::PathBuf {
        self.root.join("sys")
    }

    pub(crate) fn with_pmu(self, name: &str, files: &[(&str, &str)]) -> Self {
        self.with(&format!("sys/bus/event_source/devices/{name}"), files)
    }

    pub(crate) fn with(self, folder: &str, files: &[(&str, &str)]) -> Self {
        for (name, text) in files {
            let path = self.root.join(folder).join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        self
    }

    pub(crate) fn without(self, folder: &str) -> Self {
        fs::remove_dir_all(self.root.join(folder)).unwrap();
        self
    }

    pub(crate) fn host(&self) -> Host {
        match Host::at(self.root.path()) {
            host if self.finds_vendor_names => host.with_vendor_names(true),
            host => host,
        }
    }

    /// The plan for launching a command, after `change`.
    pub(crate) fn plan(
        &self,
        events: &str,
        change: impl FnOnce(&mut Request),
    ) -> Result<Plan, Error> {
        let mut request = Request::default();
        request.target.launches = true;
        change(request.events(events));
        Plan::new(&request, &self.host())
    }

    #[track_caller]
    pub(crate) fn events(&self, text: &str) -> Vec<Event> {
        self.plan(text, |_| ()).unwrap().events()
    }

    /// Each event as `name type config`, the last in hexadecimal.
    #[track_caller]
    pub(crate) fn assert_resolves(&self, cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            let describe = |event: &Event| {
                format!("{} {} {:x}", event.name, event.attr.kind, event.attr.config)
            };
            let found: Vec<_> = self.events(text).iter().map(describe).collect();
            assert_eq!(found.join("; "), *expected, "{text}");
        }
    }

    #[track_caller]
    pub(crate) fn assert_rejects(&self, cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            assert_usage(self.plan(text, |_| ()), expected);
        }
    }
}

#[track_caller]
pub(crate) fn assert_usage<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
    let error = result.expect_err(expected);
    assert!(error.to_string().contains(expected), "{error}");
    assert!(
        error.is_usage() && error.to_string().lines().count() <= 2,
        "{error}"
    );
}
