//! `mrrun run`.

use super::arguments::RunArguments;
use super::{fail, progress, summary, tell};
use crate::plan::Plan;
use crate::schedule;

const INPUT_MISSING: u8 = 3;

/// One failure does not stop the other jobs and dates.
pub fn run(arguments: &RunArguments) -> u8 {
    let (overrides, resources, mut failures) = (arguments.overrides(), arguments.resources(), Vec::new());
    for path in &arguments.jobs {
        let loaded = Plan::load(path, &overrides).and_then(|plan| Ok((schedule::targets(&plan)?, plan)));
        let Ok((targets, plan)) = loaded.map_err(|error| failures.push(fail(&path.display().to_string(), &error)))
        else {
            continue;
        };
        for target in &targets {
            let subject = target.date.map_or(plan.name.clone(), |date| format!("{} {date}", plan.name));
            let published = schedule::prepare(&plan, target).and_then(|task| {
                progress::show(&subject, &task, arguments.quiet, || schedule::publish(&task, target, &resources))
            });
            match published {
                Ok(_) if arguments.quiet => {}
                Ok(report) => tell(&summary::of_run(&subject, &target.dir, &report)),
                Err(error) => failures.push(fail(&subject, &error)),
            }
        }
    }
    failures.iter().find(|&&code| code != INPUT_MISSING).or(failures.first()).copied().unwrap_or(0)
}
