//! The `perf-record` program.

fn main() -> std::process::ExitCode {
    perf_record_cli::Cli::new().main()
}
