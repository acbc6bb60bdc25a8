//! The steps that take one of a job's folders from listing to publishing.

use std::mem::take;

use mrrun_core::error::{Error, Result};
use mrrun_core::work::check_interrupt;
use mrrun_engine::Resources;
use mrrun_formats::input::content;
use mrrun_job::{Plan, Task};
use mrrun_storage::listing::{InputFile, Lister};
use mrrun_storage::report::{Basis, Input, Report};

use super::by_record::{self, Holdings, Locator};
use super::changes::Unmatched;
use super::freshness::{self, Comparison, Freshness};
use super::jobs::Job;
use super::published;
use super::shrink::ShrinkGuard;
use super::sources::Sources;
use super::staging::Staging;
use super::targets::Target;

#[derive(Clone, Copy, Default)]
pub struct Permissions {
    pub force: bool,
    pub allow_shrink: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Published,
    UpToDate,
    Kept,
}

/// What a folder needs, to be up to date.
pub enum Need<'p> {
    /// The report is the one that it has.
    Nothing(Action, Box<Report>),
    Run(Box<Run<'p>>),
}

/// Compares the output folders of one job with their input.
pub struct JobRunner<'p> {
    plan: &'p Plan,
    basis: Basis,
    lister: Lister,
    locator: Locator<'p>,
    unmatched: Unmatched,
}

/// An output folder beside its input.
pub(super) struct Survey {
    pub sources: Sources,
    pub freshness: Freshness,
    pub guard: ShrinkGuard,
}

/// A run that is due, and has its input.
pub struct Run<'r> {
    pub task: Task<'r>,
    pub target: Target,
    basis: Basis,
    copies: Vec<Input>,
    holdings: Option<Holdings>,
    guard: ShrinkGuard,
    /// Tells the report that the folder had when it was examined.
    earlier_start: Option<String>,
    may_take_over: bool,
}

/// A run that holds the lock on its folder.
pub(super) struct StagedRun<'r> {
    pub run: Run<'r>,
    pub staging: Staging,
    inputs: Vec<Input>,
    lookups: Vec<Input>,
}

impl<'p> JobRunner<'p> {
    pub fn new(job: &'p Job, resources: &Resources) -> Result<Self> {
        Ok(Self {
            unmatched: job.unmatched(),
            ..Self::of_plan(&job.plan, resources)?
        })
    }

    pub(super) fn of_plan(plan: &'p Plan, resources: &Resources) -> Result<Self> {
        let basis = freshness::basis(plan)?;
        Ok(Self {
            plan,
            locator: Locator::new(plan, &basis, resources),
            basis,
            lister: Lister::within(resources.memory),
            unmatched: Unmatched::Intended,
        })
    }

    pub(super) fn survey(&mut self, target: &Target, report: Option<&Report>) -> Result<Survey> {
        let sources = self.locator.sources(target, &mut self.lister, report)?;
        let Some(report) = report else {
            let freshness = Freshness::Due("not published yet");
            return Ok(Survey {
                sources,
                freshness,
                guard: ShrinkGuard::default(),
            });
        };
        let comparison = Comparison {
            report,
            dir: &target.dir,
            plan: self.plan,
            basis: &self.basis,
            sources: &sources,
            unmatched: self.unmatched,
        };
        let (freshness, guard) = comparison.judge()?;
        Ok(Survey {
            sources,
            freshness,
            guard,
        })
    }

    /// Has the next survey see the files as they are by then.
    pub(super) fn forget_listings(&mut self) {
        self.lister.forget();
        self.locator.forget_listings();
    }

    /// Those of `targets` that are not from before the job's oldest record.
    pub(super) fn since_beginning(&mut self, targets: Vec<Target>) -> Result<Vec<Target>> {
        self.locator.since_beginning(targets)
    }

    pub(super) fn save_index(&self) {
        self.locator.save_index();
    }

    /// Finds out whether `target` is due.
    pub fn examine(
        &mut self,
        target: &Target,
        permissions: Permissions,
        resources: &Resources,
    ) -> Result<Need<'p>> {
        // A date that is up to date costs no write, unless another run is there or has been.
        let mut staging = None;
        if !self.plan.output_dir.is_standard() && Staging::has_traces(&target.dir)? {
            staging = Some(Staging::lock(&target.dir, resources)?);
        }
        let earlier = history(target)?;
        let earlier_start = start_of(earlier.as_ref());
        let survey = self.survey(target, earlier.as_ref())?;
        if let Some(report) = earlier
            && let Some(action) = action_without_run(survey.freshness, permissions)
        {
            if let Some(staging) = staging {
                staging.forget_failure();
            }
            return Ok(Need::Nothing(action, report.into()));
        }
        Ok(Need::Run(Box::new(Run {
            earlier_start,
            ..self.prepare(target, survey, permissions)?
        })))
    }

    /// Fails if input is missing, or lost.
    fn prepare(
        &self,
        target: &Target,
        survey: Survey,
        permissions: Permissions,
    ) -> Result<Run<'p>> {
        let allow_shrink = permissions.allow_shrink;
        let Survey {
            mut sources,
            mut guard,
            ..
        } = survey;
        // A pattern that had files once is no reason to wait, if the others still have theirs.
        for input in &mut sources.inputs {
            if let Some(loss) = guard.loss()
                && !input.files.is_empty()
                && let Some(missing) = input.missing.take()
                && !allow_shrink
            {
                let advice = "--allow-shrink publishes what is left";
                return Err(Error::MissingInput(format!("{missing}\n{loss}; {advice}")));
            }
        }
        if allow_shrink {
            guard = ShrinkGuard::default();
        }
        let mut copies = Vec::new();
        for (input, matched) in self.plan.inputs.iter().zip(&sources.inputs) {
            copies.extend(input.label(matched.copies.iter().map(Input::from)));
        }
        let holdings = sources.holdings.take();
        let task = sources.into_task(self.plan, target)?;
        guard.check_before_run()?;
        Ok(Run {
            task,
            target: target.clone(),
            basis: self.basis.clone(),
            copies,
            holdings,
            guard,
            earlier_start: None,
            may_take_over: permissions.force,
        })
    }
}

impl<'r> Run<'r> {
    pub(super) fn is_piped(&self) -> bool {
        self.task.plan.output_dir.is_standard()
    }

    /// Locks the folder. `None` if another command has published it since it was examined.
    pub(super) fn stage(self, resources: &Resources) -> Result<Option<StagedRun<'r>>> {
        let staging = Staging::lock(&self.target.dir, resources)?;
        if start_of(history(&self.target)?.as_ref()) != self.earlier_start {
            return Ok(None);
        }
        staging.open(self.task.plan, &self.target, self.may_take_over)?;
        let mut staged = StagedRun {
            run: self,
            staging,
            inputs: Vec::new(),
            lookups: Vec::new(),
        };
        // Before the run, as a file may be rotated away as soon as it has been read.
        let described = staged.describe_files(resources.threads);
        staged.noting_failure(described)?;
        Ok(Some(staged))
    }
}

impl StagedRun<'_> {
    fn describe_files(&mut self, threads: usize) -> Result<()> {
        let task = &self.run.task;
        let describe = |files: &[InputFile]| {
            // Only then will later runs look for the files again.
            if self.run.target.is_tracked {
                return content::describe(files, threads);
            }
            Ok(files.iter().map(Input::from).collect())
        };
        if let Some(holdings) = &self.run.holdings {
            self.inputs = holdings.entries.concat();
        } else {
            for (input, files) in task.plan.inputs.iter().zip(&task.inputs) {
                let entries = input.label(describe(files)?);
                if self.inputs.is_empty() {
                    // This keeps their place in memory, and makes no copy.
                    self.inputs = entries.collect();
                } else {
                    self.inputs.extend(entries);
                }
            }
        }
        self.lookups = describe(&task.tables.concat())?;
        Ok(())
    }

    /// `computed` is what became of the task, whose files are in the stage.
    pub fn publish(mut self, computed: Result<Report>) -> Result<Report> {
        let published = computed.and_then(|report| self.commit(report));
        let report = self.noting_failure(published)?;
        self.staging.forget_failure();
        Ok(report)
    }

    fn commit(&mut self, mut report: Report) -> Result<Report> {
        let run = &mut self.run;
        by_record::check_result(run.task.plan, run.holdings.as_ref(), &report)?;
        run.guard.check_result(&report)?;
        report.records_begin = run.target.records_begin.map(|time| {
            let offset = run.task.plan.zone.to_offset(time);
            time.display_with_offset(offset).to_string()
        });
        report.inputs = take(&mut self.inputs);
        for damaged in &report.damaged {
            (report.inputs).retain(|it| it.path != damaged.path || it.input != damaged.input);
        }
        report.copies = take(&mut run.copies);
        report.lookups = take(&mut self.lookups);
        report.basis = take(&mut run.basis);
        self.staging.publish(run.task.plan, &mut report)?;
        Ok(report)
    }

    fn noting_failure<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome {
            // After a signal, whatever failed did so because of it.
            check_interrupt()?;
            self.staging.note_failure(error);
        }
        outcome
    }
}

fn action_without_run(freshness: Freshness, permissions: Permissions) -> Option<Action> {
    match freshness {
        // Logs rotate away every night, so that is no failure, even under `--force`.
        Freshness::Unrepeatable { .. } if !permissions.allow_shrink => Some(Action::Kept),
        _ if permissions.force => None,
        Freshness::UpToDate => Some(Action::UpToDate),
        Freshness::Kept | Freshness::Unrepeatable { left_out: 0 } => Some(Action::Kept),
        Freshness::Due(_) | Freshness::Unrepeatable { .. } => None,
    }
}

/// Tells one run's report from another's.
fn start_of(report: Option<&Report>) -> Option<String> {
    report.map(|report| report.times.started.clone())
}

/// The report that `target` is to be compared with.
fn history(target: &Target) -> Result<Option<Report>> {
    if !target.is_tracked {
        return Ok(None);
    }
    let report = Report::read_before_replacing(&target.dir)?;
    Ok(report.filter(|report| published::date_in(report) == target.date))
}
