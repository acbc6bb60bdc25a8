//! Decides which runs a job needs, and takes each from listing to publishing.

mod jobs;
pub mod scratch;

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::civil::Date;
pub use jobs::job_files;

use crate::engine::{self, Resources, Task};
use crate::error::{Error, Result};
use crate::input::{self, InputFile};
use crate::output::report::Report;
use crate::output::{Staging, resolve};
use crate::plan::{InputPlan, Plan};

/// One output folder of a job.
pub struct Target {
    pub date: Option<Date>,
    /// With its links resolved.
    pub dir: PathBuf,
}

pub fn targets(plan: &Plan) -> Result<Vec<Target>> {
    let target = |date: Option<Date>| Target { date, dir: resolve(&plan.output_dir.path(date.unwrap_or_default())) };
    let Some(dates) = &plan.dates else { return Ok(vec![target(None)]) };
    if !plan.output_dir.uses_date() && !plan.input.globs.iter().any(|glob| glob.uses_date()) {
        return Ok(vec![target(Some(dates.to))]);
    }
    let (targets, mut owners): (Vec<Target>, _) = (dates.days().map(Some).map(target).collect(), HashMap::new());
    for Target { date, dir } in &targets {
        if let Some((earlier, later)) = owners.insert(dir, *date).flatten().zip(*date) {
            let problem =
                format!("{earlier} and {later} would both be published here; put ${{date}} in the output folder");
            return Err(Error::UnsafeOutput { dir: dir.clone(), problem });
        }
    }
    Ok(targets)
}

/// Lists the files that `target` is made from.
pub fn prepare<'p>(plan: &'p Plan, target: &Target) -> Result<Task<'p>> {
    let files = list(&plan.input, target)?;
    let tables = plan.lookups.iter().map(|lookup| list(&lookup.input, target)).collect::<Result<_>>()?;
    Ok(Task { plan, date: target.date, files, tables, progress: Default::default() })
}

fn list(input: &InputPlan, target: &Target) -> Result<Vec<InputFile>> {
    let overlap = |input: &std::path::Path| {
        let problem = format!("the input {} could match this output; keep the two apart", input.display());
        Err(Error::UnsafeOutput { dir: target.dir.clone(), problem })
    };
    let patterns = input.patterns(target.date.unwrap_or_default())?;
    if let Some(pattern) = patterns.iter().find(|pattern| pattern.could_reach(&target.dir)) {
        return overlap(&pattern.shown);
    }
    let listing = input::list(&patterns)?;
    // A link among the inputs may lead into the output, wherever the pattern starts.
    if let Some(link) = listing.links.iter().find(|link| resolve(link).starts_with(&target.dir)) {
        return overlap(link);
    }
    match listing.missing().filter(|_| !input.allow_missing) {
        Some(missing) => Err(missing),
        None => Ok(listing.files),
    }
}

pub fn publish(task: &Task, target: &Target, resources: &Resources) -> Result<Report> {
    let staging = Staging::begin(&target.dir)?;
    let report = engine::run(task, staging.dir(), resources)?;
    staging.publish(&report)?;
    Ok(report)
}
