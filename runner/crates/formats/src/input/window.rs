//! Decompressors whose memory the file decides: they keep a *window* of the latest text, which
//! `zstd --long` and `xz -9` make as large as a run's whole memory.

use std::io::{self, BufRead, Read};

use liblzma::stream::{Action, MtStreamBuilder, Status, Stream};
use mrrun_core::headroom::{Headroom, Reservation};
use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer, get_error_name};

use super::codec::skip_padding;

/// So much of a window is part of a thread's own share of the memory.
pub const USUAL_BYTES: usize = 1 << 20;
/// The most that the format allows on a machine of 64 bits.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

/// A thread's text, stored bytes and window, for the blocks of `xz -6`.
const XZ_THREAD_BYTES: usize = 64 << 20;
/// Zeros may follow an xz stream, in groups of this many.
const XZ_PADDING_GROUP: usize = 4;

/// What one file may use, if its blocks can be decompressed side by side.
#[derive(Clone, Copy)]
pub struct Share {
    threads: usize,
    bytes: usize,
}

impl Share {
    pub const ONE_THREAD: Self = Self {
        threads: 1,
        bytes: 0,
    };

    /// Speed may take only half of the headroom, as long records need it too.
    pub fn among(files: usize, threads: usize, headroom: &Headroom) -> Self {
        Self {
            threads: threads / files,
            bytes: headroom.capacity() / 2 / files,
        }
    }

    /// How many threads it affords, if each takes so much.
    pub fn threads_of(self, bytes: usize) -> usize {
        self.threads.min(self.bytes / bytes).max(1)
    }
}

pub trait Decompressor: Read + Send {
    /// What it has allocated so far.
    fn window_bytes(&self) -> usize;
}

/// A window takes memory only as text fills it, so a short file needs little, whatever it declares.
pub struct Metered {
    decompressor: Box<dyn Decompressor>,
    reservation: Reservation,
    text_bytes: usize,
}

impl Metered {
    pub fn new(decompressor: Box<dyn Decompressor>, reservation: Reservation) -> Self {
        Self {
            decompressor,
            reservation,
            text_bytes: 0,
        }
    }
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let window_bytes = self.decompressor.window_bytes();
        let filled = window_bytes.min(self.text_bytes + buffer.len());
        if let Err(shortage) = self.reservation.grow_to(filled) {
            // The message is of more use if it tells what the whole window takes.
            let whole = self.reservation.grow_to(window_bytes);
            return Err(io::Error::other(whole.err().unwrap_or(shortage)));
        }
        let count = self.decompressor.read(buffer)?;
        self.text_bytes += count;
        Ok(count)
    }
}

/// A decompressor whose format has a small limit on its window.
pub struct Bounded<R> {
    pub reader: R,
    pub window_bytes: usize,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer)
    }
}

impl<R: Read + Send> Decompressor for Bounded<R> {
    fn window_bytes(&self) -> usize {
        self.window_bytes
    }
}

/// Reads all frames. The library's own reader does not tell how much it has allocated.
pub struct Zstd<R> {
    input: R,
    context: DCtx<'static>,
    is_in_frame: bool,
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(get_error_name(code))
}

impl<R> Zstd<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let mut context = DCtx::create();
        let any_window = DParameter::WindowLogMax(MAX_ZSTD_WINDOW_LOG);
        context.set_parameter(any_window).map_err(zstd_error)?;
        Ok(Self {
            input,
            context,
            is_in_frame: true,
        })
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut text = OutBuffer::around(buffer);
        while text.pos() == 0 && text.capacity() > 0 {
            let mut stored = InBuffer::around(self.input.fill_buf()?);
            let is_at_end = stored.src.is_empty();
            if is_at_end && !self.is_in_frame {
                break;
            }
            let hint = self.context.decompress_stream(&mut text, &mut stored);
            self.is_in_frame = hint.map_err(zstd_error)? > 0;
            let taken = stored.pos();
            self.input.consume(taken);
            if is_at_end && self.is_in_frame && text.pos() == 0 {
                return Err(io::Error::other("incomplete frame"));
            }
        }
        Ok(text.pos())
    }
}

impl<R: BufRead + Send> Decompressor for Zstd<R> {
    fn window_bytes(&self) -> usize {
        self.context.sizeof()
    }
}

/// Reads all streams. The library tells only whether a window is within a limit, so that limit is
/// raised until it is.
pub struct Xz<R> {
    input: R,
    threads: usize,
    stream: Stream,
    has_ended: bool,
}

/// Threads take the blocks that state their size, as those do that xz writes on several threads.
fn xz_decoder(threads: usize) -> io::Result<Stream> {
    if threads == 1 {
        return Ok(Stream::new_stream_decoder(USUAL_BYTES as u64, 0)?);
    }
    let limit = (threads * XZ_THREAD_BYTES) as u64;
    let mut builder = MtStreamBuilder::new();
    builder.threads(threads as u32);
    builder.memlimit_threading(limit).memlimit_stop(limit);
    Ok(builder.decoder()?)
}

impl<R: BufRead> Xz<R> {
    pub fn new(input: R, share: Share) -> io::Result<Self> {
        let threads = share.threads_of(XZ_THREAD_BYTES);
        Ok(Self {
            input,
            threads,
            stream: xz_decoder(threads)?,
            has_ended: false,
        })
    }

    fn end_stream(&mut self) -> io::Result<()> {
        if skip_padding(&mut self.input)? % XZ_PADDING_GROUP != 0 {
            return Err(liblzma::stream::Error::Data.into());
        }
        self.has_ended = self.input.fill_buf()?.is_empty();
        if !self.has_ended {
            self.stream = xz_decoder(self.threads)?;
        }
        Ok(())
    }

    fn raise_limit(&mut self) {
        let mut limit = self.stream.memlimit();
        // A limit below what the block needs is refused.
        while self.stream.set_memlimit(limit).is_err() {
            limit += USUAL_BYTES as u64;
        }
    }
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        while count == 0 && !self.has_ended && !buffer.is_empty() {
            let stored = self.input.fill_buf()?;
            let action = if stored.is_empty() {
                Action::Finish
            } else {
                Action::Run
            };
            let taken = self.stream.total_in();
            let written = self.stream.total_out();
            let status = self.stream.process(stored, buffer, action);
            count = (self.stream.total_out() - written) as usize;
            self.input
                .consume((self.stream.total_in() - taken) as usize);
            match status {
                Ok(Status::StreamEnd) => self.end_stream()?,
                // The library's word for a call that made no progress, twice in a row.
                Ok(Status::MemNeeded) => return Err(io::Error::other("premature eof")),
                Ok(Status::Ok | Status::GetCheck) => {}
                Err(liblzma::stream::Error::MemLimit) => self.raise_limit(),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(count)
    }
}

impl<R: BufRead + Send> Decompressor for Xz<R> {
    fn window_bytes(&self) -> usize {
        self.stream.memlimit() as usize
    }
}
