//! Puts the bound sections of a job together as a graph of pipelines.

use std::collections::HashSet;

use mrrun_engine::{
    ExchangeId, FileScan, Graph, Metric, Operator, Pipeline, RowLabel, RowLabelId, SinkNode,
    SourceNode, TableId, TablePlan, ViewId,
};
use mrrun_expr::{Binder, NodeId};
use mrrun_formats::output::OutputPlan;
use mrrun_shuffle::Exchange;

use crate::clauses::Named;
use crate::conditions::BoundConditions;
use crate::lookup::{self, LookupPlan};
use crate::records::InputScan;
use crate::rows::Base;
use crate::stage::{self, Stage};
use crate::step::{Step, Steps};

/// The rows at one point of the graph, as a preview shows them.
pub struct View {
    pub title: String,
    /// One for each column.
    pub names: Vec<String>,
    pub columns: Vec<NodeId>,
    /// The rows' folder and part, where those are known and there are several.
    pub destination: Vec<NodeId>,
}

impl View {
    fn new(title: &str, columns: impl Iterator<Item = (String, NodeId)>) -> Self {
        let (names, columns) = columns.unzip();
        Self {
            title: title.into(),
            names,
            columns,
            destination: Vec::new(),
        }
    }
}

/// Builds a graph from its sources onwards.
#[derive(Default)]
pub struct GraphBuilder {
    table_pipelines: Vec<Pipeline>,
    finished: Vec<Pipeline>,
    /// The pipelines that have no sink yet. They will all get the same one.
    open: Vec<(SourceNode, Vec<Operator>)>,
    exchanges: Vec<Exchange>,
    tables: Vec<TablePlan>,
    views: Vec<View>,
    row_labels: Vec<RowLabel>,
}

impl GraphBuilder {
    /// The one that the rows come from at this point.
    pub fn last_exchange(&self) -> Option<ExchangeId> {
        self.exchanges.len().checked_sub(1).map(ExchangeId)
    }

    /// A fault in one of `operators` makes a record of the table bad.
    pub fn add_table(&mut self, table: TablePlan, scan: FileScan, mut operators: Vec<Operator>) {
        operators.push(Operator::Accept);
        let sink = SinkNode::Table(TableId(self.tables.len()));
        self.tables.push(table);
        self.table_pipelines.push(Pipeline {
            source: SourceNode::Files(scan),
            operators,
            sink,
        });
    }

    fn start(&mut self, source: SourceNode) {
        self.open.push((source, Vec::new()));
    }

    /// Opens the pipeline of one input, beside those of the others.
    fn start_input(&mut self, input: InputScan, binder: &Binder) {
        let title = match &input.name {
            Some(name) => format!("Fields of {name} that the job uses"),
            None => "Fields that the job uses".into(),
        };
        let labelled = |&node: &NodeId| (binder.program[node].label.clone(), node);
        let view = View::new(&title, input.scan.fields.iter().map(labelled));
        let others = std::mem::take(&mut self.open);
        self.start(SourceNode::Files(input.scan));
        self.show(view);
        for operator in input.operators {
            self.push(operator);
        }
        self.open.splice(..0, others);
    }

    fn push(&mut self, operator: Operator) {
        for (_, operators) in &mut self.open {
            operators.push(operator);
        }
    }

    fn filter(&mut self, conditions: &[NodeId]) {
        for &condition in conditions {
            self.push(Operator::Filter(condition));
        }
    }

    /// Passes over constants, and nodes that these rows have been checked for.
    fn check(&mut self, nodes: &[NodeId], binder: &Binder) {
        for (_, operators) in &mut self.open {
            let mut checked = HashSet::new();
            for operator in operators.iter() {
                if let Operator::Check(node) = operator {
                    checked.insert(*node);
                }
            }
            for &node in nodes {
                if binder.constant_of(node).is_none() && checked.insert(node) {
                    operators.push(Operator::Check(node));
                }
            }
        }
    }

    /// A view with no column is left out.
    fn show(&mut self, view: View) {
        if view.columns.is_empty() {
            return;
        }
        self.push(Operator::Show(ViewId(self.views.len())));
        self.views.push(view);
    }

    fn end(&mut self, sink: SinkNode) {
        for (source, operators) in self.open.drain(..) {
            self.finished.push(Pipeline {
                source,
                operators,
                sink,
            });
        }
    }

    /// Has messages about these rows show them with `columns`, as rows of the step of this number.
    fn label_rows(&mut self, step: usize, columns: &[Named], binder: &Binder) {
        self.push(Operator::Label(RowLabelId(self.row_labels.len())));
        let columns = named_nodes(columns).collect();
        self.row_labels.push(RowLabel {
            step,
            columns,
            zone: binder.zone.clone(),
        });
    }

    /// Sends the rows through an exchange, and goes on with those that its reducer gives. They are
    /// yet to meet the stage's conditions, which are returned.
    fn shuffle(&mut self, stage: Stage, counts_groups: bool, binder: &Binder) -> Vec<NodeId> {
        // An exchange that does not number its rows gives the same for any order of them.
        if stage.exchange.ordinal.is_none()
            && let Some(before) = self.exchanges.last_mut()
        {
            before.is_ordered = false;
        }
        let exchange = ExchangeId(self.exchanges.len());
        self.check(&stage.exchange.inputs(), binder);
        self.end(SinkNode::Exchange(exchange));
        self.exchanges.push(stage.exchange);
        self.start(SourceNode::Exchange {
            exchange,
            reducer: stage.reducer,
            counts_groups,
        });
        stage.having
    }
}

pub fn named_nodes(columns: &[Named]) -> impl Iterator<Item = (String, NodeId)> {
    columns
        .iter()
        .filter_map(|column| Some((column.name.clone(), column.node?)))
}

/// A job whose expressions are all bound.
pub struct BoundJob<'j, 'o> {
    pub steps: Steps<'j>,
    /// The stage that puts each part in the order asked for.
    pub order: Option<Stage>,
    pub output: &'o OutputPlan,
    pub conditions: BoundConditions,
}

pub struct Assembled {
    pub graph: Graph,
    /// The last is the output.
    pub views: Vec<View>,
    pub lookups: Vec<LookupPlan>,
    /// Whether the keys of the first exchange start with the rows' destination.
    pub is_cut_by_destination: bool,
}

impl BoundJob<'_, '_> {
    /// With `needs_exchange`, the graph has one even if the job sorts nothing. On a cluster, that
    /// brings the rows of each part together in input order.
    pub fn assemble(self, needs_exchange: bool, mut binder: Binder) -> Assembled {
        let Self {
            steps: Steps {
                steps, counters, ..
            },
            mut order,
            output,
            conditions,
        } = self;
        let destination: Vec<NodeId> = output.folder.into_iter().chain(output.part).collect();
        let first_reducer = steps.iter().position(|step| step.reduced.stage.is_some());
        if needs_exchange && first_reducer.is_none() && order.is_none() {
            order = Some(stage::sorting(
                &destination,
                &[],
                None,
                &output.columns,
                &mut binder,
            ));
        }
        let last = steps.len() - 1;

        let mut graph = GraphBuilder::default();
        let mut lookups = Vec::new();
        for (index, step) in steps.into_iter().enumerate() {
            let mapped_columns = step.mapped_columns();
            let Step {
                scope,
                row,
                reduced,
            } = step;
            let operators = lookup::arrange(
                &scope.explodes,
                &scope.lookups,
                &row.filters,
                &binder.program,
            );
            for lookup in scope.lookups {
                lookups.extend(lookup.finish(&mut graph, &mut binder));
            }
            match scope.base {
                Base::Record(records) => {
                    for input in records.into_scans() {
                        graph.start_input(input, &binder);
                    }
                }
                Base::Row(columns) => {
                    graph.show(View::new(
                        &format!("Rows into step {index}"),
                        named_nodes(&columns),
                    ));
                    graph.label_rows(index, &columns, &binder);
                }
            }
            for operator in operators {
                graph.push(operator);
            }
            graph.check(&row.checks, &binder);

            if index == 0 {
                // A fault in whatever the first step computes from a record makes that record bad.
                let consumed = match (&reduced.stage, &order) {
                    (Some(stage), _) => stage.exchange.inputs(),
                    (None, _) if index < last => Vec::new(),
                    (None, Some(order)) => order.exchange.inputs(),
                    (None, None) => output.inputs(),
                };
                graph.check(&consumed, &binder);
                let counted = counters.iter().flat_map(|counter| counter.inputs());
                graph.check(&Vec::from_iter(counted), &binder);
                graph.push(Operator::Accept);
                graph.push(Operator::Measure(Metric::MappedRows));
                graph.push(Operator::Count);
                graph.show(View::new("Rows of [map]", named_nodes(&mapped_columns)));
            }

            let Some(stage) = reduced.stage else {
                continue;
            };
            let is_first_reducer = first_reducer == Some(index);
            let having = graph.shuffle(stage, is_first_reducer, &binder);
            graph.label_rows(index, &reduced.columns, &binder);
            graph.filter(&having);
            if is_first_reducer {
                graph.push(Operator::Measure(Metric::ReducedRows));
            }
        }

        if let Some(order) = order {
            graph.shuffle(order, false, &binder);
        }
        graph.check(&output.inputs(), &binder);
        let names = output.layout.columns.iter().map(|(name, _)| name.clone());
        graph.show(View {
            destination,
            ..View::new("Output", names.zip(output.columns.iter().copied()))
        });
        for operator in conditions.operators {
            graph.push(operator);
        }
        graph.end(SinkNode::Output);

        let GraphBuilder {
            table_pipelines: mut pipelines,
            finished,
            exchanges,
            tables,
            views,
            row_labels,
            ..
        } = graph;
        pipelines.extend(finished);
        Assembled {
            graph: Graph {
                program: binder.program,
                pipelines,
                exchanges,
                tables,
                counters,
                conditions: conditions.conditions,
                row_labels,
            },
            views,
            lookups,
            is_cut_by_destination: first_reducer.is_none_or(|index| index == last),
        }
    }
}
