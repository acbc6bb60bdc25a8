//! What a job does with its rows, as pipelines that exchanges join.
//!
//! A graph is plain data. It is built once, never changes, and serves every date and every task.

use std::sync::Arc;

use mrrun_expr::{NodeId, Place, Program};
use mrrun_formats::input::Source;
use mrrun_shuffle::Exchange;

use crate::{Counter, Reducer, RowCondition, RowLabel, TablePlan};

pub struct Graph {
    /// Every expression of every pipeline.
    pub program: Program,
    /// Each comes after all that feed the exchange which it reads. Those that fill tables come
    /// first, and those that scan the job's input next.
    pub pipelines: Vec<Pipeline>,
    pub exchanges: Vec<Exchange>,
    pub tables: Vec<TablePlan>,
    pub counters: Vec<Counter>,
    pub conditions: Vec<RowCondition>,
    pub row_labels: Vec<RowLabel>,
}

/// An index into [`Graph::exchanges`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExchangeId(pub usize);

/// An index into [`Graph::tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableId(pub usize);

/// An index into [`Graph::row_labels`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowLabelId(pub usize);

/// An index into [`RunRequest::views`](crate::RunRequest::views).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewId(pub usize);

/// Rows flow from a source, through operators, into a sink. All threads run one pipeline at a time.
pub struct Pipeline {
    pub source: SourceNode,
    pub operators: Vec<Operator>,
    /// Several pipelines may share one. It gets their rows in the order of the pipelines.
    pub sink: SinkNode,
}

pub enum SourceNode {
    Files(FileScan),
    Exchange {
        exchange: ExchangeId,
        reducer: Box<dyn Reducer>,
        /// Whether its groups are those that the report counts.
        counts_groups: bool,
    },
}

pub struct FileScan {
    pub files: FileSet,
    pub source: Arc<dyn Source>,
    /// The input node for each of the source's columns.
    pub fields: Vec<NodeId>,
    /// The input nodes behind `record()`, `file_name()` and `file_path()`.
    pub places: Vec<(Place, NodeId)>,
}

/// Which of a run's lists of files a scan reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSet {
    /// An index into [`RunRequest::inputs`](crate::RunRequest::inputs).
    Input(usize),
    Table(TableId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Gives a row for each item of `list`, with that item in the input node `item`.
    Explode { list: NodeId, item: NodeId },
    /// Gives a row for each of a lookup's `matches`, with the table's row in the input node `row`.
    Join { matches: NodeId, row: NodeId },
    /// Gives the input node `input` the column of `value`, faults and all. So pipelines that read
    /// different fields can go on with the same nodes.
    Assign { input: NodeId, value: NodeId },
    /// Drops the rows for which this condition is not true.
    Filter(NodeId),
    /// Looks for faults in a node. Every node that a sink reads is checked before it.
    Check(NodeId),
    /// Drops all rows of bad records, and accepts the records of the others. Before it a fault
    /// makes a record bad. After it, or in a pipeline that has none, a fault fails the run.
    Accept,
    /// From here on, the message about a fault shows the row that it came from, as it is here.
    Label(RowLabelId),
    /// Adds the rows to [`Graph::counters`].
    Count,
    /// Adds the number of rows to one of the report's figures.
    Measure(Metric),
    /// Notes the rows that break one of the output's requirements, or meet one of its alerts.
    Flag,
    /// Shows the rows to a further sink, if the run has one for this view.
    Show(ViewId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    MappedRows,
    ReducedRows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkNode {
    Exchange(ExchangeId),
    Table(TableId),
    /// The parts of the job's output.
    Output,
}

impl Operator {
    /// The node that it evaluates.
    pub(crate) fn computed(self) -> Option<NodeId> {
        match self {
            Self::Explode { list: node, .. }
            | Self::Join { matches: node, .. }
            | Self::Assign { value: node, .. }
            | Self::Filter(node)
            | Self::Check(node) => Some(node),
            _ => None,
        }
    }

    /// The input node that it sets.
    pub(crate) fn supplied(self) -> Option<NodeId> {
        match self {
            Self::Explode { item: node, .. }
            | Self::Join { row: node, .. }
            | Self::Assign { input: node, .. } => Some(node),
            _ => None,
        }
    }
}

impl Pipeline {
    /// The scan and the number of its input, if the pipeline reads one of the job's inputs.
    pub fn input_scan(&self) -> Option<(&FileScan, usize)> {
        match &self.source {
            SourceNode::Files(
                scan @ FileScan {
                    files: FileSet::Input(input),
                    ..
                },
            ) => Some((scan, *input)),
            _ => None,
        }
    }
}

impl Graph {
    /// The scan of the job's input of this number.
    pub fn input_scan(&self, input: usize) -> &FileScan {
        let mut scans = self.pipelines.iter().filter_map(Pipeline::input_scan);
        let (scan, _) = scans
            .find(|(_, number)| *number == input)
            .expect("every input has a pipeline");
        scan
    }

    /// The source that reads the job's input of this number.
    pub fn input_source(&self, input: usize) -> &dyn Source {
        &*self.input_scan(input).source
    }

    /// The exchange that the job's inputs feed, which is where a cluster cuts the graph.
    pub fn first_exchange(&self) -> Option<ExchangeId> {
        let pipeline = self
            .pipelines
            .iter()
            .find(|pipeline| pipeline.input_scan().is_some())?;
        match pipeline.sink {
            SinkNode::Exchange(exchange) => Some(exchange),
            SinkNode::Table(_) | SinkNode::Output => None,
        }
    }

    /// The most exchanges that hold records at one time. Each does from when it is first fed
    /// until it has been read.
    pub fn max_live_exchanges(&self) -> usize {
        let mut live = Vec::new();
        let mut most = 0;
        for pipeline in &self.pipelines {
            if let SinkNode::Exchange(fed) = pipeline.sink
                && !live.contains(&fed)
            {
                live.push(fed);
            }
            most = most.max(live.len());
            if let SourceNode::Exchange { exchange, .. } = pipeline.source {
                live.retain(|&each| each != exchange);
            }
        }
        most
    }
}
