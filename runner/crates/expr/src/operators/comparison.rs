//! `=`, `<` and the other comparisons.

use std::cmp::Ordering;

use mrrun_core::simd::{first_sixteen_in_order, same_bytes, vectorized};
use mrrun_core::value::{Column, Decimal, Type, Values};

use super::FixedOperands;
use crate::{BindResult, Binder, Call, Constant, NodeId, Signature, TextCoercion};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// The result where the left side is less than, equal to and greater than the right.
    fn truth_table(self) -> [bool; 3] {
        match self {
            Self::Equal => [false, true, false],
            Self::NotEqual => [true, false, true],
            Self::Less => [true, false, false],
            Self::LessOrEqual => [true, true, false],
            Self::Greater => [false, false, true],
            Self::GreaterOrEqual => [false, true, true],
        }
    }
}

impl Binder {
    pub fn compare(&mut self, operator: Comparison, left: NodeId, right: NodeId) -> BindResult {
        if self.compares_addresses(left, right) {
            let left = self.address_order(left)?;
            let right = self.address_order(right)?;
            return self.compare(operator, left, right);
        }
        let kind = self.common_type(&[left, right])?;
        if matches!(kind, Type::List(_)) {
            return Err("lists cannot be compared\njoin(list, ',') makes text of one".into());
        }
        let is_surely_text = |side| self.signature(side).coercion == TextCoercion::AlwaysText;
        if operator.needs_order()
            && kind == Type::Text
            && !is_surely_text(left)
            && !is_surely_text(right)
        {
            self.require_order(left)?;
            self.require_order(right)?;
        }
        let args = self.convert_all(&[left, right], &kind)?;
        let is_right_empty =
            matches!(self.constant_of(args[1]), Some(Constant::Text(text)) if text.is_empty());
        let variant = format!("{operator:?}");
        Ok(
            self.apply(&variant, &args, Signature::of(Type::Bool), move |call| {
                compare(call, operator, is_right_empty)
            }),
        )
    }
}

/// The usual types each have a loop of their own, with no `match` inside it.
fn compare<'a>(call: &Call<'a>, operator: Comparison, is_right_empty: bool) -> Column<'a> {
    let truth_table = operator.truth_table();
    let holds = move |order: Ordering| truth_table[(order as i8 + 1) as usize];
    if let Some(FixedOperands { left, right, .. }) = FixedOperands::aligned(call) {
        return compare_by(call, truth_table, left, right, |&units| units);
    }
    match (call.args[0].values, call.args[1].values) {
        (Values::Text(left), _) if is_right_empty => {
            let if_empty = holds(Ordering::Equal);
            let otherwise = holds(Ordering::Greater);
            call.test(|row| {
                if left[row].is_empty() {
                    if_empty
                } else {
                    otherwise
                }
            })
        }
        (Values::Text(left), Values::Text(right)) if !operator.needs_order() => {
            let if_equal = holds(Ordering::Equal);
            call.test(|row| same_bytes(left[row], right[row]) == if_equal)
        }
        (Values::Text(left), Values::Text(right)) => call.test(|row| {
            // Most texts differ early, which spares the call of `memcmp`.
            let by_prefix =
                first_sixteen_in_order(left[row]).cmp(&first_sixteen_in_order(right[row]));
            holds(by_prefix.then_with(|| left[row].cmp(right[row])))
        }),
        (Values::Fixed(..) | Values::Decimal(_), _) => {
            let left = call.arg::<Decimal>(0);
            let right = call.arg::<Decimal>(1);
            call.test(|row| holds(left[row].cmp(&right[row])))
        }
        (Values::Time(left), Values::Time(right)) => {
            call.test(|row| holds(left[row].cmp(&right[row])))
        }
        (Values::Float(left), Values::Float(right)) => {
            compare_by(call, truth_table, left, right, |&float| float)
        }
        (Values::Date(left), Values::Date(right)) => {
            compare_by(call, truth_table, left, right, |date| {
                i32::from(date.year()) << 16 | i32::from(date.month()) << 8 | i32::from(date.day())
            })
        }
        _ => call.test(|row| match (call.args[0].get(row), call.args[1].get(row)) {
            (Ok(left), Ok(right)) => left.compare(right).is_some_and(holds),
            _ => false,
        }),
    }
}

/// Hot loop: it has no branch, and compiles to vector instructions.
#[inline(always)]
fn compare_by<'a, T, K: PartialOrd>(
    call: &Call<'a>,
    [if_less, if_equal, if_greater]: [bool; 3],
    left: &[T],
    right: &[T],
    key: impl Fn(&T) -> K,
) -> Column<'a> {
    let truths = call.arena.alloc_slice_fill_copy(call.rows, false);
    vectorized!(|_isa| {
        let [if_less, if_equal, if_greater] = [if_less, if_equal, if_greater];
        for (truth, (left, right)) in truths.iter_mut().zip(left.iter().zip(right)) {
            let left = key(left);
            let right = key(right);
            *truth =
                (left < right) & if_less | (left == right) & if_equal | (left > right) & if_greater;
        }
    });
    call.with_argument_gaps(Values::Bool(truths))
}
