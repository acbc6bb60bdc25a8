//! The options, and what they come to.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};

use crate::engine::Resources;
use crate::plan::Overrides;

const LEAST_MEMORY: ByteSize = ByteSize::mib(64);

/// Count, clean, dedup or split logs with a few lines of TOML.
#[derive(Parser)]
#[command(name = "mrrun", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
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
    /// Run the jobs' [[test]] cases
    Test {
        /// Job files, or folders of them
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<PathBuf>,
        /// Show only failures
        #[arg(long, short)]
        quiet: bool,
    },
    /// Start a plugin, or list those that load
    #[command(subcommand)]
    Plugin(super::plugin::PluginCommand),
    /// List the functions and aggregates of expressions
    Functions,
}

#[derive(Args)]
pub struct RunArguments {
    /// Job files
    #[arg(required = true, value_name = "JOB")]
    pub jobs: Vec<PathBuf>,
    /// Read this pattern, file or folder instead of the job's; repeatable
    #[arg(long, value_name = "GLOB")]
    input: Vec<String>,
    /// Publish this folder instead of the job's
    #[arg(long, value_name = "DIR")]
    output: Option<String>,
    /// Set one of the job's [params]; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Worker threads [default: the CPUs that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Stay within this much memory, such as 512MiB [default: half of what this process may use]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<ByteSize>,
    /// Where to spill what does not fit in memory [default: beside the output]
    #[arg(long, value_name = "DIR")]
    temp_dir: Option<PathBuf>,
    /// Print nothing on success
    #[arg(long, short)]
    pub quiet: bool,
    /// For tests: read blocks of this many bytes
    #[arg(long, hide = true, value_parser = clap::value_parser!(u32).range(1..=1 << 26))]
    block_bytes: Option<u32>,
    /// For tests: spill when a thread holds this many bytes
    #[arg(long, hide = true)]
    spill_bytes: Option<usize>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

fn memory(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().ok().filter(|size| *size >= LEAST_MEMORY).ok_or("give a size of at least 64MiB")
}

impl RunArguments {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            inputs: self.input.clone(),
            output: self.output.clone(),
            parameters: self.set.clone(),
            is_test: false,
        }
    }

    pub fn resources(&self) -> Resources {
        let usual = Resources::default();
        Resources {
            threads: self.threads.map_or(usual.threads, usize::from),
            memory: self.memory.map_or(usual.memory, |size| size.as_u64() as usize),
            temp_dir: self.temp_dir.clone(),
            block_bytes: self.block_bytes.map_or(usual.block_bytes, |bytes| bytes as usize),
            spill_bytes: self.spill_bytes,
        }
    }
}
