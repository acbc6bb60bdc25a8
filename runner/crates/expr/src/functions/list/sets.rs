//! Functions that compare a list's items: `sort`, `unique`, `intersect` and membership.

use std::cmp::Ordering;

use mrrun_core::value::{Column, List, NumberMarks, Type, Value, Values};

use super::ITEM_BYTES;
use crate::functions::CallSite;
use crate::{BindError, BindResult, Binder, Call, NodeId, Signature, TextCoercion};

/// For each item: its place, and the room that a stable sort takes.
const SORTING_BYTES: usize = 2 * size_of::<u32>();

pub fn sort(site: CallSite) -> BindResult {
    let item = comparable_item(site.binder, site.args[0])?;
    let result = site.binder.signature(site.args[0]).clone();
    // A JSON array's items are all held as text, and those that are numbers order as such.
    if item.kind == Type::Text && item.coercion == TextCoercion::Ambiguous {
        let marks = NumberMarks::default();
        return site.kernel(result, move |call| {
            rearrange(call, |_, list, picks| {
                picks.sort_by_cached_key(|&pick| match list.items.get(pick as usize) {
                    Ok(Value::Text(text)) => {
                        let number = marks.parse(text).ok();
                        Some((number.is_none(), number, text))
                    }
                    _ => None,
                });
            })
        });
    }
    site.kernel(result, |call| {
        rearrange(call, |_, list, picks| sort_picks(list.items, picks))
    })
}

pub fn unique(site: CallSite) -> BindResult {
    comparable_item(site.binder, site.args[0])?;
    let result = site.binder.signature(site.args[0]).clone();
    site.kernel(result, |call| {
        rearrange(call, |_, list, picks| {
            keep_first_of_each(list.items, picks);
            picks.sort_unstable();
        })
    })
}

pub fn intersect(mut site: CallSite) -> BindResult {
    let left = comparable_item(site.binder, site.args[0])?;
    let right = comparable_item(site.binder, site.args[1])?;
    let kind = if left.kind == Type::Text {
        right.kind
    } else {
        left.kind
    };
    site.args = site.binder.convert_all(&site.args, &Type::list_of(kind))?;
    let result = site.binder.signature(site.args[0]).clone();
    site.kernel(result, |call| {
        let others = call.arg::<List>(1);
        let mut other_picks = Vec::new();
        rearrange(call, |row, list, picks| {
            let other = others[row];
            other_picks.clear();
            other_picks.extend(other.start..other.end);
            sort_picks(other.items, &mut other_picks);
            picks.retain(|&pick| {
                let order = |&other_pick: &u32| compare(other.items, other_pick, list.items, pick);
                list.items.gap(pick as usize).is_none()
                    && other_picks.binary_search_by(order).is_ok()
            });
            keep_first_of_each(list.items, picks);
            picks.sort_unstable();
        })
    })
}

impl Binder {
    /// `value in list`. Text on either side yields to the other's type, as it does under `=`.
    pub(crate) fn in_list(&mut self, value: NodeId, list: NodeId) -> BindResult {
        let value = self.with_concrete_type(value)?;
        let list = self.convert_to_list(list)?;
        let kind = match comparable_item(self, list)?.kind {
            Type::Text => self.kind(value).clone(),
            kind => kind,
        };
        let value = self.convert(value, &kind)?;
        let list = self.convert(list, &Type::list_of(kind))?;
        Ok(self.apply(
            "in list",
            &[value, list],
            Signature::of(Type::Bool),
            has_item,
        ))
    }
}

fn has_item<'a>(call: &Call<'a>) -> Column<'a> {
    let lists = call.arg::<List>(1);
    call.test(|row| {
        let list = lists[row];
        match (call.args[0].get(row), list.items.values) {
            (Ok(Value::Text(text)), Values::Text(texts)) if list.items.gaps.is_none() => {
                texts[list.start as usize..list.end as usize].contains(&text)
            }
            (Ok(value), _) => {
                let mut items = list.iter().flatten();
                items.any(|item| item.compare(value) == Some(Ordering::Equal))
            }
            (Err(_), _) => false,
        }
    })
}

fn comparable_item(binder: &Binder, list: NodeId) -> Result<Signature, BindError> {
    let item = binder.item_signature(list);
    if matches!(item.kind, Type::List(_)) {
        return Err("lists cannot be compared\njoin(list, ',') makes text of one".into());
    }
    Ok(item)
}

/// Makes a list of some items of each list in the first argument.
///
/// `choose` is given the row, the list, and its items' places in `List::items` to edit.
fn rearrange<'a>(
    call: &Call<'a>,
    mut choose: impl FnMut(usize, List<'a>, &mut Vec<u32>),
) -> Column<'a> {
    let lists = call.arg::<List>(0);
    let mut picks = Vec::new();
    call.map(|row| {
        let list = lists[row];
        call.make_room(list.iter().len() * SORTING_BYTES)?;
        picks.clear();
        picks.extend(list.start..list.end);
        choose(row, list, &mut picks);
        call.reserve(picks.len() * ITEM_BYTES)?;
        Ok(List::whole(
            list.items.gather(&picks, call.arena),
            call.arena,
        ))
    })
}

/// Equal items stay in their order.
fn sort_picks(items: &Column, picks: &mut [u32]) {
    picks.sort_by(|&left, &right| compare(items, left, items, right));
}

/// Leaves the picks in the order of their values.
fn keep_first_of_each(items: &Column, picks: &mut Vec<u32>) {
    sort_picks(items, picks);
    picks.dedup_by(|left, right| compare(items, *left, items, *right).is_eq());
}

/// Null comes first.
#[inline(always)]
fn compare<'a>(
    left_items: &Column<'a>,
    left: u32,
    right_items: &Column<'a>,
    right: u32,
) -> Ordering {
    match (
        left_items.get(left as usize),
        right_items.get(right as usize),
    ) {
        (Ok(left), Ok(right)) => left.compare(right).unwrap_or(Ordering::Equal),
        (left, right) => left.is_ok().cmp(&right.is_ok()),
    }
}
