//! Seeded comparisons with flate2, on whole and on damaged streams.

use std::io::{self, BufReader, Read, Write};

use fastrand::Rng;
use flate2::{Compression, GzBuilder};

use super::bits::BitReader;
use super::stream::DeflateStream;
use super::{Container, Inflater};

/// Literals that are common or rare enough for the longest codes, and matches of any length and
/// distance.
pub fn text(random: &mut Rng, length: usize) -> Vec<u8> {
    let skew = random.u32(..3);
    let match_share = random.u8(..);
    let mut text = vec![random.u8(..)];
    while text.len() < length {
        if random.u8(..) < match_share {
            let distance = 1 + (random.usize(..32_768) >> random.u32(..16)) % text.len();
            for _ in 0..3 + (random.usize(..300) >> random.u32(..9)) {
                text.push(text[text.len() - distance]);
            }
        } else {
            let rank = random.u32(..).leading_zeros() as u8;
            text.push([random.u8(..), rank, rank % 32 * 8 + random.u8(..8)][skew as usize]);
        }
    }
    text.truncate(length);
    text
}

/// Flushes now and then, which gives empty and fixed blocks.
fn write_in_pieces(random: &mut Rng, text: &[u8], encoder: &mut impl Write) {
    for piece in text.chunks(1 << random.u32(6..20)) {
        encoder.write_all(piece).unwrap();
        encoder.flush().unwrap();
    }
}

fn member(random: &mut Rng, container: Container, text: &[u8]) -> Vec<u8> {
    let level = Compression::new(random.u32(..10));
    match container {
        Container::Gzip => {
            let mut header = GzBuilder::new();
            if random.bool() {
                header = header.filename("a.log").comment("b").extra([0, 1, 0]);
            }
            let mut encoder = header.write(Vec::new(), level);
            write_in_pieces(random, text, &mut encoder);
            encoder.finish().unwrap()
        }
        Container::Zlib => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
            write_in_pieces(random, text, &mut encoder);
            encoder.finish().unwrap()
        }
    }
}

fn read_all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    reader.read_to_end(&mut text)?;
    Ok(text)
}

#[test]
fn members_give_their_text_however_the_input_is_cut() {
    let mut random = Rng::with_seed(1);
    for round in 0..120 {
        let container = [Container::Gzip, Container::Zlib][round % 2];
        let mut whole = Vec::new();
        let mut packed = Vec::new();
        for _ in 0..random.usize(1..4) {
            let length = random.usize(..600_000) >> random.u32(..20);
            let text = text(&mut random, length);
            packed.extend(member(&mut random, container, &text));
            packed.resize(packed.len() + random.usize(..3), 0);
            whole.extend(text);
        }
        let input = BufReader::with_capacity(1 << random.u32(..18), &packed[..]);
        let found = read_all(Inflater::new(container, input)).unwrap();
        assert!(found == whole, "round {round}");
    }
}

fn inflate_bare(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut input = BitReader::new(packed);
    let mut stream = DeflateStream::new();
    let mut text = Vec::new();
    while !stream.has_ended() {
        stream.window.slide();
        let start = stream.window.text().len();
        stream.advance(&mut input)?;
        text.extend(&stream.window.text()[start..]);
    }
    Ok(text)
}

/// With no checksum, much damage gives another text, and that must be the same one too.
#[test]
fn a_damaged_stream_gives_what_flate2_makes_of_it() {
    let mut random = Rng::with_seed(2);
    let mut verdicts = [0, 0];
    for round in 0..150 {
        let length = random.usize(..3000);
        let text = text(&mut random, length);
        let packed = member(&mut random, Container::Zlib, &text);
        let whole = &packed[2..packed.len() - 4];
        for _ in 0..40 {
            let mut damaged = whole.to_vec();
            let at = random.usize(..whole.len()) >> random.u32(..5);
            match random.u8(..8) {
                0 => damaged.truncate(at),
                1 => random.fill(&mut damaged[at..]),
                _ => damaged[at] ^= 1 << random.u8(..8),
            }
            let expected = read_all(flate2::bufread::DeflateDecoder::new(&damaged[..])).ok();
            assert!(inflate_bare(&damaged).ok() == expected, "round {round}");
            verdicts[usize::from(expected.is_some())] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 500), "{verdicts:?}");
}

#[test]
fn a_match_cannot_reach_into_the_member_before() {
    let mut encoder = flate2::Compress::new(Compression::best(), false);
    encoder.set_dictionary(b"some text").unwrap();
    let mut second = Vec::with_capacity(100);
    let first = member(&mut Rng::with_seed(3), Container::Zlib, b"some text");
    second.extend(&first[..2]);
    encoder
        .compress_vec(b"some text", &mut second, flate2::FlushCompress::Finish)
        .unwrap();
    second.extend(&first[first.len() - 4..]);
    let error = read_all(Inflater::new(
        Container::Zlib,
        &[first, second].concat()[..],
    ));
    assert!(error.unwrap_err().to_string().contains("distance"));
}

#[test]
fn the_checksum_of_a_gzip_header_is_checked() {
    let mut packed = vec![0x1f, 0x8b, 8, 2, 0, 0, 0, 0, 0, 3];
    packed.extend((crc32fast::hash(&packed) as u16).to_le_bytes());
    packed.extend([3, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    let read = |packed: &[u8]| read_all(Inflater::new(Container::Gzip, packed));
    assert_eq!(read(&packed).unwrap(), b"");
    packed[4] = 1;
    assert!(read(&packed).is_err());
}
