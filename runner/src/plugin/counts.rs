//! The counters that plugins and commands add to during one run.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::error::{Error, Result};

const MAX_COUNTERS: usize = 10_000;

/// By group and name.
#[derive(Default)]
pub struct Counts(Mutex<BTreeMap<(String, String), i128>>);

impl Counts {
    pub(super) fn starting_with(names: &[(String, String)]) -> Self {
        Self(Mutex::new(names.iter().map(|name| (name.clone(), 0)).collect()))
    }

    pub fn add(&self, counter: (String, String), amount: i128) -> Result<()> {
        let mut counts = self.0.lock();
        *counts.entry(counter).or_default() += amount;
        if counts.len() > MAX_COUNTERS {
            return Err(Error::Failed(format!("plugins and commands keep more than {MAX_COUNTERS} counters")));
        }
        Ok(())
    }

    pub fn totals(&self) -> BTreeMap<(String, String), i128> {
        self.0.lock().clone()
    }
}
