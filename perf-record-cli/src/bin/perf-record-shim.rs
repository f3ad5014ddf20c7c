//! The `perf-record-shim` program.

fn main() -> std::process::ExitCode {
    perf_record_cli::shim_main(std::env::args_os().skip(1))
}
