//! The table of aggregates. Each one's `bind` asks a [`Grouping`] for what it needs of the shuffle.

mod grouping;
mod instants;
mod lists;
mod picks;
mod statistics;
mod totals;

use mrrun_expr::{BindResult, Binder, NodeId};

pub use grouping::Grouping;
pub use picks::comparable;

pub struct Aggregate {
    pub usage: &'static str,
    pub doc: &'static str,
    /// Gives the node for the result. There are as many arguments as `usage` allows.
    pub(super) bind: fn(&mut Grouping, &[NodeId], &mut Binder) -> BindResult,
}

pub const AGGREGATES: &[Aggregate] = &[
    Aggregate {
        usage: "count([x])",
        doc: "The rows, or those in which x is not null. count(*) is count().",
        bind: Grouping::count,
    },
    Aggregate {
        usage: "count_if(condition)",
        doc: "The rows in which the condition is true.",
        bind: totals::count_if,
    },
    Aggregate {
        usage: "count_distinct(x)",
        doc: "The number of different values.",
        bind: lists::count_distinct,
    },
    Aggregate {
        usage: "sum(x)",
        doc: "The exact sum; for floats, rounded once.",
        bind: totals::sum,
    },
    Aggregate {
        usage: "mean(x)",
        doc: "sum(x) / count(x).",
        bind: totals::mean,
    },
    Aggregate {
        usage: "avg(x)",
        doc: "The same as mean(x).",
        bind: totals::mean,
    },
    Aggregate {
        usage: "min(x)",
        doc: "The least value. A field counts as a number; \
              write min(text(x)) or min(timestamp(x)) otherwise.",
        bind: picks::min,
    },
    Aggregate {
        usage: "max(x)",
        doc: "The greatest value, as for min.",
        bind: picks::max,
    },
    Aggregate {
        usage: "first(x)",
        doc: "The first value, by reduce.order_by and then input order.",
        bind: picks::first,
    },
    Aggregate {
        usage: "last(x)",
        doc: "The last value in that order.",
        bind: picks::last,
    },
    Aggregate {
        usage: "arg_min(x, by)",
        doc: "x in the row with the least by, which counts as in min; the earliest, among equals.",
        bind: picks::arg_min,
    },
    Aggregate {
        usage: "arg_max(x, by)",
        doc: "x in the row with the greatest by; the earliest, among equals.",
        bind: picks::arg_max,
    },
    Aggregate {
        usage: "median(x)",
        doc: "percentile(x, 0.5).",
        bind: statistics::median,
    },
    Aggregate {
        usage: "percentile(x, fraction)",
        doc: "The exact value that far, from 0 to 1, through the sorted values, \
              interpolated between two.",
        bind: statistics::percentile,
    },
    Aggregate {
        usage: "stddev(x)",
        doc: "The sample standard deviation, to 15 digits; null for fewer than two values.",
        bind: statistics::deviation,
    },
    Aggregate {
        usage: "variance(x)",
        doc: "The sample variance, likewise.",
        bind: statistics::variance,
    },
    Aggregate {
        usage: "corr(x, y)",
        doc: "Pearson's correlation over the rows that have both, to 15 digits; \
              null if either never varies.",
        bind: statistics::correlation,
    },
    Aggregate {
        usage: "collect(x)",
        doc: "A list of the values, in the order of first(x).",
        bind: lists::collect,
    },
    Aggregate {
        usage: "collect_distinct(x)",
        doc: "A sorted list of the different values.",
        bind: lists::collect_distinct,
    },
];
