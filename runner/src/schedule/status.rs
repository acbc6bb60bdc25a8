//! The state of each of a job's folders. Nothing is locked or written.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::freshness::{self, Freshness};
use super::targets::published_dates;
use super::{Keeper, Staging, Survey, Target, runs_by_date, targets};
use crate::error::{Error, Result};
use crate::output::Failure;
use crate::output::report::Report;
use crate::plan::Plan;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    UpToDate,
    Kept,
    Due,
    Running,
    Missing,
    Failed,
}

impl State {
    pub const ALL: [Self; 6] = [Self::UpToDate, Self::Kept, Self::Due, Self::Running, Self::Missing, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::UpToDate => "up to date",
            Self::Kept => "kept",
            Self::Due => "due",
            Self::Running => "running",
            Self::Missing => "missing input",
            Self::Failed => "failed",
        }
    }
}

pub struct Entry {
    pub date: Option<Date>,
    pub state: State,
    /// Why it is in that state, and what else there is to know.
    pub note: String,
    /// Of what is published, which after a failure is an earlier run.
    pub report: Option<Report>,
}

/// The chosen dates; or else the job's own, and any others that are on disk.
pub fn of_job(plan: &Plan, chosen: Option<RangeInclusive<Date>>) -> Result<Vec<Entry>> {
    let has_history = runs_by_date(plan) && chosen.is_none();
    let (mut keeper, mut targets) = (Keeper::new(plan)?, targets(plan, chosen)?);
    let current: BTreeSet<_> = targets.iter().map(|target| target.date).collect();
    if has_history {
        let others = published_dates(plan)?.into_keys().map(Some).filter(|date| !current.contains(date));
        targets.extend(others.map(|date| Target::new(plan, date)));
        targets.sort_by_key(|target| target.date);
    }
    let entries = targets.iter().map(|target| match entry(&mut keeper, target, current.contains(&target.date)) {
        Err(error) if !matches!(error, Error::Store(_)) => {
            Ok(Entry { date: target.date, state: State::Failed, note: error.to_string(), report: None })
        }
        entry => entry,
    });
    entries.collect()
}

fn entry(keeper: &mut Keeper, target: &Target, is_in_range: bool) -> Result<Entry> {
    let date = target.date;
    let is_own = |report: &Report| !target.is_tracked || report.date == date.map(|date| date.to_string());
    let Survey { sources, published } = keeper.survey(target, Report::read(&target.dir)?.filter(is_own))?;
    let (report, comparison) = published.unzip();
    let has_lookup_changed =
        report.as_ref().map_or(Ok(false), |report| freshness::has_lookup_changed(report, &sources))?;
    let freshness = comparison.map_or(Freshness::Due("not published yet"), |comparison| comparison.freshness);
    let (state, mut note) = match (freshness, Failure::last(&target.dir), sources.into_task(keeper.plan, target)) {
        _ if Staging::is_in_use(&target.dir)? => (State::Running, String::new()),
        (_, Some(failure), _) => (State::Failed, format!("{}: {}", failure.time, failure.message)),
        (Freshness::UpToDate, ..) => (State::UpToDate, String::new()),
        (Freshness::Kept, ..) if target.is_tracked => (State::Kept, "input has gone".into()),
        (Freshness::Due(reason), ..) if !is_in_range => (State::Kept, format!("outside [dates]; {reason}")),
        (.., Err(missing)) => (State::Missing, missing.to_string()),
        (Freshness::Kept, ..) => (State::Due, "the input has changed".into()),
        (Freshness::Due(reason), ..) => (State::Due, reason.into()),
    };
    if has_lookup_changed && matches!(state, State::UpToDate | State::Kept) {
        note += if note.is_empty() { "" } else { "; " };
        note += "a lookup table has changed; --force reruns";
    }
    Ok(Entry { date, state, note, report })
}
