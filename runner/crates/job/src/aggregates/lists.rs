//! The aggregates over a group's values, or its different values, in order.

use mrrun_core::value::{Type, Value};
use mrrun_expr::{BindResult, Binder, NodeId, Signature};
use mrrun_shuffle::{FoldKind, Keep, Slot, SlotEncoding};

use super::grouping::{Grouping, present};
use crate::stage::with_raw_end;

pub fn collect(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    let value = binder.with_concrete_type(args[0])?;
    let orders = grouping.order.clone();
    let key = grouping.key_in_order(&orders, SlotEncoding::Raw, binder);
    let item = present(value, SlotEncoding::Exact, binder);
    let count = binder.constant(Value::Text(&[1]));
    let payload = vec![present(count, SlotEncoding::Raw, binder), item.clone()];
    let keep = if orders.is_empty() {
        Keep::Joined(payload)
    } else {
        Keep::All(payload)
    };
    let tag = grouping.stream(value, key, keep)?;
    let result = list_of(&item);
    Ok(grouping.fold(tag, FoldKind::Collect(item), result, binder))
}

pub fn collect_distinct(
    grouping: &mut Grouping,
    args: &[NodeId],
    binder: &mut Binder,
) -> BindResult {
    let value = binder.with_concrete_type(args[0])?;
    let item = present(value, SlotEncoding::Ascending, binder);
    let tag = grouping.stream(value, vec![item.clone()], Keep::Cells(Vec::new()))?;
    let result = list_of(&item);
    Ok(grouping.fold(tag, FoldKind::CollectDistinct(item), result, binder))
}

pub fn count_distinct(grouping: &mut Grouping, args: &[NodeId], binder: &mut Binder) -> BindResult {
    let value = binder.with_concrete_type(args[0])?;
    let key = with_raw_end(vec![present(value, SlotEncoding::Ascending, binder)]);
    let tag = grouping.stream(value, key, Keep::Cells(Vec::new()))?;
    let result = Signature::of(Type::Number);
    Ok(grouping.fold(tag, FoldKind::CountDistinct, result, binder))
}

fn list_of(item: &Slot) -> Signature {
    Signature {
        kind: Type::list_of(item.signature.kind.clone()),
        ..item.signature
    }
}
