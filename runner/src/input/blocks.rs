//! Shares the blocks of a run's files among its threads.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::source::Source;
use super::{Block, InputFile, ReadSettings};
use crate::error::{Error, IoContext, Result};
use crate::parse::Format;
use crate::work::Ticket;

/// Well within `ulimit -n 64`.
const MAX_OPEN_FILES: usize = 24;

pub struct Blocks<'r> {
    files: &'r [InputFile],
    settings: &'r ReadSettings,
    format: &'r dyn Format,
    block_bytes: usize,
    progress: Arc<AtomicU64>,
    queue: Mutex<Queue<'r>>,
}

#[derive(Default)]
struct Queue<'r> {
    started: usize,
    open: Vec<Arc<Shared<'r>>>,
    turn: usize,
}

struct Shared<'r> {
    index: u32,
    is_splittable: AtomicBool,
    state: Mutex<State<'r>>,
}

enum State<'r> {
    Unopened,
    Open(Box<Source<'r>>, u32),
    Finished,
    Failed,
}

/// One thread's place among the files. It stays with a file until that ends.
pub struct BlockReader<'b, 'r> {
    blocks: &'b Blocks<'r>,
    current: Option<Arc<Shared<'r>>>,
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
        Self { files, settings, format, block_bytes, progress, queue: Mutex::default() }
    }

    pub fn reader(&self) -> BlockReader<'_, 'r> {
        BlockReader { blocks: self, current: None }
    }

    /// A file that splits is shared. Otherwise each thread opens its own, and joins others only at the end.
    fn choose(&self) -> Option<Arc<Shared<'r>>> {
        let mut queue = self.queue.lock();
        if let Some(shared) = queue.open.iter().find(|shared| shared.is_splittable.load(Ordering::Relaxed)) {
            return Some(shared.clone());
        }
        if queue.started < self.files.len() && queue.open.len() < MAX_OPEN_FILES {
            let state = Mutex::new(State::Unopened);
            let shared = Arc::new(Shared { index: queue.started as u32, is_splittable: AtomicBool::new(false), state });
            queue.started += 1;
            queue.open.push(shared.clone());
            return Some(shared);
        }
        queue.turn += 1;
        queue.open.get(queue.turn.checked_rem(queue.open.len())?).cloned()
    }

    /// Fills `block` from one file. False if that has ended.
    fn take(&self, shared: &Shared<'r>, block: &mut Block) -> Result<bool> {
        let mut state = shared.state.lock();
        let (mut source, index) = match std::mem::replace(&mut *state, State::Failed) {
            State::Unopened => {
                let file = &self.files[shared.index as usize];
                (Box::new(Source::open(file, self.settings, self.format, self.progress.clone())?), 0)
            }
            State::Open(source, index) => (source, index),
            State::Failed => return Err(Error::Stopped),
            State::Finished => {
                *state = State::Finished;
                return Ok(false);
            }
        };
        block.ticket = Ticket { source: shared.index, index };
        source.next(self.block_bytes, block)?;
        block.is_last |= index + 1 == self.settings.most_blocks;
        if block.is_last {
            self.queue.lock().open.retain(|open| open.index != shared.index);
            *state = State::Finished;
        } else {
            shared.is_splittable.store(source.is_splittable(), Ordering::Relaxed);
            *state = State::Open(source, index + 1);
        }
        Ok(true)
    }
}

impl BlockReader<'_, '_> {
    /// Fills `block` with whole records. False when all files are read.
    pub fn next(&mut self, block: &mut Block) -> Result<bool> {
        while let Some(shared) = self.current.take().or_else(|| self.blocks.choose()) {
            if !self.blocks.take(&shared, block)? {
                continue;
            }
            if let Some(mut stretch) = block.stretch.take() {
                block.bytes.resize((stretch.range.end - stretch.range.start) as usize, 0);
                stretch.read_exact(&mut block.bytes).during("read", &self.blocks.files[shared.index as usize].path)?;
            }
            self.current = Some(shared);
            return Ok(true);
        }
        Ok(false)
    }
}
