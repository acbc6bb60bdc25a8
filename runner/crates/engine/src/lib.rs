//! Runs a [`Graph`] of pipelines on threads.
//!
//! The engine knows sources, reducers and sinks only through their traits. It knows nothing of job
//! files, plugins or where an output is published.

mod attempts;
mod counting;
mod distributed;
mod error;
mod exchange;
mod execution;
mod explode;
mod flagged;
mod graph;
mod join;
mod large_join;
mod ledger;
mod ordered_parts;
mod pipeline;
mod reducer;
mod reducers;
mod resources;
mod scan;
mod shared;
mod sink;
mod table;
mod tables;
mod timeline;
mod totals;
mod turns;
mod verdicts;
mod window;

pub use counting::{Counter, Counting};
pub use execution::{Execution, RunContext, RunRequest, run};
pub use flagged::{ConditionKind, Flagged, RowCondition};
pub use graph::{
    ExchangeId, FileScan, FileSet, Graph, Metric, Operator, Pipeline, RowLabelId, SinkNode,
    SourceNode, TableId, ViewId,
};
pub use ledger::{Budget, Ledger, LedgerSection};
pub use ordered_parts::OrderedPartsReducer;
pub use pipeline::Downstream;
pub use reducer::{RangeOutput, RangeReducer, Reducer, ReducerInput};
pub use reducers::{AggregateReducer, SortReducer};
pub use resources::Resources;
pub use scan::ScanRun;
pub use shared::{Damage, DamageFinder, TimeSpan, empty_folder, run_all, scan_groups};
pub use sink::{Sink, SinkWriter};
pub use table::TablePlan;
pub use timeline::{Tally, Timeline, TimelineRequest};
pub use totals::Totals;
pub use verdicts::RowLabel;
pub use window::{
    KeyTotals, Shift, SlidingAggregate, SlidingKind, WindowCall, WindowFunction, WindowPass,
    WindowReducer,
};
