//! Lays out the records of a stage.

use super::clauses::Order;
use crate::expr::{Binder, NodeId, Signature};
use crate::reduce::{Form, Keep, Reducer, Slot, Stage, Stream};
use crate::value::Type;

pub fn slot(node: NodeId, form: Form, binder: &Binder) -> Slot {
    Slot { node, signature: binder.signature(node).clone(), form }
}

pub fn slots(nodes: &[NodeId], form: Form, binder: &Binder) -> Vec<Slot> {
    nodes.iter().map(|&node| slot(node, form, binder)).collect()
}

pub fn order_slots(orders: &[Order], binder: &Binder) -> Vec<Slot> {
    orders
        .iter()
        .map(|order| slot(order.node, if order.descending { Form::Descending } else { Form::Ascending }, binder))
        .collect()
}

/// Text that nothing follows needs no encoding, so a key of one text column is never copied.
pub fn with_raw_end(mut slots: Vec<Slot>) -> Vec<Slot> {
    if let Some(last) =
        slots.last_mut().filter(|last| last.signature.kind == Type::Text && last.form != Form::Descending)
    {
        last.form = Form::Raw;
    }
    slots
}

pub fn new_ordinal(binder: &mut Binder) -> Slot {
    let node = binder.input("the place in the input", Signature::of(Type::Text));
    slot(node, Form::Raw, binder)
}

/// Whether decoding a key gives this column back as it was.
fn survives_in_key(kind: &Type) -> bool {
    match kind {
        Type::List(item) => survives_in_key(item),
        other => *other != Type::Number,
    }
}

/// Sorts rows by `group`, then `orders`, then their place in the input, and keeps up to `limit` of each group.
pub fn sorting(
    group: &[NodeId],
    orders: &[Order],
    limit: Option<u64>,
    columns: &[NodeId],
    binder: &mut Binder,
) -> Stage {
    let mut carried = Vec::new();
    for &node in columns {
        let is_at_hand =
            binder.constant_of(node).is_some() || (group.contains(&node) && survives_in_key(binder.kind(node)));
        carried.extend(Some(node).filter(|node| !is_at_hand && !carried.contains(node)));
    }
    // Rows that cannot be told apart need no order among themselves.
    let ordinal = (!carried.is_empty() || limit.is_some()).then(|| new_ordinal(binder));
    let key =
        [slots(group, Form::Ascending, binder), order_slots(orders, binder), Vec::from_iter(ordinal.clone())].concat();
    let (key, payload) = (with_raw_end(key), with_raw_end(slots(&carried, Form::Exact, binder)));
    let keep = match limit {
        Some(limit) => Keep::First(limit as usize, payload),
        None => Keep::All(payload),
    };
    Stage {
        group: key[..group.len()].to_vec(),
        streams: vec![Stream { needs: None, key, keep }],
        ordinal: ordinal.map(|slot| slot.node),
        reducer: Reducer::Rows,
        having: Vec::new(),
    }
}
