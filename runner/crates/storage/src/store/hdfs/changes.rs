//! Calls that change names and rights. Each is one atomic step at the NameNode, and a signal ends
//! none of them, so that no change is left on its way.

use std::path::Path;

use hdfs_native::HdfsError;
use hdfs_native::acl::{AclEntry, FsAction};
use mrrun_core::error::Result;

use super::errors::{explain, is_absent, is_exception};
use super::{Hdfs, name_of};

/// The mode that leaves a new folder's rights to the umask, or to its parent's default list.
pub const OPEN_FOLDER: u32 = 0o777;
/// Java's -1, which leaves a time as it is.
const SAME_TIME: u64 = u64::MAX;

#[derive(PartialEq)]
pub enum Renamed {
    Done,
    /// The source, or the folder of the destination, is not there.
    Missing,
    /// A folder with content is at the destination.
    Occupied,
}

impl Hdfs {
    fn change<T>(
        &self,
        action: &'static str,
        path: &Path,
        call: impl AsyncFn() -> hdfs_native::Result<T>,
    ) -> Result<()> {
        match self.tell_name_node(call) {
            Ok(_) => Ok(()),
            Err(error) => Err(explain(action, path, error)),
        }
    }

    /// Fails unless the parent is there.
    pub fn make_folder(&self, path: &Path, mode: u32) -> Result<()> {
        let name = name_of(path);
        self.change("create", path, || self.client.mkdirs(&name, mode, false))
    }

    /// Makes those above it too. A failure is told as one to write `output`.
    pub fn make_folders(&self, path: &Path, output: &Path) -> Result<()> {
        let name = name_of(path);
        let call = || self.client.mkdirs(&name, OPEN_FOLDER, true);
        self.change("write", output, call)
    }

    /// A file replaces a file, and a folder an empty folder.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<Renamed> {
        let source = name_of(from);
        let destination = name_of(to);
        let call = || self.client.rename(&source, &destination, true);
        match self.tell_name_node(call) {
            Ok(()) => Ok(Renamed::Done),
            Err(error) if is_absent(&error) => Ok(Renamed::Missing),
            // It has no class of its own.
            Err(HdfsError::RPCError(_, message))
                if message.starts_with("rename destination directory is not empty") =>
            {
                Ok(Renamed::Occupied)
            }
            Err(error) => Err(explain("move", from, error)),
        }
    }

    /// With all that is in it. A path with nothing there is no failure.
    pub fn remove(&self, path: &Path) -> Result<()> {
        let name = name_of(path);
        self.change("remove", path, || self.client.delete(&name, true))
    }

    /// Fails unless it is empty.
    pub fn remove_folder(&self, path: &Path) -> Result<()> {
        let name = name_of(path);
        self.change("remove", path, || self.client.delete(&name, false))
    }

    /// Fails unless this user may remove what is in `folder`.
    pub fn check_may_empty(&self, folder: &Path) -> Result<()> {
        let name = name_of(folder);
        self.ask_name_node(|| self.client.check_access(&name, FsAction::PermAll))?
            .map_err(|error| explain("replace", folder, error))
    }

    pub fn set_modified(&self, path: &Path, milliseconds: u64) -> Result<()> {
        let name = name_of(path);
        let call = || self.client.set_times(&name, milliseconds, SAME_TIME);
        self.change("write", path, call)
    }

    pub fn set_mode(&self, path: &Path, mode: u32) -> Result<()> {
        let name = name_of(path);
        let call = || self.client.set_permission(&name, mode);
        self.change("set the rights of", path, call)
    }

    /// Whether this user may. Only a member chooses a group, and only the superuser an owner.
    pub fn try_set_owner(
        &self,
        path: &Path,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Result<bool> {
        let name = name_of(path);
        let call = || self.client.set_owner(&name, owner, group);
        match self.tell_name_node(call) {
            Ok(()) => Ok(true),
            Err(HdfsError::PermissionDenied(_)) => Ok(false),
            Err(error) => Err(explain("set the owner of", path, error)),
        }
    }

    /// The entries of the access control list that the mode does not hold.
    pub fn acl(&self, path: &Path) -> Result<Vec<AclEntry>> {
        let name = name_of(path);
        match self.ask_name_node(|| self.client.get_acl_status(&name))? {
            Ok(status) => Ok(status.entries),
            // The cluster has lists turned off.
            Err(error) if is_exception(&error, "AclException") => Ok(Vec::new()),
            Err(error) => Err(explain("read the rights of", path, error)),
        }
    }

    /// Replaces what `acl` gives. The mode's group bits change too.
    pub fn set_acl(&self, path: &Path, entries: &[AclEntry]) -> Result<()> {
        let name = name_of(path);
        let call = || self.client.remove_acl(&name);
        self.change("set the rights of", path, call)?;
        if entries.is_empty() {
            return Ok(());
        }
        let call = || self.client.modify_acl_entries(&name, entries.to_vec());
        self.change("set the rights of", path, call)
    }
}
