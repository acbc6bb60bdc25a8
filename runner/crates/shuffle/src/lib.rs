//! Brings rows that share a key together, within a limit on memory.
//!
//! `reduce` lays rows out as records, combines them, and folds sorted records back into rows.
//! `runs` sorts, spills and merges those records. The crate knows nothing of inputs, outputs or
//! pipelines.

mod reduce;
mod runs;

pub use reduce::{
    Aggregation, CellOp, Exchange, FloatSum, Fold, FoldKind, FoldMemory, GroupFolder, Groups, Keep,
    LookupTable, LookupTableBuilder, Matches, Matching, Moments, PageSupply, Record, RowDecoder,
    Slot, SlotEncoding, Statistic, Stream, Summary, Sums, TableLayout, WORD_BYTES,
    count_distinct_early, decode, encode, encoded_length, float_exponent, float_mantissa,
    take_slot,
};
pub use runs::{
    Allowance, ArenaReader, Batches, Collector, Merger, Run, RunBuilder, Shards, SpillArea,
    SpilledBlock, Tape, limit_fan_in,
};
