//! Brings the records of all threads into key order: sorted runs, in memory or on disk, merged by key range.

mod collector;
mod merge;
mod ranges;
mod run;
mod sort;
mod spill;

pub use collector::Collector;
pub use merge::Merge;
pub use ranges::{KeyRange, key_ranges};
pub use run::{MemoryRun, Run};
pub use spill::{SpillArea, limit_fan_in};
