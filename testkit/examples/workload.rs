//! Builds the workload program and prints its path, for recording it by hand.

fn main() {
    println!("{}", testkit::workload_path().display());
}
