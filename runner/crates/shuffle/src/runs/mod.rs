//! Brings the records of all threads into key order: runs, in memory or on disk, merged by key
//! range.

mod allowance;
mod bounds;
mod buckets;
mod collector;
mod disk_run;
mod fan_in;
mod merge;
mod ordinal;
mod packing;
mod ranges;
mod run;
mod run_builder;
mod shard_writer;
mod shards;
mod sort;
mod spill;
mod spill_rule;
mod tape;

pub use allowance::Allowance;
pub use collector::Collector;
pub use fan_in::limit_fan_in;
pub use merge::Merger;
pub use run::{ArenaReader, Batches, Run};
pub use run_builder::RunBuilder;
pub use shards::Shards;
pub use spill::{SpillArea, SpilledBlock};
pub use tape::Tape;
