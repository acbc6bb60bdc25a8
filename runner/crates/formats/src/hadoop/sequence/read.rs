//! The parser `sequence`.

use std::sync::Arc;

use bumpalo::Bump;
use mrrun_core::error::Result as RunResult;
use mrrun_core::value::{Column, ColumnBuilder, Gap};

use super::header::{Compressed, Header};
use super::{FIELDS, PREFIX_BYTES, SYNC_ESCAPE, next_record, write_prefix};
use crate::binary::{
    BinaryFile, BinaryFormat, ColumnBatch, Converter, Datum, RangedFile, RangedReader, Request,
};
use crate::hadoop::container::{
    self, Block, Container, ContainerFile, Reserve, SYNC_BYTES, read_declared, read_number,
    read_sync,
};
use crate::hadoop::cursor::{Cursor, length, write_vlong};
use crate::hadoop::error::{ReadError, Result};
use crate::hadoop::scalars::Scalars;
use crate::hadoop::unpack::{Packing, Unpacker};

/// Records that are not in compressed blocks are taken in runs of about this size.
const RUN_BYTES: usize = 64 << 10;
const BUFFERS_PER_BLOCK: usize = 4;

pub struct Sequence;

impl BinaryFormat for Sequence {
    fn open<'r>(
        &self,
        file: Arc<RangedFile>,
        request: Request<'r>,
    ) -> RunResult<Box<dyn BinaryFile<'r> + 'r>> {
        let header = container::read_header(&file, Header::parse);
        let (header, end) = header.map_err(|error| error.in_file(&file))?;
        let limit = container::block_limit(request);
        Ok(ContainerFile::boxed(
            SequenceFile {
                header,
                request,
                limit,
            },
            end,
            file,
            request,
        ))
    }
}

struct SequenceFile<'r> {
    header: Header,
    request: Request<'r>,
    /// The most bytes of a block.
    limit: usize,
}

/// The length and the count of the whole records that `bytes` start with, up to a sync marker.
fn leading_records(bytes: &[u8]) -> (usize, usize) {
    let mut cursor = Cursor(bytes);
    let mut end = 0;
    let mut rows = 0;
    while next_record(&mut cursor).is_ok() {
        end = bytes.len() - cursor.0.len();
        rows += 1;
    }
    (end, rows)
}

impl SequenceFile<'_> {
    fn read_records(&self, reader: &mut RangedReader, end: u64) -> Result<Block> {
        let run_bytes = RUN_BYTES.min(self.request.block_bytes.max(1));
        let run_end = end.min(reader.position() + run_bytes as u64);
        let mut block = Block {
            rows: 0,
            bytes: Vec::with_capacity(run_bytes),
        };
        while reader.position() < run_end {
            let wanted = (run_end - reader.position()) as usize;
            let (bytes, rows) = leading_records(&reader.peek(wanted)?[..wanted]);
            if rows > 0 {
                block.bytes.extend_from_slice(reader.next_bytes(bytes)?);
                block.rows += rows;
                continue;
            }
            // A sync marker, or a record that reaches beyond the run.
            let declared = read_number(reader, |cursor| cursor.int())?;
            if declared == i64::from(SYNC_ESCAPE) {
                read_sync(reader, &self.header.sync)?;
                continue;
            }
            let rest = length(declared)? + PREFIX_BYTES / 2;
            block.bytes.extend((declared as u32).to_be_bytes());
            block
                .bytes
                .extend_from_slice(read_declared(reader, rest, self.limit)?);
            block.rows += 1;
        }
        Ok(block)
    }

    fn read_buffers(&self, reader: &mut RangedReader) -> Result<Block> {
        if read_number(reader, |cursor| cursor.int())? != i64::from(SYNC_ESCAPE) {
            return Err(ReadError::Corrupt("a block has no sync marker"));
        }
        read_sync(reader, &self.header.sync)?;
        let rows = length(read_number(reader, |cursor| cursor.vlong())?)?;
        let mut bytes = Vec::new();
        for _ in 0..BUFFERS_PER_BLOCK {
            let size = length(read_number(reader, |cursor| cursor.vlong())?)?;
            let room = self.limit.saturating_sub(bytes.len());
            write_vlong(size, &mut bytes);
            bytes.extend_from_slice(read_declared(reader, size, room)?);
        }
        Ok(Block { rows, bytes })
    }

    fn unpack_values(&self, block: &Block, packing: Packing, reserve: &Reserve) -> Result<Vec<u8>> {
        let mut unpacker = Unpacker::new(packing, self.limit, reserve);
        let mut cursor = Cursor(&block.bytes);
        let mut records = Vec::new();
        let mut value = Vec::new();
        for _ in 0..block.rows {
            let [key, packed] = next_record(&mut cursor)?;
            value.clear();
            unpacker.append(packed, &mut value)?;
            reserve((records.len() + key.len()) / 2 + value.len())?;
            self.append_record(key, &value, &mut records)?;
        }
        Ok(records)
    }

    fn unpack_buffers(
        &self,
        block: &Block,
        packing: Packing,
        reserve: &Reserve,
    ) -> Result<Vec<u8>> {
        let mut unpacker = Unpacker::new(packing, self.limit, reserve);
        let mut cursor = Cursor(&block.bytes);
        let mut plain = Vec::new();
        let mut ranges = [const { 0..0 }; BUFFERS_PER_BLOCK];
        for range in &mut ranges {
            range.start = plain.len();
            unpacker.append(cursor.text()?, &mut plain)?;
            range.end = plain.len();
        }
        let mut buffers = ranges.map(|range| Cursor(&plain[range]));
        let [key_lengths, keys, value_lengths, values] = &mut buffers;
        let mut records = Vec::with_capacity(plain.len());
        for _ in 0..block.rows {
            let key = keys.take(length(key_lengths.vlong()?)?)?;
            let value = values.take(length(value_lengths.vlong()?)?)?;
            self.append_record(key, value, &mut records)?;
        }
        if buffers.iter().any(|buffer| !buffer.0.is_empty()) {
            return Err(ReadError::Corrupt("a block has more rows than it declares"));
        }
        Ok(records)
    }

    #[inline(always)]
    fn append_record(&self, key: &[u8], value: &[u8], records: &mut Vec<u8>) -> Result<()> {
        if records.len() + key.len() + value.len() > self.limit.min(i32::MAX as usize) {
            return Err(ReadError::TooLarge("a block"));
        }
        write_prefix(key.len(), value.len(), records);
        records.extend_from_slice(key);
        records.extend_from_slice(value);
        Ok(())
    }

    /// `side` is 0 for the keys, and 1 for the values.
    fn column<'a>(
        &self,
        records: &[[&'a [u8]; 2]],
        side: usize,
        converter: Converter<'a>,
    ) -> Result<Column<'a>> {
        let writable = self.header.writables[side];
        if writable.is_scalar() {
            let mut scalars = Scalars::default();
            for record in records {
                scalars.push(whole(record[side], |cursor| writable.scalar(cursor))?);
            }
            return Ok(scalars.column(writable.logical(), converter));
        }
        let mut column = ColumnBuilder::new(records.len(), converter.arena);
        for record in records {
            column.push(self.datum(record, side, converter)?.field(converter.arena));
        }
        Ok(column.finish())
    }

    fn datum<'a>(
        &self,
        record: &[&'a [u8]; 2],
        side: usize,
        converter: Converter<'a>,
    ) -> Result<Datum<'a>> {
        let writable = self.header.writables[side];
        if !writable.is_scalar() && record[side].len() > self.request.settings.max_record {
            return Err(ReadError::TooLarge("a map"));
        }
        whole(record[side], |cursor| writable.datum(cursor, 0, converter))
    }

    fn whole_records<'a>(
        &self,
        records: &[[&'a [u8]; 2]],
        converter: Converter<'a>,
    ) -> Result<Column<'a>> {
        let arena = converter.arena;
        let mut column = ColumnBuilder::new(records.len(), arena);
        for record in records {
            let key = (FIELDS[0].as_bytes(), self.datum(record, 0, converter)?);
            let value = (FIELDS[1].as_bytes(), self.datum(record, 1, converter)?);
            column.push(Ok(Datum::Object(arena.alloc([key, value])).record(arena)));
        }
        Ok(column.finish())
    }
}

/// Reads a Writable that has to take all of `bytes`.
#[inline(always)]
fn whole<'a, T>(bytes: &'a [u8], read: impl FnOnce(&mut Cursor<'a>) -> Result<T>) -> Result<T> {
    let mut cursor = Cursor(bytes);
    let value = read(&mut cursor)?;
    if !cursor.0.is_empty() {
        return Err(ReadError::Corrupt(
            "a key or a value is longer than its Writable",
        ));
    }
    Ok(value)
}

impl Container for SequenceFile<'_> {
    fn sync(&self) -> &[u8; SYNC_BYTES] {
        &self.header.sync
    }

    fn block_start_from_sync(&self) -> i64 {
        -(size_of_val(&SYNC_ESCAPE) as i64)
    }

    fn read_block(&self, reader: &mut RangedReader, end: u64) -> Result<Block> {
        match self.header.compressed {
            Compressed::Nothing | Compressed::Values(_) => self.read_records(reader, end),
            Compressed::Blocks(_) => self.read_buffers(reader),
        }
    }

    fn unpack(&self, block: Block, reserve: &Reserve) -> Result<Vec<u8>> {
        // What is unpacked is then copied into records.
        let reserve = &|bytes: usize| reserve(2 * bytes);
        match self.header.compressed {
            Compressed::Nothing => Ok(block.bytes),
            Compressed::Values(packing) => self.unpack_values(&block, packing, reserve),
            Compressed::Blocks(packing) => self.unpack_buffers(&block, packing, reserve),
        }
    }

    fn decode<'a>(
        &'a self,
        cursor: &mut Cursor<'a>,
        rows: usize,
        _: &'a [Gap<'a>],
        arena: &'a Bump,
    ) -> Result<ColumnBatch<'a>> {
        let records = &*arena.alloc_slice_try_fill_with(rows, |_| next_record(cursor))?;
        let mut columns = Vec::new();
        for (index, field) in self.request.fields.iter().enumerate() {
            let converter = container::converter(self.request, index, arena);
            columns.push(match FIELDS.iter().position(|name| *name == field.name) {
                Some(side) => Some(self.column(records, side, converter)?),
                None if field.path.0.is_empty() => Some(self.whole_records(records, converter)?),
                None => None,
            });
        }
        Ok(ColumnBatch { rows, columns })
    }
}
