//! Turns the masks of many windows into a list of positions.

use std::ops::Deref;

use super::{Isa, WINDOW, vectorized};

/// So many masks are looked at together, to choose the loop that suits them.
pub const CHUNK_WINDOWS: usize = 64;
pub const CHUNK_BYTES: usize = CHUNK_WINDOWS * WINDOW;

/// Places in a text. It keeps its memory when it is cleared.
#[derive(Default)]
pub struct Positions {
    /// Longer than `count` needs.
    list: Vec<u32>,
    count: usize,
}

impl Positions {
    /// With room for this many, so that adding them moves nothing.
    pub fn with_capacity(positions: usize) -> Self {
        Self {
            list: Vec::with_capacity(positions + CHUNK_BYTES + WINDOW),
            count: 0,
        }
    }

    #[inline]
    pub fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn push(&mut self, position: u32) {
        self.room(1)[0] = position;
        self.count += 1;
    }

    /// Adds `base` plus the place of each set bit. The sum may wrap.
    #[inline(never)]
    pub fn add(&mut self, masks: &[u64], mut base: u32) {
        vectorized!(|isa| for masks in masks.chunks(CHUNK_WINDOWS) {
            let room = self.room(WINDOW * (masks.len() + 1));
            self.count += write_chunk(isa, masks, base, room);
            base = base.wrapping_add(CHUNK_BYTES as u32);
        });
    }

    #[inline(always)]
    fn room(&mut self, more: usize) -> &mut [u32] {
        let needed = self.count + more;
        if self.list.len() < needed {
            self.list.resize(needed, 0);
        }
        &mut self.list[self.count..]
    }
}

impl Deref for Positions {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        &self.list[..self.count]
    }
}

/// Hot loop: each mask takes as many steps as the fullest needs, so no branch depends on one.
#[inline(always)]
fn write_chunk<I: Isa>(isa: I, masks: &[u64], base: u32, room: &mut [u32]) -> usize {
    let mut most = 0;
    for mask in masks {
        most = most.max(mask.count_ones());
    }
    match most {
        0 => 0,
        _ if most > I::MOST_STEPS => write_dense(isa, masks, base, room),
        1 => write_in_steps::<1>(masks, base, room),
        2 => write_in_steps::<2>(masks, base, room),
        3 => write_in_steps::<3>(masks, base, room),
        4 => write_in_steps::<4>(masks, base, room),
        5 | 6 => write_in_steps::<6>(masks, base, room),
        7 | 8 => write_in_steps::<8>(masks, base, room),
        _ => write_dense(isa, masks, base, room),
    }
}

#[inline(always)]
fn write_in_steps<const STEPS: usize>(masks: &[u64], mut base: u32, room: &mut [u32]) -> usize {
    let mut count = 0u32;
    for &mask in masks {
        let start = count as usize;
        let mut rest = mask;
        for position in &mut room[start..start + STEPS] {
            *position = base.wrapping_add(rest.trailing_zeros());
            rest &= rest.wrapping_sub(1);
        }
        count += mask.count_ones();
        base = base.wrapping_add(WINDOW as u32);
    }
    count as usize
}

#[inline(always)]
fn write_dense(isa: impl Isa, masks: &[u64], mut base: u32, room: &mut [u32]) -> usize {
    let mut count = 0;
    for &mask in masks {
        let room = room[count..].first_chunk_mut().expect("there is room");
        isa.fill_many_positions(mask, base, room);
        count += mask.count_ones() as usize;
        base = base.wrapping_add(WINDOW as u32);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::Bits;

    #[test]
    fn masks_of_any_density_give_their_bits() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut positions = Positions::default();
        for most in (0..=12).chain([200]).cycle().take(280) {
            let mask = |_| (0..random.u8(..=most)).fold(0, |mask, _| mask | 1 << random.u8(..64));
            let masks: Vec<u64> = (0..usize::from(most) * 37 % 150 + 1).map(mask).collect();
            let base = random.u32(..9).wrapping_sub(4);
            let mut expected = vec![7];
            for (start, &mask) in (0..).step_by(WINDOW).zip(&masks) {
                expected.extend(Bits(mask).map(|bit| base.wrapping_add(start + bit as u32)));
            }
            positions.clear();
            positions.push(7);
            positions.add(&masks, base);
            assert_eq!(*positions, expected);
        }
    }
}
