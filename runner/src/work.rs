//! Threads that share one task, stop together, and hand in their results in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};

/// Room for the deepest expression that a job may hold.
const STACK_BYTES: usize = 16 << 20;

/// Set by SIGINT and SIGTERM.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Whatever waits, or works for long, calls this, so that a signal ends the run in good order.
pub fn check_interrupt() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
}

/// The next item, or `None` once the sender has gone. A signal ends the wait.
pub fn receive<T>(receiver: &Receiver<T>) -> Result<Option<T>> {
    loop {
        check_interrupt()?;
        match receiver.recv_timeout(Duration::from_millis(20)) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return Ok(received.ok()),
        }
    }
}

/// The threads of one run.
pub struct Crew {
    threads: usize,
    stopped: AtomicBool,
}

impl Crew {
    pub fn new(threads: usize) -> Self {
        Self { threads, stopped: AtomicBool::new(false) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Workers call this between units of work, so that one failure ends them all.
    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Stopped) } else { check_interrupt() }
    }

    /// Runs `work` on every thread. The error is that of a thread that failed by itself.
    pub fn run<T: Send>(&self, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
        let guarded = || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&work))
                .unwrap_or_else(|_| Err(Error::Failed("a worker panicked; this is a bug in mrrun".into())));
            self.stopped.fetch_or(outcome.is_err(), Ordering::Relaxed);
            outcome
        };
        let mut outcomes: Vec<Result<T>> = std::thread::scope(|scope| {
            let spawn = |_| {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, guarded).map_err(|error| {
                    self.stopped.store(true, Ordering::Relaxed);
                    Error::Failed(format!("cannot start a thread: {error}; try a lower --threads"))
                })
            };
            let workers: Vec<_> = (0..self.threads).map(spawn).collect();
            workers.into_iter().map(|worker| worker?.join().unwrap_or(Err(Error::Stopped))).collect()
        });
        outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::Stopped)));
        outcomes.into_iter().collect()
    }

    /// Shares `items` among the threads. The results come in no particular order.
    pub fn each<I: Send, T: Send>(&self, items: Vec<I>, work: impl Fn(I) -> Result<T> + Sync) -> Result<Vec<T>> {
        if self.threads == 1 || items.len() <= 1 {
            return items.into_iter().map(|item| self.check().and_then(|()| work(item))).collect();
        }
        let queue = Mutex::new(items.into_iter());
        let take = || queue.lock().next();
        let results = self.run(|| {
            std::iter::from_fn(take).map(|item| self.check().and_then(|()| work(item))).collect::<Result<Vec<T>>>()
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

/// A unit's place in the order of the run: a block of a file, or a piece of a key range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub source: u32,
    pub index: u32,
}

impl Ticket {
    pub fn next(self, ends_source: bool) -> Self {
        if ends_source { Self { source: self.source + 1, index: 0 } } else { Self { index: self.index + 1, ..self } }
    }
}

/// Takes items in ticket order.
pub trait Consumer {
    type Item;
    /// About how much memory the item holds.
    fn weight(item: &Self::Item) -> usize;
    fn consume(&mut self, ticket: Ticket, item: Self::Item) -> Result<()>;
}

/// Puts items that threads finish in any order back in ticket order.
///
/// A thread that is too far ahead waits. That cannot deadlock while every source keeps a thread
/// until its end, because the item that is due never waits.
pub struct Sequencer<C: Consumer> {
    state: Mutex<Sequence<C>>,
    advanced: Condvar,
    capacity: usize,
}

struct Sequence<C: Consumer> {
    consumer: C,
    due: Ticket,
    early: BTreeMap<Ticket, (C::Item, bool)>,
    early_weight: usize,
}

impl<C: Consumer> Sequencer<C> {
    pub fn new(consumer: C, capacity: usize) -> Self {
        let sequence = Sequence { consumer, due: Ticket::default(), early: BTreeMap::new(), early_weight: 0 };
        Self { state: Mutex::new(sequence), advanced: Condvar::new(), capacity }
    }

    pub fn submit(&self, crew: &Crew, ticket: Ticket, ends_source: bool, item: C::Item) -> Result<()> {
        let mut guard = self.state.lock();
        while ticket != guard.due && guard.early_weight > self.capacity {
            crew.check()?;
            self.advanced.wait_for(&mut guard, Duration::from_millis(20));
        }
        let state = &mut *guard;
        if ticket != state.due {
            state.early_weight += C::weight(&item);
            state.early.insert(ticket, (item, ends_source));
            return Ok(());
        }
        let mut next = Some((item, ends_source));
        while let Some((item, ends_source)) = next {
            state.consumer.consume(state.due, item)?;
            state.due = state.due.next(ends_source);
            next = state.early.remove(&state.due).inspect(|(item, _)| state.early_weight -= C::weight(item));
        }
        self.advanced.notify_all();
        Ok(())
    }

    pub fn with_consumer<T>(&self, visit: impl FnOnce(&mut C) -> T) -> T {
        visit(&mut self.state.lock().consumer)
    }

    pub fn into_consumer(self) -> C {
        let state = self.state.into_inner();
        assert!(state.early.is_empty(), "a unit of work was never handed in");
        state.consumer
    }
}
