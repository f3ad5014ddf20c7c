//! The `perf-view` program.

fn main() -> std::process::ExitCode {
    perf_record_cli::view_main(std::env::args_os().skip(1))
}
