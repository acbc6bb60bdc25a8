//! Brings the records of all threads into key order: runs, in memory or on disk, merged by key range.

mod bounds;
mod buckets;
mod collector;
mod feeder;
mod merge;
mod ordinal;
mod ranges;
mod run;
mod shards;
mod sort;
mod spill;

pub use collector::{Allowance, Collector};
pub use merge::Merger;
pub use run::{Batches, Run, Scan};
pub use shards::Shards;
pub use spill::{SpillArea, limit_fan_in};
