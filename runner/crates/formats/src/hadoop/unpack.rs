//! Decompresses what a container holds, taking memory only as the bytes come.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use zstd::zstd_safe::DCtx;

use super::block_stream::{BlockCodec, MAX_RATIO};
use super::error::{ReadError, Result};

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
    zlib: Option<ZlibDecoder<&'p [u8]>>,
    zstd: Option<DCtx<'static>>,
}

impl<'p> Unpacker<'p> {
    pub fn new(packing: Packing, limit: usize) -> Self {
        Self {
            packing,
            limit,
            zlib: None,
            zstd: None,
        }
    }

    pub fn append(&mut self, packed: &'p [u8], out: &mut Vec<u8>) -> Result<()> {
        let room = self.limit.saturating_sub(out.len());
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

fn read_all(decoder: impl Read, room: usize, out: &mut Vec<u8>) -> Result<()> {
    let length = decoder.take(room as u64 + 1).read_to_end(out);
    if length.map_err(ReadError::Compression)? > room {
        return Err(TOO_LARGE);
    }
    Ok(())
}

fn checked_snappy(packed: &[u8], room: usize, out: &mut Vec<u8>) -> Result<()> {
    let failed = |error| ReadError::Compression(io::Error::from(error));
    let Some((chunk, checksum)) = packed.split_last_chunk() else {
        return Err(ReadError::Corrupt("a block has no checksum"));
    };
    let length = snap::raw::decompress_len(chunk).map_err(failed)?;
    if length > room.min(chunk.len() * MAX_RATIO) {
        return Err(TOO_LARGE);
    }
    let start = out.len();
    out.resize(start + length, 0);
    let text = &mut out[start..];
    crate::snappy::decompress(chunk, text).map_err(ReadError::Compression)?;
    if crc32fast::hash(text) != u32::from_be_bytes(*checksum) {
        return Err(ReadError::Corrupt("a block fails its checksum"));
    }
    Ok(())
}
