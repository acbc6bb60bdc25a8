//! Turns the client's errors, which hold Java's stack traces, into one line each.

use std::io;
use std::path::{Path, PathBuf};

use hdfs_native::HdfsError;
use mrrun_core::error::Error;

use crate::store::Denied;

const BUSY: &str = "RetriableException";
const UNREPORTED: &str = "NotReplicatedYetException";

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("the NameNode cannot be reached ({0})")]
    Unreachable(io::Error),
    #[error("the NameNode is in safe mode")]
    SafeMode,
    #[error("the NameNode is busy ({0})")]
    Busy(String),
    #[error("the DataNodes are too slow to report its blocks to the NameNode")]
    Unreported,
    #[error("the NameNode did not accept the login ({0})")]
    Login(String),
    #[error("a block is missing or damaged, or no DataNode that has it can be reached")]
    NoReplica,
    #[error("the transfer to or from a DataNode failed ({0})")]
    Transfer(String),
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
struct Failed {
    action: &'static str,
    path: PathBuf,
    cause: Cause,
}

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().into()
}

fn cause_of(error: HdfsError) -> Cause {
    match error {
        HdfsError::IOError(error) => Cause::Unreachable(error),
        error if is_safe_mode(&error) => Cause::SafeMode,
        error if is_exception(&error, UNREPORTED) => Cause::Unreported,
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message)
            if class.ends_with(BUSY) =>
        {
            Cause::Busy(first_line(&message))
        }
        HdfsError::FatalRPCError(_, message) => Cause::Login(first_line(&message)),
        HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
            Cause::Login(first_line(&error.to_string()))
        }
        HdfsError::BlocksNotFound(_) | HdfsError::ChecksumError => Cause::NoReplica,
        // The rest of it is a dump of the DataNodes' records.
        HdfsError::DataTransferError(message) if message.starts_with("All DataNodes failed") => {
            Cause::NoReplica
        }
        HdfsError::DataTransferError(message) => Cause::Transfer(first_line(&message)),
        HdfsError::RPCError(_, message) | HdfsError::PermissionDenied(message) => {
            Cause::Other(first_line(&message))
        }
        error => Cause::Other(first_line(&error.to_string())),
    }
}

/// For a call to the NameNode.
pub fn explain(action: &'static str, path: &Path, error: HdfsError) -> Error {
    let is_denied = matches!(error, HdfsError::PermissionDenied(_));
    let failed = Failed {
        action,
        path: path.into(),
        cause: cause_of(error),
    };
    match failed.cause {
        _ if is_denied => Denied(failed.into()).into(),
        Cause::Unreachable(_) | Cause::SafeMode | Cause::Busy(_) | Cause::Login(_) => {
            Error::Store(failed.into())
        }
        cause => of_file(action, path, cause),
    }
}

/// For the content of one file, whose trouble says nothing about other files.
pub fn explain_transfer(action: &'static str, path: &Path, error: HdfsError) -> Error {
    match error {
        HdfsError::IOError(error) => of_file(action, path, Cause::Transfer(error.to_string())),
        error => explain(action, path, error),
    }
}

/// The right to read one file says nothing about other files either.
pub fn explain_opening(path: &Path, error: HdfsError) -> Error {
    match error {
        HdfsError::PermissionDenied(_) => of_file("read", path, cause_of(error)),
        error => explain("read", path, error),
    }
}

fn of_file(action: &'static str, path: &Path, cause: Cause) -> Error {
    Error::Io {
        action,
        path: path.into(),
        source: io::Error::other(cause),
    }
}

/// Whether the path, or a folder above it, is not there.
pub fn is_absent(error: &HdfsError) -> bool {
    match error {
        HdfsError::FileNotFound(_) => true,
        HdfsError::RPCError(class, _) => class.ends_with("ParentNotDirectoryException"),
        _ => false,
    }
}

/// Whether the NameNode has done nothing, and asks for the call again in a moment.
///
/// A busy one may also hang up. That is not taken for such an answer, as it ends the calls that are
/// being carried out too.
pub fn is_put_off(error: &HdfsError) -> bool {
    let may_pass = is_exception(error, BUSY) || is_exception(error, UNREPORTED);
    may_pass && !is_safe_mode(error)
}

fn is_safe_mode(error: &HdfsError) -> bool {
    const NAME: &str = "SafeModeException";
    // A NameNode with a standby wraps it in another class.
    let is_wrapped = matches!(error, HdfsError::RPCError(_, message) if message.contains(NAME));
    is_wrapped || is_exception(error, NAME)
}

/// Whether the error is an exception of this Java class.
pub fn is_exception(error: &HdfsError, name: &str) -> bool {
    matches!(error, HdfsError::RPCError(class, _) if class.ends_with(name))
}
