//! The options, and what they come to.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use mrrun_core::error::{self, Error};
use mrrun_core::simd::InstructionSet;
use mrrun_engine::Resources;
use mrrun_job::Overrides;
use mrrun_storage::listing::STANDARD;

use super::spark::SparkArguments;
use crate::cluster::Cluster;
use crate::schedule::Jobs;

const LEAST_MEMORY: ByteSize = ByteSize::mib(64);
const EXIT_CODES: &str = "Exit codes:
  0  Everything asked for is published or up to date.
  1  The run failed: I/O, a damaged file, a plugin, a command or an export. A test failed.
  2  The command line or the job is wrong, or the output folder is not safe to replace.
  3  Input is missing, or a date would shrink.
  4  Too many bad records, too few rows, or a row that breaks output.require.
  5  Another run holds this output.
  6  A result was published, and has rows that meet output.alert.";

/// Count, clean, dedup or split logs with a few lines of TOML.
#[derive(Parser)]
#[command(
    name = "mrrun",
    version,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true
)]
#[command(after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: RunArguments,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run jobs (the default)
    Run(RunArguments),
    /// Report every error in jobs, and show what each pattern matches
    Check(Selection),
    /// Show the first records at each stage of a job, and write nothing
    Preview {
        #[command(flatten)]
        selection: Selection,
        /// The most rows in each table
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
        rows: u16,
    },
    /// Run the jobs' [[test]] cases
    Test {
        /// Job files, or folders of them
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<PathBuf>,
        /// Show only failures
        #[arg(long, short)]
        quiet: bool,
    },
    /// Write NAME.toml, a job that runs on a sample file
    New {
        name: PathBuf,
        /// A file like those that the job will read
        #[arg(long, value_name = "SAMPLE")]
        from: PathBuf,
    },
    /// Answer a question about files, with no job file
    Ask(super::ask::Question),
    /// Show the state of each job and date
    Status {
        #[command(flatten)]
        selection: Selection,
        /// Write one self-contained page, with calendars and charts, instead
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// Put the first N rows of each job's latest result on the page, and chart them
        #[arg(long, value_name = "N", requires = "html", value_parser = clap::value_parser!(u16).range(1..=1000))]
        rows: Option<u16>,
    },
    /// Start a plugin, or list those that load
    #[command(subcommand)]
    Plugin(super::plugin::PluginCommand),
    /// List the functions and aggregates of expressions
    Functions,
    /// Print the JSON Schema of job files, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// [default: that of $SHELL, or bash]
        shell: Option<clap_complete::Shell>,
    },
    /// Print the man page
    Man {
        /// Write it, and a page for each command, into this folder instead
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// What Spark runs on its workers
    #[command(hide = true)]
    Task { attempt: u64, threads: usize },
}

/// The jobs, and what the command line changes in them.
#[derive(Args)]
pub struct Selection {
    /// Job files, or folders of them
    #[arg(required = true, value_name = "JOB")]
    pub jobs: Vec<PathBuf>,
    /// Read this pattern, file or folder instead of the job's; NAME=GLOB replaces one of several
    /// inputs; - is standard input; repeatable
    #[arg(long, value_name = "GLOB")]
    input: Vec<String>,
    /// Publish this folder instead of the job's; - is standard output
    #[arg(long, value_name = "DIR")]
    output: Option<String>,
    /// This date, or the dates A..B, instead of the job's
    #[arg(long, value_name = "DATE")]
    date: Option<String>,
    /// Set one of the job's [params]; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub selection: Selection,
    /// Run dates that are up to date, and take over the folder of another job
    #[arg(long)]
    pub force: bool,
    /// Let a date whose inputs are partly gone be replaced by a smaller result
    #[arg(long)]
    pub allow_shrink: bool,
    /// Worker threads [default: the CPUs that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Stay within this much memory, such as 512MiB [default: half of what this process may use]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<ByteSize>,
    /// Where to spill what does not fit in memory [default: beside a local output]
    #[arg(long, value_name = "DIR")]
    temp_dir: Option<PathBuf>,
    /// Print nothing on success, but for alerts
    #[arg(long, short)]
    pub quiet: bool,
    /// Print each report on standard output, as one line of JSON
    #[arg(long)]
    pub json: bool,
    /// Write Prometheus metrics to this file, on failure too
    #[arg(long, value_name = "FILE")]
    pub metrics: Option<PathBuf>,
    /// For tests: read blocks of this many bytes
    #[arg(long, hide = true, value_parser = clap::value_parser!(u32).range(1..=1 << 26))]
    block_bytes: Option<u32>,
    /// For tests: spill when a thread holds this many bytes
    #[arg(long, hide = true)]
    spill_bytes: Option<usize>,
    /// For tests: use no instructions wider than `portable` or `avx2`
    #[arg(long, hide = true, value_parser = instruction_set)]
    pub instructions: Option<InstructionSet>,
    #[command(flatten)]
    spark: Box<SparkArguments>,
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

fn memory(text: &str) -> Result<ByteSize, &'static str> {
    text.parse()
        .ok()
        .filter(|size| *size >= LEAST_MEMORY)
        .ok_or("give a size of at least 64MiB")
}

impl Selection {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            inputs: self.input.clone(),
            output: self.output.clone(),
            parameters: self.set.clone(),
            ..Overrides::default()
        }
    }

    pub fn load(&self) -> error::Result<Jobs> {
        Jobs::load(&self.jobs, &self.overrides(), self.date.as_deref())
    }
}

impl RunArguments {
    pub fn check(&self) -> error::Result<()> {
        if self.json && self.selection.output.as_deref() == Some(STANDARD) {
            return Err(Error::Usage(
                "--json and --output - would share standard output".into(),
            ));
        }
        match self.temp_dir.as_ref().filter(|dir| !dir.is_dir()) {
            Some(dir) => Err(Error::Usage(format!(
                "--temp-dir {} is not a folder",
                dir.display()
            ))),
            None => Ok(()),
        }
    }

    pub fn cluster(&self) -> error::Result<Option<Cluster>> {
        let has_pipes = self
            .selection
            .input
            .iter()
            .chain(&self.selection.output)
            .any(|path| path == STANDARD);
        self.spark.cluster(self.resources(), self.memory, has_pipes)
    }

    pub fn resources(&self) -> Resources {
        let usual = Resources::default();
        Resources {
            threads: self.threads.map_or(usual.threads, usize::from),
            memory: self
                .memory
                .map_or(usual.memory, |size| size.as_u64() as usize),
            temp_dir: self.temp_dir.clone(),
            block_bytes: self
                .block_bytes
                .map_or(usual.block_bytes, |bytes| bytes as usize),
            spill_bytes: self.spill_bytes,
            ..usual
        }
    }
}

fn instruction_set(name: &str) -> Result<InstructionSet, &'static str> {
    match name {
        "portable" => Ok(InstructionSet::Portable),
        "avx2" => Ok(InstructionSet::Avx2),
        _ => Err("write portable or avx2"),
    }
}
