//! Where a thread's rows go next.

use crate::error::Result;
use crate::expr::Frame;
use crate::input::InputFile;
use crate::output::PartWriter;
use crate::shuffle::{Collector, Run};
use crate::work::Ticket;

/// Makes a thread's sink.
pub type NewSink<'s> = dyn Fn() -> Box<dyn Sink + 's> + Sync + 's;

/// Rows come in units, whose tickets give the order of all rows.
pub trait Sink {
    /// In the map phase, says which file the next unit is from.
    fn start_file(&mut self, _file: &InputFile) {}

    fn start_unit(&mut self, _ticket: Ticket) {}

    /// No column that the sink reads has a fault.
    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()>;

    /// Whether the unit should end soon, to free memory.
    fn is_full(&self) -> bool {
        false
    }

    fn end_unit(&mut self, _ticket: Ticket, _ends_source: bool) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<Run>> {
        Ok(Vec::new())
    }
}

impl Sink for Collector<'_> {
    fn start_unit(&mut self, ticket: Ticket) {
        Collector::start_unit(self, ticket);
    }

    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        Collector::add(self, frame)
    }

    fn finish(self: Box<Self>) -> Result<Vec<Run>> {
        Collector::finish(*self)
    }
}

impl Sink for PartWriter<'_, '_> {
    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        PartWriter::add(self, frame)
    }

    fn is_full(&self) -> bool {
        PartWriter::is_full(self)
    }

    fn end_unit(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        self.hand_in(ticket, ends_source)
    }
}
