#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod attr;
pub mod record;

pub use attr::{Attr, AttrFlags, ReadFormat, SampleType};
