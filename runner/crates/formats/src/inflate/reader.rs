//! The members of a file: each is a header, a deflate stream and a checksum.

use std::io::{self, BufRead, Read};

use super::InflateError;
use super::bits::BitReader;
use super::stream::DeflateStream;
use crate::input::codec::skip_padding;

/// The two bytes of gzip's signature, and the method deflate.
const GZIP_START: [u8; 3] = [0x1f, 0x8b, 8];
const HAS_HEADER_CHECKSUM: u8 = 1 << 1;
const HAS_EXTRA: u8 = 1 << 2;
const HAS_NAME: u8 = 1 << 3;
const HAS_COMMENT: u8 = 1 << 4;
const RESERVED_FLAGS: u8 = 0b1110_0000;
/// In zlib's header: the method deflate with a window of at most 32 KiB, and no dictionary.
const ZLIB_FIXED_BITS: u32 = 0x8f20;
const ZLIB_DEFLATE: u32 = 0x0800;

#[derive(Clone, Copy)]
pub enum Container {
    /// RFC 1952.
    Gzip,
    /// RFC 1950.
    Zlib,
}

enum Checksum {
    Crc(crc32fast::Hasher),
    Adler(libdeflater::Adler32),
}

struct Member {
    checksum: Checksum,
    /// Modulo 2 to the 32, as gzip states it.
    length: u32,
}

enum State {
    BeforeMember,
    InMember(Member),
    AfterMember,
    Ended,
    /// The text before the failure is read first.
    Failed(io::Error),
}

pub struct Inflater<R> {
    container: Container,
    input: BitReader<R>,
    stream: DeflateStream,
    state: State,
    /// How much of the window's text has been read.
    given: usize,
}

impl<R: BufRead> Inflater<R> {
    pub fn new(container: Container, input: R) -> Self {
        Self {
            container,
            input: BitReader::new(input),
            stream: DeflateStream::new(),
            state: State::BeforeMember,
            given: 0,
        }
    }

    fn start_member(&mut self) -> io::Result<State> {
        let checksum = match self.container {
            Container::Gzip => {
                read_gzip_header(&mut self.input)?;
                Checksum::Crc(crc32fast::Hasher::new())
            }
            Container::Zlib => {
                let header = self.input.take(16)?.swap_bytes() >> 16;
                if header & ZLIB_FIXED_BITS != ZLIB_DEFLATE || header % 31 != 0 {
                    return Err(InflateError::BadHeader.into());
                }
                Checksum::Adler(libdeflater::Adler32::new())
            }
        };
        self.stream.reset();
        self.given = 0;
        Ok(State::InMember(Member {
            checksum,
            length: 0,
        }))
    }

    /// Adds about `wanted` bytes to the window, all of whose text has been read.
    fn inflate(&mut self, mut member: Member, wanted: usize) -> io::Result<State> {
        let stream = &mut self.stream;
        if stream.window.is_full() {
            stream.window.slide();
            self.given = stream.window.text().len();
        }
        while !stream.has_ended()
            && !stream.window.is_full()
            && stream.window.text().len() - self.given < wanted
        {
            stream.advance(&mut self.input)?;
        }
        let text = &stream.window.text()[self.given..];
        member.length = member.length.wrapping_add(text.len() as u32);
        match &mut member.checksum {
            Checksum::Crc(crc) => crc.update(text),
            Checksum::Adler(adler) => adler.update(text),
        }
        if !stream.has_ended() {
            return Ok(State::InMember(member));
        }
        self.check_trailer(member)?;
        Ok(State::AfterMember)
    }

    fn check_trailer(&mut self, member: Member) -> io::Result<()> {
        self.input.skip_to_byte();
        let checksum = match member.checksum {
            Checksum::Crc(crc) => crc.finalize(),
            Checksum::Adler(adler) => adler.sum().swap_bytes(),
        };
        if self.input.take(32)? != checksum {
            return Err(InflateError::WrongChecksum.into());
        }
        if matches!(self.container, Container::Gzip) && self.input.take(32)? != member.length {
            return Err(InflateError::WrongLength.into());
        }
        Ok(())
    }

    fn seek_member(&mut self) -> io::Result<State> {
        skip_padding(&mut self.input.input)?;
        let has_more = !self.input.input.fill_buf()?.is_empty();
        Ok(if has_more {
            State::BeforeMember
        } else {
            State::Ended
        })
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.given == self.stream.window.text().len() && !buffer.is_empty() {
            let next = match std::mem::replace(&mut self.state, State::Ended) {
                State::BeforeMember => self.start_member(),
                State::InMember(member) => self.inflate(member, buffer.len()),
                State::AfterMember => self.seek_member(),
                State::Ended => return Ok(0),
                State::Failed(error) => {
                    self.state = State::Failed(InflateError::HasFailed.into());
                    return Err(error);
                }
            };
            self.state = next.unwrap_or_else(State::Failed);
        }
        let count = (&self.stream.window.text()[self.given..]).read(buffer)?;
        self.given += count;
        Ok(count)
    }
}

fn read_gzip_header(input: &mut BitReader<impl BufRead>) -> io::Result<()> {
    let mut crc = crc32fast::Hasher::new();
    let mut next_byte = || {
        let byte = input.take(8)? as u8;
        crc.update(&[byte]);
        io::Result::Ok(byte)
    };
    for expected in GZIP_START {
        if next_byte()? != expected {
            return Err(InflateError::BadHeader.into());
        }
    }
    let flags = next_byte()?;
    if flags & RESERVED_FLAGS != 0 {
        return Err(InflateError::BadHeader.into());
    }
    // The time, the level and the system.
    for _ in 0..6 {
        next_byte()?;
    }
    if flags & HAS_EXTRA != 0 {
        for _ in 0..u16::from_le_bytes([next_byte()?, next_byte()?]) {
            next_byte()?;
        }
    }
    for has_text in [HAS_NAME, HAS_COMMENT] {
        while flags & has_text != 0 && next_byte()? != 0 {}
    }
    if flags & HAS_HEADER_CHECKSUM != 0 && input.take(16)? != crc.finalize() & 0xffff {
        return Err(InflateError::BadHeader.into());
    }
    Ok(())
}
