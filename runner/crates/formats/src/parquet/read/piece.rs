//! Reads a stretch of a row group's rows, in batches.

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use mrrun_core::value::Gap;
use parking_lot::Mutex;

use super::column::{ColumnReader, MAX_ENTRIES};
use super::error::{ReadError, Result};
use super::field::{FieldReader, Location};
use super::footer::{Chunk, RowGroup};
use super::logical::Converter;
use super::schema::Schema;
use crate::binary::{ColumnBatch, Piece, RangedFile, RangedReader, Request};

/// A larger row group is shared among threads, which then each decompress the pages at the ends
/// of their stretches.
const MAX_WHOLE_UNITS: u64 = 64;
const STRETCH_UNITS: u64 = 32;
/// What an entry counts for at least when a unit is sized, however well it is encoded.
const ENTRY_BYTES: u64 = 16;
/// What the columns of one thread fetch from a store at a time, in all.
const REQUEST_BYTES: usize = 4 << 20;
const LEAST_REQUEST_BYTES: usize = 64 << 10;
/// So much of its pages is part of a thread's own share of the memory.
const USUAL_BYTES: usize = 2 << 20;
/// A page may be this many times `input.max_record`. DuckDB writes pages of up to 100 MiB.
const PAGE_RECORDS: usize = 16;
const MAX_PAGE_BYTES: Range<usize> = 256 << 20..2 << 30;

/// What the threads that read a file share.
pub struct FileInfo<'r> {
    pub file: Arc<RangedFile>,
    pub schema: Schema,
    pub request: Request<'r>,
    /// For each field, where it is or why it is absent.
    pub locations: Vec<std::result::Result<Location, String>>,
    pub rows: u128,
}

impl FileInfo<'_> {
    /// Where a row would start if all were of one size. This shares the row groups among tasks,
    /// each exactly once, whatever offsets the file declares.
    pub fn offset_of(&self, row: u128) -> u64 {
        (row.saturating_mul(self.file.size.into()) / self.rows.max(1)) as u64
    }

    fn leaves_of(&self, field: usize) -> Range<usize> {
        match &self.locations[field] {
            Ok(location) => location.node(&self.schema.root).leaves.clone(),
            Err(_) => 0..0,
        }
    }
}

pub struct Group {
    /// In the file, from 0.
    number: usize,
    pub first_row: u128,
    pub rows: u64,
    unit_rows: u64,
    /// For each field, its leaves by number. If no field has any, one more holds a small leaf,
    /// whose pages vouch for the count of rows.
    chunks: Vec<Vec<(usize, Chunk)>>,
    /// Those of finished stretches. A later stretch goes on from one of them.
    idle: Mutex<Vec<Readers>>,
}

struct Readers {
    next_row: u64,
    /// As `Group::chunks`.
    fields: Vec<FieldReader>,
}

impl Group {
    pub fn new(info: &FileInfo, group: &RowGroup, number: usize, first_row: u128) -> Result<Self> {
        let leaves = &info.schema.leaves;
        let mut all = group.chunks(leaves)?;
        let mut wanted: Vec<_> = (0..info.locations.len())
            .map(|field| info.leaves_of(field))
            .collect();
        if wanted.iter().all(Range::is_empty) {
            let cost = |&leaf: &usize| {
                let bytes = all[leaf]
                    .as_ref()
                    .map_or(u64::MAX, |chunk| chunk.uncompressed_bytes);
                (leaves[leaf].max.repetition, bytes)
            };
            wanted.extend(
                (0..leaves.len())
                    .min_by_key(cost)
                    .map(|leaf| leaf..leaf + 1),
            );
        }
        let mut chunks = Vec::new();
        let mut bytes = 0u64;
        for field_leaves in wanted {
            let mut field_chunks = Vec::new();
            for leaf in field_leaves {
                let chunk = match all[leaf].as_ref() {
                    Ok(chunk) => chunk.clone(),
                    Err(_) => all
                        .remove(leaf)
                        .map_err(|error| error.in_column(&leaves[leaf].name, number))?,
                };
                let least = chunk.entries.saturating_mul(ENTRY_BYTES);
                bytes = bytes.saturating_add(chunk.uncompressed_bytes.max(least));
                field_chunks.push((leaf, chunk));
            }
            chunks.push(field_chunks);
        }
        let rows = group.rows()?;
        let block_bytes = info.request.block_bytes as u64;
        let unit_rows = 4 * block_bytes / (bytes / rows).max(4 * ENTRY_BYTES);
        Ok(Self {
            number,
            first_row,
            rows,
            // Whole batches keep in step with the groups of eight that values are packed in.
            unit_rows: 1 << unit_rows.max(1).ilog2(),
            chunks,
            idle: Mutex::default(),
        })
    }

    pub fn stretch_from(&self, row: u64) -> Range<u64> {
        if self.rows <= MAX_WHOLE_UNITS * self.unit_rows {
            return 0..self.rows;
        }
        row..self.rows.min(row + STRETCH_UNITS * self.unit_rows)
    }

    /// Readers that are at `row` or before it.
    fn readers_before(&self, row: u64, info: &FileInfo) -> Readers {
        let mut idle = self.idle.lock();
        let usable = (0..idle.len()).filter(|&index| idle[index].next_row <= row);
        if let Some(nearest) = usable.max_by_key(|&index| idle[index].next_row) {
            return idle.swap_remove(nearest);
        }
        let leaf_count = self.chunks.iter().map(Vec::len).sum::<usize>();
        let request_bytes = (REQUEST_BYTES / leaf_count).max(LEAST_REQUEST_BYTES);
        let max_record = info.request.settings.max_record;
        let max_page = (PAGE_RECORDS * max_record).clamp(MAX_PAGE_BYTES.start, MAX_PAGE_BYTES.end);
        let column = |(leaf, chunk): &(usize, Chunk)| {
            let leaf = info.schema.leaves[*leaf].clone();
            let headroom = info.request.headroom;
            let pages = headroom.reservation("holding its pages", USUAL_BYTES / leaf_count);
            let input = RangedReader::new(info.file.clone(), chunk.bytes.clone(), request_bytes);
            ColumnReader::new(input.with_reservation(pages), leaf, chunk, max_page)
        };
        let field = |chunks: &Vec<_>| FieldReader {
            columns: chunks.iter().map(column).collect(),
            max_entries: max_record,
        };
        Readers {
            next_row: 0,
            fields: self.chunks.iter().map(field).collect(),
        }
    }
}

pub struct Stretch<'r> {
    info: Arc<FileInfo<'r>>,
    group: Arc<Group>,
    /// Those of the group that are still to be read.
    rows: Range<u64>,
    unit_end: u64,
    /// Set from the first batch until the end.
    readers: Option<Readers>,
}

impl<'r> Stretch<'r> {
    pub fn new(info: Arc<FileInfo<'r>>, group: Arc<Group>, rows: Range<u64>) -> Self {
        Self {
            unit_end: rows.end.min(rows.start + group.unit_rows),
            info,
            group,
            rows,
            readers: None,
        }
    }
}

impl Piece for Stretch<'_> {
    fn end(&self) -> u64 {
        self.info
            .offset_of(self.group.first_row + u128::from(self.rows.end))
    }

    fn units(&self) -> u32 {
        (self.rows.end - self.rows.start).div_ceil(self.group.unit_rows) as u32
    }

    fn next_batch<'a>(
        &'a mut self,
        absent: &'a [Gap<'a>],
        arena: &'a Bump,
    ) -> mrrun_core::error::Result<Option<ColumnBatch<'a>>> {
        let (info, group) = (&*self.info, &*self.group);
        let converter = |field: usize| Converter {
            subject: info
                .request
                .fields
                .get(field)
                .map_or("", |field| &field.name),
            needs_utf8: info.request.settings.encoding.is_some(),
            zone: info.request.zone,
            arena,
        };
        let located = |field: usize| {
            move |error: ReadError| {
                let name = match (info.request.fields.get(field), group.chunks[field].first()) {
                    (Some(field), _) => &field.name,
                    (None, leaf) => &info.schema.leaves[leaf.map_or(0, |(leaf, _)| *leaf)].name,
                };
                error.in_column(name, group.number).in_file(&info.file)
            }
        };

        if self.rows.start == self.unit_end {
            self.unit_end = self.rows.end.min(self.unit_end + group.unit_rows);
            if self.rows.is_empty()
                && let Some(mut readers) = self.readers.take()
            {
                if self.rows.end < group.rows {
                    readers.next_row = self.rows.end;
                    group.idle.lock().push(readers);
                    return Ok(None);
                }
                for (field, reader) in readers.fields.iter_mut().enumerate() {
                    reader.finish().map_err(located(field))?;
                }
            }
            return Ok(None);
        }

        if self.readers.is_none() {
            let mut readers = group.readers_before(self.rows.start, info);
            for (field, reader) in readers.fields.iter_mut().enumerate() {
                let is_used = field < info.locations.len();
                let row = if is_used {
                    self.rows.start
                } else {
                    self.rows.end
                };
                let skipped = reader.skip(row - readers.next_row, converter(field));
                skipped.map_err(located(field))?;
            }
            self.readers = Some(readers);
        }
        let readers = self.readers.as_mut().expect("they were just set");
        let readers = &mut readers.fields[..info.locations.len()];

        let mut rows = MAX_ENTRIES.min((self.unit_end - self.rows.start) as usize);
        for (field, reader) in readers.iter_mut().enumerate() {
            rows = rows.min(reader.available().map_err(located(field))?);
        }
        self.rows.start += rows as u64;
        let mut columns = Vec::with_capacity(readers.len());
        for (field, reader) in readers.iter_mut().enumerate() {
            let Ok(location) = &info.locations[field] else {
                columns.push(None);
                continue;
            };
            let root = &info.schema.root;
            let column = reader.read(location, root, rows, absent[field], converter(field));
            columns.push(Some(column.map_err(located(field))?));
        }
        Ok(Some(ColumnBatch { rows, columns }))
    }
}
