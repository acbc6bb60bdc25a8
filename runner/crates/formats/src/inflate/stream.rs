//! The blocks of one deflate stream.

use std::io::{self, BufRead};
use std::ops::Range;

use super::InflateError;
use super::bits::BitReader;
use super::codes::Codes;
use super::window::Window;

enum Place {
    BeforeHeader,
    /// With the bytes that it has left.
    InStored(usize),
    InCoded,
}

pub struct DeflateStream {
    pub window: Window,
    codes: Box<Codes>,
    place: Place,
    is_last_block: bool,
}

impl DeflateStream {
    pub fn new() -> Self {
        Self {
            window: Window::new(),
            codes: Box::new(Codes::new()),
            place: Place::BeforeHeader,
            is_last_block: false,
        }
    }

    /// Gets ready for another stream.
    pub fn reset(&mut self) {
        self.window.clear();
        self.place = Place::BeforeHeader;
        self.is_last_block = false;
    }

    fn is_before_block(&self) -> bool {
        matches!(self.place, Place::BeforeHeader)
    }

    pub fn has_ended(&self) -> bool {
        self.is_last_block && self.is_before_block()
    }

    /// Reads a block's header, or else some of its text into the window.
    pub fn advance(&mut self, input: &mut BitReader<impl BufRead>) -> io::Result<()> {
        self.place = match self.place {
            Place::BeforeHeader => self.read_block_header(input)?,
            Place::InStored(0) => Place::BeforeHeader,
            Place::InStored(left) => {
                let buffered = input.buffered()?;
                let count = self.window.append(&buffered[..left.min(buffered.len())]);
                input.input.consume(count);
                Place::InStored(left - count)
            }
            Place::InCoded if self.window.inflate(&self.codes, input)? => Place::BeforeHeader,
            Place::InCoded => Place::InCoded,
        };
        Ok(())
    }

    fn read_block_header(&mut self, input: &mut BitReader<impl BufRead>) -> io::Result<Place> {
        self.is_last_block = input.take(1)? == 1;
        match input.take(2)? {
            0 => {
                input.skip_to_byte();
                let length = input.take(16)?;
                if input.take(16)? != length ^ 0xffff {
                    return Err(InflateError::BadBlock.into());
                }
                return Ok(Place::InStored(length as usize));
            }
            1 => self.codes.set_fixed()?,
            2 => self.codes.read(input)?,
            _ => return Err(InflateError::BadBlock.into()),
        }
        Ok(Place::InCoded)
    }
}

/// Where the last block of a whole deflate stream starts and ends, in bits.
pub fn find_last_block(packed: &[u8]) -> io::Result<Range<usize>> {
    let position =
        |input: &BitReader<&[u8]>| 8 * (packed.len() - input.input.len()) - input.count as usize;
    let mut input = BitReader::new(packed);
    let mut stream = DeflateStream::new();
    let mut start = 0;
    while !stream.has_ended() {
        if stream.is_before_block() {
            start = position(&input);
        }
        if stream.window.is_full() {
            stream.window.slide();
        }
        stream.advance(&mut input)?;
    }
    Ok(start..position(&input))
}
