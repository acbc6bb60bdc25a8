//! What a task does differently because the other half of the run is on other machines.

use super::ledger::{Bad, Ledger, Post};
use super::sink::Sink;
use super::{Execution, Totals};
use crate::error::{Error, Result};
use crate::expr::Frame;
use crate::output::report::Records;
use crate::plan::Budget;
use crate::reduce::Record;
use crate::shuffle::{Collector, Merger, Run, limit_fan_in};
use crate::work::Ticket;

impl Execution<'_> {
    /// The map phase of the task of this number, on one thread. `None` if the ledger's entries, which go to `post`,
    /// already fail the run: only `account` knows the lines and the first bad record.
    pub fn map_for_others(&self, number: u32, post: Post) -> Result<Option<(Vec<Run>, Totals)>> {
        let budget = if let Budget::Count(most) = self.plan.budget { most } else { u64::MAX };
        let ledger = Ledger::new(self.mapping.files, Budget::Count(budget), Bad::Posted(post));
        let sink = || Box::new(InTaskOrder(self.collector(0), Ticket { source: number, index: 0 })) as _;
        match self.map(ledger, &sink, number == 0) {
            Err(Error::BadRecords(_)) => Ok(None),
            // The accountant counts the records.
            mapped => mapped.map(|(runs, totals)| Some((runs, Totals { records: Records::default(), ..totals }))),
        }
    }

    /// Keeps the run's ledger from records that hold what all tasks posted, and sort in the order of the input.
    pub fn account(&self, entries: Vec<Run>) -> Result<Records> {
        let mut ledger = self.ledger();
        self.each_record(entries, |record| ledger.replay(record.payload))?;
        ledger.close()
    }

    /// In key order.
    pub fn each_record(&self, runs: Vec<Run>, visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let runs = limit_fan_in(runs, self.shares.allowance.bytes, self.spills, self.crew)?;
        Merger::visit(&runs, self.shares.allowance.block_bytes, self.crew, visit)
    }

    /// The memory for the rows that a reduce task is sent, and that for ledger entries.
    pub fn intake_bytes(&self) -> (usize, usize) {
        (self.shares.allowance.bytes * self.shares.threads, self.shares.output / 2)
    }
}

/// Numbers all of a task's blocks as one source, so that the rows of all tasks sort in input order.
struct InTaskOrder<'c>(Collector<'c>, Ticket);

impl Sink for InTaskOrder<'_> {
    fn start_unit(&mut self, _: Ticket) {
        self.0.start_unit(self.1);
        self.1 = self.1.next(false);
    }

    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        self.0.add(frame)
    }

    fn finish(self: Box<Self>) -> Result<Vec<Run>> {
        self.0.finish()
    }
}
