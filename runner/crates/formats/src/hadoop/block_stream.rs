//! Hadoop's `.snappy` and `.lz4`. Each block has its plain size, and then as many chunks as fill
//! it, each after its stored size. Sizes are big-endian. There is no signature and no checksum.

use std::io::{self, BufRead, ErrorKind, Read};

/// Hadoop's readers fail on a chunk of more than 256 KiB, stored or plain.
const WRITTEN_BLOCK_BYTES: usize = 128 << 10;
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// Neither Snappy nor LZ4 can make more of one byte.
pub const MAX_RATIO: usize = 255;

#[derive(Clone, Copy)]
pub enum BlockCodec {
    Snappy,
    Lz4,
}

/// Whether `head` starts with the size of a block. No text does.
pub fn may_start(head: &[u8]) -> bool {
    head.first()
        .is_some_and(|&byte| (usize::from(byte) << 24) < MAX_BLOCK_BYTES)
}

impl BlockCodec {
    /// Empty text gives one empty block, as it does in Hadoop.
    pub fn compress(self, text: &[u8]) -> io::Result<Vec<u8>> {
        if text.is_empty() {
            return Ok(vec![0; 4]);
        }
        let mut out = Vec::with_capacity(text.len() / 2);
        for block in text.chunks(WRITTEN_BLOCK_BYTES) {
            let chunk = match self {
                Self::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
                Self::Lz4 => lz4_flex::block::compress(block),
            };
            out.extend((block.len() as u32).to_be_bytes());
            out.extend((chunk.len() as u32).to_be_bytes());
            out.extend_from_slice(&chunk);
        }
        Ok(out)
    }

    fn decompress(self, chunk: &[u8], out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Snappy => crate::snappy::decompress(chunk, out),
            Self::Lz4 => lz4_flex::block::decompress_into(chunk, out).map_err(io::Error::other),
        }
    }

    pub fn reader<R: BufRead>(self, input: R) -> BlockReader<R> {
        BlockReader {
            codec: self,
            input,
            block_left: 0,
            chunk: Vec::new(),
            text: Vec::new(),
            unread: 0..0,
        }
    }
}

pub struct BlockReader<R> {
    codec: BlockCodec,
    input: R,
    /// The plain bytes that further chunks of this block have to give.
    block_left: usize,
    chunk: Vec<u8>,
    /// It never shrinks, so that it need not be zeroed again.
    text: Vec<u8>,
    unread: std::ops::Range<usize>,
}

fn cut_off() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it is cut off within a block")
}

impl<R: BufRead> BlockReader<R> {
    fn read_stored(&mut self, length: usize) -> io::Result<()> {
        self.chunk.clear();
        let mut stored = self.input.by_ref().take(length as u64);
        if stored.read_to_end(&mut self.chunk)? < length {
            return Err(cut_off());
        }
        Ok(())
    }

    fn read_size(&mut self) -> io::Result<usize> {
        self.read_stored(4)?;
        let size = u32::from_be(bytemuck::pod_read_unaligned(&self.chunk)) as usize;
        if size > MAX_BLOCK_BYTES {
            return Err(io::Error::other("a block declares more than 64 MiB"));
        }
        Ok(size)
    }

    /// Returns false at the end of the input.
    fn read_chunk(&mut self) -> io::Result<bool> {
        while self.block_left == 0 {
            if self.input.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.block_left = self.read_size()?;
        }
        let stored = self.read_size()?;
        self.read_stored(stored)?;
        let room = self.block_left.min(stored * MAX_RATIO);
        if self.text.len() < room {
            self.text.resize(room, 0);
        }
        let length = self.codec.decompress(&self.chunk, &mut self.text[..room])?;
        self.block_left -= length;
        self.unread = 0..length;
        Ok(true)
    }
}

impl<R: BufRead> Read for BlockReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            if !self.read_chunk()? {
                return Ok(0);
            }
        }
        let count = (&self.text[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}
