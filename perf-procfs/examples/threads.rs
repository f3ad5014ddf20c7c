//! Lists the threads of a process, with their states and CPU times.
//!
//! `cargo run -p perf-procfs --example threads -- [PID]`

fn main() -> std::io::Result<()> {
    let proc = perf_procfs::Procfs::current();
    let pid = std::env::args().nth(1).unwrap_or("self".into());
    for tid in proc.threads(&pid) {
        let stat = proc.thread_stat(&pid, tid)?;
        let (state, name) = (stat.state().unwrap_or('?'), stat.name().escape_ascii());
        let [user, kernel] = stat.times().unwrap_or_default();
        println!("{tid:>7} {state} {user:>9.2?} {kernel:>9.2?}  {name}");
    }
    Ok(())
}
