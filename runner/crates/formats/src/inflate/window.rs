//! The text that has been inflated last, and the loop that adds a block's tokens to it.

use std::io::{self, BufRead};

use mrrun_core::simd::vectorized;

use super::InflateError;
use super::bits::{BitReader, low_bits};
use super::codes::{Codes, Token};

/// The greatest distance of a match.
const HISTORY_BYTES: usize = 32 << 10;
/// The window is full from here on. It stays in a core's cache.
const FULL_BYTES: usize = 256 << 10;
/// Matches are copied in pieces of this size, whatever their length.
const PIECE_BYTES: usize = 64;
/// Room for the pieces of the longest match.
const SLACK_BYTES: usize = 512;

type Bytes = [u8; FULL_BYTES + SLACK_BYTES];

pub struct Window {
    bytes: Box<Bytes>,
    /// All bytes before this are text of the current stream.
    end: usize,
}

impl Window {
    pub fn new() -> Self {
        let bytes = vec![0; size_of::<Bytes>()].into_boxed_slice();
        Self {
            bytes: bytes.try_into().expect("it has that size"),
            end: 0,
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.bytes[..self.end]
    }

    pub fn is_full(&self) -> bool {
        self.end >= FULL_BYTES
    }

    pub fn clear(&mut self) {
        self.end = 0;
    }

    /// Drops the text that no match can reach.
    pub fn slide(&mut self) {
        let start = self.end.saturating_sub(HISTORY_BYTES);
        self.bytes.copy_within(start..self.end, 0);
        self.end -= start;
    }

    /// Adds as much as fits, and returns how much that was.
    pub fn append(&mut self, text: &[u8]) -> usize {
        let count = text.len().min(FULL_BYTES.saturating_sub(self.end));
        self.bytes[self.end..][..count].copy_from_slice(&text[..count]);
        self.end += count;
        count
    }

    /// Goes on until the window is full or the block ends, and returns whether it has ended.
    pub fn inflate(
        &mut self,
        codes: &Codes,
        input: &mut BitReader<impl BufRead>,
    ) -> io::Result<bool> {
        loop {
            let mut cursor = Cursor {
                bits: input.bits,
                count: input.count,
                taken: 0,
            };
            let buffered = input.input.fill_buf()?;
            let bytes = &mut *self.bytes;
            let end = self.end;
            self.end =
                vectorized!(|_isa| inflate_quickly(codes, buffered, &mut cursor, bytes, end));
            let unused = cursor.taken.min(cursor.count as usize / 8);
            input.input.consume(cursor.taken - unused);
            input.count = cursor.count - 8 * unused as u32;
            input.bits = low_bits(cursor.bits, input.count);
            if self.is_full() {
                return Ok(false);
            }

            let token = input.decode(|bits| codes.token(bits))?;
            if matches!(token, Token::EndOfBlock) {
                return Ok(true);
            }
            self.end = write(token, &mut self.bytes, self.end).ok_or(InflateError::BadToken)?;
        }
    }
}

/// A `BitReader`'s place in its buffer, while it takes eight bytes at a time.
#[derive(Clone, Copy)]
struct Cursor {
    /// Above `count`, the bits are those that follow, or zero.
    bits: u64,
    /// Modulo 64.
    count: u32,
    taken: usize,
}

impl Cursor {
    /// Makes all 64 bits those of the input, and counts at least 56. False near the buffer's end.
    #[inline(always)]
    fn refill(&mut self, input: &[u8]) -> bool {
        let Some(word) = input.get(self.taken..).and_then(<[u8]>::first_chunk) else {
            return false;
        };
        self.bits |= u64::from_le_bytes(*word).wrapping_shl(self.count);
        self.taken += (!self.count % 64 / 8) as usize;
        self.count |= 56;
        true
    }

    #[inline(always)]
    fn skip(&mut self, count: u32) {
        self.bits = self.bits.wrapping_shr(count);
        self.count = self.count.wrapping_sub(count);
    }
}

/// Stops before the end of the block, an invalid token or the last bytes of `input`, or once the
/// window is full. Returns the text's new end.
///
/// Whether a literal or a match comes next is mostly unpredictable, so no branch asks: each
/// step writes two literals and copies a piece, and then moves past only those that it really has.
#[inline(always)]
fn inflate_quickly(
    codes: &Codes,
    input: &[u8],
    place: &mut Cursor,
    bytes: &mut Bytes,
    mut end: usize,
) -> usize {
    let mut cursor = *place;
    if !cursor.refill(input) {
        return end;
    }
    while end < FULL_BYTES {
        // No token has over 48 bits, so a step's are left, and it need not wait for the refill.
        let step = codes.step(cursor.bits);
        if !cursor.refill(input) {
            break;
        }
        if codes.is_in_run(step) {
            bytes[end..end + 2].copy_from_slice(&step.literals());
            end += step.literal_count();
            cursor.skip(step.used());
            continue;
        }
        let after_step = cursor.bits.wrapping_shr(step.used());
        let code = codes.distance_after(step, after_step);
        let distance = code.value(after_step);
        let length = step.length();
        let to = end + step.literal_count();

        if length > distance || distance > to {
            let (token, used) = codes.token(cursor.bits);
            let Some(new_end) = write(token, bytes, end) else {
                break;
            };
            end = new_end;
            cursor.skip(used);
            continue;
        }

        bytes[end..end + 2].copy_from_slice(&step.literals());
        // With no match any piece will do, but loading one that was just stored is slow.
        let from = std::hint::select_unpredictable(length == 0, 0, to - distance);
        copy_pieces(bytes, from, to, length);
        end = to + length;
        cursor.skip(step.used());
        cursor.skip(code.used());
    }
    cursor.count %= 64;
    *place = cursor;
    end
}

/// Copies at least `length` bytes, and at least one piece.
#[inline(always)]
fn copy_pieces(bytes: &mut Bytes, from: usize, to: usize, length: usize) {
    let mut done = 0;
    loop {
        bytes.copy_within(from + done..from + done + PIECE_BYTES, to + done);
        done += PIECE_BYTES;
        if done >= length {
            return;
        }
    }
}

/// Returns the text's new end, or `None` unless the token is a literal or a valid match.
#[inline(always)]
fn write(token: Token, bytes: &mut Bytes, end: usize) -> Option<usize> {
    match token {
        Token::Literal(byte) => {
            bytes[end] = byte;
            Some(end + 1)
        }
        Token::Match { length, distance } => {
            let from = end.checked_sub(distance)?;
            // A match that overlaps itself repeats its start, which doubles with each copy.
            let mut done = 0;
            while done < length {
                let count = (distance + done).min(length - done);
                copy_pieces(bytes, from, end + done, count);
                done += count;
            }
            Some(end + length)
        }
        Token::EndOfBlock | Token::Invalid => None,
    }
}
