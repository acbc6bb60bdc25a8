//! Reads any range of a file on a disk or in a store.

use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use mrrun_core::error::{Error, IoContext, Result};
use mrrun_core::headroom::{Reservation, Shortage};
use mrrun_storage::listing::InputFile;
use mrrun_storage::store::{self, Store};

use crate::input::LocalFile;

/// What a reader fetches at least from a disk, where a further read costs little.
const DISK_READ_AHEAD: usize = 32 << 10;

/// A file in the state in which it was listed. Any thread may read it.
pub struct RangedFile {
    path: PathBuf,
    pub size: u64,
    /// The bytes that this task is to read: the whole file, or those between two split points.
    pub range: Range<u64>,
    medium: Medium,
}

enum Medium {
    Disk(Box<LocalFile>),
    Store {
        store: Arc<dyn Store>,
        version: String,
    },
}

impl RangedFile {
    pub fn open(listed: &InputFile) -> Result<Self> {
        let path = listed.path.clone();
        let Some(size) = listed.size else {
            let problem = "this format cannot be read from a pipe; save it as a file".into();
            return Err(Error::Input { path, problem });
        };
        let medium = match &listed.version {
            Some(version) => Medium::Store {
                store: store::of(&path)?,
                version: version.clone(),
            },
            None => Medium::Disk(Box::new(LocalFile::open(listed).during("open", &path)?)),
        };
        Ok(Self {
            path,
            size,
            range: listed.range.clone().unwrap_or(0..size),
            medium,
        })
    }

    /// An error that names the file.
    pub fn error(&self, problem: impl Display) -> Error {
        Error::Damaged {
            path: self.path.clone(),
            problem: problem.to_string(),
        }
    }

    /// An error that names the file, and does not pass for damage to it.
    pub fn too_large_for_memory(&self, shortage: Shortage) -> Error {
        Error::Input {
            path: self.path.clone(),
            problem: shortage.to_string(),
        }
    }

    /// Fills `bytes` from `offset` on. They lie within the file.
    fn read_into(&self, mut offset: u64, mut bytes: &mut [u8]) -> Result<()> {
        while !bytes.is_empty() {
            let count = match &self.medium {
                Medium::Disk(file) => file.read_at(bytes, offset).during("read", &self.path)?,
                Medium::Store { store, version } => {
                    let range = offset..offset + bytes.len() as u64;
                    let fetched = store.read_range(&self.path, version, range)?;
                    if fetched.len() != bytes.len() {
                        let path = self.path.clone();
                        let problem = "it changed while it was being read".into();
                        return Err(Error::Input { path, problem });
                    }
                    bytes.copy_from_slice(&fetched);
                    fetched.len()
                }
            };
            offset += count as u64;
            bytes = &mut bytes[count..];
        }
        Ok(())
    }

    /// Checks that the file did not change while it was read.
    pub(super) fn finish(&self) -> Result<()> {
        if let Medium::Disk(file) = &self.medium {
            file.finish().during("read", &self.path)?;
        }
        Ok(())
    }
}

/// A buffered place in a file. No length that it is given takes more memory than the file has.
pub struct RangedReader {
    file: Arc<RangedFile>,
    position: u64,
    /// Nothing after this offset is fetched before it is asked for.
    likely_end: u64,
    read_ahead: usize,
    /// Its first `filled` bytes are the file's from `buffer_start` on.
    buffer: Vec<u8>,
    buffer_start: u64,
    filled: usize,
    /// For the buffer, and for what its owner makes of it.
    reservation: Reservation,
}

impl RangedReader {
    /// Starts at the start of `likely`, and may go beyond it. From a store, it fetches
    /// `request_bytes` at a time.
    pub fn new(file: Arc<RangedFile>, likely: Range<u64>, request_bytes: usize) -> Self {
        let read_ahead = match file.medium {
            Medium::Disk(_) => DISK_READ_AHEAD,
            Medium::Store { .. } => request_bytes,
        };
        Self {
            file,
            position: likely.start,
            likely_end: likely.end,
            read_ahead,
            buffer: Vec::new(),
            buffer_start: 0,
            filled: 0,
            reservation: Reservation::default(),
        }
    }

    pub fn with_reservation(self, reservation: Reservation) -> Self {
        Self {
            reservation,
            ..self
        }
    }

    /// Comes before the reader and its owner hold this much together.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let outcome = self.reservation.grow_to(bytes);
        outcome.map_err(|shortage| self.file.too_large_for_memory(shortage))
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn seek(&mut self, position: u64) {
        self.position = position;
    }

    /// The bytes from here to the end of the file.
    pub fn remaining(&self) -> u64 {
        self.file.size.saturating_sub(self.position)
    }

    /// The next `length` bytes or more, or all that are left.
    pub fn peek(&mut self, length: usize) -> Result<&[u8]> {
        let length = self.remaining().min(length as u64) as usize;
        let mut held = 0..0;
        if let Some(offset) = self.position.checked_sub(self.buffer_start)
            && offset <= self.filled as u64
        {
            held = offset as usize..self.filled;
        }
        if held.len() >= length {
            return Ok(&self.buffer[held]);
        }
        let likely = self.likely_end.saturating_sub(self.position);
        let ahead = likely.min(self.remaining()).min(self.read_ahead as u64);
        let wanted = length.max(ahead as usize);
        self.buffer.copy_within(held.clone(), 0);
        self.buffer_start = self.position;
        self.filled = held.len();
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        let missing = &mut self.buffer[held.len()..wanted];
        self.file
            .read_into(self.position + held.len() as u64, missing)?;
        self.filled = wanted;
        Ok(&self.buffer[..wanted])
    }

    /// Exactly the next `length` bytes, which it moves past.
    pub fn next_bytes(&mut self, length: usize) -> Result<&[u8]> {
        if length as u64 > self.remaining() {
            return Err(self.file.error(format_args!(
                "the file is cut off: it ends within the {length} bytes at offset {}",
                self.position
            )));
        }
        if length == 0 {
            return Ok(&[]);
        }
        self.peek(length)?;
        let start = (self.position - self.buffer_start) as usize;
        self.position += length as u64;
        Ok(&self.buffer[start..start + length])
    }
}

/// Its `io::Error`s hold an `Error`.
impl Read for RangedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.remaining().min(buffer.len() as u64) as usize;
        let bytes = self.next_bytes(length).map_err(io::Error::other)?;
        buffer[..length].copy_from_slice(bytes);
        Ok(length)
    }
}
