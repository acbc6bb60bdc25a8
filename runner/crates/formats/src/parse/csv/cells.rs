//! Finds the cells of all rows, and then picks the wanted ones a column at a time.

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, WINDOW, vectorized};
use mrrun_core::value::{Column, Gap};

use super::CsvLayout;
use super::dialect::{Dialect, Flaw};
use super::header::NOT_IN_HEADER;
use super::scanner::{Scanner, Syntax};
use crate::parse::delimited::FieldPosition;
use crate::parse::grid::{Grid, NULL};
use crate::parse::nulls::NullTexts;
use crate::parse::table::{Table, TableFinder};
use crate::parse::{Batch, Parsed, Parser};

#[derive(Default)]
pub struct Cells {
    /// Row after row: where each cell starts, and where one more would. Longer than that needs.
    starts: Vec<u32>,
    rows: Vec<Split>,
    /// Used only if the dialect has an escape.
    nulls: NullTexts,
    tables: TableFinder,
}

#[derive(Clone, Copy, Default)]
struct Split {
    /// The row's place in `starts`.
    first: u32,
    /// Zero for a bad row.
    cells: u32,
    may_double_quotes: bool,
}

impl Parser for Cells {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let context = batch.context;
        let Some(layout) = context.and_then(|context| context.downcast_ref::<CsvLayout>()) else {
            return Ok(Grid::new(batch).finish(batch));
        };
        if let Some(columns) = self.split_as_table(layout, batch) {
            return Ok(Parsed::one_row_each(columns));
        }
        let mut grid = Grid::new(batch);
        vectorized!(|isa| self.split(isa, layout, batch, &mut grid));
        for (column, &position) in layout.positions.iter().enumerate() {
            if is_always_null(position, batch.absent[column]) {
                grid.column(column).fill(NULL);
            }
        }
        if layout.dialect.escape.is_some() {
            self.pick_escaped(layout, batch, &mut grid);
        } else {
            vectorized!(|_isa| self.pick(layout, batch, &mut grid));
        }
        Ok(grid.finish(batch))
    }
}

/// Whether neither the header nor a folder's name has the field.
fn is_always_null(position: FieldPosition, absent: Gap) -> bool {
    matches!(position, FieldPosition::FromStart(NOT_IN_HEADER)) && !crate::folders::is_mark(absent)
}

/// A column's values, without their quotes and blanks.
#[inline(never)]
fn values<'a>(
    table: &Table<'_, 'a>,
    index: usize,
    dialect: &Dialect,
    has_escapes: bool,
    arena: &'a Bump,
) -> Column<'a> {
    let lowest_plain = dialect.lowest_plain();
    table.column_with(index, arena, move |cell| {
        value_of(cell, lowest_plain, dialect, has_escapes, arena)
    })
}

/// As `Dialect::value`. Most cells are their own values.
#[inline(always)]
fn value_of<'a>(
    cell: &'a [u8],
    lowest_plain: u8,
    dialect: &Dialect,
    may_double_quotes: bool,
    arena: &'a Bump,
) -> &'a [u8] {
    match cell {
        [] => cell,
        _ if cell[0] > lowest_plain && cell[cell.len() - 1] > b' ' => cell,
        _ => dialect.value(cell, may_double_quotes, arena),
    }
}

/// What splitting found of one row.
struct RowShape {
    cells: usize,
    may_double_quotes: bool,
}

/// `None` if masks are not enough. It runs for every row, and has no branch for a cell.
#[inline(always)]
fn split_regular(
    isa: impl Isa,
    mut scanner: Scanner,
    row: &[u8],
    starts: &mut [u32],
) -> Option<RowShape> {
    let mut at = 0;
    let mut count = 1;
    let mut irregular = 0;
    loop {
        let scanned = scanner.scan(Syntax::Escaped, isa.window(&row[at..]), 0);
        let room = starts.get_mut(count..count + WINDOW)?;
        count += isa.write_positions(scanned.delimiters, at + 1, room);
        at += WINDOW;
        irregular |= scanned.irregular;
        if at >= row.len() {
            starts[count] = row.len() as u32 + 1;
            return (irregular | scanner.open == 0).then_some(RowShape {
                cells: count,
                may_double_quotes: scanner.escapes != 0,
            });
        }
    }
}

fn split_fully(
    dialect: &Dialect,
    row: &[u8],
    starts: &mut [u32],
) -> Result<RowShape, &'static str> {
    let mut count = 0;
    let read = vectorized!(|isa| dialect.row(isa, row, true, |end| {
        count += 1;
        starts[count] = (end + dialect.delimiter.len()) as u32;
    }));
    match read.ok().and_then(|row| row.flaw) {
        None => Ok(RowShape {
            cells: count,
            may_double_quotes: true,
        }),
        Some(Flaw::Unclosed(_)) => Err("a quote opens a cell and is never closed (parser.quote)"),
        Some(Flaw::TextAfterQuote) => {
            Err("text follows a closing quote; within quotes, a quote is written twice")
        }
    }
}

impl Cells {
    pub fn new(nulls: NullTexts) -> Self {
        Self {
            nulls,
            ..Self::default()
        }
    }

    /// `None` unless all rows are regular and have the same number of cells.
    fn split_as_table<'a>(
        &mut self,
        layout: &CsvLayout,
        batch: &Batch<'a>,
    ) -> Option<Vec<Column<'a>>> {
        let dialect = &layout.dialect;
        let separators = batch.separators?;
        if !self.tables.is_due() {
            return None;
        }
        let reach = |cells| {
            let wanted = layout
                .positions
                .iter()
                .map(|position| position.index(cells));
            let last = wanted.filter(|&index| index < cells).max();
            last.map_or(0, |last| last + 1)
        };
        let table = self.tables.take_over(separators, batch, reach)?;
        let has_escapes = separators.has_escapes;
        if table.cells > layout.width {
            return None;
        }
        let mut columns = Vec::new();
        for (&position, &absent) in layout.positions.iter().zip(batch.absent) {
            let index = position.index(table.cells);
            if index >= table.cells {
                let is_null = is_always_null(position, absent);
                columns.push(batch.gap_column(if is_null { Gap::Null } else { absent }));
                continue;
            }
            let arena = batch.arena;
            let mut column = if !table.needs_cleaning {
                table.column(index, arena)
            } else {
                values(
                    &table,
                    index,
                    dialect,
                    has_escapes && dialect.escape.is_none(),
                    arena,
                )
            };
            if dialect.escape.is_some() {
                // Null is told from its text before escapes are undone.
                self.nulls.apply(&mut column, arena);
                if has_escapes {
                    let unescaped = |cell| dialect.unescaped_value(cell, arena);
                    column.values = table.column_with(index, arena, unescaped).values;
                    column = column.with_placeholders(arena);
                }
            }
            columns.push(column);
        }
        Some(columns)
    }

    /// As `pick`, for a dialect with an escape.
    fn pick_escaped<'a>(&self, layout: &CsvLayout, batch: &Batch<'a>, grid: &mut Grid<'a>) {
        let dialect = &layout.dialect;
        for (row, (record, split)) in batch.records.iter().zip(&self.rows).enumerate() {
            let starts = &self.starts[split.first as usize..];
            for (column, position) in layout.positions.iter().enumerate() {
                let index = position.index(split.cells as usize);
                if index >= split.cells as usize {
                    continue;
                }
                let end = starts[index + 1] as usize - dialect.delimiter.len();
                let cell = &record[starts[index] as usize..end];
                if self.nulls.contains(dialect.value(cell, false, batch.arena)) {
                    grid.set(row, column, NULL);
                } else {
                    grid.set(row, column, dialect.unescaped_value(cell, batch.arena));
                }
            }
        }
    }

    #[inline(always)]
    fn split<'a>(
        &mut self,
        isa: impl Isa,
        layout: &CsvLayout,
        batch: &Batch<'a>,
        grid: &mut Grid<'a>,
    ) {
        let CsvLayout { dialect, width, .. } = layout;
        let scanner = Scanner::new(dialect);
        let mut first = 0;
        self.rows.clear();
        self.rows.resize(batch.records.len(), Split::default());
        for (row, (&record, split)) in batch.records.iter().zip(&mut self.rows).enumerate() {
            let most = first + record.len() + WINDOW + 2;
            if self.starts.len() < most {
                self.starts.resize(most + 4096, 0);
            }
            let starts = &mut self.starts[first..];
            starts[0] = 0;
            let regular = match scanner {
                Some(scanner) => split_regular(isa, scanner, record, starts),
                None => None,
            };
            let shape = match regular {
                Some(shape) => Ok(shape),
                None => split_fully(dialect, record, starts),
            };
            match shape {
                Err(reason) => grid.reject(row, reason),
                Ok(RowShape { cells, .. })
                    if cells > *width && !dialect.is_blank(&record[starts[*width] as usize..]) =>
                {
                    let reason = format!("the row has {cells} cells, and the header has {width}");
                    grid.reject(row, batch.arena.alloc_str(&reason));
                }
                Ok(RowShape {
                    cells,
                    may_double_quotes,
                }) => {
                    *split = Split {
                        first: first as u32,
                        cells: cells as u32,
                        may_double_quotes,
                    };
                    first += cells + 1;
                }
            }
        }
    }

    #[inline(always)]
    fn pick<'a>(&self, layout: &CsvLayout, batch: &Batch<'a>, grid: &mut Grid<'a>) {
        let dialect = &layout.dialect;
        let starts = &self.starts[..];
        let gap = dialect.delimiter.len();
        let lowest_plain = dialect.lowest_plain();
        for (column, &position) in layout.positions.iter().enumerate() {
            for ((cell, record), split) in grid
                .column(column)
                .iter_mut()
                .zip(batch.records)
                .zip(&self.rows)
            {
                let index = position.index(split.cells as usize);
                if index < split.cells as usize {
                    let at = split.first as usize + index;
                    let text = &record[starts[at] as usize..starts[at + 1] as usize - gap];
                    *cell = value_of(
                        text,
                        lowest_plain,
                        dialect,
                        split.may_double_quotes,
                        batch.arena,
                    );
                }
            }
        }
    }
}
