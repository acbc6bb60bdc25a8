//! The output folders that a job is to have.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use jiff::civil::Date;

use crate::error::{Error, Result};
use crate::input;
use crate::output::report::{REPORT_FILE, Report};
use crate::output::resolve;
use crate::plan::{Plan, Template, each_day};

/// One output folder of a job.
#[derive(Clone)]
pub struct Target {
    pub date: Option<Date>,
    /// The days whose input it is made from.
    pub days: Vec<Date>,
    /// With its links resolved.
    pub dir: PathBuf,
    /// Whether the folder is part of a history, which is brought up to date. Other folders are always made anew.
    pub is_tracked: bool,
}

impl Target {
    pub fn new(plan: &Plan, date: Option<Date>) -> Self {
        let period = plan.dates.as_ref().zip(date).map(|(dates, date)| each_day(dates.every.around(date)));
        let mut days: Vec<Date> = period.map_or(vec![Date::default()], Iterator::collect);
        if !days.iter().all(|day| is_skipped(plan, day)) {
            days.retain(|day| !is_skipped(plan, day));
        }
        let is_piped = plan.output_dir.is_standard() || reads_standard_input(plan);
        let dir = plan.output_dir.path(date.unwrap_or_default());
        let dir = if plan.output_dir.is_standard() { dir } else { resolve(&dir) };
        Self { date, days, dir, is_tracked: runs_by_date(plan) && !is_piped }
    }

    /// How messages name the run.
    pub fn subject(&self, plan: &Plan) -> String {
        self.date.map_or(plan.name.clone(), |date| format!("{} {date}", plan.name))
    }
}

/// A day with no input has none for the jobs further down either.
fn is_skipped(plan: &Plan, day: &Date) -> bool {
    plan.dates.as_ref().is_some_and(|dates| {
        dates.skip.contains(day) || plan.input.upstream.as_ref().is_some_and(|upstream| is_skipped(upstream, day))
    })
}

fn reads_standard_input(plan: &Plan) -> bool {
    plan.input.globs.iter().any(Template::is_standard)
}

/// False for a job with no dates, and for one that has no `${date}` left in its paths.
pub fn runs_by_date(plan: &Plan) -> bool {
    plan.dates.is_some()
        && (plan.output_dir.uses_date()
            || plan.input.globs.iter().any(Template::uses_date)
            || plan.input.upstream.as_deref().is_some_and(runs_by_date))
}

/// In order of date. `chosen` replaces the job's own dates.
pub fn targets(plan: &Plan, chosen: Option<RangeInclusive<Date>>) -> Result<Vec<Target>> {
    let Some(dates) = &plan.dates else { return Ok(vec![Target::new(plan, None)]) };
    if !runs_by_date(plan) {
        let date = chosen.map_or_else(|| dates.last(), |chosen| *dates.every.around(*chosen.end()).start());
        return Ok(vec![Target::new(plan, Some(date))]);
    }
    let is_singled_out = chosen.as_ref().is_some_and(|chosen| chosen.start() == chosen.end());
    let mut targets: Vec<Target> = dates.starts(chosen).into_iter().map(|date| Target::new(plan, Some(date))).collect();
    targets.retain(|target| is_singled_out || !target.days.iter().all(|day| is_skipped(plan, day)));
    if targets.len() > 1 && reads_standard_input(plan) {
        return Err(Error::Usage("standard input can feed only one date; choose it with --date".into()));
    }
    let mut owners = HashMap::new();
    for Target { date, dir, .. } in targets.iter().filter(|_| !plan.output_dir.is_standard()) {
        if let Some((earlier, later)) = owners.insert(dir, *date).flatten().zip(*date) {
            let problem =
                format!("{earlier} and {later} would both be published here; put ${{date}} in the output folder");
            return Err(Error::UnsafeOutput { dir: dir.clone(), problem });
        }
    }
    Ok(targets)
}

/// The job that each output folder belongs to.
#[derive(Default)]
pub struct Owners(HashMap<PathBuf, PathBuf>);

impl Owners {
    /// Two jobs with one folder would replace each other's result on every run.
    pub fn claim(&mut self, plan: &Plan, targets: &[Target]) -> Result<()> {
        for target in targets.iter().filter(|_| !plan.output_dir.is_standard()) {
            if let Some(other) = self.0.insert(target.dir.clone(), plan.path.clone()) {
                let problem = format!("{} publishes this folder too", other.display());
                return Err(Error::UnsafeOutput { dir: target.dir.clone(), problem });
            }
        }
        Ok(())
    }
}

/// Every date of the job that is on disk, whether or not its range still has it.
pub fn published_dates(plan: &Plan) -> Result<BTreeMap<Date, (PathBuf, Report)>> {
    let patterns = plan.output_dir.on_any_date(REPORT_FILE).map_err(Error::Usage)?;
    let published = input::list(&patterns)?.files.into_iter().filter_map(|file| {
        let found = file.path.parent()?;
        let report = Report::read(found)?;
        let date: Date = report.date.as_ref()?.parse().ok()?;
        // A copy that someone has made beside it is not the date's folder.
        let dir = plan.output_dir.path(date);
        (resolve(&dir) == resolve(found)).then_some((date, (found.into(), report)))
    });
    Ok(published.collect())
}
