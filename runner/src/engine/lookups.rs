//! Reads lookup tables, through the same map phase as any input.

use std::path::PathBuf;

use parking_lot::Mutex;

use super::ledger::{Bad, Ledger};
use super::mapper::Mapping;
use super::sink::Sink;
use super::streaming::Workshop;
use super::{Resources, Task};
use crate::error::{Error, Result};
use crate::expr::{Environment, Frame, LookupTable};
use crate::input::InputFile;
use crate::plan::{Budget, LookupPlan};
use crate::value::excerpt;
use crate::work::Crew;

/// Two boxes, their allocations' overhead, and a table that doubles.
const ENTRY_BYTES: usize = 140;

struct Filling<'f> {
    lookup: &'f LookupPlan,
    file: PathBuf,
    /// The table, and the bytes that all tables take so far.
    table: &'f Mutex<(LookupTable, usize)>,
    most_bytes: usize,
}

/// Fills in the environment's tables, and returns the memory that they take.
pub fn load(task: &Task, resources: &Resources, workshop: Workshop, environment: &mut Environment) -> Result<usize> {
    let mut bytes = 0;
    for (lookup, files) in task.plan.lookups.iter().zip(&task.tables) {
        let table = Mutex::new((LookupTable::default(), bytes));
        let mapping = Mapping {
            program: &task.plan.program,
            environment,
            map: &lookup.map,
            counters: &[],
            settings: &lookup.input.settings,
            files,
            sources: files,
            workshop,
            block_bytes: resources.block_bytes,
            progress: Default::default(),
        };
        let sink =
            || Box::new(Filling { lookup, file: PathBuf::new(), table: &table, most_bytes: resources.memory / 2 }) as _;
        // One thread, so that the repeated key that is named is always the same one.
        let ledger = Ledger::new(files, Budget::Count(0), Bad::Fatal("a lookup table has a bad record"));
        mapping.run(&Crew::new(1), ledger, 0, &sink)?;
        let (table, taken) = table.into_inner();
        environment.tables.push(table);
        bytes = taken;
    }
    Ok(bytes)
}

impl Sink for Filling<'_> {
    fn start_file(&mut self, file: &InputFile) {
        self.file.clone_from(&file.path);
    }

    fn add<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let LookupPlan { name, key, row, key_text, .. } = self.lookup;
        let (keys, rows) = (frame.eval(*key)?, frame.eval(*row)?.slice::<&[u8]>(frame.arena));
        let (table, bytes) = &mut *self.table.lock();
        let failed = |problem| Err(Error::Input { path: self.file.clone(), problem });
        for (index, &key) in
            keys.slice::<&[u8]>(frame.arena).iter().enumerate().filter(|(index, _)| keys.gap(*index).is_none())
        {
            if table.insert(key.into(), rows[index].into()).is_some() {
                let shown = excerpt(frame.eval(*key_text)?.slice::<&[u8]>(frame.arena)[index], 100);
                return failed(format!("the lookup `{name}` has the key '{shown}' more than once"));
            }
            *bytes += key.len() + rows[index].len() + ENTRY_BYTES;
        }
        if *bytes > self.most_bytes {
            failed(format!("the lookup `{name}` does not fit in half of --memory"))
        } else {
            Ok(())
        }
    }
}
