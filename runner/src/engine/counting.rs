//! The job's counters.

use crate::error::{Error, Result};
use crate::expr::Frame;
use crate::output::report::{Counters, Records};
use crate::plan::{Counter, Counting};
use crate::plugin::Counts;
use crate::reduce::Sums;
use crate::value::{Column, Decimal, Total, Value, Values};

const MAX_VALUES: usize = 10_000;

/// For each counter, its totals by the value of `by`, which is empty if it has none.
#[derive(Default)]
pub struct Tallies(pub Vec<foldhash::HashMap<Vec<u8>, Total>>);

/// Counts one thread's rows.
pub struct Tallier<'c> {
    counters: &'c [Counter],
    tallies: Tallies,
    /// For each counter with a `by`: sums that have not yet gone into `tallies`.
    recent: Vec<Option<Sums>>,
}

fn too_many(counter: &Counter) -> Error {
    Error::Failed(format!(
        "the counter `{}` has more than {MAX_VALUES} values of `by`; use a reducer for so many",
        counter.name
    ))
}

impl<'c> Tallier<'c> {
    pub fn new(counters: &'c [Counter]) -> Self {
        let tallies = Tallies(vec![Default::default(); counters.len()]);
        Self { counters, tallies, recent: counters.iter().map(|_| None).collect() }
    }

    pub fn count<'a>(&mut self, frame: &'a Frame<'a>) -> Result<()> {
        for ((counter, totals), recent) in self.counters.iter().zip(&mut self.tallies.0).zip(&mut self.recent) {
            let Counting::Rows { add, by } = counter.counting else { continue };
            let amounts = frame.eval(add)?;
            let Some(by) = by else {
                total_of(&amounts).into_iter().for_each(|total| totals.entry(Vec::new()).or_default().add_wide(total));
                continue;
            };
            let counted = frame.filter(|row| amounts.gap(row).is_none());
            let (amounts, values) = (counted.eval(add)?, counted.eval(by)?.slice::<&[u8]>(frame.arena));
            if let Some(full) = recent.take_if(|sums| sums.keys() > MAX_VALUES || !sums.has_room_for(values)) {
                settle(&full, totals, counter)?;
            }
            let sums = recent.take().map_or_else(|| Sums::with_room_for(values), Ok)?;
            recent.insert(sums).add(values, amounts, frame.arena)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Tallies> {
        for ((counter, totals), recent) in self.counters.iter().zip(&mut self.tallies.0).zip(self.recent) {
            recent.into_iter().try_for_each(|sums| settle(&sums, totals, counter))?;
        }
        Ok(self.tallies)
    }
}

/// `None` if every row is null.
fn total_of(amounts: &Column) -> Option<Total> {
    if let Values::Fixed(units, scale) = amounts.values {
        let counts = |row: usize| amounts.gap(row).is_none();
        let sum = units.iter().enumerate().map(|(row, &units)| i128::from(units * i64::from(counts(row)))).sum();
        return (0..units.len()).any(counts).then(|| Total::of(Decimal { units: sum, scale }));
    }
    let mut total = None;
    for row in 0..amounts.len() {
        if let Ok(Value::Number(amount)) = amounts.get(row) {
            total.get_or_insert_with(Total::default).add(amount);
        }
    }
    total
}

fn settle(sums: &Sums, totals: &mut foldhash::HashMap<Vec<u8>, Total>, counter: &Counter) -> Result<()> {
    sums.iter().for_each(|(value, sum)| totals.entry(value.to_vec()).or_default().add(sum));
    if totals.len() > MAX_VALUES { Err(too_many(counter)) } else { Ok(()) }
}

impl Tallies {
    pub fn absorb(&mut self, other: Self) {
        self.0.resize_with(self.0.len().max(other.0.len()), Default::default);
        for (totals, more) in self.0.iter_mut().zip(other.0) {
            more.into_iter().for_each(|(value, total)| totals.entry(value).or_default().add_wide(total));
        }
    }

    pub fn into_counters(mut self, counters: &[Counter], records: Records, counts: &Counts) -> Result<Counters> {
        self.0.resize_with(counters.len(), Default::default);
        let mut named = std::collections::BTreeMap::<(String, String), Total>::new();
        for (counter, totals) in counters.iter().zip(self.0) {
            let mut add = |suffix: String, total| {
                named.entry((counter.group.clone(), counter.name.clone() + &suffix)).or_default().add_wide(total)
            };
            match counter.counting {
                Counting::Rejected => add(String::new(), Total::of(records.rejected.into())),
                Counting::Filtered => add(String::new(), Total::of(records.filtered.into())),
                Counting::Rows { by: None, .. } => add(String::new(), totals.into_values().next().unwrap_or_default()),
                Counting::Rows { .. } if totals.len() > MAX_VALUES => return Err(too_many(counter)),
                Counting::Rows { .. } => totals
                    .into_iter()
                    .for_each(|(value, total)| add(format!(".{}", String::from_utf8_lossy(&value)), total)),
            }
        }
        for (name, units) in counts.totals() {
            named.entry(name).or_default().add(Decimal { units, scale: 0 });
        }
        let mut counters = Counters::new();
        for ((group, name), total) in named {
            let number = total.to_decimal().and_then(|number| number.to_string().parse().ok());
            let number =
                number.ok_or_else(|| Error::Failed(format!("the counter `{name}` has more than 38 digits")))?;
            counters.entry(group).or_default().insert(name, number);
        }
        Ok(counters)
    }
}
