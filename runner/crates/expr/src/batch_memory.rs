//! Keeps account of what one thread's batch takes beyond a few words for each row: long texts and
//! the items of lists.

use std::cell::Cell;

use mrrun_core::error::{Error, Result};
use mrrun_core::headroom::{Headroom, Reservation};

/// So much is part of a thread's own share of the memory.
const USUAL_BYTES: usize = 3 << 20;

/// Whether the batch can still be given up, and taken again a record at a time.
#[derive(Clone, Copy, PartialEq)]
enum Division {
    Forbidden,
    /// Once it takes more than this.
    AllowedPast(usize),
    Wanted,
}

pub struct BatchMemory {
    reservation: Reservation,
    spare_bytes: usize,
    /// In the open batch, and those that it is a piece of.
    bytes: Cell<usize>,
    division: Cell<Division>,
}

impl BatchMemory {
    pub(super) fn new(headroom: &Headroom) -> Self {
        Self {
            reservation: headroom.reservation("the record", USUAL_BYTES),
            spare_bytes: headroom.spare_per_thread(),
            bytes: Cell::new(0),
            division: Cell::new(Division::Forbidden),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    /// What it may take only to be faster.
    pub(super) fn spare_bytes(&self) -> usize {
        self.spare_bytes
    }

    /// For when an arena has been let go.
    pub(super) fn return_to(&self, bytes: usize) {
        self.bytes.set(bytes);
    }

    /// Comes before `bytes` more are taken.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.reserve_briefly(bytes)?;
        self.bytes.set(self.bytes.get() + bytes);
        Ok(())
    }

    /// As `reserve`, for bytes that are let go before anything else is reserved.
    pub fn reserve_briefly(&self, bytes: usize) -> Result<()> {
        let total = self.bytes.get().saturating_add(bytes);
        if let Division::AllowedPast(most) = self.division.get()
            && total > most
        {
            self.division.set(Division::Wanted);
            // Whoever allowed the division catches this, so no user sees it.
            return Err(Error::Stopped);
        }
        Ok(self.reservation.grow_to(total)?)
    }

    /// From here on, a batch that grows large fails and takes no headroom.
    pub fn allow_division(&self) {
        let most = self.bytes.get() + USUAL_BYTES.max(self.spare_bytes);
        self.division.set(Division::AllowedPast(most));
    }

    /// Comes before any step that cannot be taken twice. Returns whether the batch has failed so
    /// as to be divided.
    #[inline]
    pub fn forbid_division(&self) -> bool {
        self.division.replace(Division::Forbidden) == Division::Wanted
    }
}
