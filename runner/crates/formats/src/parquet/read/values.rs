//! Decodes the values of a page, in any of the format's encodings.

use std::ops::Range;

use bumpalo::Bump;

use super::error::{OrCorrupt, ReadError, Result, SHORT_PAGE};
use super::packed::{Deltas, Runs, bits_at};
use super::schema::Physical;
use crate::parquet::spec::encoding;

const BAD_INDEX: &str = "a value is not in its dictionary";

/// Values as they are laid out, with no nulls among them.
#[derive(Clone, Copy)]
pub enum Raw<'a> {
    /// Booleans and 32-bit values are widened.
    Ints(&'a [i64]),
    Bytes {
        values: &'a [&'a [u8]],
        /// If not, each may still be.
        is_utf8: bool,
    },
}

pub enum Dictionary {
    Ints(Vec<i64>),
    Bytes {
        page: Vec<u8>,
        spans: Vec<Range<u32>>,
        is_utf8: bool,
    },
}

impl Dictionary {
    pub fn read(page: Vec<u8>, count: usize, physical: Physical) -> Result<Self> {
        let arena = Bump::new();
        match read_plain(&page, &mut 0, count, physical, &arena)? {
            Raw::Ints(values) => Ok(Self::Ints(values.to_vec())),
            Raw::Bytes { values, is_utf8 } => {
                let span = |value: &&[u8]| {
                    let start = crate::parse::offset_in(&page, value) as u32;
                    start..start + value.len() as u32
                };
                let is_valid = |value: &&[u8]| simdutf8::basic::from_utf8(value).is_ok();
                Ok(Self::Bytes {
                    spans: values.iter().map(span).collect(),
                    is_utf8: is_utf8 || values.iter().all(is_valid),
                    page,
                })
            }
        }
    }

    fn look_up<'a>(&'a self, indices: &[u32], arena: &'a Bump) -> Result<Raw<'a>> {
        Ok(match self {
            Self::Ints(values) => Raw::Ints(gather(values, indices, arena, |&value| value)?),
            Self::Bytes {
                page,
                spans,
                is_utf8,
            } => Raw::Bytes {
                values: gather(spans, indices, arena, |span| {
                    &page[span.start as usize..span.end as usize]
                })?,
                is_utf8: *is_utf8,
            },
        })
    }
}

#[inline(always)]
fn gather<'a, E, T>(
    entries: &[E],
    indices: &[u32],
    arena: &'a Bump,
    value_of: impl Fn(&E) -> T,
) -> Result<&'a [T]> {
    let values = arena.alloc_slice_try_fill_with(indices.len(), |row| {
        let entry = entries.get(indices[row] as usize);
        entry.map(&value_of).ok_or(())
    });
    Ok(values.map_err(|()| ReadError::Corrupt(BAD_INDEX))?)
}

/// A place among the values of a page.
pub enum Decoder {
    /// The next byte, or for booleans the next bit.
    Plain(usize),
    Indices(Runs),
    Booleans(Runs),
    Deltas(Deltas),
    /// Lengths, then the bytes from `position` on. With `prefixes`, each value also starts with
    /// that much of the one before it.
    Suffixes {
        prefixes: Option<Box<Deltas>>,
        lengths: Deltas,
        position: usize,
        previous: Vec<u8>,
    },
    /// The first byte of every value, then the second of every value, and so on.
    Split {
        next: usize,
    },
}

/// What decoding needs besides the decoder's place.
#[derive(Clone, Copy)]
pub struct PageValues<'a> {
    /// From the first value to the end of the page.
    pub bytes: &'a [u8],
    pub physical: Physical,
    pub dictionary: Option<&'a Dictionary>,
    /// The most that one batch of values may grow to.
    pub max_bytes: usize,
}

impl Decoder {
    pub fn new(encoding: i64, bytes: &[u8], physical: Physical) -> Result<Self> {
        use Physical::{Bool, Bytes, FixedBytes, Int32, Int64};
        let deltas = |start| Deltas::new(bytes, start).or_short_page();
        let suffixes = |prefixes, start| {
            let lengths = deltas(start)?;
            Ok::<_, ReadError>(Self::Suffixes {
                prefixes,
                position: lengths.end(bytes).or_short_page()?,
                lengths,
                previous: Vec::new(),
            })
        };
        Ok(match (encoding, physical) {
            // A page of nulls may have no bytes, whatever its encoding.
            _ if bytes.is_empty() => Self::Plain(0),
            (encoding::PLAIN, _) => Self::Plain(0),
            (encoding::PLAIN_DICTIONARY | encoding::RLE_DICTIONARY, _) => match bytes[0] {
                width @ 0..=32 => Self::Indices(Runs::new(1..bytes.len(), width)),
                _ => return Err(ReadError::Corrupt(BAD_INDEX)),
            },
            (encoding::RLE, Bool) => Self::Booleans(Runs::new(4..bytes.len(), 1)),
            (encoding::DELTA_BINARY_PACKED, Int32 | Int64) => Self::Deltas(deltas(0)?),
            (encoding::DELTA_LENGTH_BYTE_ARRAY, Bytes) => suffixes(None, 0)?,
            (encoding::DELTA_BYTE_ARRAY, Bytes | FixedBytes(_)) => {
                let prefixes = deltas(0)?;
                let start = prefixes.end(bytes).or_short_page()?;
                suffixes(Some(Box::new(prefixes)), start)?
            }
            (encoding::BYTE_STREAM_SPLIT, Int32 | Int64 | FixedBytes(_)) => Self::Split { next: 0 },
            _ => return Err(ReadError::Unsupported(format!("the encoding {encoding}"))),
        })
    }

    pub fn read<'a>(
        &mut self,
        page: PageValues<'a>,
        count: usize,
        arena: &'a Bump,
    ) -> Result<Raw<'a>> {
        let PageValues {
            bytes, physical, ..
        } = page;
        let read_runs = |runs: &mut Runs| {
            let values = arena.alloc_slice_fill_copy(count, 0);
            runs.read(bytes, values).or_short_page()?;
            Ok::<_, ReadError>(&*values)
        };
        let read_deltas = |deltas: &mut Deltas| {
            let values = arena.alloc_slice_fill_copy(count, 0);
            deltas.read(bytes, values).or_short_page()?;
            if physical != Physical::Int64 {
                // Sums wrap around at the width of the type.
                values
                    .iter_mut()
                    .for_each(|value| *value = i64::from(*value as i32));
            }
            Ok::<_, ReadError>(&*values)
        };
        match self {
            _ if count == 0 => read_plain(&[], &mut 0, 0, physical, arena),
            Self::Plain(position) => read_plain(bytes, position, count, physical, arena),
            Self::Indices(runs) => {
                let dictionary = page.dictionary.or_corrupt("a dictionary is missing")?;
                dictionary.look_up(read_runs(runs)?, arena)
            }
            Self::Booleans(runs) => {
                let truths = read_runs(runs)?.iter().map(|&truth| i64::from(truth));
                Ok(Raw::Ints(arena.alloc_slice_fill_iter(truths)))
            }
            Self::Deltas(deltas) => Ok(Raw::Ints(read_deltas(deltas)?)),
            Self::Suffixes {
                prefixes,
                lengths,
                position,
                previous,
            } => {
                let mut rest = bytes.get(*position..).or_short_page()?;
                let lengths = read_deltas(lengths)?;
                let values = arena.alloc_slice_try_fill_with(count, |index| {
                    rest.split_off(..lengths[index] as usize).or_short_page()
                })?;
                *position = bytes.len() - rest.len();
                if let Some(prefixes) = prefixes {
                    add_prefixes(values, read_deltas(prefixes)?, previous, page, arena)?;
                }
                Ok(Raw::Bytes {
                    values,
                    is_utf8: false,
                })
            }
            Self::Split { next } => {
                let width = least_bytes(physical);
                let total = bytes.len() / width;
                if *next + count > total || bytes.len() % width != 0 {
                    return Err(SHORT_PAGE);
                }
                let plain = arena.alloc_slice_fill_copy(count * width, 0);
                for (offset, stream) in bytes.chunks_exact(total).enumerate() {
                    for (value, &byte) in plain.chunks_exact_mut(width).zip(&stream[*next..]) {
                        value[offset] = byte;
                    }
                }
                *next += count;
                read_plain(plain, &mut 0, count, physical, arena)
            }
        }
    }
}

fn add_prefixes<'a>(
    values: &mut [&'a [u8]],
    prefixes: &[i64],
    previous: &mut Vec<u8>,
    page: PageValues,
    arena: &'a Bump,
) -> Result<()> {
    let mut total_bytes = 0;
    for (value, &prefix) in values.iter_mut().zip(prefixes) {
        if prefix as usize > previous.len() {
            return Err(ReadError::Corrupt("a value has a prefix that is not there"));
        }
        previous.truncate(prefix as usize);
        previous.extend_from_slice(value);
        if matches!(page.physical, Physical::FixedBytes(length) if length != previous.len()) {
            return Err(ReadError::Corrupt(
                "a value has another length than its column",
            ));
        }
        total_bytes += previous.len();
        if total_bytes > page.max_bytes {
            return Err(ReadError::TooLarge("a page's text"));
        }
        *value = arena.alloc_slice_copy(previous);
    }
    Ok(())
}

/// What one plain value takes at least.
fn least_bytes(physical: Physical) -> usize {
    match physical {
        Physical::Bool => 0,
        Physical::Int32 | Physical::Bytes => 4,
        Physical::Int64 => 8,
        Physical::FixedBytes(length) => length,
    }
}

fn read_plain<'a>(
    page: &'a [u8],
    position: &mut usize,
    count: usize,
    physical: Physical,
    arena: &'a Bump,
) -> Result<Raw<'a>> {
    if physical == Physical::Bool {
        let bits = *position..*position + count;
        if bits.end > 8 * page.len() {
            return Err(SHORT_PAGE);
        }
        *position = bits.end;
        let truths = bits.map(|bit| bits_at(page, bit, 1).unwrap_or(0) as i64);
        return Ok(Raw::Ints(arena.alloc_slice_fill_iter(truths)));
    }
    let start = *position;
    let width = least_bytes(physical);
    let mut rest = &page[start..];
    let fixed = rest.get(..count.saturating_mul(width)).or_short_page()?;
    *position += fixed.len();
    let values: &[&[u8]] = match physical {
        Physical::Int32 => {
            let values = fixed.as_chunks().0.iter();
            let values = values.map(|&bytes| i64::from(i32::from_le_bytes(bytes)));
            return Ok(Raw::Ints(arena.alloc_slice_fill_iter(values)));
        }
        Physical::Int64 => {
            let values = fixed
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| i64::from_le_bytes(bytes));
            return Ok(Raw::Ints(arena.alloc_slice_fill_iter(values)));
        }
        Physical::Bytes => {
            let values = arena.alloc_slice_fill_copy(count, rest);
            for value in &mut *values {
                let (&length, after) = rest.split_first_chunk().or_short_page()?;
                let length = u32::from_le_bytes(length) as usize;
                (*value, rest) = after.split_at_checked(length).or_short_page()?;
            }
            *position = page.len() - rest.len();
            values
        }
        _ => arena.alloc_slice_fill_iter(fixed.chunks_exact(width)),
    };
    Ok(Raw::Bytes {
        values,
        is_utf8: page[start..*position].is_ascii(),
    })
}
