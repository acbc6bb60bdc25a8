//! HDFS, spoken to directly by `hdfs-native`. This file reads; `writing` and `changes` have what
//! publishing needs.

mod changes;
mod config;
mod errors;
mod patience;
mod writing;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::{Duration, Instant};

use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use jiff::Timestamp;
use mrrun_core::error::{IoContext, Result};
use mrrun_core::work::check_interrupt;
use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};

use super::{Content, Entries, GRACE, Object, Store, Url, Versioned, changed_while_read};
use errors::{explain, explain_opening, explain_transfer, is_absent};
use patience::persist;

pub use changes::{OPEN_FOLDER, Renamed};
pub use config::{check_authority, full_authority, user};

/// They copy packets and compute checksums.
const MOST_IO_THREADS: usize = 4;
/// The mode's bits for rights, and the sticky bit. Those above are flags.
const MODE_BITS: u32 = 0o1777;
/// For so long a NameNode that could not be reached is not asked again, or each job of a command
/// would wait for it anew.
const OUTAGE_MEMORY: Duration = Duration::from_secs(1);

pub struct Hdfs {
    client: Client,
    runtime: Runtime,
    last_outage: Mutex<Option<Outage>>,
}

struct Outage {
    noticed: Instant,
    cause: String,
}

/// What the NameNode knows of a file or folder.
pub struct Status {
    pub path: PathBuf,
    pub is_folder: bool,
    pub size: u64,
    /// In milliseconds since 1970.
    pub modified: u64,
    pub owner: String,
    pub group: String,
    pub mode: u32,
}

impl Status {
    fn new(path: PathBuf, found: FileStatus) -> Self {
        Self {
            path,
            is_folder: found.isdir,
            size: found.length as u64,
            modified: found.modification_time,
            owner: found.owner,
            group: found.group,
            mode: u32::from(found.permission) & MODE_BITS,
        }
    }

    fn version(&self) -> String {
        format!("{}-{}", self.modified, self.size)
    }
}

impl From<Status> for Object {
    fn from(status: Status) -> Self {
        Self {
            version: status.version(),
            modified: Timestamp::from_second((status.modified / 1000) as i64).unwrap_or_default(),
            size: status.size,
            path: status.path,
        }
    }
}

/// The path as the NameNode knows it.
fn name_of(path: &Path) -> String {
    let url = Url::parse(path).unwrap_or_default();
    format!("/{}", url.key.trim_matches('/'))
}

impl Hdfs {
    /// Opens no connection yet.
    pub fn connect(authority: &str) -> Result<Self> {
        let authority = full_authority(authority);
        let url = format!("hdfs://{authority}");
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MOST_IO_THREADS))
            .enable_all()
            .build()
            .during("start the threads to reach", Path::new(&url))?;
        let client = ClientBuilder::new()
            .with_url(&url)
            .with_config(config::defaults(&authority))
            .with_io_runtime(runtime.handle().clone())
            .build()
            .map_err(io::Error::other)
            .during("use Hadoop's configuration for", Path::new(&url))?;
        Ok(Self {
            client,
            runtime,
            last_outage: Mutex::default(),
        })
    }

    /// Waits for a request that changes nothing, and so may be given up after a signal.
    fn ask<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            let mut request = pin!(request);
            loop {
                if let Ok(answer) = tokio::time::timeout(GRACE, &mut request).await {
                    return Ok(answer);
                }
                check_interrupt()?;
            }
        })
    }

    /// As `ask`, for a request that involves no DataNode.
    fn ask_name_node<T>(
        &self,
        request: impl AsyncFn() -> hdfs_native::Result<T>,
    ) -> Result<hdfs_native::Result<T>> {
        if let Some(outage) = &*self.last_outage.lock()
            && outage.noticed.elapsed() < OUTAGE_MEMORY
        {
            return Ok(Err(io::Error::other(outage.cause.clone()).into()));
        }
        let answer = self.ask(persist(request))?;
        if let Err(HdfsError::IOError(error)) = &answer {
            *self.last_outage.lock() = Some(Outage {
                noticed: Instant::now(),
                cause: error.to_string(),
            });
        }
        Ok(answer)
    }

    /// Waits for a call that changes something, and so is not given up after a signal.
    fn tell_name_node<T>(
        &self,
        call: impl AsyncFn() -> hdfs_native::Result<T>,
    ) -> hdfs_native::Result<T> {
        self.runtime.block_on(persist(call))
    }

    pub fn status(&self, path: &Path) -> Result<Option<Status>> {
        let name = name_of(path);
        match self.ask_name_node(|| self.client.get_file_info(&name))? {
            Ok(found) => Ok(Some(Status::new(path.into(), found))),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(explain("read", path, error)),
        }
    }

    pub fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.status(path)?.is_some())
    }

    /// `None` if `folder` is not there. A file has no children.
    pub fn children(&self, folder: &Path) -> Result<Option<Vec<Status>>> {
        let own_name = name_of(folder);
        let listed = match self.ask_name_node(|| self.client.list_status(&own_name, false))? {
            Ok(listed) => listed,
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) => return Err(explain("list", folder, error)),
        };
        let mut children = Vec::new();
        for found in listed.into_iter().filter(|found| found.path != own_name) {
            let name = found.path.rsplit('/').next().unwrap_or_default();
            children.push(Status::new(folder.join(name), found));
        }
        Ok(Some(children))
    }

    /// `folder` and all that is below it, each folder before its content.
    pub fn tree(&self, folder: &Path) -> Result<Vec<Status>> {
        let mut found = Vec::from_iter(self.status(folder)?);
        let mut next = 0;
        while let Some(status) = found.get(next) {
            if status.is_folder {
                let children = self.children(&status.path)?;
                found.extend(children.into_iter().flatten());
            }
            next += 1;
        }
        Ok(found)
    }

    /// The reader keeps to the blocks that the file has now, whatever takes its name later.
    fn open(&self, path: &Path) -> Result<Option<FileReader>> {
        let name = name_of(path);
        match self.ask_name_node(|| self.client.read(&name))? {
            Ok(file) => Ok(Some(file)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(explain_opening(path, error)),
        }
    }

    fn fetch(&self, path: &Path, file: &FileReader, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if !bytes.is_empty() {
            self.ask(file.read_range_buf(&mut bytes, range.start as usize))?
                .map_err(|error| explain_transfer("read", path, error))?;
        }
        Ok(bytes)
    }

    fn check_unchanged(&self, path: &Path, version: &str) -> Result<()> {
        match self.status(path)? {
            Some(status) if status.version() == version => Ok(()),
            _ => Err(changed_while_read(path)),
        }
    }
}

impl Store for Hdfs {
    fn list(&self, folder: &Path, start: &str, is_deep: bool) -> Result<Entries> {
        let found = if is_deep {
            self.tree(folder)?
        } else {
            self.children(folder)?.unwrap_or_default()
        };
        let mut entries = Entries::default();
        for status in found {
            let below = status.path.strip_prefix(folder).unwrap_or(&status.path);
            if status.path == folder || !below.to_string_lossy().starts_with(start) {
                continue;
            }
            if !status.is_folder {
                entries.objects.push(status.into());
            } else if !is_deep {
                entries.folders.push(status.path);
            }
        }
        Ok(entries)
    }

    fn find(&self, path: &Path) -> Result<Option<Object>> {
        let file = self.status(path)?.filter(|status| !status.is_folder);
        Ok(file.map(Object::from))
    }

    fn read(&self, path: &Path) -> Result<Option<Versioned>> {
        let Some(Object { version, .. }) = self.find(path)? else {
            return Ok(None);
        };
        let Some(file) = self.open(path)? else {
            return Ok(None);
        };
        let content = self.fetch(path, &file, 0..file.file_length() as u64)?;
        Ok(Some(Versioned { content, version }))
    }

    fn read_range(&self, path: &Path, version: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let file = self.open(path)?;
        // After opening, so that it vouches for the blocks that the reader has.
        self.check_unchanged(path, version)?;
        let Some(file) = file.filter(|file| range.end <= file.file_length() as u64) else {
            return Err(changed_while_read(path));
        };
        let fetched = self.fetch(path, &file, range);
        if fetched.is_err() {
            // The blocks of a removed file go too, and are no sign of damage.
            self.check_unchanged(path, version)?;
        }
        fetched
    }

    /// Makes the file's own folder, but none above it: a task that outlives its run must not bring
    /// back the folder by which that run held the lock.
    fn upload(&self, path: &Path, size: u64, content: Content) -> Result<()> {
        self.make_folder(path.parent().unwrap_or(path), OPEN_FOLDER)?;
        self.create(path, 0o666, size, content)
    }
}
