//! The typing and kernels of everything that has syntax of its own.

use std::cmp::Ordering;

use super::{BindError, Binder, Bound, Call, Constant, Firmness, Miss, NodeId, Op, Signature, kernel, pattern};
use crate::value::{Builder, Column, Decimal, Gap, List, Type, Values};

pub(super) const OVERFLOW: Miss = Miss::Bad("the result has more than 38 digits");
pub(super) const BY_ZERO: Miss = Miss::Bad("division by zero");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub(super) fn from_symbol(symbol: &str) -> Option<Self> {
        let all = [
            ("+", Self::Add),
            ("-", Self::Subtract),
            ("*", Self::Multiply),
            ("/", Self::Divide),
            ("%", Self::Remainder),
        ];
        all.into_iter().find(|(each, _)| *each == symbol).map(|(_, operator)| operator)
    }

    /// The whole batch in 64 bits, if it fits.
    fn on_fixed<'a>(self, call: &Call<'a>) -> Option<Values<'a>> {
        let (a, b, scale) = match (self, call.args[0].values, call.args[1].values) {
            (Self::Multiply, Values::Fixed(a, a_scale), Values::Fixed(b, b_scale)) => (a, b, a_scale + b_scale),
            (Self::Multiply | Self::Divide, ..) => return None,
            _ => at_one_scale(call)?,
        };
        let each = |operate: fn(i64, i64) -> Option<i64>| {
            let units = call.arena.alloc_slice_try_fill_with(call.rows, |row| operate(a[row], b[row]).ok_or(()));
            Some(Values::Fixed(units.ok()?, scale))
        };
        match self {
            Self::Add => each(i64::checked_add),
            Self::Subtract => each(i64::checked_sub),
            Self::Remainder => each(i64::checked_rem),
            Self::Multiply if scale <= 38 => each(i64::checked_mul),
            _ => None,
        }
    }

    fn on_decimals(self, a: Decimal, b: Decimal) -> Result<Decimal, Miss> {
        match self {
            Self::Divide | Self::Remainder if b.units == 0 => return Err(BY_ZERO),
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_div_rem(b).map(|(_, remainder)| remainder),
        }
        .ok_or(OVERFLOW)
    }

    fn on_floats(self, a: f64, b: f64) -> Result<f64, Miss> {
        finite(match self {
            Self::Divide | Self::Remainder if b == 0.0 => return Err(BY_ZERO),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        })
    }
}

/// The units of both arguments at the larger scale, if they all fit 64 bits.
pub(super) fn at_one_scale<'a>(call: &Call<'a>) -> Option<(&'a [i64], &'a [i64], u8)> {
    let (Values::Fixed(a, a_scale), Values::Fixed(b, b_scale)) = (call.args[0].values, call.args[1].values) else {
        return None;
    };
    let scale = a_scale.max(b_scale);
    let raised = |units: &'a [i64], from: u8| match 10i64.checked_pow((scale - from).into())? {
        1 => Some(units),
        factor => Some(
            &*call.arena.alloc_slice_try_fill_iter(units.iter().map(|each| each.checked_mul(factor).ok_or(()))).ok()?,
        ),
    };
    Some((raised(a, a_scale)?, raised(b, b_scale)?, scale))
}

pub(super) fn finite(float: f64) -> Result<f64, Miss> {
    if float.is_finite() { Ok(float + 0.0) } else { Err(Miss::Bad("the result is too large for a float")) }
}

impl Binder {
    pub fn arithmetic(&mut self, operator: Arithmetic, a: NodeId, b: NodeId) -> Bound {
        let kind = if [a, b].iter().any(|&arg| *self.kind(arg) == Type::Float) { Type::Float } else { Type::Number };
        let (args, name) = (self.convert_all(&[a, b], &kind)?, format!("{operator:?}"));
        Ok(self.apply(&name, &args, Signature::of(kind.clone()), move |call| {
            if kind == Type::Float {
                let (a, b) = (call.arg(0), call.arg(1));
                return call.map(|row| operator.on_floats(a[row], b[row]));
            }
            operator.on_fixed(call).map(|values| call.spread(values)).unwrap_or_else(|| {
                let (a, b) = (call.arg(0), call.arg(1));
                call.map(|row| operator.on_decimals(a[row], b[row]))
            })
        }))
    }

    pub fn convert_all(&mut self, nodes: &[NodeId], to: &Type) -> Result<Vec<NodeId>, BindError> {
        nodes.iter().map(|&node| self.convert(node, to)).collect()
    }

    /// The type that all of `nodes` convert to: text yields to any other, a number to a float, a date to a time.
    pub fn common_type(&self, nodes: &[NodeId]) -> Result<Type, BindError> {
        nodes.iter().try_fold(Type::Null, |common, &node| {
            Ok(match (common, self.kind(node).clone()) {
                (Type::Null | Type::Text | Type::TextOrList, Type::Text | Type::TextOrList) => Type::Text,
                (Type::Null | Type::Text, other) if other != Type::Null => other,
                (common, Type::Null | Type::Text | Type::TextOrList) => common,
                (Type::Number, Type::Float) | (Type::Float, Type::Number) => Type::Float,
                (Type::Date, Type::Time) | (Type::Time, Type::Date) => Type::Time,
                (common, other) if common == other => common,
                (common, other) => return Err(format!("{common} and {other} do not go together here").into()),
            })
        })
    }

    pub fn compare(&mut self, symbol: &str, a: NodeId, b: NodeId) -> Bound {
        let kind = self.common_type(&[a, b])?;
        let accepts =
            [symbol.contains(['<', '!']), symbol.contains('=') && symbol != "!=", symbol.contains(['>', '!'])];
        let is_ordering = accepts[0] != accepts[2];
        if matches!(kind, Type::List(_)) {
            return Err("lists cannot be compared\njoin(list, ',') makes text of one".into());
        }
        if is_ordering
            && kind == Type::Text
            && [a, b].iter().all(|&side| self.signature(side).firmness < Firmness::Firm)
        {
            self.require_order(a).and(self.require_order(b))?;
        }
        let args = self.convert_all(&[a, b], &kind)?;
        let is_against_empty = matches!(self.constant_of(args[1]), Some(Constant::Text(text)) if text.is_empty());
        let accepts = move |order: Ordering| accepts[(order as i8 + 1) as usize];
        Ok(self.apply(symbol, &args, Signature::of(Type::Bool), move |call| {
            if let Some((a, b, _)) = at_one_scale(call) {
                return call.test(|row| accepts(a[row].cmp(&b[row])));
            }
            match (call.args[0].values, call.args[1].values) {
                (Values::Text(a), _) if is_against_empty => {
                    let (if_empty, otherwise) = (accepts(Ordering::Equal), accepts(Ordering::Greater));
                    call.test(|row| if a[row].is_empty() { if_empty } else { otherwise })
                }
                (Values::Text(a), Values::Text(b)) if !is_ordering => {
                    let if_equal = accepts(Ordering::Equal);
                    call.test(|row| crate::simd::same_bytes(a[row], b[row]) == if_equal)
                }
                (Values::Text(a), Values::Text(b)) => call.test(|row| {
                    let head = crate::simd::first_sixteen_in_order;
                    accepts(head(a[row]).cmp(&head(b[row])).then_with(|| a[row].cmp(b[row])))
                }),
                (Values::Time(a), Values::Time(b)) => call.test(|row| accepts(a[row].cmp(&b[row]))),
                _ => call.test(|row| match (call.args[0].get(row), call.args[1].get(row)) {
                    (Ok(a), Ok(b)) => a.compare(b).is_some_and(accepts),
                    _ => false,
                }),
            }
        }))
    }

    pub fn not(&mut self, operand: NodeId) -> Bound {
        let operand = self.convert(operand, &Type::Bool)?;
        Ok(self.apply("not", &[operand], Signature::of(Type::Bool), |call| {
            let truths = call.arg::<bool>(0);
            call.test(|row| !truths[row])
        }))
    }

    /// `and` when false decides, `or` when true does.
    pub fn logic(&mut self, decided_by: bool, operands: &[NodeId]) -> Bound {
        let args = self.convert_all(operands, &Type::Bool)?;
        let nullable = args.iter().any(|&arg| self.signature(arg).nullable);
        let signature = Signature { nullable, ..Signature::of(Type::Bool) };
        Ok(self.node(if decided_by { "or" } else { "and" }, Op::Logic { decided_by }, &args, signature))
    }

    pub fn is_null(&mut self, operand: NodeId) -> NodeId {
        self.apply("is null", &[operand], Signature::of(Type::Bool), |call| {
            let mut truths = Builder::new(call.rows, call.arena);
            for row in 0..call.rows {
                truths.push(match call.args[0].gap(row) {
                    Some(fault @ Gap::Fault(_)) => Err(fault),
                    gap => Ok(gap.is_some()),
                });
            }
            truths.finish()
        })
    }

    pub fn concat(&mut self, operands: &[NodeId]) -> Bound {
        let args = self.convert_all(operands, &Type::Text)?;
        if args.iter().all(|&arg| self.constant_of(arg).is_some()) {
            return Ok(self.apply("||", &args, Signature::of(Type::Text), concatenate));
        }
        // Null counts as empty text, so it does not spread to the result.
        Ok(self.node("||", Op::Kernel(Box::new(concatenate)), &args, Signature::of(Type::Text)))
    }

    pub(super) fn like(&mut self, text: NodeId, like: NodeId) -> Bound {
        let args = self.convert_all(&[text, like], &Type::Text)?;
        let like = self.literal(args[1], "the pattern of `like`")?;
        if let Some(prefix) = like.strip_suffix('%').filter(|prefix| !prefix.contains(['%', '_', '\\'])) {
            let prefix = prefix.as_bytes().to_vec();
            return Ok(self.apply("like", &args, Signature::of(Type::Bool), move |call| {
                let texts = call.texts(0);
                call.test(|row| crate::simd::starts_with(texts[row], &prefix))
            }));
        }
        let regex = pattern::compile(&pattern::from_like(&like))?;
        Ok(self.apply("like", &args, Signature::of(Type::Bool), move |call| {
            let texts = call.texts(0);
            call.test(|row| regex.is_match(texts[row]))
        }))
    }

    /// The text of a constant. `role` names the argument if it is not one.
    pub fn literal(&self, node: NodeId, role: &str) -> Result<String, BindError> {
        match self.constant_of(node) {
            Some(Constant::Text(text)) => Ok(String::from_utf8_lossy(text).into()),
            _ => Err(format!("{role} must be 'text' or a parameter, the same for every record").into()),
        }
    }

    pub(super) fn index(&mut self, list: NodeId, position: NodeId) -> Bound {
        let args = [self.convert_to_list(list)?, self.convert(position, &Type::Number)?];
        let item = self.item_signature(args[0]).or_null();
        let kind = item.kind.clone();
        Ok(self.apply("[]", &args, item, move |call| {
            let (lists, positions, gaps) = (call.arg::<List>(0), call.arg::<Decimal>(1), call.gaps());
            let cells = (0..call.rows).map(|row| {
                gaps.and_then(|gaps| gaps[row]).map_or(Ok(()), Err)?;
                let (list, position) = (lists[row], whole(positions[row]).map_err(|miss| call.gap(row, miss))?);
                let index = index_of(position, list.iter().len()).ok_or(Gap::Null)?;
                list.items.get(list.start as usize + index)
            });
            Column::collect(&kind, cells, call.arena)
        }))
    }

    pub fn item_signature(&self, list: NodeId) -> Signature {
        let signature = self.signature(list).clone();
        let Type::List(item) = signature.kind else { unreachable!("converted to a list") };
        Signature { kind: *item, ..signature }
    }

    /// Converts results that stand in for one another to one type.
    pub(super) fn unify(&mut self, results: &[NodeId]) -> Result<(Vec<NodeId>, Signature), BindError> {
        let mut kind = self.common_type(results)?;
        // In `coalesce(count, 'none')` the text is meant as it is.
        let is_literal = |binder: &Self, node| matches!(binder.constant_of(node), Some(Constant::Text(_)));
        if results.iter().any(|&result| is_literal(self, result) && self.convert(result, &kind).is_err()) {
            kind = Type::Text;
        }
        let results = self.convert_all(results, &kind)?;
        let signatures = || results.iter().map(|&result| self.signature(result));
        let firmness = signatures().map(|each| each.firmness).min().unwrap_or(Firmness::Firm);
        let signature = Signature { kind, nullable: signatures().any(|each| each.nullable), firmness };
        Ok((results, signature))
    }

    /// `args` are pairs of condition and result, then the result for the remaining rows.
    pub fn case(&mut self, mut args: Vec<NodeId>) -> Bound {
        let results: Vec<NodeId> = args.chunks(2).map(|branch| branch[branch.len() - 1]).collect();
        let (results, signature) = self.unify(&results)?;
        for (branch, result) in args.chunks_mut(2).zip(results) {
            if let [condition, _] = branch {
                *condition = self.convert(*condition, &Type::Bool)?;
            }
            branch[branch.len() - 1] = result;
        }
        if args.len() == 3 && args[1..].iter().all(|&result| self.constant_of(result).is_some()) {
            let kind = signature.kind.clone();
            return Ok(self.node("case", Op::Kernel(kernel(move |call| either(call, &kind))), &args, signature));
        }
        Ok(self.node("case", Op::Case, &args, signature))
    }
}

/// Chooses between two constants, as counters and partition rules mostly do.
fn either<'a>(call: &Call<'a>, kind: &Type) -> Column<'a> {
    let (condition, truths) = (call.args[0], call.arg::<bool>(0));
    let constants = [2, 1].into_iter().filter(|_| call.rows > 0).map(|index| call.args[index].get(0));
    let choices =
        call.arena.alloc_slice_fill_with(call.rows, |row| u32::from(truths[row] & condition.gap(row).is_none()));
    let chosen = Column::collect(kind, constants, call.arena).gather(choices, call.arena);
    if condition.faults().next().is_none() {
        return chosen;
    }
    let gap = |row| condition.gap(row).filter(|gap| matches!(gap, Gap::Fault(_))).or(chosen.gap(row));
    Column { gaps: Some(call.arena.alloc_slice_fill_with(call.rows, gap)), ..chosen }.with_placeholders(call.arena)
}

#[inline(always)]
pub(super) fn whole(number: Decimal) -> Result<i64, Miss> {
    if let (Ok(whole), 0) = (number.units.try_into(), number.scale) {
        return Ok(whole);
    }
    number.to_whole().ok_or(Miss::Bad("needs a whole number as its position or count"))
}

/// Positions start at 1, and negative ones count from the end.
pub(super) fn index_of(position: i64, length: usize) -> Option<usize> {
    let index = if position < 0 { position + length as i64 } else { position - 1 };
    usize::try_from(index).ok().filter(|&index| index < length)
}

fn concatenate<'a>(call: &Call<'a>) -> Column<'a> {
    let parts: Vec<&[&[u8]]> = (0..call.args.len()).map(|index| call.texts(index)).collect();
    let length = parts.iter().flat_map(|texts| *texts).map(|text| text.len()).sum::<usize>();
    let mut room = call.arena.alloc_slice_fill_copy(length + crate::simd::COPY_SLACK, 0);
    let texts = call.arena.alloc_slice_fill_with(call.rows, |row| {
        let length = parts.iter().fold(0, |at, texts| at + crate::simd::copy_short(texts[row], &mut room[at..]));
        &*room.split_off_mut(..length).expect("room was made for every part")
    });
    let faults = call.gaps().map(|gaps| {
        &*call.arena.alloc_slice_fill_iter(gaps.iter().map(|gap| gap.filter(|gap| matches!(gap, Gap::Fault(_)))))
    });
    Column { values: Values::Text(texts), gaps: faults }
}
