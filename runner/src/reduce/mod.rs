//! What is done with rows that share a key, before the shuffle and after it. Nothing here does I/O.
//!
//! A stage turns each row into one record per *stream*. A record's key is the encoded group, then
//! (if there are several streams) the stream's number, then whatever that stream must be sorted by.
//! So every aggregate sees its values in order, one at a time, and no group has to fit in memory.

mod best;
mod cell;
mod combiner;
mod encoding;
mod fold;
mod hashing;
mod index;
mod lookup;
mod pages;
mod record;
mod reduction;
mod sums;
mod table;

pub use cell::CellOp;
pub use combiner::{Combiner, Encoded, Narrow};
pub use encoding::{Form, Slot, decode, encode, encoded_length, take_slot};
pub use fold::{Fold, FoldKind, float_exponent, float_mantissa};
pub use hashing::KeyHasher;
pub use lookup::LookupTable;
pub use pages::Pages;
pub use record::{Record, Store};
pub use reduction::{Groups, Reduction};
pub use sums::Sums;

use crate::expr::NodeId;
use crate::output::OutputPlan;
use crate::plan::MapPlan;
use crate::plugin::{Command, PluginReducer};

/// One trip through the shuffle.
pub struct Stage {
    /// The row's destination and key.
    pub group: Vec<Slot>,
    pub streams: Vec<Stream>,
    /// An input that the stage fills with each row's place in the input, if a stream sorts by it.
    pub ordinal: Option<NodeId>,
    /// In a stream of rows: how many of the key's first slots are decoded, or passed over if they cannot be.
    pub decoded_slots: usize,
    /// If not, the next stage sorts by the key itself, so the groups may come in any order.
    pub is_ordered: bool,
    pub reducer: Reducer,
    pub having: Vec<NodeId>,
}

pub struct Stream {
    /// Rows in which this is null are left out.
    pub needs: Option<NodeId>,
    pub key: Vec<Slot>,
    pub keep: Keep,
}

/// What a stream's records carry, and how a thread may thin them out before the shuffle.
#[derive(Debug)]
pub enum Keep {
    All(Vec<Slot>),
    /// Only this many of each group's first records matter.
    First(usize, Vec<Slot>),
    /// Records with equal keys combine.
    Cells(Vec<(CellOp, NodeId)>),
}

pub enum Reducer {
    /// The rows of the only stream, as they were.
    Rows,
    /// One row per group: an input for each cell of the first stream, and the folds of the others.
    Groups { totals: Vec<NodeId>, folds: Vec<Fold> },
    /// As `Rows`, which the engine then shows to a plugin.
    Plugin(PluginReducer),
    /// As `Rows`, which the engine then feeds to one process for each part.
    Command(Box<CommandReducer>),
}

pub struct CommandReducer {
    pub command: Command,
    /// How the sorted rows are written for it.
    pub lines: OutputPlan,
    /// How what it writes is read.
    pub output: MapPlan,
    /// Inputs that take the destination of those rows.
    pub folder: Option<NodeId>,
    pub part: Option<NodeId>,
}

impl Stream {
    pub fn cells(&self) -> &[(CellOp, NodeId)] {
        if let Keep::Cells(cells) = &self.keep { cells } else { &[] }
    }
}

impl Stage {
    /// Every node that the stage reads from the rows it is given.
    pub fn inputs(&self) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for stream in &self.streams {
            nodes.extend(stream.key.iter().map(|slot| slot.node).chain(stream.needs));
            match &stream.keep {
                Keep::All(slots) | Keep::First(_, slots) => nodes.extend(slots.iter().map(|slot| slot.node)),
                Keep::Cells(cells) => nodes.extend(cells.iter().map(|&(_, node)| node)),
            }
        }
        nodes.retain(|&node| Some(node) != self.ordinal);
        nodes
    }

    /// Whether records have nothing in their keys but the group.
    #[inline]
    fn keys_are_groups(&self) -> bool {
        self.streams[0].key.len() == self.group.len()
    }

    #[inline(always)]
    pub fn group_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        if self.keys_are_groups() { key } else { &key[..encoded_length(&self.group, key)] }
    }

    /// Whether one thread must see all of a group.
    pub fn needs_whole_groups(&self) -> bool {
        !matches!((&self.reducer, &self.streams[0].keep), (Reducer::Rows | Reducer::Command(_), Keep::All(_)))
    }
}
