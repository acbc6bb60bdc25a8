//! The aggregates that pick one row's value: `min`, `first`, `arg_max` and their kin.

use mrrun_core::value::Type;
use mrrun_expr::{BindResult, Binder, NodeId, Signature, TextCoercion};
use mrrun_shuffle::{CellOp, FoldKind, Keep, Slot, SlotEncoding};

use super::grouping::{Grouping, ones, present};
use super::instants;
use crate::clauses::Order;
use crate::stage::with_raw_end;

pub fn min(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    extreme(grouping, CellOp::Min, args[0], binder)
}

pub fn max(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    extreme(grouping, CellOp::Max, args[0], binder)
}

pub fn first(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    let orders = grouping.order.clone();
    let key = grouping.key_in_order(&orders, SlotEncoding::Raw, binder);
    first_by_key(grouping, args[0], args[0], key, binder)
}

pub fn last(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    let mut orders = grouping.order.clone();
    for order in &mut orders {
        order.descending = !order.descending;
    }
    let key = grouping.key_in_order(&orders, SlotEncoding::RawDescending, binder);
    first_by_key(grouping, args[0], args[0], key, binder)
}

pub fn arg_min(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    let node = comparable(args[1], binder)?;
    first_by_order(
        grouping,
        args[0],
        Order {
            node,
            descending: false,
        },
        binder,
    )
}

pub fn arg_max(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    let node = comparable(args[1], binder)?;
    first_by_order(
        grouping,
        args[0],
        Order {
            node,
            descending: true,
        },
        binder,
    )
}

/// Text that is not plainly meant as text is a number here, so that 106 beats 73.
pub fn comparable(value: NodeId, binder: &mut Binder) -> BindResult {
    let value = binder.with_concrete_type(value)?;
    match binder.signature(value) {
        Signature {
            kind: Type::Text,
            coercion: TextCoercion::Ambiguous | TextCoercion::NumberInExtremes,
            ..
        } => binder.convert(value, &Type::Number),
        _ => Ok(value),
    }
}

fn extreme(grouping: &mut Grouping, op: CellOp, value: NodeId, binder: &mut Binder) -> BindResult {
    let value = comparable(value, binder)?;
    if *binder.kind(value) == Type::Number {
        return Ok(grouping.cell(op, value, binder));
    }
    if let Some(number) = instants::to_number(value, binder) {
        let extreme = grouping.cell(op, number, binder);
        return Ok(instants::from_number(extreme, value, binder));
    }
    let encoding = match op {
        CellOp::Max => SlotEncoding::Descending,
        _ => SlotEncoding::Ascending,
    };
    let key = vec![present(value, encoding, binder)];
    first_by_key(grouping, value, value, key, binder)
}

/// Over the rows that have both the value and the order.
fn first_by_order(
    grouping: &mut Grouping,
    value: NodeId,
    order: Order,
    binder: &mut Binder,
) -> BindResult {
    let has_both = ones(&[value, order.node], binder);
    let key = grouping.key_in_order(&[order], SlotEncoding::Raw, binder);
    first_by_key(grouping, value, has_both, key, binder)
}

/// The value in the row with the least `key`, of those in which `needs` is not null.
fn first_by_key(
    grouping: &mut Grouping,
    value: NodeId,
    needs: NodeId,
    key: Vec<Slot>,
    binder: &mut Binder,
) -> BindResult {
    let payload = with_raw_end(vec![present(value, SlotEncoding::Exact, binder)]);
    let kind = FoldKind::First(payload[0].clone());
    let tag = grouping.stream(needs, key, Keep::First(1, payload))?;
    let result = binder.signature(value).clone().or_null();
    Ok(grouping.fold(tag, kind, result, binder))
}
