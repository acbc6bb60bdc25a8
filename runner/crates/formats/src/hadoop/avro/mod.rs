//! The parser `avro`, for object container files. A block is its count of rows, its size, the
//! rows and a sync marker.

mod decode;
mod plan;
mod schema;

use std::sync::Arc;

use bumpalo::Bump;
use mrrun_core::error::Result as RunResult;
use mrrun_core::value::{Gap, excerpt};
use mrrun_expr::syntax::{FieldPath, PathSegment};
use mrrun_storage::listing::InputFile;

use super::container::{
    self, Block, Container, ContainerFile, Reserve, SYNC_BYTES, read_declared, read_number,
    read_sync,
};
use super::cursor::{Cursor, length};
use super::error::{ReadError, Result};
use super::unpack::{Packing, Unpacker};
use crate::binary::{
    self, BinaryFile, BinaryFormat, ColumnBatch, Described, Logical, RangedFile, RangedReader,
    Request,
};
use crate::parse::Kind;
use plan::Plan;
use schema::{Schema, Type, TypeId};

pub const MAGIC: &[u8] = b"Obj\x01";
/// Rows of nothing but nulls take no bytes. A block may have this many more rows than bytes.
const MAX_EMPTY_ROWS: usize = 1 << 16;
/// How far `describe` goes into records, which may hold themselves.
const DESCRIBED_DEPTH: usize = 3;
const MAX_DESCRIBED_FIELDS: usize = 1000;

pub const KIND: Kind = Kind {
    name: "avro",
    doc: "Avro files; a record's fields are paths.",
    keys: &[],
    configure: |_, _| binary::fields(Avro, None),
};

pub struct Avro;

impl BinaryFormat for Avro {
    fn open<'r>(
        &self,
        file: Arc<RangedFile>,
        request: Request<'r>,
    ) -> RunResult<Box<dyn BinaryFile<'r> + 'r>> {
        let (header, end) = Header::read(&file)?;
        let avro = AvroFile {
            plan: Plan::new(header.schema, request),
            packing: header.packing,
            sync: header.sync,
            limit: container::block_limit(request),
        };
        Ok(ContainerFile::boxed(avro, end, file, request))
    }
}

struct Header {
    schema: Schema,
    packing: Option<Packing>,
    sync: [u8; SYNC_BYTES],
}

impl Header {
    /// Also returns where it ends.
    fn read(file: &Arc<RangedFile>) -> RunResult<(Self, u64)> {
        container::read_header(file, Self::parse).map_err(|error| error.in_file(file))
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if cursor.take(MAGIC.len())? != MAGIC {
            return Err(ReadError::OtherFormat("an Avro file"));
        }
        let mut schema: &[u8] = b"";
        let mut codec: &[u8] = b"null";
        while let count @ 1.. = cursor.item_count()? {
            for _ in 0..count {
                let key = cursor.bytes()?;
                let value = cursor.bytes()?;
                match key {
                    b"avro.schema" => schema = value,
                    b"avro.codec" => codec = value,
                    _ => {}
                }
            }
        }
        let sync = cursor.array()?;
        let packing = match codec {
            b"null" => None,
            b"deflate" => Some(Packing::Deflate),
            b"snappy" => Some(Packing::CheckedSnappy),
            b"zstandard" => Some(Packing::Zstd),
            b"bzip2" => Some(Packing::Bzip2),
            b"xz" => Some(Packing::Xz),
            _ => return Err(ReadError::UnknownCodec(excerpt(codec, 80))),
        };
        Ok(Self {
            schema: Schema::parse(schema)?,
            packing,
            sync,
        })
    }
}

struct AvroFile<'r> {
    plan: Plan<'r>,
    packing: Option<Packing>,
    sync: [u8; SYNC_BYTES],
    /// The most bytes of a block.
    limit: usize,
}

impl Container for AvroFile<'_> {
    fn sync(&self) -> &[u8; SYNC_BYTES] {
        &self.sync
    }

    fn block_start_from_sync(&self) -> i64 {
        SYNC_BYTES as i64
    }

    fn read_block(&self, reader: &mut RangedReader, _: u64) -> Result<Block> {
        let rows = length(read_number(reader, |cursor| cursor.zigzag())?)?;
        let size = length(read_number(reader, |cursor| cursor.zigzag())?)?;
        let bytes = read_declared(reader, size, self.limit)?.to_vec();
        read_sync(reader, &self.sync)?;
        Ok(Block { rows, bytes })
    }

    fn unpack(&self, block: Block, reserve: &Reserve) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        match self.packing {
            Some(packing) => {
                Unpacker::new(packing, self.limit, reserve).append(&block.bytes, &mut plain)?
            }
            None => plain = block.bytes,
        }
        if block.rows > plain.len() + MAX_EMPTY_ROWS {
            return Err(ReadError::Corrupt(
                "a block declares more rows than it can hold",
            ));
        }
        Ok(plain)
    }

    fn decode<'a>(
        &'a self,
        cursor: &mut Cursor<'a>,
        rows: usize,
        absent: &'a [Gap<'a>],
        arena: &'a Bump,
    ) -> Result<ColumnBatch<'a>> {
        self.plan.read(cursor, rows, absent, arena)
    }

    fn absence(&self, field: usize) -> Option<String> {
        self.plan.sources[field].as_ref().err().cloned()
    }
}

/// The fields of a file, with each record's members in its place.
pub fn describe(listed: &InputFile) -> RunResult<Vec<Described>> {
    fn visit(schema: &Schema, kind: TypeId, path: Vec<PathSegment>, found: &mut Vec<Described>) {
        match schema.unless_null(kind) {
            _ if found.len() == MAX_DESCRIBED_FIELDS => {}
            Type::Record(members) if path.len() < DESCRIBED_DEPTH && !members.is_empty() => {
                for member in members {
                    let step = PathSegment::Key(member.name.clone());
                    visit(schema, member.kind, [&path[..], &[step]].concat(), found);
                }
            }
            _ if path.is_empty() => {}
            kind => found.push(Described {
                path: FieldPath(path),
                is_text: matches!(kind, Type::Scalar(_, Logical::Text)),
            }),
        }
    }
    let (header, _) = Header::read(&Arc::new(RangedFile::open(listed)?))?;
    let mut found = Vec::new();
    visit(&header.schema, header.schema.root, Vec::new(), &mut found);
    Ok(found)
}
