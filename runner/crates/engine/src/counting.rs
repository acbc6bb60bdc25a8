//! The counters that a job declares.

use std::collections::HashMap;

use mrrun_core::counters::{CounterError, CounterName, CounterSet, MAX_COUNTERS};
use mrrun_core::error::Result;
use mrrun_core::headroom::{Headroom, Reservation};
use mrrun_core::value::{Column, Decimal, Total, Value, Values};
use mrrun_expr::{Frame, NodeId};
use mrrun_shuffle::Sums;
use mrrun_storage::report::RecordCounts;

/// So many counters with `by` sum in a group table, which is fast but takes 160 KiB or more.
const MAX_TABLES: usize = 8;
/// What one value of `by` takes in a set and in the report, besides its name.
const VALUE_BYTES: usize = 400;
/// So much of that is part of a thread's own share.
const USUAL_BYTES: usize = 1 << 20;

pub struct Counter {
    pub name: CounterName,
    pub counting: Counting,
}

pub enum Counting {
    RejectedRecords,
    FilteredRecords,
    /// Accepted rows. `add` and `by` are null in the rows that do not count.
    Rows {
        add: NodeId,
        by: Option<NodeId>,
    },
}

impl Counter {
    /// Every node that the counter reads.
    pub fn inputs(&self) -> Vec<NodeId> {
        match self.counting {
            Counting::Rows { add, by } => by.into_iter().chain([add]).collect(),
            Counting::RejectedRecords | Counting::FilteredRecords => Vec::new(),
        }
    }

    /// Adds what is known only at the end of the run, to what all threads and tasks have counted.
    pub fn complete(&self, counted: &mut CounterSet, records: RecordCounts) -> Result<()> {
        let amount = match self.counting {
            Counting::RejectedRecords => records.rejected,
            Counting::FilteredRecords => records.filtered,
            // It is shown even if no row counted.
            Counting::Rows { by: None, .. } => 0,
            Counting::Rows { by: Some(_), .. } => return self.check_value_count(counted),
        };
        counted.add(self.name.clone(), Total::of(amount.into()));
        Ok(())
    }

    /// The counter that is kept for one value of `by`.
    fn name_for(&self, value: &str) -> CounterName {
        let name = format!("{}.{value}", self.name.name);
        CounterName::new(&self.name.group, name)
    }

    fn check_value_count(&self, counted: &CounterSet) -> Result<()> {
        if counted.count_with_prefix(&self.name_for("")) > MAX_COUNTERS {
            return Err(CounterError::TooManyValues(self.name.name.clone()).into());
        }
        Ok(())
    }
}

/// Counts one thread's rows.
pub struct Tallier<'c> {
    tallies: Vec<Tally<'c>>,
    memory: ValueMemory,
}

/// What the values of `by` take, in all of a thread's tallies.
struct ValueMemory {
    bytes: usize,
    reservation: Reservation,
}

/// What one counter has counted and not yet put under a name, which is slow.
struct Tally<'c> {
    counter: &'c Counter,
    /// Without `by`.
    total: Option<Total>,
    /// With `by`.
    by_value: HashMap<String, Total>,
    /// What has yet to go there. Only the first counters with `by` have such a table.
    sums: Option<Sums>,
}

impl<'c> Tallier<'c> {
    pub fn new(counters: &'c [Counter], headroom: &Headroom) -> Self {
        let tallies = counters.iter().map(|counter| Tally {
            counter,
            total: None,
            by_value: HashMap::new(),
            sums: None,
        });
        Self {
            tallies: tallies.collect(),
            memory: ValueMemory {
                bytes: 0,
                reservation: headroom.reservation("keeping the values of `by`", USUAL_BYTES),
            },
        }
    }

    pub fn count<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        let mut tables = 0;
        for tally in &mut self.tallies {
            match tally.counter.counting {
                Counting::Rows { add, by: None } => tally.add_all(&frame.eval(add)?),
                Counting::Rows { add, by: Some(by) } if tables < MAX_TABLES => {
                    tables += 1;
                    tally.add_to_table(frame, add, by, &mut self.memory)?;
                }
                Counting::Rows { add, by: Some(by) } => {
                    tally.add_each(frame, add, by, &mut self.memory)?
                }
                Counting::RejectedRecords | Counting::FilteredRecords => {}
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<CounterSet> {
        let mut counted = CounterSet::default();
        for mut tally in self.tallies {
            tally.flush(&mut self.memory)?;
            if let Some(total) = tally.total {
                counted.add(tally.counter.name.clone(), total);
            }
            for (value, total) in tally.by_value {
                counted.add(tally.counter.name_for(&value), total);
            }
        }
        Ok(counted)
    }
}

impl Tally<'_> {
    fn add_all(&mut self, amounts: &Column) {
        if let Some(sum) = sum_of(amounts) {
            self.total.get_or_insert_default().add_total(sum);
        }
    }

    fn add_to_table<'a>(
        &mut self,
        frame: &'a Frame<'a>,
        add: NodeId,
        by: NodeId,
        memory: &mut ValueMemory,
    ) -> Result<()> {
        let all_amounts = frame.eval(add)?;
        let frame = frame.filter(|row| all_amounts.gap(row).is_none());
        let amounts = frame.eval(add)?;
        let values: &[&[u8]] = frame.eval(by)?.slice(frame.arena);

        let is_full = |sums: &Sums| sums.keys() > MAX_COUNTERS || !sums.has_room_for(values);
        if self.sums.as_ref().is_some_and(is_full) {
            self.flush(memory)?;
        }
        let sums = match &mut self.sums {
            Some(sums) => sums,
            empty => empty.insert(Sums::with_room_for(values)?),
        };
        sums.add(values, amounts, frame.arena)
    }

    fn add_each<'a>(
        &mut self,
        frame: &'a Frame<'a>,
        add: NodeId,
        by: NodeId,
        memory: &mut ValueMemory,
    ) -> Result<()> {
        let amounts = frame.eval(add)?;
        let values: &[&[u8]] = frame.eval(by)?.slice(frame.arena);
        for (row, value) in values.iter().enumerate() {
            if let Ok(Value::Number(amount)) = amounts.get(row) {
                self.add_one(value, amount, memory)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, memory: &mut ValueMemory) -> Result<()> {
        if let Some(sums) = self.sums.take() {
            for (value, sum) in sums.iter() {
                self.add_one(value, sum, memory)?;
            }
        }
        Ok(())
    }

    fn add_one(
        &mut self,
        value: &[u8],
        amount: Decimal,
        memory: &mut ValueMemory,
    ) -> Result<(), CounterError> {
        let value = String::from_utf8_lossy(value);
        if let Some(total) = self.by_value.get_mut(&*value) {
            total.add(amount);
            return Ok(());
        }
        let CounterName { group, name } = &self.counter.name;
        if self.by_value.len() == MAX_COUNTERS {
            return Err(CounterError::TooManyValues(name.clone()));
        }
        memory.bytes += VALUE_BYTES + 2 * (group.len() + name.len() + value.len());
        let reserved = memory.reservation.grow_to(memory.bytes);
        reserved.map_err(|shortage| CounterError::TooLarge(name.clone(), shortage))?;
        self.by_value.insert(value.into(), Total::of(amount));
        Ok(())
    }
}

/// `None` if every row is null, so that such a batch does not lend the total its scale.
fn sum_of(amounts: &Column) -> Option<Total> {
    if let Values::Fixed(units, scale) = amounts.values {
        let has_value = |row: usize| amounts.gap(row).is_none();
        if !(0..units.len()).any(has_value) {
            return None;
        }
        // Multiplying by 0 or 1 keeps the loop free of branches.
        let terms = units
            .iter()
            .enumerate()
            .map(|(row, &units)| i128::from(units * i64::from(has_value(row))));
        return Some(Total::of(Decimal {
            units: terms.sum(),
            scale,
        }));
    }
    let mut total: Option<Total> = None;
    for row in 0..amounts.len() {
        if let Ok(Value::Number(amount)) = amounts.get(row) {
            total.get_or_insert_default().add(amount);
        }
    }
    total
}
