//! Unpacks Snappy's raw format. The `snap` crate, which packs it, branches on the kind of each
//! element, and that cannot be predicted.

use std::hint::select_unpredictable;
use std::io;

/// Nearly all elements are no longer than this, and are copied as one piece. It must not exceed
/// `LONGEST_SHORT_LITERAL`.
const PIECE_BYTES: usize = 32;
/// The kind of an element is the lowest two bits of its tag. The other kinds are copies.
const LITERAL: usize = 0;
/// By kind, the bytes of offset that follow the tag.
const OFFSET_BYTES: [usize; 4] = [0, 1, 2, 4];
/// A longer literal has its length in the next bytes, and its tag counts those from here on.
const LONGEST_SHORT_LITERAL: usize = 60;
/// Of the text's length, which is 32 bits in groups of 7.
const MAX_HEADER_BYTES: usize = 5;

/// What a tag alone says.
#[derive(Clone, Copy)]
struct Tag {
    length: u8,
    /// Which bits of the next four bytes are the offset.
    offset_mask: u32,
    /// Further bits of the offset.
    offset_base: u16,
}

const TAGS: [Tag; 256] = {
    let mut tags = [Tag::of(0); 256];
    let mut byte = 0;
    while byte < tags.len() {
        tags[byte] = Tag::of(byte as u8);
        byte += 1;
    }
    tags
};

impl Tag {
    const fn of(byte: u8) -> Self {
        let offset_bytes = OFFSET_BYTES[byte as usize % 4];
        let mut tag = Self {
            length: 1 + (byte >> 2),
            offset_mask: ((1u64 << (8 * offset_bytes)) - 1) as u32,
            offset_base: 0,
        };
        if offset_bytes == 1 {
            tag.length = 4 + (byte >> 2 & 7);
            tag.offset_base = (byte as u16 >> 5) << 8;
        }
        tag
    }
}

/// Writes the text to the start of `out`, and returns its length.
pub fn decompress(packed: &[u8], out: &mut [u8]) -> io::Result<usize> {
    let length = snap::raw::decompress_len(packed)?;
    let mut header = packed.iter().take(MAX_HEADER_BYTES);
    let header_end = header.position(|byte| byte & 0x80 == 0);
    let (Some(header_end), Some(text)) = (header_end, out.get_mut(..length)) else {
        return Err(invalid("a Snappy block states a wrong length"));
    };
    let mut place = Place {
        read: header_end + 1,
        written: 0,
    };
    loop {
        place = copy_short_elements(packed, text, place);
        if place.read == packed.len() {
            break;
        }
        let next = copy_element(packed, text, place);
        place = next.ok_or_else(|| invalid("a Snappy block has an invalid length or offset"))?;
    }
    if place.written < length {
        return Err(invalid("a Snappy block is cut off"));
    }
    Ok(length)
}

fn invalid(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

#[derive(Clone, Copy)]
struct Place {
    read: usize,
    written: usize,
}

/// Stops at an element that is long, overlaps itself, is invalid or is near an end.
#[inline(always)]
fn copy_short_elements(packed: &[u8], text: &mut [u8], mut place: Place) -> Place {
    while let Some([byte, literal @ ..]) = packed[place.read..].first_chunk::<{ 1 + PIECE_BYTES }>()
    {
        let byte = usize::from(*byte);
        let tag = TAGS[byte];
        let length = usize::from(tag.length);
        let is_literal = byte % 4 == LITERAL;
        let next_four: u32 = bytemuck::pod_read_unaligned(&literal[..4]);
        let offset =
            (u32::from_le(next_four) & tag.offset_mask) as usize + usize::from(tag.offset_base);
        let longest = select_unpredictable(is_literal, PIECE_BYTES, offset.min(PIECE_BYTES));
        let at = place.written;
        if length > longest || offset > at || at + PIECE_BYTES > text.len() {
            break;
        }
        let earlier = text[at - offset..].first_chunk().expect("a piece follows");
        let piece = *select_unpredictable(is_literal, literal, earlier);
        text[at..at + PIECE_BYTES].copy_from_slice(&piece);
        place.written += length;
        // The next tag waits for this, so it is computed and not looked up.
        let offset_bytes = 1 << (byte % 4) >> 1;
        place.read += 1 + select_unpredictable(is_literal, 1 + byte / 4, offset_bytes);
    }
    place
}

/// `None` if the element is invalid.
fn copy_element(packed: &[u8], text: &mut [u8], place: Place) -> Option<Place> {
    let (&byte, mut rest) = packed[place.read..].split_first()?;
    let kind = usize::from(byte % 4);
    let tag = TAGS[usize::from(byte)];
    let mut length = usize::from(tag.length);
    let at = place.written;
    if kind == LITERAL {
        if length > LONGEST_SHORT_LITERAL {
            length = 1 + little_endian(rest.split_off(..length - LONGEST_SHORT_LITERAL)?);
        }
        let literal = rest.split_off(..length)?;
        text.get_mut(at..at + length)?.copy_from_slice(literal);
    } else {
        let stored = little_endian(rest.split_off(..OFFSET_BYTES[kind])?);
        let offset = stored + usize::from(tag.offset_base);
        if offset == 0 || offset > at || at + length > text.len() {
            return None;
        }
        // A copy that overlaps itself repeats its start, which doubles with each round.
        let from = at - offset;
        let mut done = 0;
        while done < length {
            let count = (offset + done).min(length - done);
            text.copy_within(from..from + count, at + done);
            done += count;
        }
    }
    Some(Place {
        read: packed.len() - rest.len(),
        written: at + length,
    })
}

fn little_endian(bytes: &[u8]) -> usize {
    let digits = bytes.iter().rev();
    digits.fold(0, |number, &byte| number << 8 | usize::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(packed: &[u8], room: usize) -> Option<Vec<u8>> {
        let mut text = vec![0; room];
        let length = decompress(packed, &mut text).ok()?;
        text.truncate(length);
        Some(text)
    }

    #[test]
    fn whole_and_damaged_blocks_give_what_snap_makes_of_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let length = random.usize(..20_000) >> random.u32(..12);
            let text = crate::inflate::tests::text(&mut random, length);
            let packed = snap::raw::Encoder::new().compress_vec(&text).unwrap();
            assert!(unpacked(&packed, length) == Some(text), "round {round}");
            for _ in 0..20 {
                let mut damaged = packed.clone();
                let at = random.usize(..packed.len());
                match random.u8(..8) {
                    0 => damaged.truncate(at + 1),
                    _ => damaged[at] ^= 1 << random.u8(..8),
                }
                let mut expected = vec![0; length + 9];
                let found = unpacked(&damaged, expected.len());
                let outcome = snap::raw::Decoder::new().decompress(&damaged, &mut expected);
                let expected = outcome.ok().map(|length| &expected[..length]);
                assert!(found.as_deref() == expected, "round {round}");
            }
        }
    }

    /// No common writer makes one.
    #[test]
    fn an_offset_may_have_four_bytes() {
        let mut packed = vec![44, 1 << 2, b'a', b'b', 1 << 2 | 3, 2, 0, 0, 0, 39 << 2];
        packed.extend([b'c'; 40]);
        assert_eq!(unpacked(&packed, 44).unwrap()[..6], *b"ababcc");
    }
}
