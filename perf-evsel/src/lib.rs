#![doc = include_str!("../README.md")]

mod error;
mod options;
mod request;
mod text;

pub use error::{Error, ErrorKind};
pub use options::{Arch, BranchFilter, CallGraph, Clock, CpuList, Rate, Registers};
pub use request::{Request, Sampling, Target};
