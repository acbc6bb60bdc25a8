//! Named totals, as the job, its plugins and its commands keep them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Result};
use crate::headroom::Shortage;
use crate::value::{Decimal, Total, excerpt};

/// The most counters that plugins and commands keep, and the most values of one counter's `by`.
pub const MAX_COUNTERS: usize = 10_000;
/// For the group and the name of one of theirs, so that all of them fit the least `--memory`.
const MAX_NAME_BYTES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum CounterError {
    #[error("plugins and commands keep more than {MAX_COUNTERS} counters")]
    TooMany,
    #[error(
        "the counter `{0}` has more than {MAX_COUNTERS} values of `by`; use a reducer for so many"
    )]
    TooManyValues(String),
    #[error("the name of a counter has more than {MAX_NAME_BYTES} bytes: `{0}`")]
    NameTooLong(String),
    #[error("the counter `{0}`: {1}")]
    TooLarge(String, Shortage),
    #[error("the counter `{0}` has more than 38 digits")]
    Overflow(String),
}

impl From<CounterError> for Error {
    fn from(error: CounterError) -> Self {
        Self::run(error)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CounterName {
    pub group: String,
    pub name: String,
}

impl CounterName {
    pub fn new(group: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            group: group.into(),
            name: name.into(),
        }
    }
}

/// Exact totals by name. Sets from any number of threads or tasks merge in any order.
#[derive(Clone, Default)]
pub struct CounterSet(BTreeMap<CounterName, Total>);

impl CounterSet {
    /// Adding nothing makes the counter exist.
    pub fn add(&mut self, name: CounterName, amount: Total) {
        self.0.entry(name).or_default().add_total(amount);
    }

    pub fn merge(&mut self, other: Self) {
        for (name, amount) in other.0 {
            self.add(name, amount);
        }
    }

    /// How many counters of `prefix.group` have a name that starts with `prefix.name`.
    pub fn count_with_prefix(&self, prefix: &CounterName) -> usize {
        let has_prefix =
            |name: &&CounterName| name.group == prefix.group && name.name.starts_with(&prefix.name);
        self.0
            .range(prefix..)
            .map(|(name, _)| name)
            .take_while(has_prefix)
            .count()
    }

    /// In order of group, then name.
    pub fn values(&self) -> Result<Vec<(&CounterName, Decimal)>, CounterError> {
        let mut values = Vec::new();
        for (name, total) in &self.0 {
            let value = total
                .to_decimal()
                .ok_or_else(|| CounterError::Overflow(name.name.clone()))?;
            values.push((name, value));
        }
        Ok(values)
    }
}

/// Travels between tasks as a list of names, units and scales.
impl Serialize for CounterSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let values = self.values().map_err(serde::ser::Error::custom)?;
        serializer.collect_seq(
            values
                .into_iter()
                .map(|(name, value)| (name, value.units, value.scale)),
        )
    }
}

impl<'de> Deserialize<'de> for CounterSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut set = Self::default();
        for (name, units, scale) in Vec::deserialize(deserializer)? {
            set.add(name, Total::of(Decimal { units, scale }));
        }
        Ok(set)
    }
}

/// The counters that plugins and commands add to, from any thread.
#[derive(Default)]
pub struct PluginCounters(Mutex<CounterSet>);

impl PluginCounters {
    pub fn add(&self, name: CounterName, amount: i128) -> Result<()> {
        if name.group.len() + name.name.len() > MAX_NAME_BYTES {
            let shown = excerpt(format!("{},{}", name.group, name.name).as_bytes(), 60);
            return Err(CounterError::NameTooLong(shown).into());
        }
        let mut set = self.0.lock();
        set.add(
            name,
            Total::of(Decimal {
                units: amount,
                scale: 0,
            }),
        );
        if set.0.len() > MAX_COUNTERS {
            return Err(CounterError::TooMany.into());
        }
        Ok(())
    }

    /// Forgets what has been counted since `take` gave `counted`.
    pub fn restore(&self, counted: CounterSet) {
        *self.0.lock() = counted;
    }

    /// Returns what has been counted, and starts again from nothing.
    pub fn take(&self) -> CounterSet {
        std::mem::take(&mut self.0.lock())
    }
}
