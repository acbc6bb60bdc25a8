//! The table of codecs, for reading and for writing. It recognises compressed input, and reads all
//! its members.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use lz4_flex::frame::FrameDecoder;
use mrrun_core::headroom::Headroom;

use super::window::{Bounded, Decompressor, Metered, Share, USUAL_BYTES, Xz, Zstd};
use crate::bzip::{self, Bzip2};
use crate::hadoop::block_stream::{self, BlockCodec};
use crate::inflate::{Container, Inflater};
use crate::output::compress::{self, Compressor};

/// The largest block, stored and plain.
const LZ4_BYTES: usize = 8 << 20;

pub type Reader = Box<dyn Read + Send>;
type Buffered = BufReader<Reader>;

pub struct Codec {
    pub name: &'static str,
    /// Parts get the first.
    pub extensions: &'static [&'static str],
    /// Every way in which a file may start. `?` is any byte.
    signatures: &'static [&'static [u8]],
    pub compressor: Compressor,
    open: fn(Buffered, Share) -> io::Result<Box<dyn Decompressor>>,
}

pub static CODECS: [Codec; 8] = [
    Codec {
        name: "gzip",
        extensions: &["gz", "gzip"],
        signatures: &[b"\x1f\x8b"],
        compressor: compress::GZIP,
        open: |input, _| bounded(Inflater::new(Container::Gzip, input), 0),
    },
    Codec {
        name: "zstd",
        extensions: &["zst", "zstd"],
        signatures: &[b"\x28\xb5\x2f\xfd", b"?\x2a\x4d\x18"],
        compressor: compress::ZSTD,
        open: |input, _| Ok(Box::new(Zstd::new(input)?)),
    },
    Codec {
        name: "bzip2",
        extensions: &["bz2"],
        signatures: &[b"BZh?1AY&SY", b"BZh?\x17\x72\x45\x38\x50\x90"],
        compressor: compress::BZIP2,
        open: |input, share| {
            let threads = share.threads_of(bzip::BLOCK_BYTES);
            bounded(Bzip2::new(input, threads), threads * bzip::BLOCK_BYTES)
        },
    },
    Codec {
        name: "xz",
        extensions: &["xz"],
        signatures: &[b"\xfd7zXZ\0"],
        compressor: compress::XZ,
        open: |input, share| Ok(Box::new(Xz::new(input, share)?)),
    },
    Codec {
        name: "lz4",
        extensions: &["lz4"],
        signatures: &[b"\x04\x22\x4d\x18"],
        compressor: compress::LZ4,
        open: |input, _| bounded(Lz4Frames::new(input), LZ4_BYTES),
    },
    Codec {
        name: "deflate",
        extensions: &["deflate"],
        signatures: &[],
        compressor: compress::DEFLATE,
        open: |input, _| bounded(Inflater::new(Container::Zlib, input), 0),
    },
    SNAPPY,
    HADOOP_LZ4,
];

const SNAPPY: Codec = Codec {
    name: "snappy",
    extensions: &["snappy"],
    signatures: &[],
    compressor: compress::SNAPPY,
    open: |input, _| bounded(BlockCodec::Snappy.reader(input), 0),
};

const HADOOP_LZ4: Codec = Codec {
    name: "hadoop-lz4",
    extensions: &["lz4"],
    signatures: &[],
    compressor: compress::HADOOP_LZ4,
    open: |input, _| bounded(BlockCodec::Lz4.reader(input), 0),
};

impl Codec {
    /// The codec of a file that starts with `head`, which is shorter than a signature only if the
    /// file is.
    pub fn detect(path: &Path, head: &[u8]) -> Result<Option<&'static Self>, String> {
        let agrees = |signature: &[u8]| {
            signature
                .iter()
                .zip(head)
                .all(|(&wanted, &byte)| wanted == b'?' || wanted == byte)
        };
        let starts_with = |signature: &&[u8]| head.len() >= signature.len() && agrees(signature);
        if let Some(codec) = CODECS
            .iter()
            .find(|codec| codec.signatures.iter().any(starts_with))
        {
            return Ok(Some(codec));
        }
        match Self::named_in(path) {
            // These two extensions stand for several formats each.
            Some(codec) if codec.name == "lz4" && block_stream::may_start(head) => {
                Ok(Some(&HADOOP_LZ4))
            }
            Some(codec) if codec.name == SNAPPY.name && !head.is_empty() => {
                Ok(block_stream::may_start(head).then_some(codec))
            }
            Some(codec)
                if head.is_empty()
                    || codec.signatures.iter().any(|signature| agrees(signature)) =>
            {
                Err(format!("the {} file is empty or cut off", codec.name))
            }
            Some(codec) if codec.signatures.is_empty() => Ok(Some(codec)),
            // A download may have been unpacked and kept its name, but then it is text.
            Some(codec)
                if Encoding::for_bom(head).is_none()
                    && head
                        .iter()
                        .take(512)
                        .any(|byte| matches!(byte, 0..=0x08 | 0x0e..=0x1a)) =>
            {
                Err(format!("the {} file is damaged at its start", codec.name))
            }
            _ => Ok(None),
        }
    }

    /// The codec that the extension of `path` stands for.
    pub fn named_in(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?;
        CODECS.iter().find(|codec| {
            codec
                .extensions
                .iter()
                .any(|each| extension.eq_ignore_ascii_case(each))
        })
    }

    pub fn open(&self, input: Reader) -> io::Result<Reader> {
        self.open_within(input, &Headroom::default(), Share::ONE_THREAD)
    }

    /// Reading fails with a `Shortage` if the file's window does not fit.
    pub(super) fn open_within(
        &self,
        input: Reader,
        headroom: &Headroom,
        share: Share,
    ) -> io::Result<Reader> {
        let decompressor = (self.open)(BufReader::with_capacity(128 << 10, input), share)?;
        let reservation = headroom.reservation("its compression window", USUAL_BYTES);
        Ok(Box::new(Metered::new(decompressor, reservation)))
    }
}

/// `window_bytes` may be 0 for a window that is within a thread's own share.
fn bounded(
    reader: impl Read + Send + 'static,
    window_bytes: usize,
) -> io::Result<Box<dyn Decompressor>> {
    Ok(Box::new(Bounded {
        reader,
        window_bytes,
    }))
}

/// Tape and block devices pad an archive with zeros, and gzip accepts that. Returns their count.
pub(crate) fn skip_padding(input: &mut impl BufRead) -> io::Result<usize> {
    let mut total = 0;
    loop {
        let zeros = input.fill_buf()?.iter().take_while(|&&byte| byte == 0);
        let count = zeros.count();
        if count == 0 {
            return Ok(total);
        }
        input.consume(count);
        total += count;
    }
}

/// Reads one frame after another until the input ends.
struct Lz4Frames {
    current: Option<FrameDecoder<NeverEnding>>,
}

impl Lz4Frames {
    fn new(input: Buffered) -> Self {
        Self {
            current: Some(FrameDecoder::new(NeverEnding(input))),
        }
    }
}

impl Read for Lz4Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(frame) = &mut self.current {
            let count = frame.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let frame = self.current.take().expect("a frame was just read");
            let NeverEnding(mut input) = frame.into_inner();
            skip_padding(&mut input)?;
            if !input.fill_buf()?.is_empty() {
                *self = Self::new(input);
            }
        }
        Ok(0)
    }
}

/// Turns the end of the input into an error, for a decoder that takes a cut between blocks for the
/// end.
struct NeverEnding(Buffered);

impl Read for NeverEnding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("unexpected end of file")),
            count => Ok(count),
        }
    }
}
