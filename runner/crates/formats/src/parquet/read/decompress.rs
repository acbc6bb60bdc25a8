//! Decompresses a page, taking no more memory than its bytes can fill.

use std::io::Read;

use super::error::{ReadError, Result};
use crate::inflate::{Container, Inflater};
use crate::parquet::spec::codec;

/// Neither Snappy nor LZ4 can make more of one byte.
const MAX_BLOCK_RATIO: usize = 255;
const BROTLI_BUFFER_BYTES: usize = 32 << 10;
const WRONG_SIZE: ReadError = ReadError::Corrupt("a page has another size than it declares");

/// Replaces the content of `out` by the `size` bytes that `packed` holds.
pub fn decompress(codec: i64, packed: &[u8], size: usize, out: &mut Vec<u8>) -> Result<()> {
    let length = match codec {
        // Some writers leave a page of nulls with no bytes at all, whatever the codec.
        _ if size == 0 || codec == codec::UNCOMPRESSED => {
            out.clear();
            if size > 0 {
                out.extend_from_slice(packed);
            }
            return Ok(());
        }
        codec::ZSTD => {
            // Memory that is reserved but never written costs nothing.
            out.clear();
            out.reserve(size);
            let mut decompressor = zstd::bulk::Decompressor::new().map_err(failed)?;
            decompressor
                .decompress_to_buffer(packed, out)
                .map_err(failed)?
        }
        codec::GZIP => read_all(Inflater::new(Container::Gzip, packed), size, out)?,
        codec::BROTLI => {
            let decoder = brotli_decompressor::Decompressor::new(packed, BROTLI_BUFFER_BYTES);
            read_all(decoder, size, out)?
        }
        codec::SNAPPY | codec::LZ4 | codec::LZ4_RAW => {
            if size / MAX_BLOCK_RATIO > packed.len() {
                return Err(WRONG_SIZE);
            }
            out.resize(size, 0);
            match codec {
                codec::SNAPPY => crate::snappy::decompress(packed, out).map_err(failed)?,
                // Writers disagree on what this codec is: Hadoop's blocks, or a bare one.
                codec::LZ4 if hadoop_lz4(packed, out).is_some() => size,
                _ => lz4_flex::block::decompress_into(packed, out).map_err(failed)?,
            }
        }
        codec::LZO => return Err(ReadError::Unsupported("LZO compression".into())),
        _ => return Err(ReadError::Unsupported(format!("the unknown codec {codec}"))),
    };
    if length != size {
        return Err(WRONG_SIZE);
    }
    Ok(())
}

fn failed(cause: impl ToString) -> ReadError {
    ReadError::Compression(cause.to_string())
}

fn read_all(decoder: impl Read, size: usize, out: &mut Vec<u8>) -> Result<usize> {
    out.clear();
    decoder
        .take(size as u64 + 1)
        .read_to_end(out)
        .map_err(failed)
}

/// `None` unless `packed` is blocks, each after its two big-endian sizes, that just fill `out`.
fn hadoop_lz4(mut packed: &[u8], mut out: &mut [u8]) -> Option<()> {
    let next_size = |bytes: &mut &[u8]| {
        let size = bytes.split_off(..4)?.try_into().ok()?;
        Some(u32::from_be_bytes(size) as usize)
    };
    while !packed.is_empty() {
        let mut text = out.split_off_mut(..next_size(&mut packed)?)?;
        while !text.is_empty() {
            let size = next_size(&mut packed)?;
            let length = lz4_flex::block::decompress_into(packed.split_off(..size)?, text).ok()?;
            text.split_off_mut(..length)?;
        }
    }
    out.is_empty().then_some(())
}
