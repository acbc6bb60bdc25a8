//! Spells out each aggregate of `running` and `moving` with the accumulators that the engine has.

use mrrun_core::value::{Decimal, Type, Values};
use mrrun_engine::{SlidingAggregate, SlidingKind, WindowFunction};
use mrrun_expr::{Arithmetic, BindError, BindResult, Binder, NodeId, Signature};
use mrrun_shuffle::{Slot, SlotEncoding, Statistic, encode};

use super::functions::{constant_number, row_count};
use super::passes::{Calls, nullable_slot};
use crate::aggregates::comparable;
use crate::stage::slot;

/// Every row gets a list of its own, so a frame of them is short.
const MAX_LIST_ROWS: u64 = 100;
const MAX_FRACTION_DECIMALS: u8 = 18;

pub struct Sliding<'b> {
    calls: &'b mut Calls,
    binder: &'b mut Binder,
    /// The most that a frame has; `None` for `running`.
    rows: Option<u64>,
}

impl<'b> Sliding<'b> {
    pub fn new(
        calls: &'b mut Calls,
        rows: Option<NodeId>,
        binder: &'b mut Binder,
    ) -> Result<Self, BindError> {
        let rows = rows.map(|rows| row_count(rows, 1, binder)).transpose()?;
        Ok(Self {
            calls,
            binder,
            rows,
        })
    }

    pub fn bind(mut self, aggregate: &str, args: &[NodeId]) -> BindResult {
        use SlotEncoding::{Ascending, Descending};
        match aggregate {
            "count" => self.count(args.first().copied()),
            "count_if" => self.count_if(args[0]),
            "sum" => self.sum(args[0]),
            "mean" | "avg" => {
                let value = self.binder.convert_to_numeric(args[0])?;
                let sum = self.sum(value)?;
                let count = self.count(Some(value))?;
                self.binder.arithmetic(Arithmetic::Divide, sum, count)
            }
            "min" => self.extreme(args[0], Ascending),
            "max" => self.extreme(args[0], Descending),
            "first" => Ok(self.best(args[0], &[(self.calls.row_number, Ascending)])),
            "last" => Ok(self.best(args[0], &[(self.calls.row_number, Descending)])),
            "arg_min" => self.best_by(args, Ascending),
            "arg_max" => self.best_by(args, Descending),
            "stddev" => self.of_numbers(SlidingKind::Statistic(Statistic::Deviation), args),
            "variance" => self.of_numbers(SlidingKind::Statistic(Statistic::Variance), args),
            "corr" => self.of_numbers(SlidingKind::Statistic(Statistic::Correlation), args),
            "median" => self.percentile(args[0], Some(Decimal { units: 5, scale: 1 })),
            "percentile" => {
                let fraction = constant_number(args[1], self.binder);
                self.percentile(args[0], fraction)
            }
            "count_distinct" => {
                let value = self.binder.with_concrete_type(args[0])?;
                let encoded = self.encoded(&[(value, Ascending)]);
                let result = Signature::of(Type::Number);
                Ok(self.accumulate(SlidingKind::CountDistinct, &[encoded], result))
            }
            "collect" => self.list(args[0], SlotEncoding::Exact, SlidingKind::Collect),
            "collect_distinct" => self.list(args[0], Ascending, SlidingKind::CollectDistinct),
            _ => Err(format!("`{aggregate}` works only over a whole key").into()),
        }
    }

    fn accumulate(&mut self, kind: SlidingKind, arguments: &[NodeId], result: Signature) -> NodeId {
        let mut leaving = Vec::new();
        if let Some(rows) = self.rows
            && !matches!(kind, SlidingKind::Best { .. })
        {
            for &argument in arguments {
                leaving.push(self.calls.lag(argument, rows, self.binder));
            }
        }
        let function = WindowFunction::Sliding(SlidingAggregate {
            kind,
            arguments: arguments.to_vec(),
            leaving,
        });
        self.calls
            .look_back(function, arguments, result, self.binder)
    }

    fn count(&mut self, value: Option<NodeId>) -> BindResult {
        let value = value.unwrap_or(self.calls.row_number);
        let is_null = self.binder.is_null(value);
        let is_present = self.binder.not(is_null)?;
        self.count_if(is_present)
    }

    fn count_if(&mut self, condition: NodeId) -> BindResult {
        let condition = self.binder.convert(condition, &Type::Bool)?;
        let branches = vec![condition, self.binder.whole(1), self.binder.whole(0)];
        let ones = self.binder.case(branches)?;
        Ok(self.accumulate(SlidingKind::Sum, &[ones], Signature::of(Type::Number)))
    }

    fn sum(&mut self, value: NodeId) -> BindResult {
        if *self.binder.kind(value) != Type::Float {
            return self.of_numbers(SlidingKind::Sum, &[value]);
        }
        let result = Signature::of(Type::Float).or_null();
        Ok(self.accumulate(SlidingKind::FloatSum, &[value], result))
    }

    /// An aggregate that takes exact numbers, and gives one.
    fn of_numbers(&mut self, kind: SlidingKind, args: &[NodeId]) -> BindResult {
        let mut numbers = Vec::new();
        for &arg in args {
            numbers.push(self.binder.convert(arg, &Type::Number)?);
        }
        Ok(self.accumulate(kind, &numbers, Signature::of(Type::Number).or_null()))
    }

    fn percentile(&mut self, value: NodeId, fraction: Option<Decimal>) -> BindResult {
        let is_valid = |fraction: &Decimal| {
            (Decimal::ZERO..=1.into()).contains(fraction) && fraction.scale <= MAX_FRACTION_DECIMALS
        };
        let Some(fraction) = fraction.filter(is_valid) else {
            return Err("the fraction must be a number from 0 to 1, such as 0.95".into());
        };
        self.of_numbers(SlidingKind::Percentile(fraction), &[value])
    }

    fn extreme(&mut self, value: NodeId, direction: SlotEncoding) -> BindResult {
        let value = comparable(value, self.binder)?;
        let mut order = vec![(value, direction)];
        if *self.binder.kind(value) == Type::Number {
            // Of equal numbers, the one with the most decimals is shown.
            let result = Signature::of(Type::Number);
            let scale = self.binder.apply("scale", &[value], result, |call| {
                call.map_first(|number: Decimal| Ok(Decimal::from(number.scale)))
            });
            order.push((scale, SlotEncoding::Descending));
        }
        Ok(self.best(value, &order))
    }

    fn best_by(&mut self, args: &[NodeId], direction: SlotEncoding) -> BindResult {
        let by = comparable(args[1], self.binder)?;
        Ok(self.best(args[0], &[(by, direction)]))
    }

    /// `node` in the frame's first row by `order`.
    fn best(&mut self, node: NodeId, order: &[(NodeId, SlotEncoding)]) -> NodeId {
        let score = self.encoded(order);
        let value = nullable_slot(node, self.binder);
        let result = value.signature.clone();
        let rows = self.rows;
        let output = self.accumulate(SlidingKind::Best { value, rows }, &[node, score], result);
        self.binder.marks.insert(output, self.binder.marks_of(node));
        output
    }

    fn list(
        &mut self,
        value: NodeId,
        encoding: SlotEncoding,
        kind: fn(Slot) -> SlidingKind,
    ) -> BindResult {
        if self.rows.is_none_or(|rows| rows > MAX_LIST_ROWS) {
            let help = format!("use moving(.., rows) with at most {MAX_LIST_ROWS} rows");
            let length = self
                .rows
                .map_or("any length".into(), |rows| format!("{rows} items"));
            return Err(format!("this would give every row a list of {length}\n{help}").into());
        }
        let value = self.binder.with_concrete_type(value)?;
        let encoded = self.encoded(&[(value, encoding)]);
        let item = slot(value, encoding, self.binder);
        let result = Signature {
            kind: Type::list_of(item.signature.kind.clone()),
            ..item.signature
        };
        Ok(self.accumulate(kind(item), &[encoded], result))
    }

    /// Text that holds the values as the shuffle does; null if one of them is.
    fn encoded(&mut self, values: &[(NodeId, SlotEncoding)]) -> NodeId {
        let mut nodes: Vec<NodeId> = values.iter().map(|&(node, _)| node).collect();
        let slots = values.iter();
        let slots: Vec<Slot> = slots
            .map(|&(node, encoding)| slot(node, encoding, self.binder))
            .collect();
        // This further argument keeps the text from being computed early and carried through the
        // shuffle.
        nodes.push(self.calls.row_number);
        let variant = format!("encode {values:?}");
        let result = Signature::of(Type::Text);
        self.binder.apply(&variant, &nodes, result, move |call| {
            let texts = encode(&slots, &call.args[..slots.len()], call.rows, call.arena);
            call.with_argument_gaps(Values::Text(texts))
        })
    }
}
