//! An object as a stream, whose next ranges are fetched in parallel while the first is used.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};

use super::{BUFFERED, LANES, Store};
use crate::error::{Error, IoContext, Result};
use crate::work::receive;

/// The readers share the lanes and the memory equally.
static READERS: AtomicUsize = AtomicUsize::new(0);

/// Its `io::Error`s hold an `Error`.
pub struct Reader {
    store: Arc<dyn Store>,
    path: PathBuf,
    version: String,
    /// Not asked for yet.
    rest: Range<u64>,
    coming: VecDeque<Receiver<Result<Vec<u8>>>>,
    current: Cursor<Vec<u8>>,
    /// Grows with use, so that a look at the first lines does not fetch much more.
    depth: usize,
}

impl Reader {
    /// Reading fails unless the object keeps this version.
    pub fn new(path: &Path, version: &str, range: Range<u64>) -> Result<Self> {
        let (store, coming, current) = (super::of(path)?, VecDeque::new(), Cursor::default());
        READERS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { store, path: path.into(), version: version.into(), rest: range, coming, current, depth: 1 })
    }

    fn advance(&mut self) -> Result<()> {
        self.current = Cursor::default();
        let readers = READERS.load(Ordering::Relaxed);
        let lanes = (LANES / readers).max(2);
        // Half of the memory is left to the connections' own buffers, and to readers that start later.
        let bytes = (BUFFERED.load(Ordering::Relaxed) / (2 * lanes * readers)).clamp(64 << 10, self.depth << 20);
        while self.coming.len() < self.depth.min(lanes) && !self.rest.is_empty() {
            let range = self.rest.start..self.rest.end.min(self.rest.start + bytes as u64);
            self.rest.start = range.end;
            let (store, path, version) = (self.store.clone(), self.path.clone(), self.version.clone());
            let (sender, receiver) = channel();
            let fetch = move || drop(sender.send(store.read_range(&path, &version, range)));
            std::thread::Builder::new().spawn(fetch).during("start a thread to read", &self.path)?;
            self.coming.push_back(receiver);
        }
        self.depth = (2 * self.depth).min(LANES);
        if let Some(next) = self.coming.pop_front() {
            let lost = || Error::Failed("a download panicked; this is a bug in mrrun".into());
            self.current = Cursor::new(receive(&next)?.ok_or_else(lost)??);
        }
        Ok(())
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.advance().map_err(io::Error::other)?;
        }
        self.current.read(buffer)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        READERS.fetch_sub(1, Ordering::Relaxed);
    }
}
