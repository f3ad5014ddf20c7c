//! The figures of a run, and their table.

use std::fmt;
use std::time::Duration;

/// What one run of one writer cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// The writer.
    pub name: String,
    /// Bytes written.
    pub bytes: u64,
    /// Bytes of a paced run that found the pool at its cap.
    pub lost_bytes: u64,
    /// From opening to the end of `finish`. There is no `fsync`.
    pub elapsed: Duration,
    /// CPU time of the whole process, io_uring's workers included, less the producer's.
    /// It leaves out the kernel's later writeback, which flatters the page cache.
    pub cpu: Duration,
    /// The longest that one `submit` took.
    pub slowest_submit: Duration,
}

impl Measurement {
    /// Throughput.
    pub fn bytes_per_second(&self) -> f64 {
        self.bytes as f64 / self.elapsed.as_secs_f64()
    }

    /// CPU seconds for 10⁹ bytes.
    fn cpu_seconds_per_gb(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e9 / self.bytes as f64
    }
}

/// Measurements that display as a Markdown table.
#[derive(Clone, Debug)]
pub struct Table(Vec<Measurement>);

impl Table {
    /// The rows, in the order in which they were measured.
    pub fn rows(&self) -> &[Measurement] {
        &self.0
    }
}

impl FromIterator<Measurement> for Table {
    fn from_iter<I: IntoIterator<Item = Measurement>>(rows: I) -> Self {
        Self(rows.into_iter().collect())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .0
            .iter()
            .map(|row| row.name.len())
            .fold("Writer".len(), usize::max);
        writeln!(
            f,
            "| {:width$} |   MB/s | CPU s/GB | Slowest submit |    Lost |",
            "Writer"
        )?;
        write!(
            f,
            "|-{:-<width$}-|-------:|---------:|---------------:|--------:|",
            ""
        )?;
        self.0.iter().try_for_each(|row| {
            write!(
                f,
                "\n| {:width$} | {:6.0} | {:8.3} | {:11.2} ms | {:6.2}% |",
                row.name,
                row.bytes_per_second() / 1e6,
                row.cpu_seconds_per_gb(),
                row.slowest_submit.as_secs_f64() * 1e3,
                100.0 * row.lost_bytes as f64 / (row.bytes + row.lost_bytes).max(1) as f64,
            )
        })
    }
}
