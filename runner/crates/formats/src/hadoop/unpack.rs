//! Decompresses what a container holds, taking memory only as the bytes come.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use zstd::zstd_safe::DCtx;

use super::block_stream::{BlockCodec, MAX_RATIO};
use super::container::Reserve;
use super::error::{ReadError, Result};

const STEP_BYTES: usize = 256 << 10;
const TOO_LARGE: ReadError = ReadError::TooLarge("a block");

#[derive(Clone, Copy)]
pub enum Packing {
    /// With no header and no checksum.
    Deflate,
    Zlib,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
    Blocks(BlockCodec),
    /// One raw chunk, and then the CRC-32 of its text.
    CheckedSnappy,
}

/// Keeps the decoders that cost more to make than a record does to decompress.
pub struct Unpacker<'p> {
    packing: Packing,
    /// The most that any `out` may grow to.
    limit: usize,
    /// Is told each size that `out` is about to grow to.
    reserve: &'p Reserve<'p>,
    zlib: Option<ZlibDecoder<&'p [u8]>>,
    zstd: Option<DCtx<'static>>,
}

impl<'p> Unpacker<'p> {
    pub fn new(packing: Packing, limit: usize, reserve: &'p Reserve<'p>) -> Self {
        Self {
            packing,
            limit,
            reserve,
            zlib: None,
            zstd: None,
        }
    }

    pub fn append(&mut self, packed: &'p [u8], out: &mut Vec<u8>) -> Result<()> {
        let room = Room {
            limit: self.limit,
            reserve: self.reserve,
        };
        match self.packing {
            Packing::Deflate => read_all(DeflateDecoder::new(packed), room, out),
            Packing::Zlib => {
                let decoder = self.zlib.get_or_insert_with(|| ZlibDecoder::new(packed));
                decoder.reset(packed);
                read_all(decoder, room, out)
            }
            Packing::Gzip => read_all(MultiGzDecoder::new(packed), room, out),
            Packing::Bzip2 => read_all(bzip2::bufread::MultiBzDecoder::new(packed), room, out),
            Packing::Xz => read_all(liblzma::bufread::XzDecoder::new(packed), room, out),
            Packing::Zstd => {
                let context = self.zstd.get_or_insert_with(DCtx::create);
                read_all(zstd::Decoder::with_context(packed, context), room, out)
            }
            Packing::Blocks(codec) => read_all(codec.reader(packed), room, out),
            Packing::CheckedSnappy => checked_snappy(packed, room, out),
        }
    }
}

/// How far `out` may grow.
#[derive(Clone, Copy)]
struct Room<'r> {
    limit: usize,
    reserve: &'r Reserve<'r>,
}

/// The size is not known before, so memory is reserved a step at a time.
fn read_all(mut decoder: impl Read, room: Room, out: &mut Vec<u8>) -> Result<()> {
    loop {
        (room.reserve)(out.len() + STEP_BYTES)?;
        let length = decoder.by_ref().take(STEP_BYTES as u64).read_to_end(out);
        let length = length.map_err(ReadError::Compression)?;
        if out.len() > room.limit {
            return Err(TOO_LARGE);
        }
        if length < STEP_BYTES {
            return Ok(());
        }
    }
}

fn checked_snappy(packed: &[u8], room: Room, out: &mut Vec<u8>) -> Result<()> {
    let failed = |error| ReadError::Compression(io::Error::from(error));
    let Some((chunk, checksum)) = packed.split_last_chunk() else {
        return Err(ReadError::Corrupt("a block has no checksum"));
    };
    let length = snap::raw::decompress_len(chunk).map_err(failed)?;
    let start = out.len();
    if start + length > room.limit || length > chunk.len() * MAX_RATIO {
        return Err(TOO_LARGE);
    }
    (room.reserve)(start + length)?;
    out.resize(start + length, 0);
    let text = &mut out[start..];
    crate::snappy::decompress(chunk, text).map_err(ReadError::Compression)?;
    if crc32fast::hash(text) != u32::from_be_bytes(*checksum) {
        return Err(ReadError::Corrupt("a block fails its checksum"));
    }
    Ok(())
}
