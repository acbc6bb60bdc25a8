//! Where a pipeline's rows end.

use mrrun_core::error::Result;
use mrrun_core::work::Ticket;
use mrrun_expr::Frame;
use mrrun_formats::output::{PartWriter, Parts};
use mrrun_storage::listing::InputFile;

/// What all threads of a pipeline write to.
pub trait Sink: Sync {
    /// A writer for one thread.
    fn writer(&self) -> Box<dyn SinkWriter + '_>;

    /// How often a long text is held on its way through the sink, and whatever reads that.
    fn text_copies(&self) -> usize {
        4
    }
}

/// Rows come in units. The tickets of the units give the order of all rows.
pub trait SinkWriter {
    /// In a pipeline that scans files, says which file the next unit is from.
    fn start_file(&mut self, _file: &InputFile) {}

    fn start_unit(&mut self, _ticket: Ticket) {}

    /// The frame has rows, and no node that the sink reads has a fault in them.
    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()>;

    /// Whether the unit should end soon, to free memory.
    fn is_full(&self) -> bool {
        false
    }

    fn end_unit(&mut self, _ticket: Ticket, _ends_source: bool) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Sink for Parts<'_> {
    fn text_copies(&self) -> usize {
        2
    }

    fn writer(&self) -> Box<dyn SinkWriter + '_> {
        Box::new(OutputWriter {
            parts: Parts::writer(self),
            ticket: Ticket::default(),
        })
    }
}

struct OutputWriter<'p, 'r> {
    parts: PartWriter<'p, 'r>,
    /// That of the open unit.
    ticket: Ticket,
}

impl SinkWriter for OutputWriter<'_, '_> {
    fn start_unit(&mut self, ticket: Ticket) {
        self.ticket = ticket;
    }

    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        self.parts.make_room(self.ticket)?;
        self.parts.add(frame)
    }

    fn is_full(&self) -> bool {
        self.parts.is_full()
    }

    fn end_unit(&mut self, ticket: Ticket, ends_source: bool) -> Result<()> {
        self.parts.hand_in(ticket, ends_source)
    }
}
