//! Compresses a part in chunks that any thread can take.
//!
//! gzip and deflate chunks join into one member, because some readers stop after the first.
//! The other codecs' readers all take one frame after another.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use flate2::{Compress, FlushCompress};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Codec {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
    Deflate,
}

struct Known {
    codec: Codec,
    name: &'static str,
    extension: &'static str,
    levels: RangeInclusive<u32>,
    usual_level: u32,
    /// Smaller chunks would compress noticeably worse.
    chunk_bytes: usize,
}

static CODECS: [Known; 7] = [
    Known { codec: Codec::None, name: "none", extension: "", levels: 0..=0, usual_level: 0, chunk_bytes: 128 << 10 },
    Known { codec: Codec::Gzip, name: "gzip", extension: ".gz", levels: 0..=9, usual_level: 6, chunk_bytes: 256 << 10 },
    Known { codec: Codec::Zstd, name: "zstd", extension: ".zst", levels: 1..=22, usual_level: 3, chunk_bytes: 2 << 20 },
    Known {
        codec: Codec::Bzip2,
        name: "bzip2",
        extension: ".bz2",
        levels: 1..=9,
        usual_level: 9,
        chunk_bytes: 768 << 10,
    },
    Known { codec: Codec::Xz, name: "xz", extension: ".xz", levels: 0..=9, usual_level: 6, chunk_bytes: 4 << 20 },
    Known { codec: Codec::Lz4, name: "lz4", extension: ".lz4", levels: 1..=1, usual_level: 1, chunk_bytes: 256 << 10 },
    Known {
        codec: Codec::Deflate,
        name: "deflate",
        extension: ".deflate",
        levels: 0..=9,
        usual_level: 6,
        chunk_bytes: 256 << 10,
    },
];

#[derive(Clone, Copy)]
pub struct Compression {
    known: &'static Known,
    level: u32,
}

/// The checksum and length of text that went into a gzip or deflate member.
#[derive(Clone, Copy, Default)]
pub struct Checksum {
    value: u32,
    length: u64,
}

pub struct Packed {
    pub bytes: Vec<u8>,
    checksum: Checksum,
}

impl Default for Compression {
    fn default() -> Self {
        Self { known: &CODECS[0], level: 0 }
    }
}

impl Compression {
    /// The error is a message about the level. An unknown name means no compression.
    pub fn new(name: &str, level: Option<u64>) -> Result<Self, String> {
        let Some(known) = CODECS.iter().find(|known| known.name == name) else { return Ok(Self::default()) };
        match level.map_or(Some(known.usual_level), |level| level.try_into().ok()) {
            Some(level) if known.levels.contains(&level) => Ok(Self { known, level }),
            _ if known.levels.start() == known.levels.end() => Err(format!("compression \"{name}\" has no levels")),
            _ => Err(format!("the levels of {name} are {} to {}", known.levels.start(), known.levels.end())),
        }
    }

    pub fn extension(self) -> &'static str {
        self.known.extension
    }

    pub fn chunk_bytes(self) -> usize {
        self.known.chunk_bytes
    }

    /// About what one thread needs to compress a chunk.
    pub fn working_bytes(self) -> usize {
        let chunk = self.chunk_bytes();
        3 * chunk + if matches!(self.known.codec, Codec::Xz | Codec::Bzip2) || self.level > 9 { 12 * chunk } else { 0 }
    }

    pub fn pack(self, text: Vec<u8>, is_first: bool, is_last: bool) -> io::Result<Packed> {
        let mut checksum = Checksum { value: 0, length: text.len() as u64 };
        let header = |bytes: &[u8]| if is_first { bytes.to_vec() } else { Vec::new() };
        let bytes = match self.known.codec {
            Codec::None => text,
            Codec::Gzip => {
                checksum.value = crc32fast::hash(&text);
                deflate(&text, self.level, is_last, header(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]))?
            }
            Codec::Deflate => {
                checksum.value = adler2::adler32_slice(&text);
                deflate(&text, self.level, is_last, header(&[0x78, 0x9c]))?
            }
            _ if text.is_empty() && !is_first => text,
            Codec::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(self.level as i32)?;
                compressor.include_checksum(true)?;
                compressor.compress(&text)?
            }
            Codec::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::new(self.level));
                encoder.write_all(&text).and_then(|()| encoder.finish())?
            }
            Codec::Xz => {
                use liblzma::stream::{Check, Filters, LzmaOptions, Stream};
                // A preset's dictionary, up to 64 MiB, would be wasted on one chunk.
                let mut options = LzmaOptions::new_preset(self.level)?;
                options.dict_size(text.len().clamp(4096, self.chunk_bytes()) as u32);
                let stream = Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc64)?;
                let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream);
                encoder.write_all(&text).and_then(|()| encoder.finish())?
            }
            Codec::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
                encoder.write_all(&text).and_then(|()| Ok(encoder.finish()?))?
            }
        };
        Ok(Packed { bytes, checksum })
    }

    /// Adds a chunk, in order, to its part's checksum, which the last chunk then ends with.
    pub fn seal(self, part: &mut Checksum, chunk: &mut Packed, is_last: bool) {
        let (before, added) = (*part, chunk.checksum);
        part.length += added.length;
        match self.known.codec {
            Codec::Gzip => {
                let mut crc = crc32fast::Hasher::new_with_initial_len(before.value, before.length);
                crc.combine(&crc32fast::Hasher::new_with_initial_len(added.value, added.length));
                part.value = crc.finalize();
                chunk
                    .bytes
                    .extend([part.value, part.length as u32].map(u32::to_le_bytes).concat().iter().filter(|_| is_last));
            }
            Codec::Deflate => {
                part.value = if before.length == 0 { added.value } else { join_adler(before.value, added) };
                chunk.bytes.extend(part.value.to_be_bytes().iter().filter(|_| is_last));
            }
            _ => {}
        }
    }
}

/// Raw deflate blocks that end on a byte, so that more can follow unless this is the last.
fn deflate(text: &[u8], level: u32, is_last: bool, mut out: Vec<u8>) -> io::Result<Vec<u8>> {
    out.reserve(text.len() + text.len() / 7 + 256);
    let mut deflater = Compress::new(flate2::Compression::new(level), false);
    deflater.compress_vec(text, &mut out, if is_last { FlushCompress::Finish } else { FlushCompress::Sync })?;
    assert!(deflater.total_in() == text.len() as u64 && out.len() < out.capacity(), "deflate outgrew its bound");
    Ok(out)
}

/// The Adler-32 of two texts, one after the other.
fn join_adler(first: u32, second: Checksum) -> u32 {
    const MODULUS: u64 = 65_521;
    let halves = |adler: u32| (u64::from(adler & 0xffff), u64::from(adler >> 16));
    let ((a1, b1), (a2, b2)) = (halves(first), halves(second.value));
    let sum_of_first = a1 + MODULUS - 1;
    let (a, b) = ((sum_of_first + a2) % MODULUS, (b1 + b2 + second.length % MODULUS * sum_of_first) % MODULUS);
    (b << 16 | a) as u32
}
