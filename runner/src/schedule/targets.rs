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
use crate::store;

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

/// Not when the job is loaded, where the message would quote the line, and any password in it.
fn check_urls(plan: &Plan) -> Result<()> {
    paths(plan).try_for_each(|path| store::check(&path))?;
    let dir = plan.output_dir.path(Date::default());
    if store::is_whole_bucket(&dir) {
        let problem = "a whole bucket cannot be replaced; publish to a folder in it".into();
        return Err(Error::UnsafeOutput { dir, problem });
    }
    Ok(())
}

/// Where the job reads and writes, on some date.
pub fn paths(plan: &Plan) -> impl Iterator<Item = PathBuf> {
    let inputs = plan.lookups.iter().map(|lookup| &lookup.input).chain([&plan.input]).flat_map(|input| &input.globs);
    let outputs = plan.input.upstream.iter().map(|upstream| &upstream.output_dir).chain([&plan.output_dir]);
    inputs.chain(outputs).map(|template| template.path(Date::default()))
}

/// In order of date. `chosen` replaces the job's own dates.
pub fn targets(plan: &Plan, chosen: Option<RangeInclusive<Date>>) -> Result<Vec<Target>> {
    check_urls(plan)?;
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
    let files = input::list(&patterns)?.files;
    let reports = files.iter().filter_map(|file| file.path.parent()).map(|found| Ok((found, Report::read(found)?)));
    let published = reports.collect::<Result<Vec<_>>>()?.into_iter().filter_map(|(found, report)| {
        let report = report?;
        let date: Date = report.date.as_ref()?.parse().ok()?;
        // A copy that someone has made beside it is not the date's folder.
        let dir = plan.output_dir.path(date);
        (resolve(&dir) == resolve(found)).then_some((date, (found.into(), report)))
    });
    Ok(published.collect())
}
