//! Writes Parquet in the three steps that all parts take:
//!
//! 1. Each thread turns its batches into blocks, which hold each column's plain values (`block`).
//! 2. Blocks are put in order, and gathered by part until they make a row group.
//! 3. Any thread encodes and compresses a row group (`chunk`). A part's last is followed by the
//!    `footer`.

mod block;
mod chunk;
mod dictionary;
mod footer;
mod runs;

use std::io;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::{Column, Decimal};

use super::spec::{MAGIC, codec, physical};
use crate::output::compress::deflater;
use crate::output::{ColumnType, Compression, WriteError};
use chunk::{ChunkInfo, ChunkWriter};

/// The decimals that 64 bits hold have at most this many digits.
const MAX_INT64_DIGITS: u8 = 18;

/// The columns of a Parquet output. Every one may be null.
pub struct ParquetLayout {
    pub columns: Vec<(String, ColumnType)>,
    /// Where each is among the output's columns. The others are kept in the names of folders.
    pub positions: Vec<usize>,
    pub codec: PageCodec,
}

/// How pages are compressed.
#[derive(Clone, Copy)]
pub struct PageCodec {
    id: i64,
    level: u32,
}

/// What the footer says of a row group. Offsets count from the group's start.
pub struct RowGroup {
    /// Where it starts in the file, once that is known.
    pub offset: u64,
    rows: u64,
    chunks: Vec<ChunkInfo>,
}

impl ParquetLayout {
    /// Appends a block of the columns' `rows` rows.
    pub(crate) fn write_block<'a>(
        &self,
        columns: &[Column<'a>],
        rows: usize,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.extend_from_slice(&(rows as u32).to_le_bytes());
        for (&position, (name, kind)) in self.positions.iter().zip(&self.columns) {
            block::write_column(&columns[position], name, kind, arena, out)?;
        }
        Ok(())
    }

    /// Appends the row group that these blocks make, unless there are none.
    pub(crate) fn write_row_group(
        &self,
        blocks: &[Vec<u8>],
        out: &mut Vec<u8>,
    ) -> Result<Option<RowGroup>, WriteError> {
        let columns = block::read_columns(blocks, self.columns.len());
        let sections = columns.iter().take(1).flatten();
        let rows = sections.map(|section| section.rows as u64).sum();
        if rows == 0 {
            return Ok(None);
        }
        let mut writer = ChunkWriter::new(self.codec, out).map_err(WriteError::Compression)?;
        let mut chunks = Vec::new();
        for (sections, (_, kind)) in columns.iter().zip(&self.columns) {
            chunks.push(
                writer
                    .write(sections, kind)
                    .map_err(WriteError::Compression)?,
            );
        }
        Ok(Some(RowGroup {
            offset: 0,
            rows,
            chunks,
        }))
    }

    /// All that follows the last row group.
    pub(crate) fn footer(&self, groups: &[RowGroup]) -> Vec<u8> {
        let mut out = Vec::new();
        footer::write(self, groups, &mut out);
        out.extend_from_slice(&(out.len() as u32).to_le_bytes());
        out.extend_from_slice(MAGIC);
        out
    }
}

impl PageCodec {
    pub const USUAL: &str = "zstd";
    /// For that codec. Encoded pages gain a few per cent from its usual level, at more cost.
    pub const USUAL_LEVEL: u32 = 1;
    const ALL: [(&str, i64); 5] = [
        (Compression::NONE, codec::UNCOMPRESSED),
        ("zstd", codec::ZSTD),
        ("snappy", codec::SNAPPY),
        ("gzip", codec::GZIP),
        ("lz4", codec::LZ4_RAW),
    ];

    /// The values of `output.compression`.
    pub fn names() -> Vec<&'static str> {
        Self::ALL.iter().map(|(name, _)| *name).collect()
    }

    /// An unknown name means no compression.
    pub fn new(name: &str, level: u32) -> Self {
        let found = Self::ALL.iter().find(|(each, _)| *each == name);
        Self {
            id: found.map_or(codec::UNCOMPRESSED, |(_, id)| *id),
            level,
        }
    }
}

/// Keeps its tables from page to page.
struct PageCompressor {
    codec: PageCodec,
    zstd: zstd::bulk::Compressor<'static>,
    packed: Vec<u8>,
}

impl PageCompressor {
    fn new(codec: PageCodec) -> io::Result<Self> {
        Ok(Self {
            codec,
            zstd: zstd::bulk::Compressor::new(codec.level as i32)?,
            packed: Vec::new(),
        })
    }

    fn compress<'p>(&'p mut self, page: &'p [u8]) -> io::Result<&'p [u8]> {
        self.packed.clear();
        match self.codec.id {
            codec::ZSTD => {
                self.packed
                    .reserve(zstd::zstd_safe::compress_bound(page.len()));
                self.zstd.compress_to_buffer(page, &mut self.packed)?;
            }
            codec::GZIP => {
                let mut compressor = deflater(self.codec.level);
                self.packed
                    .resize(compressor.gzip_compress_bound(page.len()), 0);
                let length = compressor.gzip_compress(page, &mut self.packed);
                self.packed.truncate(length.map_err(io::Error::other)?);
            }
            codec::SNAPPY => self.packed = snap::raw::Encoder::new().compress_vec(page)?,
            codec::LZ4_RAW => self.packed = lz4_flex::block::compress(page),
            _ => return Ok(page),
        }
        Ok(&self.packed)
    }
}

/// How the values of a type are laid out.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    /// A byte each in a block, and a bit each in a page.
    Bool,
    Int32,
    Int64,
    Double,
    /// Big-endian.
    Int128,
    /// Each after its length.
    Bytes,
}

impl Storage {
    /// For a list, that of its items.
    fn of(kind: &ColumnType) -> Self {
        match kind {
            ColumnType::Text => Self::Bytes,
            ColumnType::Boolean => Self::Bool,
            ColumnType::Date => Self::Int32,
            ColumnType::Float => Self::Double,
            ColumnType::Decimal { precision, .. } if *precision > MAX_INT64_DIGITS => Self::Int128,
            ColumnType::Int | ColumnType::Decimal { .. } | ColumnType::Timestamp => Self::Int64,
            ColumnType::List(item) => Self::of(item),
        }
    }

    fn physical(self) -> i64 {
        match self {
            Self::Bool => physical::BOOLEAN,
            Self::Int32 => physical::INT32,
            Self::Int64 => physical::INT64,
            Self::Double => physical::DOUBLE,
            Self::Int128 => physical::FIXED_LEN_BYTE_ARRAY,
            Self::Bytes => physical::BYTE_ARRAY,
        }
    }

    /// `number` fits the type that this is the storage of.
    #[inline]
    fn write_number(self, number: Decimal, out: &mut Vec<u8>) {
        match self {
            Self::Int128 => out.extend_from_slice(&number.units.to_be_bytes()),
            _ => out.extend_from_slice(&(number.units as i64).to_le_bytes()),
        }
    }
}

/// The definition level of a value inside this many lists: each list may be null, and empty.
fn full_definition(depth: u8) -> u8 {
    2 * depth + 1
}
