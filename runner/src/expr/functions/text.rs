//! Functions on text. Positions and lengths count characters.

use sha2::{Digest, Sha256};

use super::{Function, Site, Takes};
use crate::expr::operators::whole;
use crate::expr::{Bound, Call, Miss, Signature};
use crate::value::{Column, Decimal, List, Type, Values, characters, text_or_list};

/// No function makes a longer text.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 20;
pub(super) const TOO_LONG: Miss = Miss::Bad("would give a text of more than 64 MiB");

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "text(x)",
        doc: "x as text, which compares and sorts by its bytes.",
        takes: &[Takes::Text],
        bind: |site| site.kernel(Signature::of(Type::Text), |call| call.args[0]),
    },
    Function {
        usage: "lower(x)",
        doc: "x in lower case.",
        takes: &[Takes::Text],
        bind: |site| {
            site.kernel(Signature::of(Type::Text), |call| {
                change_case(call, <[u8]>::make_ascii_lowercase, str::to_lowercase)
            })
        },
    },
    Function {
        usage: "upper(x)",
        doc: "x in upper case.",
        takes: &[Takes::Text],
        bind: |site| {
            site.kernel(Signature::of(Type::Text), |call| {
                change_case(call, <[u8]>::make_ascii_uppercase, str::to_uppercase)
            })
        },
    },
    Function {
        usage: "length(x)",
        doc: "The characters in a text, or the items in a list.",
        takes: &[Takes::Any],
        bind: length,
    },
    Function {
        usage: "trim(x[, chars])",
        doc: "x without white space, or without any of chars, at either end.",
        takes: &[Takes::Text, Takes::Text],
        bind: |site| site.kernel(Signature::piece_of_text(), trim),
    },
    Function {
        usage: "substr(x, start[, length])",
        doc: "Part of x. start is from 1, or from the end if negative.",
        takes: &[Takes::Text, Takes::Number, Takes::Number],
        bind: |site| site.kernel(Signature::piece_of_text(), substr),
    },
    Function {
        usage: "replace(x, from, to)",
        doc: "x with every from replaced by to.",
        takes: &[Takes::Text; 3],
        bind: |site| site.kernel(Signature::piece_of_text(), replace),
    },
    Function {
        usage: "starts_with(x, prefix)",
        doc: "Whether x starts with prefix.",
        takes: &[Takes::Text; 2],
        bind: |site| site.kernel(Signature::of(Type::Bool), |call| test_pairs(call, crate::simd::starts_with)),
    },
    Function {
        usage: "ends_with(x, suffix)",
        doc: "Whether x ends with suffix.",
        takes: &[Takes::Text; 2],
        bind: |site| site.kernel(Signature::of(Type::Bool), |call| test_pairs(call, <[u8]>::ends_with)),
    },
    Function {
        usage: "contains(x, part)",
        doc: "Whether part occurs in x.",
        takes: &[Takes::Text; 2],
        bind: |site| {
            site.kernel(Signature::of(Type::Bool), |call| {
                crate::simd::vectorized!(|isa| test_pairs(
                    call,
                    #[inline(always)]
                    |text, part| crate::simd::find(isa, text, part).is_some()
                ))
            })
        },
    },
    Function {
        usage: "lpad(x, length[, fill])",
        doc: "x filled up on the left to length, with spaces or fill. A longer x stays whole.",
        takes: &[Takes::Text, Takes::Number, Takes::Text],
        bind: |site| site.kernel(Signature::piece_of_text(), lpad),
    },
    Function {
        usage: "sha256(x)",
        doc: "The SHA-256 hash of x, in hexadecimal.",
        takes: &[Takes::Text],
        bind: |site| {
            site.kernel(Signature::of(Type::Text), |call| {
                call.map_first(|text: &[u8]| {
                    let digits =
                        |byte: u8| [byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]);
                    Ok(call.keep(<[u8; 32]>::from(Sha256::digest(text)).map(digits).as_flattened()))
                })
            })
        },
    },
];

#[inline(always)]
fn test_pairs<'a>(call: &Call<'a>, test: impl Fn(&[u8], &[u8]) -> bool) -> Column<'a> {
    let (texts, parts) = (call.texts(0), call.texts(1));
    call.test(
        #[inline(always)]
        |row| test(texts[row], parts[row]),
    )
}

fn change_case<'a>(call: &Call<'a>, ascii: impl Fn(&mut [u8]), unicode: fn(&str) -> String) -> Column<'a> {
    // Short texts are changed fastest side by side, in one pass.
    let texts = call.texts(0);
    let length = texts.iter().map(|text| text.len()).sum::<usize>();
    let room = call.arena.alloc_slice_fill_copy(length + crate::simd::COPY_SLACK, 0);
    texts.iter().fold(0, |at, text| at + crate::simd::copy_short(text, &mut room[at..]));
    ascii(room);
    let (is_ascii, mut rest) = (room.is_ascii(), &*room);
    let copies = texts.iter().map(|text| rest.split_off(..text.len()).expect("every text was copied"));
    let copies = &*call.arena.alloc_slice_fill_iter(copies);
    if is_ascii {
        return call.spread(Values::Text(copies));
    }
    let mut changed = Vec::new();
    call.map(|row| {
        let text = texts[row];
        if text.is_ascii() {
            return Ok(copies[row]);
        }
        changed.clear();
        for chunk in text.utf8_chunks() {
            changed.extend_from_slice(unicode(chunk.valid()).as_bytes());
            changed.extend_from_slice(chunk.invalid());
        }
        Ok(call.keep(&changed))
    })
}

fn length(mut site: Site) -> Bound {
    let count = |length: usize| Ok(Decimal::from(length as u64));
    let result = Signature::of(Type::Number);
    match site.kind(0) {
        Type::List(_) => site.kernel(result, move |call| call.map_first(|list: List| count(list.iter().len()))),
        Type::TextOrList => site.kernel(result, move |call| {
            let items = |text| text_or_list::as_list(text, call.arena).map(|list| list.iter().len());
            call.map_first(|text| count(items(text).unwrap_or_else(|| characters::count(text))))
        }),
        _ => {
            site.args[0] = site.binder.convert(site.args[0], &Type::Text)?;
            site.kernel(result, |call| {
                let length = |text: &&[u8]| characters::count(text) as i64;
                call.spread(Values::Fixed(call.arena.alloc_slice_fill_iter(call.texts(0).iter().map(length)), 0))
            })
        }
    }
}

fn trim<'a>(call: &Call<'a>) -> Column<'a> {
    if call.args.len() == 1 {
        return call.map_first(|text| Ok(characters::trim(text, char::is_whitespace)));
    }
    let (texts, sets) = (call.texts(0), call.texts(1));
    call.map(|row| {
        let set = String::from_utf8_lossy(sets[row]);
        Ok(characters::trim(texts[row], |character| set.contains(character)))
    })
}

fn substr<'a>(call: &Call<'a>) -> Column<'a> {
    let (texts, starts) = (call.texts(0), call.arg::<Decimal>(1));
    let lengths = (call.args.len() > 2).then(|| call.arg::<Decimal>(2));
    call.map(|row| {
        let (text, start) = (texts[row], whole(starts[row])?);
        let first = if start < 0 { start + characters::count(text) as i64 } else { start - 1 };
        let rest = characters::split_at(text, first.max(0) as usize).1;
        let Some(lengths) = lengths else { return Ok(rest) };
        let length = whole(lengths[row])?.saturating_add(first.min(0));
        Ok(characters::split_at(rest, length.max(0) as usize).0)
    })
}

fn replace<'a>(call: &Call<'a>) -> Column<'a> {
    let (texts, froms, tos) = (call.texts(0), call.texts(1), call.texts(2));
    let mut out = Vec::new();
    crate::simd::vectorized!(|isa| call.map(
        #[inline(always)]
        |row| {
            let (mut rest, from) = (texts[row], froms[row]);
            out.clear();
            while let Some(at) = crate::simd::find(isa, rest, from).filter(|_| !from.is_empty()) {
                out.extend_from_slice(&rest[..at]);
                out.extend_from_slice(tos[row]);
                rest = &rest[at + from.len()..];
                if out.len() > MAX_TEXT_BYTES {
                    return Err(TOO_LONG);
                }
            }
            if out.is_empty() {
                return Ok(rest);
            }
            out.extend_from_slice(rest);
            Ok(call.keep(&out))
        }
    ))
}

fn lpad<'a>(call: &Call<'a>) -> Column<'a> {
    const MAX_LENGTH: i64 = 10_000;
    let (texts, lengths) = (call.texts(0), call.arg::<Decimal>(1));
    call.write(|row, out| {
        let length = Some(whole(lengths[row])?).filter(|&length| length <= MAX_LENGTH);
        let length = length.ok_or("cannot be filled up to more than 10000 characters")?.max(0) as usize;
        let fill = if call.args.len() > 2 { String::from_utf8_lossy(call.texts(2)[row]) } else { " ".into() };
        for character in fill.chars().cycle().take(length.saturating_sub(characters::count(texts[row]))) {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        out.extend_from_slice(texts[row]);
        Ok(())
    })
}
