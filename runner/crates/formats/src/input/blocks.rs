//! Shares the blocks of a run's files among its threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use mrrun_core::error::{Error, IoContext, Result};
use mrrun_core::work::Ticket;
use mrrun_storage::listing::InputFile;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::text_file::TextFile;
use super::window::Share;
use super::{Block, ReadSettings};
use crate::parse::Format;

/// Well within `ulimit -n 64`.
const MAX_OPEN_FILES: usize = 24;

pub struct Blocks<'r> {
    files: &'r [InputFile],
    settings: &'r ReadSettings,
    format: &'r dyn Format,
    block_bytes: usize,
    progress: Arc<AtomicU64>,
    threads: usize,
    queue: Mutex<Queue<'r>>,
}

#[derive(Default)]
struct Queue<'r> {
    started: usize,
    open: Vec<Arc<SharedFile<'r>>>,
    turn: usize,
}

struct SharedFile<'r> {
    index: u32,
    is_splittable: AtomicBool,
    state: Mutex<State<'r>>,
    /// Signalled when the last speculative split has been committed.
    no_open_splits: Condvar,
}

enum State<'r> {
    Unopened,
    Open(Box<OpenFile<'r>>),
    Finished,
    Failed,
}

struct OpenFile<'r> {
    text: TextFile<'r>,
    blocks: u32,
    /// In the file's order, which is the order in which they are committed.
    open_splits: VecDeque<OpenSplit>,
}

/// A speculative split that a thread is framing, or waits to commit.
struct OpenSplit {
    end: u64,
    /// Signalled when it is the first, and when the file is closed.
    is_due: Arc<Condvar>,
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        for split in &self.open_splits {
            split.is_due.notify_one();
        }
    }
}

/// One thread's place among the files. It stays with a file until that ends.
pub struct BlockReader<'b, 'r> {
    blocks: &'b Blocks<'r>,
    current: Option<Arc<SharedFile<'r>>>,
}

impl<'r> Blocks<'r> {
    /// `progress` counts the bytes read from the files.
    pub fn new(
        files: &'r [InputFile],
        settings: &'r ReadSettings,
        format: &'r dyn Format,
        block_bytes: usize,
        progress: Arc<AtomicU64>,
    ) -> Self {
        Self {
            files,
            settings,
            format,
            block_bytes,
            progress,
            threads: 1,
            queue: Mutex::default(),
        }
    }

    /// Says how many threads will read.
    pub fn for_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    pub fn reader(&self) -> BlockReader<'_, 'r> {
        BlockReader {
            blocks: self,
            current: None,
        }
    }

    /// A file that splits is shared. Otherwise each thread opens its own, and joins others only at
    /// the end.
    fn choose(&self) -> Option<Arc<SharedFile<'r>>> {
        let mut queue = self.queue.lock();
        if let Some(shared) = queue
            .open
            .iter()
            .find(|shared| shared.is_splittable.load(Ordering::Relaxed))
        {
            return Some(shared.clone());
        }
        if queue.started < self.files.len() && queue.open.len() < MAX_OPEN_FILES {
            let shared = Arc::new(SharedFile {
                index: queue.started as u32,
                is_splittable: AtomicBool::new(false),
                state: Mutex::new(State::Unopened),
                no_open_splits: Condvar::new(),
            });
            queue.started += 1;
            queue.open.push(shared.clone());
            return Some(shared);
        }
        queue.turn += 1;
        queue
            .open
            .get(queue.turn.checked_rem(queue.open.len())?)
            .cloned()
    }

    /// Fills `block` from one file. False if that has ended.
    fn take(&self, shared: &SharedFile<'r>, block: &mut Block) -> Result<bool> {
        let mut turn = Turn {
            state: shared.state.lock(),
            no_open_splits: &shared.no_open_splits,
            has_succeeded: false,
        };
        if matches!(*turn.state, State::Unopened) {
            *turn.state = State::Open(Box::new(self.open(&self.files[shared.index as usize])?));
        }
        while matches!(*turn.state, State::Open(_)) {
            if self.try_to_fill(shared, &mut turn.state, block)? {
                break;
            }
        }
        turn.has_succeeded = true;
        let open = match &mut *turn.state {
            State::Open(open) => open,
            State::Finished => return Ok(false),
            State::Unopened | State::Failed => return Err(Error::Stopped),
        };
        block.ticket = Ticket {
            source: shared.index,
            index: open.blocks,
        };
        open.blocks += 1;
        block.is_last |= open.blocks == self.settings.most_blocks;
        if block.is_last {
            self.queue
                .lock()
                .open
                .retain(|open| open.index != shared.index);
            *turn.state = State::Finished;
            shared.no_open_splits.notify_all();
        } else {
            shared
                .is_splittable
                .store(open.text.is_splittable(), Ordering::Relaxed);
        }
        Ok(true)
    }

    fn open(&self, file: &'r InputFile) -> Result<OpenFile<'r>> {
        let share = Share::among(self.files.len(), self.threads, &self.settings.headroom);
        let progress = self.progress.clone();
        let mut text = TextFile::open_with(file, self.settings, self.format, progress, share)?;
        if self.files.len() < self.threads {
            text.read_ahead()?;
        }
        Ok(OpenFile {
            text,
            blocks: 0,
            open_splits: VecDeque::new(),
        })
    }

    /// False if it must be tried again. Other threads may get their turns in between, and even end
    /// the file.
    fn try_to_fill(
        &self,
        shared: &SharedFile,
        state: &mut MutexGuard<State<'r>>,
        block: &mut Block,
    ) -> Result<bool> {
        let State::Open(open) = &mut **state else {
            return Ok(false);
        };
        let last_end = open.open_splits.back().map(|split| split.end);
        let Some(mut split) = open.text.speculate(last_end, self.block_bytes)? else {
            if open.open_splits.is_empty() {
                open.text.next(self.block_bytes, block)?;
                return Ok(true);
            }
            shared.no_open_splits.wait(state);
            return Ok(false);
        };
        let end = split.text.range.end;
        let is_due = Arc::new(Condvar::new());
        open.open_splits.push_back(OpenSplit {
            end,
            is_due: is_due.clone(),
        });

        let framed = MutexGuard::unlocked(state, || split.frame(block));
        framed.during("read", &self.files[shared.index as usize].path)?;

        is_due.wait_while(
            state,
            |state| matches!(state, State::Open(open) if open.open_splits[0].end != end),
        );
        let State::Open(open) = &mut **state else {
            return Ok(false);
        };
        open.open_splits.pop_front();
        match open.open_splits.front() {
            Some(next) => next.is_due.notify_all(),
            None => shared.no_open_splits.notify_all(),
        };
        open.text.commit(split, self.block_bytes, block)
    }
}

/// A thread's turn at a file. If it fails or panics, so does the file, and no other thread is left
/// waiting.
struct Turn<'t, 'r> {
    state: MutexGuard<'t, State<'r>>,
    no_open_splits: &'t Condvar,
    has_succeeded: bool,
}

impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        if !self.has_succeeded {
            *self.state = State::Failed;
            self.no_open_splits.notify_all();
        }
    }
}

impl BlockReader<'_, '_> {
    /// Fills `block` with whole records. False when all files are read.
    pub fn next(&mut self, block: &mut Block) -> Result<bool> {
        while let Some(shared) = self.current.take().or_else(|| self.blocks.choose()) {
            if !self.blocks.take(&shared, block)? {
                continue;
            }
            if let Some(range) = block.unread.take() {
                block
                    .load(range)
                    .during("read", &self.blocks.files[shared.index as usize].path)?;
            }
            self.current = Some(shared);
            return Ok(true);
        }
        Ok(false)
    }
}
