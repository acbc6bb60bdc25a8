//! What is done with rows that share a key, before the shuffle and after it.
//!
//! An exchange turns rows into the records of one or more *streams*. A record's key is the encoded
//! group, then (if there are several streams) a *tag* that tells which aggregates read it, then
//! whatever they need it sorted by. So an aggregate sees a group's records in order, one at a time,
//! and no group has to fit in memory.

mod cell;
mod combiner;
mod distinct;
mod encoding;
mod error;
mod exchange;
mod float_sum;
mod fold;
mod group_folder;
mod groups;
mod hashing;
mod index;
mod joining;
mod lookup;
mod match_lists;
mod pages;
mod percentile;
mod record;
mod row_decoder;
mod shortcuts;
mod statistics;
mod summary;
mod sums;
mod table;
mod top_k;

pub use cell::CellOp;
pub use combiner::{Combiner, EncodedBatch, NarrowBatch, Room};
pub use distinct::count_distinct_early;
pub use encoding::{Slot, SlotEncoding, decode, encode, encoded_length, take_slot};
pub use exchange::{Exchange, Keep, Stream};
pub use float_sum::{FloatSum, float_exponent, float_mantissa};
pub use fold::{Fold, FoldKind, FoldMemory};
pub use group_folder::{Aggregation, GroupFolder};
pub use groups::Groups;
pub use hashing::KeyHasher;
pub use lookup::{LookupTable, LookupTableBuilder, Matching, TableLayout};
pub use match_lists::Matches;
pub use pages::{PageSupply, Pages};
pub use record::{Record, RecordArena, WORD_BYTES};
pub use row_decoder::RowDecoder;
pub use statistics::{Moments, Statistic};
pub use summary::{LeadingRows, Summary, SummaryBatch};
pub use sums::Sums;
