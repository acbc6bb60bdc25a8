//! Puts what threads finish in any order back in the order of the run.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{POLL_INTERVAL, WorkerPool};
use crate::error::Result;

/// A unit's place in the order of the run: a block of a file, or a piece of a key range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// The file or key range, counted from 0 with none left out.
    pub source: u32,
    /// The unit within its source, counted in the same way.
    pub index: u32,
}

impl Ticket {
    #[inline]
    pub fn next(self, ends_source: bool) -> Self {
        if ends_source {
            Self {
                source: self.source + 1,
                index: 0,
            }
        } else {
            Self {
                index: self.index + 1,
                ..self
            }
        }
    }
}

/// Takes items in ticket order.
pub trait Consumer {
    type Item;
    /// About how much memory the item holds.
    fn weight(item: &Self::Item) -> usize;
    fn consume(&mut self, ticket: Ticket, item: Self::Item) -> Result<()>;
}

/// Hands items to a [`Consumer`] in ticket order, holding those that come early.
///
/// A thread that is too far ahead waits. That cannot deadlock while every source keeps a thread
/// until its end, because the item that is due never waits.
pub struct Sequencer<C: Consumer> {
    state: Mutex<State<C>>,
    /// Apart from the state, so that threads can hand in items while another consumes.
    consumer: Mutex<C>,
    /// Signalled when `State::due` has moved on.
    advanced: Condvar,
    /// Once the early items weigh more than this, further ones wait.
    capacity: usize,
}

struct State<C: Consumer> {
    /// Every ticket before this one has been consumed.
    due: Ticket,
    /// Items whose tickets are after `due`.
    early: BTreeMap<Ticket, Submission<C::Item>>,
    /// The sum of the weights in `early`.
    early_weight: usize,
}

struct Submission<T> {
    item: T,
    ends_source: bool,
}

impl<C: Consumer> Sequencer<C> {
    pub fn new(consumer: C, capacity: usize) -> Self {
        let state = State {
            due: Ticket::default(),
            early: BTreeMap::new(),
            early_weight: 0,
        };
        Self {
            state: Mutex::new(state),
            consumer: Mutex::new(consumer),
            advanced: Condvar::new(),
            capacity,
        }
    }

    /// If the item is due, this thread consumes it, and every early item that follows on from it.
    pub fn submit(
        &self,
        pool: &WorkerPool,
        ticket: Ticket,
        ends_source: bool,
        item: C::Item,
    ) -> Result<()> {
        let mut state = self.state.lock();
        while ticket != state.due && state.early_weight > self.capacity {
            pool.check()?;
            self.advanced.wait_for(&mut state, POLL_INTERVAL);
        }
        let submission = Submission { item, ends_source };
        if ticket != state.due {
            state.early_weight += C::weight(&submission.item);
            state.early.insert(ticket, submission);
            return Ok(());
        }
        // `due` moves on only after an item is consumed, so meanwhile no other thread finds its own
        // item due.
        let mut next = Some(submission);
        while let Some(Submission { item, ends_source }) = next {
            let due = state.due;
            MutexGuard::unlocked(&mut state, || self.consumer.lock().consume(due, item))?;
            state.due = due.next(ends_source);
            next = state.take_due();
            self.advanced.notify_all();
        }
        Ok(())
    }

    /// Waits until `ticket` is due, and consumes an item ahead of the one that is submitted for it.
    pub fn submit_part(&self, pool: &WorkerPool, ticket: Ticket, item: C::Item) -> Result<()> {
        let mut state = self.state.lock();
        while ticket != state.due {
            pool.check()?;
            self.advanced.wait_for(&mut state, POLL_INTERVAL);
        }
        drop(state);
        self.consumer.lock().consume(ticket, item)
    }

    pub fn with_consumer<T>(&self, visit: impl FnOnce(&mut C) -> T) -> T {
        visit(&mut self.consumer.lock())
    }

    pub fn into_consumer(self) -> C {
        let state = self.state.into_inner();
        assert!(state.early.is_empty(), "a unit of work was never handed in");
        self.consumer.into_inner()
    }
}

impl<C: Consumer> State<C> {
    fn take_due(&mut self) -> Option<Submission<C::Item>> {
        let submission = self.early.remove(&self.due)?;
        self.early_weight -= C::weight(&submission.item);
        Some(submission)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    /// Each item is its own ticket.
    impl Consumer for Vec<Ticket> {
        type Item = Ticket;

        fn weight(_: &Ticket) -> usize {
            1
        }

        fn consume(&mut self, ticket: Ticket, item: Ticket) -> Result<()> {
            assert_eq!(ticket, item);
            self.push(item);
            Ok(())
        }
    }

    const UNITS_PER_SOURCE: u32 = 4;

    fn tickets(count: u32) -> Vec<Ticket> {
        let ticket = |unit| Ticket {
            source: unit / UNITS_PER_SOURCE,
            index: unit % UNITS_PER_SOURCE,
        };
        (0..count).map(ticket).collect()
    }

    fn submit(sequencer: &Sequencer<Vec<Ticket>>, pool: &WorkerPool, ticket: Ticket) -> Result<()> {
        sequencer.submit(pool, ticket, ticket.index + 1 == UNITS_PER_SOURCE, ticket)
    }

    #[test]
    fn items_are_consumed_in_ticket_order() {
        let mut shuffled = tickets(40);
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        let sequencer = Sequencer::new(Vec::new(), usize::MAX);
        for ticket in shuffled {
            submit(&sequencer, &WorkerPool::new(1), ticket).unwrap();
        }
        assert_eq!(sequencer.into_consumer(), tickets(40));
    }

    #[test]
    fn threads_get_through_with_no_room_for_early_items() {
        let pool = WorkerPool::new(4);
        let sequencer = Sequencer::new(Vec::new(), 0);
        pool.map(tickets(400), |ticket| submit(&sequencer, &pool, ticket))
            .unwrap();
        assert_eq!(sequencer.into_consumer(), tickets(400));
    }

    #[test]
    fn a_thread_that_is_too_far_ahead_gives_up_when_the_pool_stops() {
        let pool = WorkerPool::new(1);
        assert!(pool.run(|| Err::<(), _>(Error::Interrupted)).is_err());
        let sequencer = Sequencer::new(Vec::new(), 0);
        let tickets = tickets(3);
        submit(&sequencer, &pool, tickets[1]).unwrap();
        assert!(matches!(
            submit(&sequencer, &pool, tickets[2]),
            Err(Error::Stopped)
        ));
    }
}
