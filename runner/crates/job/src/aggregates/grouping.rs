//! Puts together the exchange of a stage that makes one row of each group.
//!
//! Aggregates that need the same cell, summary or stream share it.

use mrrun_core::value::{Column, Decimal, Type, Value, Values};
use mrrun_engine::AggregateReducer;
use mrrun_expr::{BindError, BindResult, Binder, Call, Decimals, NodeId, Signature};
use mrrun_shuffle::{
    Aggregation, CellOp, Exchange, Fold, FoldKind, Keep, Slot, SlotEncoding, Stream, Summary,
};

use crate::clauses::Order;
use crate::stage::{Stage, new_ordinal, order_slots, slot, slots, with_raw_end};

const TOO_MANY: &str = "a job may have at most 255 aggregates other than counts, sums and extremes";
/// The stream of cells and that of summaries come before all others.
const FIRST_SORTED_STREAM: usize = 2;

pub struct Grouping {
    group: Vec<NodeId>,
    /// What `first`, `last` and `collect` go by.
    pub(super) order: Vec<Order>,
    ordinal: Option<Slot>,
    cells: Vec<Cell>,
    summaries: Vec<Summary>,
    /// Each with its tag. Their keys lack the group and the tag until the end.
    sorted_streams: Vec<(u8, Stream)>,
    /// For each tag from 1, what its records hold, spelled out.
    tagged: Vec<String>,
    folds: Vec<Fold>,
}

struct Cell {
    op: CellOp,
    value: NodeId,
    /// The input that takes its result.
    output: NodeId,
}

/// A tag, and whether nothing had it before.
struct Tag {
    byte: u8,
    is_new: bool,
}

impl Grouping {
    pub fn new(group: Vec<NodeId>, order: Vec<Order>) -> Self {
        Self {
            group,
            order,
            ordinal: None,
            cells: Vec::new(),
            summaries: Vec::new(),
            sorted_streams: Vec::new(),
            tagged: Vec::new(),
            folds: Vec::new(),
        }
    }

    /// A column of the group as the result shows it: a number gets the most decimals that it was
    /// seen with.
    pub fn key_column(&mut self, key: NodeId, binder: &mut Binder) -> NodeId {
        if *binder.kind(key) != Type::Number {
            return key;
        }
        let number = Signature::of(Type::Number);
        let scale = binder.apply("scale", &[key], number.clone(), scales);
        let largest_scale = self.cell(CellOp::Max, scale, binder);
        binder.apply("with scale", &[key, largest_scale], number, with_scales)
    }

    pub fn count(&mut self, args: &[NodeId], binder: &mut Binder) -> BindResult {
        let ones = ones(args, binder);
        Ok(self.cell(CellOp::Count, ones, binder))
    }

    /// The result of combining `value` over the group.
    pub(super) fn cell(&mut self, op: CellOp, value: NodeId, binder: &mut Binder) -> NodeId {
        let is_same = |cell: &&Cell| cell.op == op && cell.value == value;
        if let Some(cell) = self.cells.iter().find(is_same) {
            return cell.output;
        }
        let output = binder.result(Signature {
            nullable: op != CellOp::Count,
            ..Signature::of(Type::Number)
        });
        let decimals = match op {
            CellOp::Count => Decimals::AtMost(0),
            _ => Decimals::AsIn(value),
        };
        binder.decimals.insert(output, decimals);
        self.cells.push(Cell { op, value, output });
        output
    }

    fn tag(&mut self, contents: String) -> Result<Tag, BindError> {
        let known = self.tagged.iter().position(|known| *known == contents);
        let index = known.unwrap_or(self.tagged.len());
        let byte = u8::try_from(index + 1).map_err(|_| TOO_MANY)?;
        let is_new = known.is_none();
        if is_new {
            self.tagged.push(contents);
        }
        Ok(Tag { byte, is_new })
    }

    /// Returns the tag of the summary that `with_tag` makes.
    pub(super) fn summary(&mut self, with_tag: impl Fn(u8) -> Summary) -> Result<u8, BindError> {
        let tag = self.tag(format!("{:?}", with_tag(0)))?;
        if tag.is_new {
            self.summaries.push(with_tag(tag.byte));
        }
        Ok(tag.byte)
    }

    /// Returns the tag of a stream of the rows in which `needs` is not null, sorted by `key`.
    pub(super) fn stream(
        &mut self,
        needs: NodeId,
        key: Vec<Slot>,
        keep: Keep,
    ) -> Result<u8, BindError> {
        let tag = self.tag(format!("{needs:?} {key:?} {keep:?}"))?;
        if !tag.is_new {
            return Ok(tag.byte);
        }
        if matches!(keep, Keep::First(1, _)) {
            self.summaries.push(Summary::Leaders {
                stream: FIRST_SORTED_STREAM + self.sorted_streams.len(),
                needs,
                by: key[0].node,
                descending: key[0].is_descending(),
            });
        }
        let needs = Some(needs);
        self.sorted_streams
            .push((tag.byte, Stream { needs, key, keep }));
        Ok(tag.byte)
    }

    /// The result of folding the records that have `tag`.
    pub(super) fn fold(
        &mut self,
        tag: u8,
        kind: FoldKind,
        result: Signature,
        binder: &mut Binder,
    ) -> NodeId {
        let output = binder.result(result);
        let decimals = match &kind {
            FoldKind::CountDistinct => Some(Decimals::AtMost(0)),
            FoldKind::First(slot) | FoldKind::Collect(slot) | FoldKind::CollectDistinct(slot) => {
                Some(Decimals::AsIn(slot.node))
            }
            _ => None,
        };
        binder
            .decimals
            .extend(decimals.map(|decimals| (output, decimals)));
        self.folds.push(Fold { tag, kind, output });
        output
    }

    /// A key that sorts by `orders`, and then by the place in the input, encoded as `ties`.
    pub(super) fn key_in_order(
        &mut self,
        orders: &[Order],
        ties: SlotEncoding,
        binder: &mut Binder,
    ) -> Vec<Slot> {
        let ordinal = self.ordinal.get_or_insert_with(|| new_ordinal(binder));
        let mut key = order_slots(orders, binder);
        key.push(Slot {
            encoding: ties,
            ..ordinal.clone()
        });
        key
    }

    pub fn into_stage(self, binder: &mut Binder) -> Stage {
        let (exchange, aggregation) = self.into_parts(binder);
        Stage {
            exchange,
            reducer: Box::new(AggregateReducer(aggregation)),
            having: Vec::new(),
            is_grouping: true,
        }
    }

    pub fn into_parts(self, binder: &mut Binder) -> (Exchange, Aggregation) {
        let mut group = slots(&self.group, SlotEncoding::Ascending, binder);
        let cells_key = if self.tagged.is_empty() {
            group = with_raw_end(group);
            group.clone()
        } else {
            tagged_key(&group, 0, binder)
        };
        let cells = self.cells.iter().map(|cell| (cell.op, cell.value));
        let mut streams = vec![Stream {
            needs: None,
            key: cells_key,
            keep: Keep::Cells(cells.collect()),
        }];
        if !self.summaries.is_empty() {
            streams.push(Stream {
                needs: None,
                key: group.clone(),
                keep: Keep::Summaries(self.summaries),
            });
        }
        for (tag, mut stream) in self.sorted_streams {
            stream.key = [tagged_key(&group, tag, binder), stream.key].concat();
            streams.push(stream);
        }
        let exchange = Exchange {
            group,
            streams,
            ordinal: self.ordinal.map(|slot| slot.node),
            decoded_slots: 0,
            is_ordered: true,
            has_empty_group: false,
        };
        let aggregation = Aggregation {
            totals: self.cells.iter().map(|cell| cell.output).collect(),
            folds: self.folds,
        };
        (exchange, aggregation)
    }
}

fn tagged_key(group: &[Slot], tag: u8, binder: &mut Binder) -> Vec<Slot> {
    let tag = binder.constant(Value::Text(&[tag]));
    let mut key = group.to_vec();
    key.push(slot(tag, SlotEncoding::Raw, binder));
    key
}

/// A slot of a stream that leaves out the rows in which it is null.
pub fn present(node: NodeId, encoding: SlotEncoding, binder: &Binder) -> Slot {
    let mut slot = slot(node, encoding, binder);
    // For a list, `nullable` covers the items too.
    slot.signature.nullable &= matches!(slot.signature.kind, Type::List(_));
    slot
}

/// 1 in the rows in which no argument is null.
pub fn ones(args: &[NodeId], binder: &mut Binder) -> NodeId {
    binder.apply("ones", args, Signature::of(Type::Number), |call| {
        repeated(call, 1)
    })
}

fn repeated<'a>(call: &Call<'a>, whole: i64) -> Column<'a> {
    let units = call.arena.alloc_slice_fill_copy(call.rows, whole);
    call.with_argument_gaps(Values::Fixed(units, 0))
}

fn scales<'a>(call: &Call<'a>) -> Column<'a> {
    match call.args[0].values {
        Values::Fixed(_, scale) => repeated(call, scale.into()),
        _ => call.map_first(|number: Decimal| Ok(Decimal::from(number.scale))),
    }
}

fn with_scales<'a>(call: &Call<'a>) -> Column<'a> {
    let numbers = call.arg::<Decimal>(0);
    let scales = call.arg::<Decimal>(1);
    call.map(|row| {
        let scaled = numbers[row].with_scale(scales[row].units as u8);
        Ok(scaled.unwrap_or(numbers[row]))
    })
}
