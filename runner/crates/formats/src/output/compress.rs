//! Compresses a part in chunks that any thread can take.
//!
//! gzip and deflate chunks join into one member, because some readers stop after the first.
//! The other codecs' readers all take one frame after another.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use mrrun_core::heap;

use crate::hadoop::block_stream::BlockCodec;
use crate::inflate::find_last_block;
use crate::input::codec::{CODECS, Codec};

/// Large enough that a write costs little, and small enough for the cache.
const PLAIN_CHUNK_BYTES: usize = 128 << 10;
/// libdeflate's tables, and the buffers of a chunk.
const DEFLATER_BYTES: usize = 2 << 20;

/// How a codec writes.
pub struct Compressor {
    levels: RangeInclusive<u32>,
    usual_level: u32,
    /// Smaller chunks would compress noticeably worse.
    chunk_bytes: usize,
    /// From this level on, its tables take several times a chunk's memory.
    first_hungry_level: Option<u32>,
    method: Method,
}

enum Method {
    /// Each chunk is a frame of its own, made from the text and the level.
    Frames(fn(&[u8], u32) -> io::Result<Vec<u8>>),
    /// All chunks are one deflate stream.
    Deflate(Wrapper),
}

/// What stands around a deflate stream.
struct Wrapper {
    header: &'static [u8],
    checksum: fn(&[u8]) -> u32,
    /// The checksum of two texts, one after the other.
    combine: fn(Checksum, Checksum) -> u32,
    trailer: fn(Checksum) -> Vec<u8>,
}

pub const GZIP: Compressor = Compressor {
    levels: 0..=9,
    usual_level: 6,
    chunk_bytes: 256 << 10,
    first_hungry_level: Some(1),
    method: Method::Deflate(Wrapper {
        header: &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff],
        checksum: crc32fast::hash,
        combine: combine_crc,
        trailer: |text| [text.value.to_le_bytes(), (text.length as u32).to_le_bytes()].concat(),
    }),
};

pub const DEFLATE: Compressor = Compressor {
    levels: 0..=9,
    usual_level: 6,
    chunk_bytes: 256 << 10,
    first_hungry_level: Some(1),
    method: Method::Deflate(Wrapper {
        header: &[0x78, 0x9c],
        checksum: libdeflater::adler32,
        combine: combine_adler,
        trailer: |text| text.value.to_be_bytes().into(),
    }),
};

pub const ZSTD: Compressor = Compressor {
    levels: 1..=22,
    usual_level: 3,
    chunk_bytes: 2 << 20,
    first_hungry_level: Some(10),
    method: Method::Frames(zstd_frame),
};

pub const BZIP2: Compressor = Compressor {
    levels: 1..=9,
    usual_level: 9,
    chunk_bytes: 768 << 10,
    first_hungry_level: Some(1),
    method: Method::Frames(bzip2_frame),
};

pub const XZ: Compressor = Compressor {
    levels: 0..=9,
    usual_level: 6,
    chunk_bytes: 4 << 20,
    first_hungry_level: Some(0),
    method: Method::Frames(xz_frame),
};

pub const LZ4: Compressor = Compressor {
    levels: 1..=1,
    usual_level: 1,
    chunk_bytes: 256 << 10,
    first_hungry_level: None,
    method: Method::Frames(lz4_frame),
};

pub const SNAPPY: Compressor = Compressor {
    method: Method::Frames(|text, _| BlockCodec::Snappy.compress(text)),
    ..LZ4
};

pub const HADOOP_LZ4: Compressor = Compressor {
    method: Method::Frames(|text, _| BlockCodec::Lz4.compress(text)),
    ..LZ4
};

/// A codec and its level. The default is no compression.
#[derive(Clone, Copy, Default)]
pub struct Compression {
    codec: Option<&'static Codec>,
    level: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum LevelError {
    #[error("compression \"{0}\" has no levels")]
    NoLevels(&'static str),
    #[error("the levels of {codec} are {} to {}", levels.start(), levels.end())]
    OutOfRange {
        codec: &'static str,
        levels: RangeInclusive<u32>,
    },
}

/// The checksum and length of text that went into a deflate stream.
#[derive(Clone, Copy, Default)]
pub struct Checksum {
    value: u32,
    length: u64,
}

/// A compressed chunk.
pub struct Packed {
    pub bytes: Vec<u8>,
    pub is_last: bool,
    checksum: Checksum,
}

impl Compression {
    /// What `output.compression` says for no codec.
    pub const NONE: &str = "none";

    /// The values of `output.compression`.
    pub fn names() -> Vec<&'static str> {
        let codecs = CODECS.iter().map(|codec| codec.name);
        std::iter::once(Self::NONE).chain(codecs).collect()
    }

    /// An unknown name means no compression.
    pub fn new(name: &str, level: Option<u64>) -> Result<Self, LevelError> {
        let Some(codec) = CODECS.iter().find(|codec| codec.name == name) else {
            let has_level = name == Self::NONE && level.is_some_and(|level| level > 0);
            return if has_level {
                Err(LevelError::NoLevels(Self::NONE))
            } else {
                Ok(Self::default())
            };
        };
        let Compressor {
            levels,
            usual_level,
            ..
        } = &codec.compressor;
        match u32::try_from(level.unwrap_or(u64::from(*usual_level))) {
            Ok(level) if levels.contains(&level) => Ok(Self {
                codec: Some(codec),
                level,
            }),
            _ if levels.start() == levels.end() => Err(LevelError::NoLevels(codec.name)),
            _ => Err(LevelError::OutOfRange {
                codec: codec.name,
                levels: levels.clone(),
            }),
        }
    }

    fn compressor(self) -> Option<&'static Compressor> {
        self.codec.map(|codec| &codec.compressor)
    }

    pub fn level(self) -> u32 {
        self.level
    }

    /// Without its dot. `None` for no compression.
    pub fn extension(self) -> Option<&'static str> {
        self.codec.map(|codec| codec.extensions[0])
    }

    pub fn chunk_bytes(self) -> usize {
        self.compressor()
            .map_or(PLAIN_CHUNK_BYTES, |compressor| compressor.chunk_bytes)
    }

    /// About what one thread needs to compress a chunk.
    pub fn working_bytes(self) -> usize {
        let first_hungry_level = self
            .compressor()
            .and_then(|compressor| compressor.first_hungry_level);
        let is_hungry = first_hungry_level.is_some_and(|first| self.level >= first);
        self.chunk_bytes() * if is_hungry { 15 } else { 3 }
    }

    pub fn pack(self, text: Vec<u8>, is_first: bool, is_last: bool) -> io::Result<Packed> {
        let mut checksum = Checksum {
            value: 0,
            length: text.len() as u64,
        };
        let bytes = match self.compressor().map(|compressor| &compressor.method) {
            None => text,
            // Only a file with no text at all needs an empty frame.
            Some(Method::Frames(_)) if text.is_empty() && !is_first => text,
            Some(Method::Frames(frame)) => frame(&text, self.level)?,
            Some(Method::Deflate(wrapper)) => {
                checksum.value = (wrapper.checksum)(&text);
                let header = if is_first { wrapper.header } else { &[] };
                deflate(&text, self.level, is_last, header.into())?
            }
        };
        Ok(Packed {
            bytes,
            is_last,
            checksum,
        })
    }

    /// Adds a chunk, in order, to its part's checksum, which the last chunk then ends with.
    pub fn seal(self, part: &mut Checksum, chunk: &mut Packed) {
        let Some(Compressor {
            method: Method::Deflate(wrapper),
            ..
        }) = self.compressor()
        else {
            return;
        };
        part.value = if part.length == 0 {
            chunk.checksum.value
        } else {
            (wrapper.combine)(*part, chunk.checksum)
        };
        part.length += chunk.checksum.length;
        if chunk.is_last {
            chunk.bytes.extend((wrapper.trailer)(*part));
        }
    }
}

fn zstd_frame(text: &[u8], level: u32) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(level as i32)?;
    compressor.include_checksum(true)?;
    compressor.compress(text)
}

fn bzip2_frame(text: &[u8], level: u32) -> io::Result<Vec<u8>> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::new(level));
    encoder.write_all(text)?;
    encoder.finish()
}

fn xz_frame(text: &[u8], level: u32) -> io::Result<Vec<u8>> {
    use liblzma::stream::{Check, Filters, LzmaOptions, Stream};

    // A preset's dictionary, up to 64 MiB, would be wasted on one chunk.
    let mut options = LzmaOptions::new_preset(level)?;
    options.dict_size(text.len().clamp(4096, XZ.chunk_bytes) as u32);
    let stream = Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc64)?;
    let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream);
    encoder.write_all(text)?;
    encoder.finish()
}

fn lz4_frame(text: &[u8], _level: u32) -> io::Result<Vec<u8>> {
    let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true);
    let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(text)?;
    Ok(encoder.finish()?)
}

pub(crate) fn deflater(level: u32) -> libdeflater::Compressor {
    heap::expect_reuse(DEFLATER_BYTES);
    let level = libdeflater::CompressionLvl::new(level as i32);
    libdeflater::Compressor::new(level.expect("it has all of gzip's levels"))
}

/// Raw deflate blocks that end on a byte, so that more can follow unless this is the last.
fn deflate(text: &[u8], level: u32, is_last: bool, mut out: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut compressor = deflater(level);
    let start = out.len();
    out.resize(start + compressor.deflate_compress_bound(text.len()), 0);
    let length = compressor.deflate_compress(text, &mut out[start..]);
    out.truncate(start + length.map_err(io::Error::other)?);
    if is_last {
        return Ok(out);
    }

    // libdeflate always ends its stream, by the first bit of a block. That bit is cleared, and an
    // empty stored block, whose header is three zero bits, then leads up to a whole byte.
    let last_block = find_last_block(&out[start..])?;
    out[start + last_block.start / 8] &= !(1 << (last_block.start % 8));
    out.resize(start + (last_block.end + 3).div_ceil(8), 0);
    out.extend([0, 0, 0xff, 0xff]);
    Ok(out)
}

fn combine_crc(first: Checksum, second: Checksum) -> u32 {
    let mut crc = crc32fast::Hasher::new_with_initial_len(first.value, first.length);
    crc.combine(&crc32fast::Hasher::new_with_initial_len(
        second.value,
        second.length,
    ));
    crc.finalize()
}

/// Adler-32's low half is 1 plus the sum of the bytes, and its high half adds up the low half
/// after each byte. So the first text's sum counts once more for each byte of the second.
fn combine_adler(first: Checksum, second: Checksum) -> u32 {
    const MODULUS: u64 = 65_521;
    let low = |text: Checksum| u64::from(text.value & 0xffff);
    let high = |text: Checksum| u64::from(text.value >> 16);
    let sum_of_first = low(first) + MODULUS - 1;
    let joined_low = (sum_of_first + low(second)) % MODULUS;
    let joined_high =
        (high(first) + high(second) + second.length % MODULUS * sum_of_first) % MODULUS;
    (joined_high << 16 | joined_low) as u32
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Read};

    use super::*;

    #[test]
    fn every_codec_reads_back_its_chunks_as_one_text() {
        let long = "some text\n".repeat(7000);
        let cases: [&[&str]; 4] = [&[""], &["a"], &["", "a", ""], &[&long, "b", &long]];
        for codec in &CODECS {
            let compression = Compression::new(codec.name, None).unwrap();
            for chunks in cases {
                let mut file = Vec::new();
                let mut checksum = Checksum::default();
                for (index, text) in chunks.iter().enumerate() {
                    let is_last = index + 1 == chunks.len();
                    let mut packed = compression
                        .pack(text.as_bytes().into(), index == 0, is_last)
                        .unwrap();
                    compression.seal(&mut checksum, &mut packed);
                    file.extend(packed.bytes);
                }
                let mut text = String::new();
                codec
                    .open(Box::new(Cursor::new(file)))
                    .unwrap()
                    .read_to_string(&mut text)
                    .unwrap();
                assert!(
                    text == chunks.concat(),
                    "{} in {} chunks",
                    codec.name,
                    chunks.len()
                );
            }
        }
    }

    #[test]
    fn gzip_chunks_of_any_level_are_one_member_to_another_reader() {
        let mut random = fastrand::Rng::with_seed(1);
        for level in 0..=9 {
            let compression = Compression::new("gzip", Some(level)).unwrap();
            let mut whole: Vec<u8> = Vec::new();
            let mut file = Vec::new();
            let mut checksum = Checksum::default();
            for index in 0..20 {
                let length = random.usize(..100_000) >> random.u32(..18);
                // Where the bytes change their range, a new block starts.
                let byte = |at: usize| random.u8(..) >> (at / 20_000 * 2 % 8);
                let text: Vec<u8> = (0..length).map(byte).collect();
                whole.extend(&text);
                let mut packed = compression.pack(text, index == 0, index == 19).unwrap();
                compression.seal(&mut checksum, &mut packed);
                file.extend(packed.bytes);
            }
            let mut text = Vec::new();
            let mut decoder = flate2::read::GzDecoder::new(&file[..]);
            decoder.read_to_end(&mut text).unwrap();
            assert!(text == whole, "level {level}");
        }
    }
}
