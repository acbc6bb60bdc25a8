//! Failures that end a run. Mistakes in a job are `config::Diagnostics`; bad data is a rejected
//! record.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every diagnostic of one job file, already rendered.
    #[error("{0}")]
    Job(String),
    #[error("{0}")]
    Usage(String),
    #[error("{}: {problem}", dir.display())]
    UnsafeOutput { dir: PathBuf, problem: String },
    #[error("{0}")]
    MissingInput(String),
    #[error(
        "{loss}, and no matched file holds its content; the published result is kept, and \
         --allow-shrink replaces it"
    )]
    InputLost { loss: String },
    #[error(
        "{loss}, and the {unit} would fall from {before} to {now}; the published result is kept, \
         and --allow-shrink replaces it"
    )]
    Shrunk {
        loss: String,
        unit: &'static str,
        now: u64,
        before: u64,
    },
    #[error("{0}")]
    BadRecords(String),
    #[error(
        "the job produced {rows} {}, and output.min_rows asks for {least}; nothing was published",
        if *rows == 1 { "row" } else { "rows" }
    )]
    TooFewRows { rows: u64, least: u64 },
    #[error("another run holds {}", .0.display())]
    Locked(PathBuf),
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    /// A file whose content cannot be read as a whole, as opposed to one bad record in it.
    #[error("{}: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    /// Any other trouble with one file, as when it changes while it is read.
    #[error("{}: {problem}", path.display())]
    Input { path: PathBuf, problem: String },
    /// A store that cannot be reached or refuses, which the job's other dates would meet too.
    #[error("{0}")]
    Store(Box<dyn std::error::Error + Send + Sync>),
    /// A module's own typed error, which fails the run. Each converts itself through `Error::run`.
    #[error(transparent)]
    Run(Box<dyn std::error::Error + Send + Sync>),
    /// A failure at one record of a batch, for its source to put a file and a line to.
    #[error("{cause}")]
    InRecord { record: usize, cause: Box<Error> },
    #[error("cannot start a thread: {0}; try a lower --threads")]
    ThreadStart(io::Error),
    #[error("a worker panicked; this is a bug in mrrun")]
    WorkerPanicked,
    #[error("stopped by a signal; nothing more was published")]
    Interrupted,
    /// This thread gave up because another one failed.
    #[error("the run was stopped")]
    Stopped,
}

impl Error {
    pub fn run(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Run(Box::new(cause))
    }

    pub fn in_record(self, record: usize) -> Self {
        Self::InRecord {
            record,
            cause: Box::new(self),
        }
    }
}

/// Names the file and the action in an I/O error.
pub trait IoContext<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        // A reader's error may hold one of these, which says it all.
        self.map_err(|error| {
            error.into().downcast().unwrap_or_else(|source| Error::Io {
                action,
                path: path.into(),
                source,
            })
        })
    }
}
