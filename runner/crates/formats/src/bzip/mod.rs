//! Reads bzip2 on several threads. Its blocks do not depend on each other, so each is given to the
//! library as a stream of its own.

mod pieces;

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};
use std::sync::Arc;
use std::thread::JoinHandle;

use bzip2::bufread::BzDecoder;
use mrrun_core::heap;

use pieces::{BLOCK_MARK, Bits, END_MARK, MARK_BITS, Pieces};

/// What one block takes at most: the library's tables, the stored bits twice, and its text.
pub const BLOCK_BYTES: usize = 8 << 20;
/// Runs of one byte can make 45 MB of a block. So much is unpacked ahead, and the rest as it is
/// read.
const TEXT_AHEAD_BYTES: usize = 2 << 20;
const HEADER_BITS: usize = 32;
const CHECKSUM_BITS: usize = 32;
/// A block holds a mark by chance once in 20 million. More of them than this are damage.
const MOST_FALSE_MARKS: usize = 3;

type Text = Box<dyn Read + Send>;

struct Piece {
    bits: Arc<Bits>,
    /// The thread that unpacks it ahead, as if it were a whole block.
    unpacking: Option<JoinHandle<io::Result<Text>>>,
}

pub struct Bzip2<R> {
    pieces: Pieces<R>,
    /// How many blocks may be unpacked at once.
    threads: usize,
    ahead: VecDeque<Piece>,
    text: Text,
    /// That of the stream's blocks so far. `None` between streams.
    checksum: Option<u32>,
}

fn damaged(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl<R: BufRead> Bzip2<R> {
    pub fn new(input: R, threads: usize) -> Self {
        heap::expect_reuse(BLOCK_BYTES);
        Self {
            pieces: Pieces::new(input),
            threads,
            ahead: VecDeque::new(),
            text: Box::new(io::empty()),
            checksum: None,
        }
    }

    /// In a file of many streams, the end of one follows each block.
    fn has_room_ahead(&self) -> bool {
        let busy = self.ahead.iter().filter(|piece| piece.unpacking.is_some());
        busy.count() < self.threads && self.ahead.len() < 2 * self.threads - 1
    }

    fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        while self.has_room_ahead()
            && let Some(bits) = self.pieces.next()?
        {
            let bits = Arc::new(bits);
            let mut unpacking = None;
            if self.threads > 1 && is_block(&bits) {
                let block = bits.clone();
                unpacking = Some(std::thread::Builder::new().spawn(move || unpack(&block))?);
            }
            self.ahead.push_back(Piece { bits, unpacking });
        }
        Ok(self.ahead.pop_front())
    }

    /// Goes on to the text of the next block. False at the end of the input.
    fn next_block(&mut self) -> io::Result<bool> {
        self.text = Box::new(io::empty());
        while let Some(piece) = self.next_piece()? {
            let Some(checksum) = self.checksum else {
                self.start_stream(&piece.bits, 0)?;
                continue;
            };
            let stated = stated_checksum(&piece.bits)?;
            if is_block(&piece.bits) {
                self.checksum = Some(checksum.rotate_left(1) ^ stated);
                self.text = self.text_of(piece)?;
                return Ok(true);
            }
            if stated != checksum {
                return Err(damaged("the text does not match its checksum"));
            }
            self.checksum = None;
            // Up to seven bits pad the stream to a whole byte.
            let end = MARK_BITS + CHECKSUM_BITS + piece.bits.len() % 8;
            if end < piece.bits.len() {
                self.start_stream(&piece.bits, end)?;
            } else if self.next_piece()?.is_some() {
                return Err(damaged("a stream has no header"));
            }
        }
        match self.checksum {
            Some(_) => Err(damaged("unexpected end of file")),
            None => Ok(false),
        }
    }

    /// The header starts at bit `start`, and nothing may follow it before the next mark.
    fn start_stream(&mut self, bits: &Bits, start: usize) -> io::Result<()> {
        let header = bits.number(start, HEADER_BITS).unwrap_or(0) as u32;
        let is_header = matches!(header.to_be_bytes(), [b'B', b'Z', b'h', b'1'..=b'9']);
        if !is_header || bits.len() != start + HEADER_BITS {
            return Err(damaged("a stream's header is invalid"));
        }
        self.checksum = Some(0);
        Ok(())
    }

    /// A piece that is no whole block may have been cut at a false mark, so it gets the next ones.
    fn text_of(&mut self, piece: Piece) -> io::Result<Text> {
        let outcome = match piece.unpacking {
            Some(thread) => thread.join().expect("unpacking does not panic"),
            None => unpack(&piece.bits),
        };
        let Err(error) = outcome else {
            return outcome;
        };
        let mut joined = Arc::unwrap_or_clone(piece.bits);
        for _ in 0..MOST_FALSE_MARKS {
            let Some(next) = self.next_piece()? else {
                break;
            };
            joined.append(&next.bits);
            if let Ok(text) = unpack(&joined) {
                return Ok(text);
            }
        }
        Err(error)
    }
}

impl<R: BufRead> Read for Bzip2<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            if count > 0 || buffer.is_empty() || !self.next_block()? {
                return Ok(count);
            }
        }
    }
}

fn is_block(bits: &Bits) -> bool {
    bits.number(0, MARK_BITS) == Some(BLOCK_MARK)
}

/// Either mark is followed by a checksum: of the block, or of the stream.
fn stated_checksum(bits: &Bits) -> io::Result<u32> {
    let checksum = bits.number(MARK_BITS, CHECKSUM_BITS);
    Ok(checksum.ok_or(damaged("unexpected end of file"))? as u32)
}

fn unpack(block: &Bits) -> io::Result<Text> {
    let mut stream = Bits::default();
    stream.push(b"BZh9", HEADER_BITS);
    stream.append(block);
    stream.push(&END_MARK.to_be_bytes()[2..], MARK_BITS);
    // A stream of one block has that block's checksum.
    stream.push(&stated_checksum(block)?.to_be_bytes(), CHECKSUM_BITS);

    let mut decoder = BzDecoder::new(Cursor::new(stream.into_bytes()));
    let mut text = Vec::new();
    let mut start = decoder.by_ref().take(TEXT_AHEAD_BYTES as u64);
    if start.read_to_end(&mut text)? < TEXT_AHEAD_BYTES {
        return Ok(Box::new(Cursor::new(text)));
    }
    Ok(Box::new(Cursor::new(text).chain(decoder)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(text: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut encoder = bzip2::read::BzEncoder::new(text, bzip2::Compression::fast());
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn read(packed: &[u8], threads: usize) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        Bzip2::new(packed, threads).read_to_end(&mut text)?;
        Ok(text)
    }

    #[test]
    fn blocks_and_streams_come_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<u8> = (0..950_000).map(|_| random.u8(b'a'..b'h')).collect();
        let texts = [&letters[..], b"", &vec![b'x'; 3 * TEXT_AHEAD_BYTES], b"end"];
        let file = texts.map(packed).concat();
        for threads in [1, 3] {
            assert!(read(&file, threads).unwrap() == texts.concat());
        }
    }

    #[test]
    fn a_lost_block_is_noticed() {
        let text: Vec<u8> = (0..250_000).map(|index| (index % 251) as u8).collect();
        let file = packed(&text);
        let mut pieces = Pieces::new(&file[..]);
        let mut shorter = Bits::default();
        let mut number = 0;
        while let Some(piece) = pieces.next().unwrap() {
            if number != 2 {
                shorter.append(&piece);
            }
            number += 1;
        }
        let error = read(&shorter.into_bytes(), 2).unwrap_err();
        assert_eq!(error.to_string(), "the text does not match its checksum");
    }

    /// A block lists the bytes that it has as a bitmap, so the right bytes spell a mark there.
    #[test]
    fn a_mark_inside_a_block_is_passed_over() {
        for mark in [BLOCK_MARK, END_MARK] {
            let text: Vec<u8> = (0..48).filter(|bit| mark >> (47 - bit) & 1 == 1).collect();
            let file = packed(&text);
            let mut pieces = Pieces::new(&file[..]);
            assert_eq!(std::iter::from_fn(|| pieces.next().unwrap()).count(), 4);
            for threads in [1, 2] {
                assert_eq!(read(&file, threads).unwrap(), text);
            }
        }
    }
}
