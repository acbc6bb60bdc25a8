//! `lower` and `upper`.

use std::sync::LazyLock;

use mrrun_core::simd;
use mrrun_core::value::{Column, Values};

use crate::Call;

/// For each character of two bytes, what it becomes, if that is always one of two bytes.
type CaseTable = [Option<[u8; 2]>; 0x800];

static LOWER: LazyLock<CaseTable> = LazyLock::new(|| case_table(str::to_lowercase));
static UPPER: LazyLock<CaseTable> = LazyLock::new(|| case_table(str::to_uppercase));

pub fn lower<'a>(call: &Call<'a>) -> Column<'a> {
    change_case(
        call,
        <[u8]>::make_ascii_lowercase,
        str::to_lowercase,
        &LOWER,
    )
}

pub fn upper<'a>(call: &Call<'a>) -> Column<'a> {
    change_case(
        call,
        <[u8]>::make_ascii_uppercase,
        str::to_uppercase,
        &UPPER,
    )
}

fn case_table(change: fn(&str) -> String) -> CaseTable {
    std::array::from_fn(|code| {
        let character = char::from_u32(code as u32)?;
        // Its lower case depends on whether it ends a word.
        if character == 'Σ' {
            return None;
        }
        let changed = change(character.encode_utf8(&mut [0; 2]));
        changed.as_bytes().try_into().ok()
    })
}

/// Changes all but ASCII. `None` if that takes the library, which is several times as slow.
#[inline]
fn change_in_place(mut text: &mut [u8], table: &CaseTable) -> Option<()> {
    loop {
        text = match text {
            [] => return Some(()),
            [..0x80, rest @ ..] => rest,
            [first @ 0xc2..=0xdf, second @ 0x80..=0xbf, rest @ ..] => {
                [*first, *second] =
                    table[usize::from(*first & 0x1f) << 6 | usize::from(*second & 0x3f)]?;
                rest
            }
            // U+3000 to U+9FFF, which are mostly Chinese and Japanese, have no case.
            [0xe3..=0xe9, 0x80..=0xbf, 0x80..=0xbf, rest @ ..] => rest,
            _ => return None,
        };
    }
}

fn change_case<'a>(
    call: &Call<'a>,
    on_ascii: impl Fn(&mut [u8]),
    on_unicode: fn(&str) -> String,
    table: &LazyLock<CaseTable>,
) -> Column<'a> {
    // Short texts are changed fastest side by side, in one pass.
    let texts = call.texts(0);
    let total_bytes: usize = texts.iter().map(|text| text.len()).sum();
    if call.reserve(total_bytes).is_err() {
        return call.abandon();
    }
    let buffer = call
        .arena
        .alloc_slice_fill_copy(total_bytes + simd::COPY_SLACK, 0);
    let mut filled = 0;
    for text in texts {
        filled += simd::copy_short(simd::Portable, text, &mut buffer[filled..]);
    }
    on_ascii(buffer);
    let is_all_ascii = buffer.is_ascii();
    let mut rest = &*buffer;
    let copies = texts
        .iter()
        .map(|text| rest.split_off(..text.len()).expect("every text was copied"));
    let copies = &*call.arena.alloc_slice_fill_iter(copies);
    if is_all_ascii {
        return call.with_argument_gaps(Values::Text(copies));
    }

    let mut changed = Vec::new();
    call.map(|row| {
        let text = texts[row];
        if text.is_ascii() {
            return Ok(copies[row]);
        }
        // The library's result, and the copies here and in the arena.
        call.make_room(3 * text.len())?;
        changed.clear();
        changed.extend_from_slice(copies[row]);
        if change_in_place(&mut changed, table).is_some() {
            return call.keep_built(&changed);
        }
        changed.clear();
        for chunk in text.utf8_chunks() {
            changed.extend_from_slice(on_unicode(chunk.valid()).as_bytes());
            changed.extend_from_slice(chunk.invalid());
        }
        call.keep_built(&changed)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_way_gives_what_the_library_gives() {
        let mut changed_in_place = 0;
        let lower: fn(&str) -> String = str::to_lowercase;
        for (change, table) in [(lower, &LOWER), (str::to_uppercase, &UPPER)] {
            for character in '\u{80}'..='\u{ffff}' {
                let text = format!("é{character} {character}");
                let mut bytes = text.clone().into_bytes();
                if change_in_place(&mut bytes, table).is_some() {
                    assert_eq!(bytes, change(&text).as_bytes(), "{character}");
                    changed_in_place += 1;
                }
            }
        }
        assert!(changed_in_place > 60_000);
    }
}
