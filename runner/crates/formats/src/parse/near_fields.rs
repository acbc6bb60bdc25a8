//! Finds delimited fields that are within a window of their record's start or end.
//!
//! These are the hot loops of most jobs. One notes a mask for each record, and one for each column
//! reads that. Short loops let the processor work on many rows at once.

use bumpalo::Bump;
use mrrun_core::simd::{Isa, WINDOW, Window, vectorized};

use super::delimited::FieldPosition;

/// Leaves a mask two bits for the end of the record.
const TAIL_BYTES: usize = WINDOW - 2;

/// Up to this many steps from a record's ends, in all, masks beat splitting the whole record.
const MOST_STEPS: usize = 24;

#[inline(always)]
pub fn blanks(window: Window<impl Isa>) -> u64 {
    window.any_of(*b" \t")
}

pub fn are_near(wanted: &[FieldPosition]) -> bool {
    let steps = wanted
        .iter()
        .map(|position| position.steps().saturating_add(2));
    steps.fold(0, usize::saturating_add) <= MOST_STEPS
}

/// One end of each record of a batch.
pub struct RecordEnds<'a> {
    records: &'a [&'a [u8]],
    /// With a delimiter, a bit for each field's start, and for where one more would. Without, a bit
    /// for each word's start and end.
    edges: &'a [u64],
    has_delimiter: bool,
    /// Whether a field may start or end with a blank.
    pub has_blanks: bool,
}

impl<'a> RecordEnds<'a> {
    /// The ends from which `position` counts. With no delimiter, fields are words.
    pub fn new(
        position: FieldPosition,
        delimiter: Option<u8>,
        records: &'a [&'a [u8]],
        arena: &'a Bump,
    ) -> Self {
        let edges = arena.alloc_slice_fill_copy(records.len(), 0);
        let has_blanks = vectorized!(|isa| match position {
            FieldPosition::FromStart(_) => note_edges::<false>(isa, delimiter, records, edges),
            FieldPosition::FromEnd(_) => note_edges::<true>(isa, delimiter, records, edges),
        });
        Self {
            records,
            edges,
            has_delimiter: delimiter.is_some(),
            has_blanks,
        }
    }

    /// The fields at `position`, which is near. Marks the rows in which it is not wholly within reach.
    pub fn column(
        &self,
        position: FieldPosition,
        unsettled: &mut [bool],
        arena: &'a Bump,
    ) -> &'a mut [&'a [u8]] {
        let bits_per_field = if self.has_delimiter { 1 } else { 2 };
        let passed = bits_per_field * position.steps() as u32;
        vectorized!(|isa| match position {
            FieldPosition::FromStart(_) => self.cut::<false>(isa, passed, unsettled, arena),
            FieldPosition::FromEnd(_) => self.cut::<true>(isa, passed, unsettled, arena),
        })
    }

    /// Each field lies between two bits, beyond the `passed` ones.
    #[inline(always)]
    fn cut<const IS_TAIL: bool>(
        &self,
        isa: impl Isa,
        passed: u32,
        unsettled: &mut [bool],
        arena: &'a Bump,
    ) -> &'a mut [&'a [u8]] {
        let records = self.records;
        let edges = &self.edges[..records.len()];
        let gap = u32::from(self.has_delimiter);
        arena.alloc_slice_fill_with(
            records.len(),
            #[inline(always)]
            move |row| {
                // With too few bits this wraps round to more than there are.
                let before = if IS_TAIL {
                    edges[row].count_ones().wrapping_sub(passed + 2)
                } else {
                    passed
                };
                let rest = isa.without_lowest_bits(edges[row], before % u64::BITS);
                let after = rest & rest.wrapping_sub(1);
                let start = rest.trailing_zeros() as usize;
                let end = after.trailing_zeros().wrapping_sub(gap) as usize;
                let part = part::<IS_TAIL>(records[row]);
                if after == 0 || end > part.len() {
                    return unsettle(unsettled, row);
                }
                &part[start..end]
            },
        )
    }
}

#[cold]
#[inline]
fn unsettle(unsettled: &mut [bool], row: usize) -> &'static [u8] {
    unsettled[row] = true;
    &[]
}

#[inline(always)]
fn part<const IS_TAIL: bool>(record: &[u8]) -> &[u8] {
    if IS_TAIL {
        &record[record.len().saturating_sub(TAIL_BYTES)..]
    } else {
        record
    }
}

/// Returns whether a field may start or end with a blank.
#[inline(always)]
fn note_edges<const IS_TAIL: bool>(
    isa: impl Isa,
    delimiter: Option<u8>,
    records: &[&[u8]],
    edges: &mut [u64],
) -> bool {
    // A tail may start within a field.
    let cut_off = |record: &[u8]| u64::from(IS_TAIL && record.len() > TAIL_BYTES);
    let Some(delimiter) = delimiter else {
        for (edges, record) in edges.iter_mut().zip(records) {
            let window = isa.window(part::<IS_TAIL>(record));
            let letters = !blanks(window) & window.valid;
            *edges = (letters ^ letters << 1) & !cut_off(record);
        }
        return false;
    };
    let mut outer_blanks = 0;
    for (edges, record) in edges.iter_mut().zip(records) {
        let window = isa.window(part::<IS_TAIL>(record));
        let delimiters = window.equal(delimiter);
        let ends = delimiters | window.valid.wrapping_add(1);
        *edges = ends << 1 | (1 - cut_off(record));
        outer_blanks |= window.at_most(b' ') & !delimiters & (*edges | ends >> 1);
    }
    outer_blanks != 0
}
