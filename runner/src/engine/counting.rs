//! The job's counters.

use crate::error::{Error, Result};
use crate::expr::Frame;
use crate::output::report::{Counters, Records};
use crate::plan::{Counter, Counting};
use crate::plugin::Counts;
use crate::value::{Decimal, Total, Value, Values};

const MAX_VALUES: usize = 10_000;

/// For each counter, its totals by the value of `by`, which is empty if it has none.
#[derive(Default)]
pub struct Tallies(pub Vec<foldhash::HashMap<Vec<u8>, Total>>);

fn too_many(counter: &Counter) -> Error {
    Error::Failed(format!(
        "the counter `{}` has more than {MAX_VALUES} values of `by`; use a reducer for so many",
        counter.name
    ))
}

impl Tallies {
    pub fn count<'a>(&mut self, counters: &[Counter], frame: &'a Frame<'a>) -> Result<()> {
        self.0.resize_with(counters.len(), Default::default);
        for (counter, totals) in counters.iter().zip(&mut self.0) {
            let Counting::Rows { add, by } = counter.counting else { continue };
            let (amounts, by) = (frame.eval(add)?, by.map(|by| frame.eval(by)).transpose()?);
            if let (Values::Fixed(units, scale), None) = (amounts.values, by) {
                let counted = units.iter().enumerate().filter(|(row, _)| amounts.gap(*row).is_none());
                let sum = counted.map(|(_, &units)| i128::from(units)).reduce(|a, b| a + b);
                sum.into_iter().for_each(|units| totals.entry(Vec::new()).or_default().add(Decimal { units, scale }));
                continue;
            }
            let values = by.map(|by| by.slice::<&[u8]>(frame.arena));
            for row in 0..frame.rows {
                let (Ok(Value::Number(amount)), value) =
                    (amounts.get(row), values.map_or(&[][..], |values| values[row]))
                else {
                    continue;
                };
                match totals.get_mut(value) {
                    Some(total) => total.add(amount),
                    None => totals.entry(value.to_vec()).or_default().add(amount),
                }
            }
            if totals.len() > MAX_VALUES {
                return Err(too_many(counter));
            }
        }
        Ok(())
    }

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
