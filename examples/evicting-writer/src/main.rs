//! All of `perf-record`, with `--writer=evicting` added.

fn main() -> std::process::ExitCode {
    perf_record_cli::Cli::new()
        .writer("evicting", evicting_writer::open)
        .main()
}
