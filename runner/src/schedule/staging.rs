//! Takes one job's result into its output folder, past the rules on what may be replaced.

use std::path::{Path, PathBuf};

use mrrun_core::error::{Error, Result};
use mrrun_engine::Resources;
use mrrun_job::{Plan, RunDate};
use mrrun_storage::paths::resolve;
use mrrun_storage::publish::{self, JobIdentity, Publisher, Transaction, publisher};
use mrrun_storage::report::{Report, SUCCESS_FILE};
use mrrun_storage::store::is_remote;

use super::Target;
use super::scratch::Scratch;

/// How many days or hours from a new date another is looked for: two months, for a monthly job.
const NEIGHBOUR_SLOTS: i16 = 62;

/// The right to replace one output. Dropping it discards whatever was staged.
pub struct Staging {
    publisher: Box<dyn Publisher>,
    transaction: Box<dyn Transaction>,
    /// Where this process writes, if the stage is not on a local disk.
    scratch: Option<Scratch>,
}

/// Refuses an output that holds another job's result, or anything its own report does not list.
pub fn check_replaceable(plan: &Plan, target: &Path) -> Result<()> {
    check(&*publisher(target), plan, false)
}

fn check(publisher: &dyn Publisher, plan: &Plan, may_take_over: bool) -> Result<()> {
    match publisher.check_ownership()? {
        Some(published) if !may_take_over => {
            publish::check_owner(publisher.target(), &published, &identity(plan))
        }
        _ => Ok(()),
    }
}

fn identity(plan: &Plan) -> JobIdentity<'_> {
    JobIdentity {
        name: &plan.name,
        file: plan.files.first().unwrap_or(&plan.path),
        digest: &plan.digest,
    }
}

/// The published folders of the dates around `date`, nearest first.
fn neighbours(plan: &Plan, date: RunDate) -> impl Iterator<Item = PathBuf> {
    (1..=NEIGHBOUR_SLOTS)
        .flat_map(|distance| [-distance, distance])
        .map(move |offset| date.shifted(offset, &plan.zone))
        .map(|other| plan.output_dir.output_path(other))
        // A store's publisher looks for itself, if it has a use for them.
        .filter(|dir| is_remote(dir) || dir.join(SUCCESS_FILE).exists())
        .map(|dir| resolve(&dir))
}

impl Staging {
    /// Whether a run is at work on `target`, or one has failed or was killed there.
    pub fn has_traces(target: &Path) -> Result<bool> {
        publisher(target).has_traces()
    }

    pub fn is_in_use(target: &Path) -> Result<bool> {
        publisher(target).is_in_use()
    }

    /// Shuts other runs out, and puts right what a killed run left.
    pub fn lock(target: &Path, resources: &Resources) -> Result<Self> {
        let publisher = publisher(target);
        let transaction = publisher.lock()?;
        let scratch = if is_remote(target) {
            Some(Scratch::new(resources)?)
        } else {
            None
        };
        Ok(Self {
            publisher,
            transaction,
            scratch,
        })
    }

    /// Comes before any work, so that an output that cannot be replaced costs none.
    pub fn open(&self, plan: &Plan, target: &Target, may_take_over: bool) -> Result<()> {
        check(&*self.publisher, plan, may_take_over)?;
        self.transaction.stage(
            &mut target
                .date
                .into_iter()
                .flat_map(|date| neighbours(plan, date)),
        )
    }

    /// The local folder that this process writes into.
    pub fn dir(&self) -> &Path {
        match &self.scratch {
            Some(scratch) => scratch.dir(),
            None => self.transaction.stage_dir(),
        }
    }

    /// Where other machines write. In a store, what is not adopted goes with the stage.
    pub fn shared_dir(&self) -> &Path {
        self.transaction.stage_dir()
    }

    /// Has `file`, which is under `shared_dir`, published as `name`.
    pub fn adopt(&self, name: &str, file: &Path) -> Result<()> {
        self.transaction.adopt(name, file)
    }

    /// Names the job in the report, adds that and `_SUCCESS` to the staged files, and commits.
    pub fn publish(&self, plan: &Plan, report: &mut Report) -> Result<()> {
        let target = self.publisher.target();
        if !plan.output.may_be_emptied
            && let Some(published) = Report::read_outline(target)?
        {
            publish::check_not_emptied(&published, report)?;
        }
        report.owner = Some(identity(plan).as_owner_of(target));
        report.write(self.dir())?;
        self.transaction.commit(self.dir(), report)
    }

    /// For `mrrun status`.
    pub fn note_failure(&self, error: &Error) {
        self.transaction.note_failure(error);
    }

    pub fn forget_failure(&self) {
        self.transaction.forget_failure();
    }
}
