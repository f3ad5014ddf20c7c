//! Other kernels and other processors, in QEMU guests, and the static programs.
//!
//! The tests that are not ignored are the quick set. `.ci/guests` runs them all.

#[path = "../common/mod.rs"]
mod common;

mod any_kernel;
mod arm;
mod standalone;
mod support;

/// A test of each of these checks on one machine.
macro_rules! on {
    ($name:ident: $arch:ident $kernel:ident, $(#[$skip:meta])? $module:ident::{$($check:ident),+}) => {
        on!(@tests $name, $arch, $kernel, [$(#[$skip])?], $module, $($check),+);
    };
    (@tests $name:ident, $arch:ident, $kernel:ident, $skip:tt, $module:ident, $($check:ident),+) => {
        mod $name {
            $(on!(@test $arch, $kernel, $skip, $module, $check);)+
        }
    };
    (@test $arch:ident, $kernel:ident, [$(#[$skip:meta])?], $module:ident, $check:ident) => {
        #[test]
        $(#[$skip])?
        fn $check() {
            if let Some(machine) = crate::support::Machine::new(testkit::Arch::$arch, testkit::Kernel::$kernel) {
                crate::$module::$check(&machine);
            }
        }
    };
}

on!(x86_5_10: X86_64 V5_10, any_kernel::{exact_counts, losses_and_attaching});
on!(x86_5_10_further: X86_64 V5_10, #[ignore = "not in the quick set"] any_kernel::{ordinary_user, probes_modules_and_cgroups, cpus_that_come_and_go});
on!(x86_6_1: X86_64 V6_1, #[ignore = "not in the quick set"] any_kernel::{exact_counts, a_waker_outside_has_no_user_stack, losses_and_attaching, ordinary_user, probes_modules_and_cgroups, cpus_that_come_and_go, power_cut});
on!(x86_6_12: X86_64 V6_12, any_kernel::{exact_counts, a_waker_outside_has_no_user_stack, losses_and_attaching, ordinary_user, probes_modules_and_cgroups, cpus_that_come_and_go, power_cut});

on!(arm_16k: Aarch64 V6_12Pages16K, arm::{counters, whole_stacks, large_pages});
on!(arm_5_10: Aarch64 V5_10, #[ignore = "not in the quick set"] arm::{counters, whole_stacks});
on!(arm_6_1: Aarch64 V6_1, #[ignore = "not in the quick set"] arm::{counters, whole_stacks});
on!(arm_6_12: Aarch64 V6_12, #[ignore = "not in the quick set"] arm::{counters, whole_stacks});
on!(arm_16k_as_any: Aarch64 V6_12Pages16K, #[ignore = "not in the quick set"] any_kernel::{exact_counts, losses_and_attaching, ordinary_user, probes_modules_and_cgroups, cpus_that_come_and_go, power_cut});
