//! The columns that a frame has, by node.
//!
//! Each branch of a `case` has a frame of its own. With a slot for every node in each, a job with
//! thousands of them would take time and memory by the square of that number.

use std::cell::Cell;

use bumpalo::Bump;
use mrrun_core::value::Column;

use crate::NodeId;

const FIRST_SLOTS: usize = 16;
/// 2^64 over the golden ratio, which spreads ids of any stride.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

type Slot<'a> = Cell<Option<(NodeId, Column<'a>)>>;

/// A hash table in the batch's arena, with linear probing.
pub(super) struct Columns<'a> {
    /// A power of two, of which at most half are filled.
    slots: Cell<&'a [Slot<'a>]>,
    filled: Cell<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            slots: Cell::new(arena.alloc_slice_fill_default(FIRST_SLOTS)),
            filled: Cell::new(0),
        }
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> Option<Column<'a>> {
        let (_, column) = self.slot_of(id).get()?;
        Some(column)
    }

    #[inline]
    pub fn set(&self, id: NodeId, column: Column<'a>, arena: &'a Bump) {
        if self.slot_of(id).replace(Some((id, column))).is_some() {
            return;
        }
        self.filled.set(self.filled.get() + 1);
        let old_slots = self.slots.get();
        if 2 * self.filled.get() > old_slots.len() {
            self.slots
                .set(arena.alloc_slice_fill_default(2 * old_slots.len()));
            for (id, column) in old_slots.iter().filter_map(Cell::get) {
                self.slot_of(id).set(Some((id, column)));
            }
        }
    }

    /// The slot that has the node, or else the empty one that would take it.
    #[inline]
    fn slot_of(&self, id: NodeId) -> &'a Slot<'a> {
        let slots = self.slots.get();
        let mut index = ((id.0 as u64).wrapping_mul(SPREAD) >> u32::BITS) as usize;
        loop {
            let slot = &slots[index & (slots.len() - 1)];
            if slot.get().is_none_or(|(known, _)| known == id) {
                return slot;
            }
            index += 1;
        }
    }
}
