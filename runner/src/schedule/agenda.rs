//! The folders of some jobs that read nothing of each other, on their way to being up to date.

use mrrun_core::error::{Error, Result};
use mrrun_core::work::check_interrupt;
use mrrun_engine::Resources;
use mrrun_storage::listing::InputFile;
use mrrun_storage::report::Report;

use super::by_record;
use super::executor::{Executor, Watcher};
use super::order::FailedRuns;
use super::runner::{Action, JobRunner, Need, Permissions, Run};
use super::{Job, Target};

/// A job that is ready to run.
pub struct Item<'j> {
    pub job: &'j Job,
    pub targets: Vec<Target>,
    runner: JobRunner<'j>,
    permissions: Permissions,
    /// One for each target.
    steps: Vec<Step<'j>>,
    /// The targets whose run a rotation has overtaken. Each gets one more.
    retried: Vec<usize>,
}

/// What has become of one folder.
pub enum Outcome {
    Done(Action, Box<Report>),
    /// It names the failed run whose output this one would read.
    HeldBack(String),
    Failed(Error),
}

#[derive(Default)]
enum Step<'p> {
    #[default]
    Unexamined,
    /// With the number of its group, if it is in one.
    Due(Box<Run<'p>>, Option<usize>),
    Ended(Outcome),
}

/// A target of an item.
#[derive(Clone, Copy)]
pub struct Place {
    pub item: usize,
    pub target: usize,
}

impl<'j> Item<'j> {
    pub fn new(job: &'j Job, permissions: Permissions, resources: &Resources) -> Result<Self> {
        let mut runner = JobRunner::new(job, resources)?;
        let targets = runner.since_beginning(job.targets()?)?;
        Ok(Self {
            job,
            steps: targets.iter().map(|_| Step::Unexamined).collect(),
            targets,
            runner,
            retried: Vec::new(),
            permissions,
        })
    }

    /// Keeps what has been learned about the job's files for later commands.
    pub fn finish(&self) {
        self.runner.save_index();
    }

    /// Whether a run that has failed on `files` is to be made again, from a new listing.
    fn retries(&mut self, index: usize, files: &[InputFile]) -> bool {
        if self.retried.contains(&index) || !by_record::was_overtaken(&self.job.plan, files) {
            return false;
        }
        self.retried.push(index);
        self.runner.forget_listings();
        true
    }

    fn examine(&mut self, index: usize, failed: &FailedRuns, executor: Executor) -> Step<'j> {
        let target = &self.targets[index];
        if let Some(upstream) = failed.holding_back(self.job, target) {
            return Step::Ended(Outcome::HeldBack(upstream));
        }
        match (self.runner).examine(target, self.permissions, executor.resources) {
            Ok(Need::Run(run)) => Step::Due(run, None),
            Ok(Need::Nothing(action, report)) => Step::Ended(Outcome::Done(action, report)),
            Err(error) => Step::Ended(Outcome::Failed(error)),
        }
    }

    /// Unless each of its dates has to wait for the one before.
    fn examine_all(&mut self, failed: &FailedRuns, executor: Executor) {
        if self.job.reads_itself() {
            return;
        }
        for index in 0..self.targets.len() {
            if check_interrupt().is_err() {
                return;
            }
            self.steps[index] = self.examine(index, failed, executor);
            if let Step::Ended(Outcome::Failed(Error::Store(_))) = self.steps[index] {
                return;
            }
        }
    }
}

pub struct Agenda<'j, 'e> {
    pub items: Vec<Item<'j>>,
    executor: Executor<'e>,
    /// The runs that share a scan.
    groups: Vec<Vec<Place>>,
}

impl<'j, 'e> Agenda<'j, 'e> {
    /// Finds the runs that are due, and those of them that can share a scan.
    pub fn new(mut items: Vec<Item<'j>>, failed: &FailedRuns, executor: Executor<'e>) -> Self {
        for item in &mut items {
            item.examine_all(failed, executor);
        }
        let mut places = Vec::new();
        let mut runs = Vec::new();
        for (item, each) in items.iter().enumerate() {
            for (target, step) in each.steps.iter().enumerate() {
                if let Step::Due(run, _) = step {
                    places.push(Place { item, target });
                    runs.push(&**run);
                }
            }
        }
        let mut groups = Vec::new();
        for (number, members) in executor.groups(&runs).into_iter().enumerate() {
            let group: Vec<Place> = members.into_iter().map(|index| places[index]).collect();
            for place in &group {
                if let Step::Due(_, own) = &mut items[place.item].steps[place.target] {
                    *own = Some(number);
                }
            }
            groups.push(group);
        }

        // A job that shares nothing may have long to wait, so it looks again when its turn comes.
        for item in items.iter_mut().skip(1) {
            let shares = |step: &Step| matches!(step, Step::Due(_, Some(_)));
            if !item.steps.iter().any(shares) {
                item.runner.forget_listings();
                for step in &mut item.steps {
                    if let Step::Due(..) = step {
                        *step = Step::Unexamined;
                    }
                }
            }
        }
        Self {
            items,
            executor,
            groups,
        }
    }

    /// Brings one folder up to date, and with it any that share its scan. Each is asked for once.
    pub fn refresh(&mut self, place: Place, failed: &FailedRuns, watcher: Watcher) -> Outcome {
        loop {
            let item = &mut self.items[place.item];
            match std::mem::take(&mut item.steps[place.target]) {
                Step::Ended(outcome) => return outcome,
                Step::Unexamined => {
                    item.steps[place.target] = item.examine(place.target, failed, self.executor);
                }
                Step::Due(run, group) => {
                    let others = group.map(|number| std::mem::take(&mut self.groups[number]));
                    self.publish(place, *run, others.unwrap_or_default(), watcher);
                }
            }
        }
    }

    /// Drops the runs of an item that has failed as a whole, so that no group takes them along.
    pub fn give_up(&mut self, item: usize) {
        self.items[item].steps.fill_with(Step::default);
    }

    fn publish(&mut self, place: Place, run: Run<'j>, group: Vec<Place>, watcher: Watcher) {
        let mut places = vec![place];
        let mut runs = vec![run];
        for other in group {
            if let Step::Due(run, _) = std::mem::take(self.step(other)) {
                places.push(other);
                runs.push(*run);
            }
        }
        // Only a job with `dates.by` looks at its files again, and there may be very many.
        let files_to_keep = |run: &Run| match &run.task.plan.dates {
            Some(dates) if dates.is_by_record => run.task.inputs.concat(),
            _ => Vec::new(),
        };
        let files: Vec<_> = runs.iter().map(files_to_keep).collect();
        let outcomes = self.executor.publish(runs, watcher);
        for ((place, outcome), files) in places.into_iter().zip(outcomes).zip(files) {
            let item = &mut self.items[place.item];
            *self.step(place) = match outcome {
                Ok(Some(report)) => Step::Ended(Outcome::Done(Action::Published, report.into())),
                Ok(None) => Step::Unexamined,
                Err(error @ Error::BadRecords(_)) => Step::Ended(Outcome::Failed(error)),
                Err(_) if item.retries(place.target, &files) => Step::Unexamined,
                Err(error) => Step::Ended(Outcome::Failed(error)),
            };
        }
    }

    fn step(&mut self, place: Place) -> &mut Step<'j> {
        &mut self.items[place.item].steps[place.target]
    }
}
