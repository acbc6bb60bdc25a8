//! `||` and `like`.

use mrrun_core::simd::{RowJoiner, vectorized};
use mrrun_core::value::{Column, ColumnBuilder, Gap, Type, Values};

use crate::kernel::{MAX_TEXT_BYTES, TOO_LONG};
use crate::pattern::Like;
use crate::{BindResult, Binder, Call, NodeId, Op, Signature, kernel};

impl Binder {
    /// Null counts as empty text, so it does not spread to the result.
    pub fn concat(&mut self, operands: &[NodeId]) -> BindResult {
        let args = self.convert_all(operands, &Type::Text)?;
        let result = Signature::of(Type::Text);
        if args.iter().all(|&arg| self.is_constant(arg)) {
            return Ok(self.apply("||", &args, result, concatenate));
        }
        Ok(self.node("||", Op::Kernel(kernel(concatenate)), &args, result))
    }

    pub(crate) fn like(&mut self, text: NodeId, like: NodeId) -> BindResult {
        let args = self.convert_all(&[text, like], &Type::Text)?;
        let like = self.literal(args[1], "the pattern of `like`")?;
        let like = Like::new(&like)?;
        Ok(
            self.apply("like", &args, Signature::of(Type::Bool), move |call| {
                let texts = call.texts(0);
                vectorized!(|isa| call.test(
                    #[inline(always)]
                    |row| like.is_match(isa, texts[row])
                ))
            }),
        )
    }
}

/// All rows are copied into one allocation, as most parts are too short to be worth a `memcpy`.
fn concatenate<'a>(call: &Call<'a>) -> Column<'a> {
    let parts: Vec<&[&[u8]]> = (0..call.args.len())
        .map(|index| call.texts(index))
        .collect();
    let joiner = RowJoiner {
        separators: &[],
        columns: &parts,
    };
    let length = joiner.length(0..call.rows);
    if length > MAX_TEXT_BYTES {
        return concatenate_long(call, &parts);
    }
    if call.reserve(length).is_err() {
        return call.abandon();
    }
    let buffer = call
        .arena
        .alloc_slice_fill_copy(length + RowJoiner::SLACK, 0);
    let bounds = call.arena.alloc_slice_fill_copy(call.rows + 1, 0);
    joiner.write(0..call.rows, buffer, |row, end| bounds[row + 1] = end);
    let buffer = &*buffer;
    let texts = call
        .arena
        .alloc_slice_fill_with(call.rows, |row| &buffer[bounds[row]..bounds[row + 1]]);
    let faults = call.gaps().map(|gaps| {
        let faults = gaps.iter().map(|gap| gap.filter(Gap::is_fault));
        &*call.arena.alloc_slice_fill_iter(faults)
    });
    Column {
        values: Values::Text(texts),
        gaps: faults,
    }
}

/// For a batch in which a row may be too long.
#[cold]
fn concatenate_long<'a>(call: &Call<'a>, parts: &[&[&[u8]]]) -> Column<'a> {
    let gaps = call.gaps();
    let mut column = ColumnBuilder::new(call.rows, call.arena);
    for row in 0..call.rows {
        let length = parts.iter().map(|part| part[row].len()).sum();
        if let Some(fault @ Gap::Fault(_)) = gaps.and_then(|gaps| gaps[row]) {
            column.push(Err(fault));
        } else if length > MAX_TEXT_BYTES {
            column.push(Err(call.gap(row, TOO_LONG)));
        } else if call.reserve(length).is_err() {
            return call.abandon();
        } else {
            let mut text = bumpalo::collections::Vec::with_capacity_in(length, call.arena);
            for part in parts {
                text.extend_from_slice_copy(part[row]);
            }
            column.push(Ok(text.into_bump_slice()));
        }
    }
    column.finish()
}
