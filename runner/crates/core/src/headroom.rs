//! The memory that a run keeps free for what outgrows a thread's usual buffers, such as a very
//! long record or a large window of a decompressor.
//!
//! No thread waits for it, so none can deadlock on it. When it runs out the run fails, and the
//! engine may start anew with more of it and fewer threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};

use crate::error::Error;
use crate::heap;

const MIB: usize = 1 << 20;
/// Once more than one in so many of its bytes is taken, memory matters more than page faults.
const TIGHT_SHARE: usize = 4;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{purpose} needs at least {} MiB of memory; raise --memory", memory.div_ceil(MIB))]
pub struct Shortage {
    purpose: &'static str,
    /// What one holder asked for.
    pub bytes: usize,
    /// The `--memory` that this takes.
    memory: usize,
}

impl Shortage {
    pub fn is_behind(error: &Error) -> bool {
        matches!(error, Error::Run(cause) if cause.is::<Self>())
    }
}

impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Self {
        Self::run(shortage)
    }
}

/// Clones share one account. The default has no limit, and takes no memory from others.
#[derive(Clone, Default)]
pub struct Headroom(Option<Arc<Account>>);

/// The least `--memory` that gives so many bytes of headroom.
type MemoryFor = dyn Fn(usize) -> usize + Send + Sync;

struct Account {
    capacity: usize,
    spare_per_thread: usize,
    memory_for: Box<MemoryFor>,
    taken: AtomicUsize,
    is_drawn_on: AtomicBool,
    /// The first request that was refused.
    shortage: OnceLock<Shortage>,
}

impl Headroom {
    pub fn new(
        capacity: usize,
        spare_per_thread: usize,
        memory_for: impl Fn(usize) -> usize + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Arc::new(Account {
            capacity,
            spare_per_thread,
            memory_for: Box::new(memory_for),
            taken: AtomicUsize::new(0),
            is_drawn_on: AtomicBool::new(false),
            shortage: OnceLock::new(),
        })))
    }

    /// What the rest of the run cannot have.
    pub fn capacity(&self) -> usize {
        self.0.as_ref().map_or(0, |account| account.capacity)
    }

    /// What every thread may take at once only to be faster, and still leave most of it free.
    pub fn spare_per_thread(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |account| account.spare_per_thread)
    }

    /// Whether anything has outgrown its usual size so far.
    #[inline]
    pub fn is_drawn_on(&self) -> bool {
        let is_drawn_on = |account: &Arc<Account>| account.is_drawn_on.load(Ordering::Relaxed);
        self.0.as_ref().is_some_and(is_drawn_on)
    }

    /// Set once a request has been refused. The run's result must not be used then.
    pub fn shortage(&self) -> Option<Shortage> {
        self.0.as_ref()?.shortage.get().copied()
    }

    /// For one holder, whose first `usual_bytes` are part of its thread's own share. `purpose` is
    /// the subject of the message if it is refused.
    pub fn reservation(&self, purpose: &'static str, usual_bytes: usize) -> Reservation {
        Reservation {
            headroom: self.clone(),
            purpose,
            usual_bytes,
            bytes: Cell::new(usual_bytes),
        }
    }
}

impl std::fmt::Debug for Headroom {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Headroom({})", self.capacity())
    }
}

/// It never shrinks, as a buffer that is reused keeps the size that it once had.
#[derive(Default)]
pub struct Reservation {
    headroom: Headroom,
    purpose: &'static str,
    usual_bytes: usize,
    /// At least `usual_bytes`.
    bytes: Cell<usize>,
}

impl Reservation {
    /// Comes before the holder takes this much in all.
    #[inline]
    pub fn grow_to(&self, bytes: usize) -> Result<(), Shortage> {
        if bytes <= self.bytes.get() {
            return Ok(());
        }
        self.draw(bytes)
    }

    #[cold]
    fn draw(&self, bytes: usize) -> Result<(), Shortage> {
        let Some(account) = &self.headroom.0 else {
            return Ok(());
        };
        let more = bytes - self.bytes.get();
        let taken = account.taken.fetch_add(more, Ordering::Relaxed) + more;
        if taken > account.capacity / TIGHT_SHARE {
            static ONCE: Once = Once::new();
            ONCE.call_once(heap::return_large_buffers);
        }
        if taken > account.capacity {
            account.taken.fetch_sub(more, Ordering::Relaxed);
            let shortage = Shortage {
                purpose: self.purpose,
                bytes: bytes - self.usual_bytes,
                memory: (account.memory_for)(taken),
            };
            account.shortage.get_or_init(|| shortage);
            return Err(shortage);
        }
        account.is_drawn_on.store(true, Ordering::Relaxed);
        self.bytes.set(bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(account) = &self.headroom.0 {
            let drawn = self.bytes.get() - self.usual_bytes;
            account.taken.fetch_sub(drawn, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holders_share_what_is_past_their_usual_size() {
        let headroom = Headroom::new(4 * MIB, 0, |bytes| 2 * bytes);
        let first = headroom.reservation("the first", MIB);
        let second = headroom.reservation("the second", MIB);
        first.grow_to(MIB).unwrap();
        assert!(!headroom.is_drawn_on());
        first.grow_to(4 * MIB).unwrap();
        assert!(headroom.is_drawn_on() && headroom.shortage().is_none());
        assert_eq!(
            second.grow_to(3 * MIB).unwrap_err().to_string(),
            "the second needs at least 10 MiB of memory; raise --memory"
        );
        drop(first);
        second.grow_to(5 * MIB).unwrap();
        assert_eq!(headroom.shortage().unwrap().bytes, 2 * MIB);
    }
}
