//! One thread's way into the parts: it encodes rows, and says which part each goes to.

use mrrun_core::error::Result;
use mrrun_core::value::{Column, Value, Values};
use mrrun_core::work::Ticket;
use mrrun_expr::Frame;

use super::Parts;
use super::assembly::{Assembly, Unit};
use crate::output::ParquetLayout;
use crate::output::error::WriteError;

/// A unit of this size should be handed in, to free its memory.
const FULL_UNIT_BYTES: usize = 512 << 10;
/// The most room that is made for the next unit in advance.
const MAX_RESERVED_BYTES: usize = 1 << 20;

/// One thread's rows since it last handed them in.
pub struct PartWriter<'p, 'r> {
    parts: &'p Parts<'r>,
    unit: Unit,
    last_unit_bytes: usize,
    /// The first part of each folder that this thread has met, which spares it the shared lock.
    folders: foldhash::HashMap<Vec<u8>, u32>,
    exact_copy: Option<Box<Self>>,
}

impl<'p, 'r> PartWriter<'p, 'r> {
    pub(super) fn new(parts: &'p Parts<'r>) -> Self {
        Self {
            parts,
            unit: Unit::default(),
            last_unit_bytes: 0,
            folders: Default::default(),
            exact_copy: (parts.exact_copy.as_deref()).map(|copy| Box::new(Self::new(copy))),
        }
    }

    pub fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        if let Some(copy) = &mut self.exact_copy {
            copy.add(frame)?;
        }
        let plan = self.parts.plan;
        if let Some(parquet) = &plan.parquet {
            return self.add_blocks(parquet, frame);
        }
        let batch = plan
            .layout
            .encode(frame.eval_all(&plan.columns)?, frame.rows, frame.arena)?;
        if plan.folder.is_none() && plan.part.is_none() {
            let bytes = batch.write(0..frame.rows, &mut self.unit.text);
            self.unit.assign(0, frame.rows, bytes);
            return Ok(());
        }
        let routes = self.routes(frame)?;
        batch.write(routes.iter().map(row_of), &mut self.unit.text);
        for group in routes.chunk_by(|a, b| part_of(a) == part_of(b)) {
            let bytes = batch.length(group.iter().map(row_of));
            self.unit.assign(part_of(&group[0]), group.len(), bytes);
        }
        Ok(())
    }

    /// Adds one block for each part that gets rows.
    fn add_blocks<'a>(&mut self, parquet: &ParquetLayout, frame: &'a Frame<'a>) -> Result<()> {
        let plan = self.parts.plan;
        let arena = frame.arena;
        let columns = frame.eval_all(&plan.columns)?;
        let add_block = |unit: &mut Unit, part, columns: &[Column<'a>], rows| {
            let start = unit.text.len();
            parquet.write_block(columns, rows, arena, &mut unit.text)?;
            unit.assign(part, rows, unit.text.len() - start);
            Ok(())
        };
        if plan.folder.is_none() && plan.part.is_none() {
            return add_block(&mut self.unit, 0, columns, frame.rows);
        }
        for group in self
            .routes(frame)?
            .chunk_by(|a, b| part_of(a) == part_of(b))
        {
            let rows = arena.alloc_slice_fill_iter(group.iter().map(|route| row_of(route) as u32));
            let gathered =
                arena.alloc_slice_fill_iter(columns.iter().map(|it| it.gather(rows, arena)));
            add_block(&mut self.unit, part_of(&group[0]), gathered, rows.len())?;
        }
        Ok(())
    }

    /// A route is a part above a row's number, so that sorting keeps a part's rows in order.
    fn routes<'a>(&mut self, frame: &'a Frame<'a>) -> Result<&'a [u64]> {
        let routes = self.parts_of(frame)?;
        for (row, route) in (0..).zip(routes.iter_mut()) {
            *route = *route << 32 | row;
        }
        routes.sort_unstable();
        Ok(routes)
    }

    /// For each row, an index into the assembly's parts.
    fn parts_of<'a>(&mut self, frame: &'a Frame<'a>) -> Result<&'a mut [u64]> {
        let plan = self.parts.plan;
        let parts = frame.arena.alloc_slice_fill_copy(frame.rows, 0);
        if let Some(node) = plan.part {
            read_part_numbers(&frame.eval(node)?, plan.part_count, parts)?;
        }
        if let Some(node) = plan.folder {
            let folders = frame.eval(node)?.slice::<&[u8]>(frame.arena);
            for (part, folder) in parts.iter_mut().zip(folders) {
                *part += u64::from(self.first_part_of(folder)?);
            }
        }
        Ok(parts)
    }

    #[inline]
    fn first_part_of(&mut self, folder: &[u8]) -> Result<u32> {
        if let Some(&first) = self.folders.get(folder) {
            return Ok(first);
        }
        let first = self
            .parts
            .assembly
            .with_consumer(|assembly| assembly.first_part_of(folder))?;
        self.folders.insert(folder.to_vec(), first);
        Ok(first)
    }

    pub fn is_full(&self) -> bool {
        self.unit.text.len() >= FULL_UNIT_BYTES
    }

    /// Hands in the rows of the unit `ticket` before it ends, if they are too many to hold. A join
    /// can make any number of rows of one block.
    pub fn make_room(&mut self, ticket: Ticket) -> Result<()> {
        if let Some(copy) = &mut self.exact_copy {
            copy.make_room(ticket)?;
        }
        let Parts { assembly, pool, .. } = self.parts;
        if self.unit.text.len() <= self.parts.open_unit_bytes.max(MAX_RESERVED_BYTES) {
            return Ok(());
        }
        assembly.submit_part(pool, ticket, std::mem::take(&mut self.unit))?;
        self.write_ready_chunks()
    }

    /// Hands in the rows as the unit `ticket`, then helps with the chunks that are ready.
    pub fn hand_in(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        if let Some(copy) = &mut self.exact_copy {
            copy.hand_in(ticket, ends_source)?;
        }
        let Parts { assembly, pool, .. } = self.parts;
        // A source's last unit is often short, and says little about the next.
        let bytes = self.unit.text.len();
        let usual_bytes = bytes.max(std::mem::replace(&mut self.last_unit_bytes, bytes));
        let likely_bytes = usual_bytes.min(MAX_RESERVED_BYTES) * 9 / 8;
        assembly.submit(pool, ticket, ends_source, std::mem::take(&mut self.unit))?;
        self.write_ready_chunks()?;
        self.unit.text.reserve(likely_bytes);
        Ok(())
    }

    fn write_ready_chunks(&self) -> Result<()> {
        let parts = self.parts;
        while let Some(chunk) = parts.assembly.with_consumer(Assembly::next_chunk) {
            parts.pool.check()?;
            chunk.write(parts.plan, parts.pool)?;
        }
        Ok(())
    }
}

#[inline]
fn part_of(route: &u64) -> u32 {
    (*route >> 32) as u32
}

#[inline]
fn row_of(route: &u64) -> usize {
    *route as u32 as usize
}

/// Fills `parts` from `column`, however that holds its numbers. Each must be below `count`.
fn read_part_numbers(column: &Column, count: u32, parts: &mut [u64]) -> Result<(), WriteError> {
    let no_such_part = WriteError::NoSuchPart { count };
    if let Column {
        values: Values::Fixed(numbers, 0),
        gaps: None,
    } = column
    {
        // A negative number becomes a huge one, and is refused below.
        parts.copy_from_slice(bytemuck::cast_slice(numbers));
    } else {
        for (row, part) in parts.iter_mut().enumerate() {
            let Ok(Value::Number(number)) = column.get(row) else {
                return Err(no_such_part);
            };
            let number = number.normalized();
            match u64::try_from(number.units) {
                Ok(whole) if number.scale == 0 => *part = whole,
                _ => return Err(no_such_part),
            }
        }
    }
    if parts.iter().any(|&part| part >= u64::from(count)) {
        return Err(no_such_part);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(values: Values) -> Option<[u64; 2]> {
        let mut parts = [0; 2];
        read_part_numbers(&Column { values, gaps: None }, 3, &mut parts).ok()?;
        Some(parts)
    }

    #[test]
    fn a_part_is_read_from_any_form_of_number() {
        assert_eq!(parts(Values::Fixed(&[2, 1], 0)), Some([2, 1]));
        assert_eq!(parts(Values::Fixed(&[20, 10], 1)), Some([2, 1]));
        assert_eq!(parts(Values::Decimal(&[2.into(), 1.into()])), Some([2, 1]));
    }

    #[test]
    fn what_is_no_part_is_an_error() {
        assert_eq!(parts(Values::Fixed(&[0, 3], 0)), None);
        assert_eq!(parts(Values::Fixed(&[0, -1], 0)), None);
        assert_eq!(parts(Values::Fixed(&[0, 15], 1)), None);
        assert_eq!(parts(Values::Text(&[b"0", b"1"])), None);
    }
}
