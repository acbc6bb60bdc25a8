//! Runs the pipelines that fill tables, and keeps account of the memory that those take.

use mrrun_core::error::Result;
use mrrun_core::work::WorkerPool;
use mrrun_expr::Environment;
use mrrun_shuffle::SpillArea;
use mrrun_storage::listing::LEAST_RUN_BYTES;

use crate::execution::scan_run;
use crate::large_join::{DiskTables, WindowedTable, Workspace};
use crate::resources::Shares;
use crate::table::{LoadedTable, TableSink};
use crate::{Downstream, Ledger, Resources, RunContext, RunRequest, SinkNode, SourceNode};

/// What a run's tables take, besides their places in its environment.
#[derive(Default)]
pub struct Tables {
    /// Of all that are in memory.
    memory_bytes: usize,
    pub on_disk: DiskTables,
}

impl Tables {
    pub fn load(
        request: &RunRequest,
        spills: &SpillArea,
        environment: &mut Environment,
    ) -> Result<Self> {
        let resources = request.resources;
        let mut tables = Self::default();
        for pipeline in &request.graph.pipelines {
            let (SourceNode::Files(file_scan), SinkNode::Table(id)) =
                (&pipeline.source, pipeline.sink)
            else {
                continue;
            };
            let files = &request.tables[id.0];
            let free_bytes = tables.free_bytes(resources);
            let max_bytes = free_bytes.min(resources.spill_bytes.unwrap_or(usize::MAX));
            let sizes = files.iter().map(|it| it.size.unwrap_or(free_bytes as u64));
            let file_bytes = sizes.sum();

            let join_bytes = tables.join_bytes(resources);
            let shares = Shares::for_input(request, file_bytes, tables.memory_bytes + join_bytes);
            let pool = WorkerPool::new(shares.threads);
            let workspace = Workspace::new(&pool, spills, resources, join_bytes);
            let plan = &request.graph.tables[id.0];
            let sink = TableSink::new(plan, workspace, file_bytes, max_bytes)?;
            let context =
                RunContext::new(request, environment, &pool, spills, shares, &tables.on_disk);
            let downstream = Downstream::new(&context, &pipeline.operators, &sink);
            let mut ledger = Ledger::forbidding("a lookup table has a bad record");
            let mut target = scan_run(file_scan, &downstream, &mut ledger);
            file_scan.source.scan(&context.scan(files), &mut target)?;

            match sink.into_table(id)? {
                LoadedTable::Memory(table) => {
                    tables.memory_bytes += table.bytes();
                    environment.tables.push(table);
                }
                LoadedTable::Disk(table) => {
                    tables.on_disk.tables.push(table);
                    environment.tables.push(Box::new(WindowedTable(id)));
                }
            }
        }
        if !tables.on_disk.tables.is_empty() {
            tables.on_disk.bytes = tables.join_bytes(resources);
        }
        Ok(tables)
    }

    /// All tables together may take half of the memory, unless the headroom needs that.
    fn free_bytes(&self, resources: &Resources) -> usize {
        let taken = resources.headroom.capacity() + LEAST_RUN_BYTES;
        let most = (resources.memory / 2).min(resources.memory.saturating_sub(taken));
        most.saturating_sub(self.memory_bytes)
    }

    /// For tables on disk: what those in memory leave, but enough to sort with.
    fn join_bytes(&self, resources: &Resources) -> usize {
        let beside_headroom = resources.memory - resources.headroom.capacity();
        self.free_bytes(resources).max(beside_headroom / 8)
    }

    /// The memory that the rest of the run cannot have.
    pub fn bytes(&self) -> usize {
        self.memory_bytes + self.on_disk.bytes
    }
}
