//! `--jit`: what each runtime is told, so that it names its code.

use crate::console::Console;
use crate::flags::Flags;
use perf_binaries::{JitNaming, JitSetting, Runtime};
use perf_data::Escaped;
use std::env;
use std::ffi::OsString;

struct Switch {
    setting: JitSetting,
    /// Whether the user's value follows ours, and so wins. Otherwise it is left as it is.
    is_list: bool,
    /// A variable by which the user has chosen another way to the same end.
    rival: Option<&'static str>,
    /// Further variables and their values.
    beside: &'static [(&'static str, &'static str)],
}

const SWITCHES: [Switch; 4] = [
    Switch {
        setting: JitSetting {
            runtime: Runtime::Node,
            variable: "NODE_OPTIONS",
            value: "--perf-basic-prof-only-functions --interpreted-frames-native-stack",
        },
        is_list: true,
        rival: None,
        beside: &[],
    },
    Switch {
        setting: JitSetting {
            runtime: Runtime::Jvm,
            variable: "JAVA_TOOL_OPTIONS",
            // Without the first, the last would stop a JVM before 17.
            value: "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
        },
        is_list: true,
        rival: None,
        beside: &[],
    },
    Switch {
        setting: JitSetting {
            runtime: Runtime::Python,
            variable: "PYTHONPERFSUPPORT",
            value: "1",
        },
        is_list: false,
        rival: Some("PYTHON_PERF_JIT_SUPPORT"),
        beside: &[],
    },
    Switch {
        setting: JitSetting {
            runtime: Runtime::DotNet,
            variable: "DOTNET_PerfMapEnabled",
            value: "2",
        },
        is_list: false,
        rival: Some("COMPlus_PerfMapEnabled"),
        beside: &[
            // .NET 10 gives its dump up when it tries to write a whole block of stubs.
            ("DOTNET_PerfMapStubGranularity", "2"),
            // A method that is replaced in the middle of a loop has a frame pointer that skips its caller.
            ("DOTNET_TC_QuickJitForLoops", "0"),
        ],
    },
];

/// What is added to a launched command's environment.
#[derive(Default)]
pub(crate) struct Told {
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// Those without which their runtimes would have written no names.
    pub(crate) settings: Vec<JitSetting>,
}

pub(crate) fn tell(command: &[OsString], console: &Console) -> Told {
    let mut told = Told::default();
    for switch in &SWITCHES {
        let setting = switch.setting;
        let own = env::var_os(setting.variable).filter(|it| !it.is_empty());
        if own.is_some() && !switch.is_list || switch.rival.and_then(env::var_os).is_some() {
            continue;
        }
        let words = command
            .iter()
            .chain(&own)
            .flat_map(|it| it.as_encoded_bytes().split(u8::is_ascii_whitespace));
        if !words.into_iter().any(JitNaming::asks_for_names) {
            told.settings.push(setting);
        }
        let value =
            Vec::from_iter([setting.value.into()].into_iter().chain(own)).join(" ".as_ref());
        let beside = switch
            .beside
            .iter()
            .copied()
            .filter(|(name, _)| env::var_os(name).is_none());
        for (name, value) in [(setting.variable, value)]
            .into_iter()
            .chain(beside.map(|(name, value)| (name, value.into())))
        {
            console.detail(format!(
                "for {}: {name}={}",
                setting.runtime,
                Escaped::new(value.as_encoded_bytes())
            ));
            told.variables.push((name.into(), value));
        }
    }
    told
}

/// Only a JVM can be asked while it runs.
pub(crate) fn advise_on_running(flags: &Flags, console: &Console) {
    for &pid in flags.target.pid.iter().flat_map(|ids| &ids.0) {
        let read = |file| std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let maps = read("maps");
        let paths = || {
            maps.split(|&byte| byte == b'\n')
                .filter_map(perf_procfs::MapsLine::parse)
                .map(|it| it.path)
        };
        let has_names = paths().any(|path| path.ends_with(b".dump"))
            || std::fs::read_dir(format!("/proc/{pid}/fd"))
                .into_iter()
                .flatten()
                .flatten()
                .any(|it| {
                    it.path()
                        .read_link()
                        .is_ok_and(|file| file.extension() == Some("map".as_ref()))
                });
        let runtime = paths()
            .find_map(Runtime::of_binary)
            .filter(|&it| it != Runtime::Jvm && !has_names);
        if let Some(Switch {
            setting:
                JitSetting {
                    runtime,
                    variable,
                    value,
                },
            beside,
            ..
        }) = SWITCHES
            .iter()
            .find(|it| Some(it.setting.runtime) == runtime)
        {
            let more = String::from_iter(
                beside
                    .iter()
                    .map(|(name, value)| format!(" {name}={value}")),
            );
            console.warn(format!("process {pid} is {runtime}, which cannot be asked for its names; restart it with {variable}='{value}'{more}"));
        }
    }
}
