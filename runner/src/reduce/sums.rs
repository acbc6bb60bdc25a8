//! A small group table with one sum for each key, for counters.

use bumpalo::Bump;

use super::cell;
use super::combiner::likely_words;
use super::table::GroupTable;
use super::{CellOp, Record, Store};
use crate::error::Result;
use crate::value::{Column, Decimal};

const USUAL_WORDS: usize = 256 << 10;

pub struct Sums {
    store: Store,
    table: GroupTable,
}

/// A key may take a second record, for a value that overflows the first.
fn most_words(keys: &[&[u8]]) -> usize {
    2 * likely_words(keys, &[], 1)
}

impl Sums {
    pub fn with_room_for(keys: &[&[u8]]) -> Result<Self> {
        Ok(Self { store: Store::new(USUAL_WORDS + most_words(keys), 0)?, table: GroupTable::new()? })
    }

    pub fn has_room_for(&self, keys: &[&[u8]]) -> bool {
        self.store.free_words() >= most_words(keys)
    }

    pub fn keys(&self) -> usize {
        self.table.index.keys()
    }

    pub fn add(&mut self, keys: &[&[u8]], amounts: Column, arena: &Bump) -> Result<()> {
        self.table.add(&mut self.store.appender(), keys, &[(CellOp::Sum, amounts)], arena)
    }

    /// A key may come more than once.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Decimal)> {
        let records = self.store.offsets().map(|offset| Record::at(self.store.words(), offset));
        records.filter_map(|record| Some((record.key, cell::read(bytemuck::cast_slice(record.payload))?)))
    }
}
