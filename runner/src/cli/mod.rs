//! The command line, and everything that people see. Only this module prints or picks an exit code.

mod arguments;
mod functions;
mod plugin;
mod progress;
mod run;
mod summary;

use std::io::Write;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;

use crate::error::Error;

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    ExitCode::from(match arguments.command.unwrap_or(Command::Run(arguments.run)) {
        Command::Run(arguments) => run::run(&arguments),
        Command::Plugin(command) => plugin::run(&command),
        Command::Functions => functions::print(),
    })
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Io { .. } | Error::Input { .. } | Error::Failed(_) | Error::Stopped => 1,
        Error::Job(_) | Error::Usage(_) | Error::UnsafeOutput { .. } => 2,
        Error::MissingInput(_) => 3,
        Error::BadRecords(_) | Error::TooFewRows { .. } => 4,
        Error::Locked(_) => 5,
    }
}

/// Shows an error, about `subject` if it does not name its own, and returns its exit code.
fn fail(subject: &str, error: &Error) -> u8 {
    match error {
        Error::Job(_) => tell(&error.to_string()),
        Error::Usage(_) => tell(&format!("error: {error}")),
        _ => tell(&format!("error: {subject}: {error}")),
    }
    exit_code(error)
}

/// A line on standard error. A run does not fail because nobody listens there.
fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
