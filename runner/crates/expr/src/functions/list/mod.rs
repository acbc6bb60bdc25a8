//! Functions that make lists and take them apart.

mod sequences;
mod sets;
mod words;

use bumpalo::collections::Vec as ArenaVec;
use mrrun_core::simd::{Isa, for_each_piece, for_each_word, vectorized};
use mrrun_core::value::{Column, Decimal, List, Type, Value, Values};

use super::{ArgumentType, CallSite, Function};
use crate::items::{GiveItems, LONG_TEXT_BYTES, TakeItem, with_text};
use crate::operators::{index_of, whole};
use crate::{BindResult, Call, Signature, TextCoercion};

/// A guess, from which room for a batch's items is reserved.
const TYPICAL_ITEM_BYTES: usize = 4;
/// Room for more is made only once they are found.
const MAX_EXPECTED_ITEMS: usize = 80_000;
/// What a list takes for each of its texts.
const ITEM_BYTES: usize = size_of::<&[u8]>();

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "split(x[, sep])",
        doc: "The pieces of x between each sep, empty ones included. \
              Without sep, the words between ASCII white space.",
        takes: &[ArgumentType::Text; 2],
        bind: |site| site.list_kernel(split, split_one),
    },
    Function {
        usage: "split_part(x, sep, n)",
        doc: "The nth piece of x, from the end if n is negative; empty text if there is none.",
        takes: &[ArgumentType::Text, ArgumentType::Text, ArgumentType::Number],
        bind: |site| site.kernel(Signature::piece_of_text(), split_part),
    },
    Function {
        usage: "join(list, sep)",
        doc: "The items as one text, with sep between them.",
        takes: &[ArgumentType::List, ArgumentType::Text],
        bind: join,
    },
    Function {
        usage: "slice(list, start[, length])",
        doc: "Part of the list. start is from 1, or from the end if negative.",
        takes: &[
            ArgumentType::List,
            ArgumentType::Number,
            ArgumentType::Number,
        ],
        bind: sequences::slice,
    },
    Function {
        usage: "ngrams(x, n[, sep])",
        doc: "Every n neighbouring items of a list, joined by sep or a space; of a text, every n characters.",
        takes: &[ArgumentType::Any, ArgumentType::Number, ArgumentType::Text],
        bind: sequences::ngrams,
    },
    Function {
        usage: "range(a[, b, step])",
        doc: "The whole numbers or the dates from a up to but without b. range(n) is from 0 to n - 1.",
        takes: &[ArgumentType::Any, ArgumentType::Any, ArgumentType::Number],
        bind: sequences::range,
    },
    Function {
        usage: "sort(list)",
        doc: "The items in order, null first. Text goes by its bytes, after the numbers of a JSON array.",
        takes: &[ArgumentType::List],
        bind: sets::sort,
    },
    Function {
        usage: "unique(list)",
        doc: "The first of each different item.",
        takes: &[ArgumentType::List],
        bind: sets::unique,
    },
    Function {
        usage: "intersect(a, b)",
        doc: "The different items of the list a that the list b has too, other than null.",
        takes: &[ArgumentType::List, ArgumentType::List],
        bind: sets::intersect,
    },
];

fn join(site: CallSite) -> BindResult {
    let zone = site.binder.zone.clone();
    site.kernel(Signature::of(Type::Text), move |call| {
        let lists = call.arg::<List>(0);
        let separators = call.texts(1);
        call.write(|row, out| {
            for (index, item) in lists[row].iter().enumerate() {
                if index > 0 {
                    out.extend_from_slice(separators[row]);
                }
                if let Ok(value) = item {
                    value.write(&zone, out);
                }
                call.allow_text(out.len())?;
            }
            Ok(())
        })
    })
}

/// A list of texts that were cut from a field.
pub(super) fn list_of_pieces() -> Signature {
    Signature {
        coercion: TextCoercion::NumberInExtremes,
        ..Signature::of(Type::list_of(Type::Text))
    }
}

/// Where `lists` gathers items.
pub(super) struct Items<'a, 'c> {
    call: &'c Call<'a>,
    found: ArenaVec<'a, &'a [u8]>,
}

impl<'a> Items<'a, '_> {
    #[inline(always)]
    pub fn push(&mut self, item: &'a [u8]) {
        if self.found.len() < self.found.capacity() || self.grow() {
            self.found.push(item);
        }
    }

    /// False if memory was refused.
    #[cold]
    fn grow(&mut self) -> bool {
        let more = self.found.capacity().max(1);
        // The arena keeps the old place too.
        let is_granted = self.call.reserve(2 * more * ITEM_BYTES).is_ok();
        if is_granted {
            self.found.reserve_exact(more);
        }
        is_granted
    }
}

/// Makes one list per text of the first argument, from the items that `find` pushes.
#[inline(always)]
pub(super) fn lists<'a>(
    call: &Call<'a>,
    mut find: impl FnMut(usize, &mut Items<'a, '_>),
) -> Column<'a> {
    let expected = |text: &&[u8]| text.len() / TYPICAL_ITEM_BYTES + 1;
    let expected_items: usize = call.texts(0).iter().map(expected).sum();
    let expected_items = expected_items.min(MAX_EXPECTED_ITEMS);
    if call.reserve(expected_items * ITEM_BYTES).is_err() {
        return call.abandon();
    }
    let mut items = Items {
        call,
        found: ArenaVec::with_capacity_in(expected_items, call.arena),
    };
    let offsets = call.arena.alloc_slice_fill_copy(call.rows + 1, 0);
    for row in 0..call.rows {
        find(row, &mut items);
        offsets[row + 1] = items.found.len() as u32;
    }
    between_offsets(call, items.found.into_bump_slice(), offsets)
}

/// `offsets` has where each row's items start, and where the last row's end.
fn between_offsets<'a>(call: &Call<'a>, items: &'a [&'a [u8]], offsets: &[u32]) -> Column<'a> {
    let items = &*call.arena.alloc(Column::of(items, call.arena));
    let lists = offsets.windows(2).map(|range| List {
        items,
        start: range[0],
        end: range[1],
    });
    call.with_argument_gaps(Values::List(call.arena.alloc_slice_fill_iter(lists)))
}

fn split<'a>(call: &Call<'a>) -> Column<'a> {
    let texts = call.texts(0);
    let separators = call.optional_arg::<&[u8]>(1);
    if separators.is_none()
        && let Some(lists) = words::of_short_texts(call)
    {
        return lists;
    }
    vectorized!(|isa| lists(
        call,
        #[inline(always)]
        |row, items| {
            let separator = separators.map(|separators| separators[row]);
            split_text(
                isa,
                texts[row],
                separator,
                #[inline(always)]
                |piece| items.push(piece),
            )
        }
    ))
}

fn split_one(first: &GiveItems, others: &[Value], take: &mut TakeItem) {
    let separator = match others {
        [Value::Text(separator)] => Some(*separator),
        _ => None,
    };
    with_text(first, |text| {
        vectorized!(|isa| split_text(isa, text, separator, |piece| take(Some(piece))))
    });
}

#[inline(always)]
fn split_text<'t>(
    isa: impl Isa,
    text: &'t [u8],
    separator: Option<&[u8]>,
    mut found: impl FnMut(&'t [u8]),
) {
    match separator {
        Some(separator) => for_each_piece(isa, text, separator, found),
        None => for_each_word(
            isa,
            text,
            #[inline(always)]
            |window| window.white_space(),
            #[inline(always)]
            |start, end| found(&text[start..end]),
        ),
    }
}

fn split_part<'a>(call: &Call<'a>) -> Column<'a> {
    let texts = call.texts(0);
    let separators = call.texts(1);
    let positions = call.arg::<Decimal>(2);
    let mut pieces = Vec::new();
    vectorized!(|isa| call.map(
        #[inline(always)]
        |row| {
            if texts[row].len() > LONG_TEXT_BYTES {
                let position = whole(positions[row])?;
                return Ok(piece_of_long_text(texts[row], separators[row], position));
            }
            pieces.clear();
            for_each_piece(isa, texts[row], separators[row], |piece| pieces.push(piece));
            match index_of(whole(positions[row])?, pieces.len()) {
                Some(index) => Ok(pieces[index]),
                None => Ok(&[][..]),
            }
        }
    ))
}

/// Reads the text twice, and holds no list of its pieces.
#[cold]
fn piece_of_long_text<'t>(text: &'t [u8], separator: &[u8], position: i64) -> &'t [u8] {
    let mut count = 0;
    vectorized!(|isa| for_each_piece(isa, text, separator, |_| count += 1));
    let wanted = index_of(position, count);
    let mut found = &[][..];
    let mut index = 0;
    vectorized!(|isa| for_each_piece(isa, text, separator, |piece| {
        if Some(index) == wanted {
            found = piece;
        }
        index += 1;
    }));
    found
}
