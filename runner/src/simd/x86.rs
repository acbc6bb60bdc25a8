//! The scanner's routines for x86-64.
//!
//! Fields are short and vary in length, so a loop over their bytes mispredicts. These routines load a
//! fixed width and mask what lies past the slice. Such a load is done in assembly, and only when it
//! stays within the page that holds the slice's first byte, so it cannot fault.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Isa, WINDOW, portable};

const PAGE: usize = 4096;

#[inline(always)]
fn can_load(bytes: &[u8], width: usize) -> bool {
    !bytes.is_empty() && (bytes.as_ptr() as usize % PAGE <= PAGE - width || bytes.len() >= width)
}

/// Masks for the first 0 to 16 bytes.
static KEEP: [[u64; 2]; 17] = {
    let mut masks = [[u64::MAX; 2]; 17];
    let mut length = 0;
    while length < 16 {
        let mask = (1u128 << (8 * length)) - 1;
        masks[length] = [mask as u64, (mask >> 64) as u64];
        length += 1;
    }
    masks
};

/// The first 8 bytes as a little-endian word, filled up with zeros.
#[inline(always)]
pub fn first_eight(bytes: &[u8]) -> u64 {
    first_sixteen(bytes)[0]
}

/// The first 16 bytes as little-endian words, filled up with zeros.
#[inline(always)]
pub fn first_sixteen(bytes: &[u8]) -> [u64; 2] {
    if !can_load(bytes, 16) {
        return copy_sixteen(bytes);
    }
    let (low, high): (u64, u64);
    // SAFETY: `can_load` shows that all 16 bytes are mapped. Those past the slice are masked off.
    unsafe {
        asm!("mov {}, [{}]", lateout(reg) low, in(reg) bytes.as_ptr(), options(pure, readonly, nostack, preserves_flags));
        asm!("mov {}, [{} + 8]", lateout(reg) high, in(reg) bytes.as_ptr(), options(pure, readonly, nostack, preserves_flags));
    }
    let keep = KEEP[bytes.len().min(16)];
    [low & keep[0], high & keep[1]]
}

#[cold]
fn copy_sixteen(bytes: &[u8]) -> [u64; 2] {
    portable::first_sixteen(bytes)
}

/// Starts loading `items[index]` into the cache. The index may be out of range.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    // SAFETY: a prefetch reads nothing and never faults.
    unsafe { _mm_prefetch(items.as_ptr().wrapping_add(index).cast(), _MM_HINT_T0) }
}

/// Exists only if the CPU has AVX2 and the bit instructions that came with it.
#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    #[inline]
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }

    /// Compiles `body`, and all that is inlined in it, with these instructions.
    #[inline(always)]
    pub fn enable<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` exists, so the CPU has the features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn mask(self, [low, high]: [__m256i; 2]) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        unsafe { u64::from(_mm256_movemask_epi8(low) as u32) | u64::from(_mm256_movemask_epi8(high) as u32) << 32 }
    }
}

/// # Safety
/// The 64 bytes from `start` must be mapped.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_window(start: *const u8) -> [__m256i; 2] {
    let (low, high);
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "vmovdqu {0}, [{2}]",
            "vmovdqu {1}, [{2} + 32]",
            out(ymm_reg) low,
            out(ymm_reg) high,
            in(reg) start,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    [low, high]
}

#[cold]
fn copy_window(bytes: &[u8]) -> [u8; WINDOW] {
    portable::padded(bytes)
}

impl Isa for Avx2 {
    type Lanes = [__m256i; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8]) -> Self::Lanes {
        if !can_load(bytes, WINDOW) {
            return bytemuck::cast(copy_window(bytes));
        }
        // SAFETY: the CPU has AVX2, and `can_load` shows that the window is mapped.
        unsafe { load_window(bytes.as_ptr()) }
    }

    #[inline(always)]
    fn equal(self, [low, high]: Self::Lanes, byte: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        self.mask(unsafe {
            let wanted = _mm256_set1_epi8(byte as i8);
            [_mm256_cmpeq_epi8(low, wanted), _mm256_cmpeq_epi8(high, wanted)]
        })
    }

    #[inline(always)]
    fn at_most(self, [low, high]: Self::Lanes, byte: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        self.mask(unsafe {
            let limit = _mm256_set1_epi8(byte as i8);
            [_mm256_cmpeq_epi8(_mm256_min_epu8(low, limit), low), _mm256_cmpeq_epi8(_mm256_min_epu8(high, limit), high)]
        })
    }

    #[inline(always)]
    fn extract_bits(self, value: u64, mask: u64) -> u64 {
        // SAFETY: `self` exists, so the CPU has BMI2.
        unsafe { _pext_u64(value, mask) }
    }
}
