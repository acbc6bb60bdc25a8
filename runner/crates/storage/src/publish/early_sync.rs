//! Syncs a growing file in the background. A disk with a write cache empties it only for a sync,
//! and would else start on that when all else is done.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

const STACK_BYTES: usize = 128 << 10;

/// One sync at a time is enough, as it empties the cache for all files.
static IS_BUSY: AtomicBool = AtomicBool::new(false);

/// The system reports a failed write to one sync only, so `finish` must come before the final one.
#[derive(Default)]
pub struct EarlySync(Option<JoinHandle<io::Result<()>>>);

impl EarlySync {
    /// Starts a sync unless one is running. Fails if the last one did.
    pub fn start(&mut self, file: File) -> io::Result<()> {
        if self.0.as_ref().is_some_and(|sync| !sync.is_finished()) {
            return Ok(());
        }
        self.finish()?;
        if IS_BUSY.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let sync = move || {
            let result = file.sync_data();
            IS_BUSY.store(false, Ordering::Relaxed);
            result
        };
        // Without a thread, the final sync does all the work.
        match thread::Builder::new().stack_size(STACK_BYTES).spawn(sync) {
            Ok(handle) => self.0 = Some(handle),
            Err(_) => IS_BUSY.store(false, Ordering::Relaxed),
        }
        Ok(())
    }

    /// Waits for the last sync.
    pub fn finish(&mut self) -> io::Result<()> {
        match self.0.take() {
            Some(sync) => sync.join().expect("a sync does not panic"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_sync_is_reported() {
        let (_reader, writer) = io::pipe().unwrap();
        let cannot_be_synced = File::from(std::os::fd::OwnedFd::from(writer));
        let mut sync = EarlySync::default();
        sync.start(cannot_be_synced).unwrap();
        assert!(sync.finish().is_err());
        assert!(sync.finish().is_ok());
    }
}
