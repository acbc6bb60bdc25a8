//! What SequenceFile and Avro share: a header, and then blocks of rows with sync markers between.

use std::collections::VecDeque;
use std::sync::Arc;

use bumpalo::Bump;
use memchr::memmem::Finder;
use mrrun_core::error::Result as RunResult;
use mrrun_core::headroom::Reservation;
use mrrun_core::value::Gap;

use super::cursor::Cursor;
use super::error::{ReadError, Result};
use crate::binary::{BinaryFile, ColumnBatch, Converter, Piece, RangedFile, RangedReader, Request};

pub const SYNC_BYTES: usize = 16;
const BATCH_ROWS: usize = 1024;
const STORE_REQUEST_BYTES: usize = 4 << 20;
/// For the header and for finding a sync marker, where little is needed.
const SEARCH_BYTES: usize = 64 << 10;
const MAX_HEADER_BYTES: usize = 16 << 20;
/// A block may be this many times as large as `input.max_record`.
const RECORDS_PER_LARGEST_BLOCK: usize = 16;
/// However low `input.max_record` is, since a block has many records.
const LEAST_BLOCK_LIMIT: usize = 256 << 20;
/// So much of its blocks is part of a thread's own share of the memory.
const USUAL_BYTES: usize = 2 << 20;
/// A guess, for cutting a block into units before it is decompressed.
const TYPICAL_ROW_BYTES: usize = 16;

/// Comes before unpacking takes so many bytes.
pub type Reserve<'r> = dyn Fn(usize) -> Result<()> + 'r;

/// Rows as they are stored.
pub struct Block {
    pub rows: usize,
    pub bytes: Vec<u8>,
}

/// One file's format, as its header has settled it.
pub trait Container: Send + Sync {
    fn sync(&self) -> &[u8; SYNC_BYTES];

    /// Where a block starts, from the start of a sync marker.
    fn block_start_from_sync(&self) -> i64;

    /// Reads the block at the reader's place, which is before `end`.
    fn read_block(&self, reader: &mut RangedReader, end: u64) -> Result<Block>;

    /// The block's rows, one after the other.
    fn unpack(&self, block: Block, reserve: &Reserve) -> Result<Vec<u8>>;

    /// Takes at least one row, and at most `rows`.
    fn decode<'a>(
        &'a self,
        cursor: &mut Cursor<'a>,
        rows: usize,
        absent: &'a [Gap<'a>],
        arena: &'a Bump,
    ) -> Result<ColumnBatch<'a>>;

    /// Why the whole file lacks the field of this number, if it does.
    fn absence(&self, _field: usize) -> Option<String> {
        None
    }
}

/// The most bytes of a block, stored or plain.
pub fn block_limit(request: Request) -> usize {
    let records = request
        .settings
        .max_record
        .saturating_mul(RECORDS_PER_LARGEST_BLOCK);
    records.max(LEAST_BLOCK_LIMIT)
}

pub fn converter<'a>(request: Request<'a>, field: usize, arena: &'a Bump) -> Converter<'a> {
    Converter {
        subject: &request.fields[field].name,
        needs_utf8: request.settings.encoding.is_some(),
        zone: request.zone,
        arena,
    }
}

/// Parses the start of a file, and returns where the header ends. `parse` is run again on more
/// bytes if it runs out of them.
pub fn read_header<T>(
    file: &Arc<RangedFile>,
    parse: impl Fn(&mut Cursor) -> Result<T>,
) -> Result<(T, u64)> {
    if file.size == 0 {
        return Err(ReadError::Empty);
    }
    let mut reader = RangedReader::new(file.clone(), 0..0, SEARCH_BYTES);
    let mut wanted = SEARCH_BYTES;
    loop {
        let head = reader.peek(wanted)?;
        let mut cursor = Cursor(head);
        match parse(&mut cursor) {
            Err(ReadError::Overrun) if head.len() < wanted => return Err(ReadError::CutOff),
            Err(ReadError::Overrun) if wanted < MAX_HEADER_BYTES => wanted *= 4,
            header => return Ok((header?, (head.len() - cursor.0.len()) as u64)),
        }
    }
}

/// Takes a number from the file.
pub fn read_number(
    reader: &mut RangedReader,
    parse: impl Fn(&mut Cursor) -> Result<i64>,
) -> Result<i64> {
    let bytes = reader.peek(super::cursor::MAX_NUMBER_BYTES)?;
    let mut cursor = Cursor(bytes);
    let number = match parse(&mut cursor) {
        Err(ReadError::Overrun) => return Err(ReadError::CutOff),
        number => number?,
    };
    let length = bytes.len() - cursor.0.len();
    reader.next_bytes(length)?;
    Ok(number)
}

/// Takes as many bytes as the file declares, if they are at most `limit`.
pub fn read_declared(reader: &mut RangedReader, length: usize, limit: usize) -> Result<&[u8]> {
    if length as u64 > reader.remaining() {
        return Err(ReadError::CutOff);
    }
    if length > limit {
        return Err(ReadError::TooLarge("a block"));
    }
    // The caller keeps a copy.
    reader.reserve(2 * length)?;
    Ok(reader.next_bytes(length)?)
}

fn block_reservation(request: Request) -> Reservation {
    request
        .headroom
        .reservation("holding its blocks", USUAL_BYTES)
}

pub fn read_sync(reader: &mut RangedReader, sync: &[u8; SYNC_BYTES]) -> Result<()> {
    if read_declared(reader, SYNC_BYTES, SYNC_BYTES)? != sync {
        return Err(ReadError::Corrupt("a sync marker is wrong"));
    }
    Ok(())
}

pub struct ContainerFile<'r> {
    container: Arc<dyn Container + 'r>,
    file: Arc<RangedFile>,
    reader: RangedReader,
    request: Request<'r>,
}

impl<'r> ContainerFile<'r> {
    pub fn boxed(
        container: impl Container + 'r,
        header_end: u64,
        file: Arc<RangedFile>,
        request: Request<'r>,
    ) -> Box<dyn BinaryFile<'r> + 'r> {
        let range = header_end.max(file.range.start)..file.range.end;
        let reader = RangedReader::new(file.clone(), range, STORE_REQUEST_BYTES);
        Box::new(Self {
            container: Arc::new(container),
            reader: reader.with_reservation(block_reservation(request)),
            file,
            request,
        })
    }

    fn read_block(&mut self) -> Result<Block> {
        let end = self.file.range.end;
        let block = self.container.read_block(&mut self.reader, end)?;
        if self.reader.position() > end {
            return Err(ReadError::Corrupt("a sync marker stands within a block"));
        }
        if block.rows > block_limit(self.request) {
            return Err(ReadError::Corrupt(
                "a block declares more rows than it can hold",
            ));
        }
        Ok(block)
    }
}

impl<'r> BinaryFile<'r> for ContainerFile<'r> {
    fn next_piece(&mut self) -> RunResult<Option<Box<dyn Piece + 'r>>> {
        let start = self.reader.position();
        let end = self
            .file
            .range
            .end
            .min(start + self.request.block_bytes.max(1) as u64);
        let mut blocks = VecDeque::new();
        let mut rows = 0usize;
        while self.reader.position() < end {
            let offset = self.reader.position();
            let block = self
                .read_block()
                .map_err(|error| error.in_block(&self.file, offset))?;
            rows += block.rows;
            blocks.push_back((offset, block));
        }
        if blocks.is_empty() {
            return Ok(None);
        }
        let unit_rows = (self.request.block_bytes / TYPICAL_ROW_BYTES).max(1);
        Ok(Some(Box::new(Blocks {
            container: self.container.clone(),
            file: self.file.clone(),
            end: self.reader.position(),
            stored_bytes: blocks.iter().map(|(_, block)| block.bytes.len()).sum(),
            reservation: block_reservation(self.request),
            waiting: blocks,
            units: rows.div_ceil(unit_rows).clamp(1, u32::MAX as usize) as u32,
            unit_rows,
            rows_in_unit: 0,
            current: PlainBlock::default(),
        })))
    }

    fn split_points(&mut self, bytes: u64) -> RunResult<Vec<u64>> {
        let finder = Finder::new(self.container.sync());
        let mut reader = RangedReader::new(self.file.clone(), 0..0, SEARCH_BYTES);
        let bytes = bytes.max(2 * SYNC_BYTES as u64);
        let mut points = Vec::new();
        let mut from = self.reader.position().saturating_add(bytes);
        while from < self.file.size {
            reader.seek(from);
            let Some(found) = finder.find(reader.peek(SEARCH_BYTES)?) else {
                from += (SEARCH_BYTES - SYNC_BYTES) as u64;
                continue;
            };
            let point =
                (from + found as u64).saturating_add_signed(self.container.block_start_from_sync());
            if point < self.file.size {
                points.push(point);
            }
            from = point.saturating_add(bytes);
        }
        Ok(points)
    }

    fn absence(&self, field: usize) -> String {
        let in_record =
            "the record has no such field; list it in parser.optional to read it as null";
        self.container.absence(field).unwrap_or(in_record.into())
    }
}

/// Consecutive blocks, which one thread decompresses one at a time.
struct Blocks<'r> {
    container: Arc<dyn Container + 'r>,
    file: Arc<RangedFile>,
    end: u64,
    /// Each after its offset in the file.
    waiting: VecDeque<(u64, Block)>,
    /// What those took at first.
    stored_bytes: usize,
    reservation: Reservation,
    units: u32,
    unit_rows: usize,
    rows_in_unit: usize,
    current: PlainBlock,
}

#[derive(Default)]
struct PlainBlock {
    offset: u64,
    bytes: Vec<u8>,
    /// In `bytes`, of the next row.
    position: usize,
    rows_left: usize,
}

impl Blocks<'_> {
    /// Moves on to a block that has rows left, if there is one.
    fn advance(&mut self) -> Result<()> {
        let current = &mut self.current;
        while current.rows_left == 0 {
            if current.position < current.bytes.len() {
                return Err(ReadError::Corrupt("a block has more rows than it declares"));
            }
            let Some((offset, block)) = self.waiting.pop_front() else {
                break;
            };
            *current = PlainBlock {
                offset,
                rows_left: block.rows,
                ..PlainBlock::default()
            };
            let reserve = |bytes: usize| {
                let outcome = self.reservation.grow_to(self.stored_bytes + bytes);
                Ok(outcome.map_err(|shortage| self.file.too_large_for_memory(shortage))?)
            };
            reserve(0)?;
            current.bytes = self.container.unpack(block, &reserve)?;
        }
        Ok(())
    }
}

impl Piece for Blocks<'_> {
    fn end(&self) -> u64 {
        self.end
    }

    fn units(&self) -> u32 {
        self.units
    }

    fn next_batch<'a>(
        &'a mut self,
        absent: &'a [Gap<'a>],
        arena: &'a Bump,
    ) -> RunResult<Option<ColumnBatch<'a>>> {
        if let Err(error) = self.advance() {
            return Err(error.in_block(&self.file, self.current.offset));
        }
        let current = &mut self.current;
        let rows = current.rows_left.min(self.unit_rows - self.rows_in_unit);
        if rows == 0 {
            self.rows_in_unit = 0;
            return Ok(None);
        }
        let mut cursor = Cursor(&current.bytes[current.position..]);
        let batch = self
            .container
            .decode(&mut cursor, rows.min(BATCH_ROWS), absent, arena);
        let batch = batch.map_err(|error| error.in_block(&self.file, current.offset))?;
        current.position = current.bytes.len() - cursor.0.len();
        current.rows_left -= batch.rows;
        self.rows_in_unit += batch.rows;
        Ok(Some(batch))
    }
}
