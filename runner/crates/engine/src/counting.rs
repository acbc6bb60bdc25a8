//! The counters that a job declares.

use mrrun_core::counters::{CounterError, CounterName, CounterSet, MAX_COUNTERS};
use mrrun_core::error::Result;
use mrrun_core::headroom::{Headroom, Reservation};
use mrrun_core::value::{Column, Decimal, Total, Value, Values};
use mrrun_expr::{Frame, NodeId};
use mrrun_shuffle::Sums;
use mrrun_storage::report::RecordCounts;

/// So many counters with `by` keep a table from batch to batch. Each takes 40 KiB or more.
const MAX_OPEN_TABLES: usize = 8;
/// What one value of `by` takes in a set and in the report, besides its name.
const VALUE_BYTES: usize = 320;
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
    fn name_for(&self, value: &[u8]) -> CounterName {
        let name = format!("{}.{}", self.name.name, String::from_utf8_lossy(value));
        CounterName::new(&self.name.group, name)
    }

    fn check_value_count(&self, counted: &CounterSet) -> Result<()> {
        if counted.count_with_prefix(&self.name_for(b"")) > MAX_COUNTERS {
            return Err(CounterError::TooManyValues(self.name.name.clone()).into());
        }
        Ok(())
    }
}

/// Counts one thread's rows.
pub struct Tallier<'c> {
    tallies: Vec<Tally<'c>>,
    counted: Counted,
}

/// What has been put under a name.
struct Counted {
    set: CounterSet,
    bytes: usize,
    reservation: Reservation,
}

/// What one counter has counted and not yet put under a name, which is slow.
struct Tally<'c> {
    counter: &'c Counter,
    /// Without `by`.
    total: Option<Total>,
    /// With `by`.
    sums: Option<Sums>,
    /// How many values of `by` have a name.
    named_values: usize,
}

impl<'c> Tallier<'c> {
    pub fn new(counters: &'c [Counter], headroom: &Headroom) -> Self {
        let tallies = counters.iter().map(|counter| Tally {
            counter,
            total: None,
            sums: None,
            named_values: 0,
        });
        Self {
            tallies: tallies.collect(),
            counted: Counted {
                set: CounterSet::default(),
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
                Counting::Rows { add, by: Some(by) } => {
                    tally.add_by_value(frame, add, by, &mut self.counted)?;
                    tables += 1;
                    if tables > MAX_OPEN_TABLES {
                        tally.flush(&mut self.counted)?;
                    }
                }
                Counting::RejectedRecords | Counting::FilteredRecords => {}
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<CounterSet> {
        for tally in &mut self.tallies {
            tally.flush(&mut self.counted)?;
        }
        Ok(self.counted.set)
    }
}

impl Tally<'_> {
    fn add_all(&mut self, amounts: &Column) {
        if let Some(sum) = sum_of(amounts) {
            self.total.get_or_insert_default().add_total(sum);
        }
    }

    fn add_by_value<'a>(
        &mut self,
        frame: &'a Frame<'a>,
        add: NodeId,
        by: NodeId,
        counted: &mut Counted,
    ) -> Result<()> {
        let all_amounts = frame.eval(add)?;
        let frame = frame.filter(|row| all_amounts.gap(row).is_none());
        if frame.rows == 0 {
            return Ok(());
        }
        let amounts = frame.eval(add)?;
        let values: &[&[u8]] = frame.eval(by)?.slice(frame.arena);

        let is_full = |sums: &Sums| sums.keys() > MAX_COUNTERS || !sums.has_room_for(values);
        if self.sums.as_ref().is_some_and(is_full) {
            self.flush(counted)?;
        }
        let sums = match &mut self.sums {
            Some(sums) => sums,
            empty => empty.insert(Sums::with_room_for(values)?),
        };
        sums.add(values, amounts, frame.arena)
    }

    fn flush(&mut self, counted: &mut Counted) -> Result<()> {
        if let Some(total) = self.total.take() {
            counted.set.add(self.counter.name.clone(), total);
        }
        if let Some(sums) = self.sums.take() {
            for (value, sum) in sums.iter() {
                self.add_under_name(value, Total::of(sum), counted)?;
            }
        }
        Ok(())
    }

    fn add_under_name(
        &mut self,
        value: &[u8],
        total: Total,
        counted: &mut Counted,
    ) -> Result<(), CounterError> {
        let name = self.counter.name_for(value);
        let name_bytes = name.group.len() + name.name.len();
        let known = counted.set.count();
        counted.set.add(name, total);
        if counted.set.count() == known {
            return Ok(());
        }
        let own_name = || self.counter.name.name.clone();
        self.named_values += 1;
        if self.named_values > MAX_COUNTERS {
            return Err(CounterError::TooManyValues(own_name()));
        }
        counted.bytes += VALUE_BYTES + 2 * name_bytes;
        let reserved = counted.reservation.grow_to(counted.bytes);
        reserved.map_err(|shortage| CounterError::TooLarge(own_name(), shortage))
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
