//! Functions on text. Positions and lengths count characters.

use md5::Md5;
use mrrun_core::simd::{self, vectorized};
use mrrun_core::value::{
    Column, Decimal, List, Type, Values, characters, hex_digits, text_or_list,
};
use sha2::{Digest, Sha256};
use twox_hash::XxHash64;

use super::{ArgumentType, CallSite, Function, letter_case};
use crate::operators::whole;
use crate::{BindResult, Call, NoValue, Signature};

const MAX_PADDED_LENGTH: i64 = 10_000;
const PADDED_TOO_LONG: NoValue = NoValue::Bad("cannot be filled up to more than 10000 characters");

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "text(x)",
        doc: "x as text, which compares and sorts by its bytes.",
        takes: &[ArgumentType::Text],
        bind: |site| site.kernel(Signature::of(Type::Text), |call| call.args[0]),
    },
    Function {
        usage: "lower(x)",
        doc: "x in lower case.",
        takes: &[ArgumentType::Text],
        bind: |site| site.kernel(Signature::of(Type::Text), letter_case::lower),
    },
    Function {
        usage: "upper(x)",
        doc: "x in upper case.",
        takes: &[ArgumentType::Text],
        bind: |site| site.kernel(Signature::of(Type::Text), letter_case::upper),
    },
    Function {
        usage: "length(x)",
        doc: "The characters in a text, or the items in a list.",
        takes: &[ArgumentType::Any],
        bind: length,
    },
    Function {
        usage: "trim(x[, chars])",
        doc: "x without white space, or without any of chars, at either end.",
        takes: &[ArgumentType::Text, ArgumentType::Text],
        bind: |site| site.kernel(Signature::piece_of_text(), trim),
    },
    Function {
        usage: "substr(x, start[, length])",
        doc: "Part of x. start is from 1, or from the end if negative.",
        takes: &[
            ArgumentType::Text,
            ArgumentType::Number,
            ArgumentType::Number,
        ],
        bind: |site| site.kernel(Signature::piece_of_text(), substr),
    },
    Function {
        usage: "replace(x, from, to)",
        doc: "x with every from replaced by to.",
        takes: &[ArgumentType::Text; 3],
        bind: |site| site.kernel(Signature::piece_of_text(), replace),
    },
    Function {
        usage: "starts_with(x, prefix)",
        doc: "Whether x starts with prefix.",
        takes: &[ArgumentType::Text; 2],
        bind: |site| {
            site.kernel(Signature::of(Type::Bool), |call| {
                test_pairs(call, simd::starts_with)
            })
        },
    },
    Function {
        usage: "ends_with(x, suffix)",
        doc: "Whether x ends with suffix.",
        takes: &[ArgumentType::Text; 2],
        bind: |site| {
            site.kernel(Signature::of(Type::Bool), |call| {
                test_pairs(call, <[u8]>::ends_with)
            })
        },
    },
    Function {
        usage: "contains(x, part)",
        doc: "Whether part occurs in the text x. For an item of a list, write part in x.",
        takes: &[ArgumentType::Text; 2],
        bind: |site| site.kernel(Signature::of(Type::Bool), contains),
    },
    Function {
        usage: "lpad(x, length[, fill])",
        doc: "x filled up on the left to length, with spaces or fill. A longer x stays whole.",
        takes: &[ArgumentType::Text, ArgumentType::Number, ArgumentType::Text],
        bind: |site| site.kernel(Signature::piece_of_text(), lpad),
    },
    Function {
        usage: "sha256(x)",
        doc: "The SHA-256 hash of x, in hexadecimal.",
        takes: &[ArgumentType::Text],
        bind: |site| site.kernel(Signature::of(Type::Text), sha256),
    },
    Function {
        usage: "md5(x)",
        doc: "The MD5 hash of x, in hexadecimal.",
        takes: &[ArgumentType::Text],
        bind: |site| site.kernel(Signature::of(Type::Text), md5),
    },
    Function {
        usage: "hash(x)",
        doc: "A whole number from 0 that never changes, for sampling: XXH64 of x as text, without its top bit.",
        takes: &[ArgumentType::Text],
        bind: |site| site.kernel(Signature::of(Type::Number), hash),
    },
];

/// Tests each text of the first argument against that of the second.
#[inline(always)]
fn test_pairs<'a>(call: &Call<'a>, test: impl Fn(&[u8], &[u8]) -> bool) -> Column<'a> {
    let texts = call.texts(0);
    let parts = call.texts(1);
    call.test(
        #[inline(always)]
        |row| test(texts[row], parts[row]),
    )
}

fn contains<'a>(call: &Call<'a>) -> Column<'a> {
    vectorized!(|isa| test_pairs(
        call,
        #[inline(always)]
        |text, part| simd::find(isa, text, part).is_some()
    ))
}

fn sha256<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|text: &[u8]| {
        let hash: [u8; 32] = Sha256::digest(text).into();
        Ok(call.keep(hash.map(hex_digits).as_flattened()))
    })
}

fn md5<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|text: &[u8]| {
        let hash: [u8; 16] = Md5::digest(text).into();
        Ok(call.keep(hash.map(hex_digits).as_flattened()))
    })
}

/// Users store what they sampled by this, so it must give the same in every version.
fn hash<'a>(call: &Call<'a>) -> Column<'a> {
    let hash_of = |text: &&[u8]| XxHash64::oneshot(0, text) as i64 & i64::MAX;
    let hashes = call.texts(0).iter().map(hash_of);
    call.with_argument_gaps(Values::Fixed(call.arena.alloc_slice_fill_iter(hashes), 0))
}

fn length(mut site: CallSite) -> BindResult {
    let result = Signature::of(Type::Number);
    match site.kind(0) {
        Type::List(_) => site.kernel(result, list_length),
        Type::TextOrList => site.kernel(result, json_field_length),
        _ => {
            site.args[0] = site.binder.convert(site.args[0], &Type::Text)?;
            site.kernel(result, text_length)
        }
    }
}

fn list_length<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|list: List| Ok(Decimal::from(list.iter().len() as u64)))
}

fn json_field_length<'a>(call: &Call<'a>) -> Column<'a> {
    call.map_first(|text: &[u8]| {
        let length = match text {
            [text_or_list::LIST, items @ ..] => {
                memchr::memchr_iter(text_or_list::END_OF_ITEM, items).count()
            }
            _ => characters::count(text),
        };
        Ok(Decimal::from(length as u64))
    })
}

fn text_length<'a>(call: &Call<'a>) -> Column<'a> {
    let lengths = call
        .texts(0)
        .iter()
        .map(|text| characters::count(text) as i64);
    call.with_argument_gaps(Values::Fixed(call.arena.alloc_slice_fill_iter(lengths), 0))
}

fn trim<'a>(call: &Call<'a>) -> Column<'a> {
    let Some(sets) = call.optional_arg::<&[u8]>(1) else {
        return call.map_first(|text| Ok(characters::trim(text, char::is_whitespace)));
    };
    let texts = call.texts(0);
    call.map(|row| {
        let set = String::from_utf8_lossy(sets[row]);
        Ok(characters::trim(texts[row], |character| {
            set.contains(character)
        }))
    })
}

fn substr<'a>(call: &Call<'a>) -> Column<'a> {
    let texts = call.texts(0);
    let starts = call.arg::<Decimal>(1);
    let lengths = call.optional_arg::<Decimal>(2);
    call.map(|row| {
        let text = texts[row];
        let start = whole(starts[row])?;
        let first_index = if start < 0 {
            start + characters::count(text) as i64
        } else {
            start - 1
        };
        let (_, rest) = characters::split_at(text, first_index.max(0) as usize);
        let Some(lengths) = lengths else {
            return Ok(rest);
        };
        // Positions before the text count towards the length, as in SQL.
        let length = whole(lengths[row])?.saturating_add(first_index.min(0));
        let (part, _) = characters::split_at(rest, length.max(0) as usize);
        Ok(part)
    })
}

fn replace<'a>(call: &Call<'a>) -> Column<'a> {
    let texts = call.texts(0);
    let needles = call.texts(1);
    let replacements = call.texts(2);
    let mut out = Vec::new();
    vectorized!(|isa| call.map(
        #[inline(always)]
        |row| {
            let mut rest = texts[row];
            let needle = needles[row];
            if needle.is_empty() {
                return Ok(rest);
            }
            out.clear();
            while let Some(at) = simd::find(isa, rest, needle) {
                call.allow_text(out.len() + at + replacements[row].len())?;
                out.extend_from_slice(&rest[..at]);
                out.extend_from_slice(replacements[row]);
                rest = &rest[at + needle.len()..];
            }
            if out.is_empty() {
                return Ok(rest);
            }
            call.allow_text(out.len() + rest.len())?;
            out.extend_from_slice(rest);
            call.keep_built(&out)
        }
    ))
}

fn lpad<'a>(call: &Call<'a>) -> Column<'a> {
    let texts = call.texts(0);
    let lengths = call.arg::<Decimal>(1);
    let fills = call.optional_arg::<&[u8]>(2);
    call.write(|row, out| {
        let length = whole(lengths[row])?;
        if length > MAX_PADDED_LENGTH {
            return Err(PADDED_TOO_LONG);
        }
        let missing = (length.max(0) as usize).saturating_sub(characters::count(texts[row]));
        let fill = match fills {
            Some(fills) => String::from_utf8_lossy(fills[row]),
            None => " ".into(),
        };
        for character in fill.chars().cycle().take(missing) {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        out.extend_from_slice(texts[row]);
        Ok(())
    })
}
