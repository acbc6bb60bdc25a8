//! The scanner's routines for x86-64.
//!
//! Fields are short and vary in length, so a loop over their bytes mispredicts. These routines load
//! a fixed width and mask what lies past the slice. Such a load is done in assembly, and only when
//! it stays within the page that holds the slice's first byte, so it cannot fault.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute_copy;

use super::isa::fill_one_by_one;
use super::{InstructionSet, Isa, WINDOW, portable};

/// The smallest page that x86-64 has.
const PAGE_BYTES: usize = 4096;

/// Tells the compiler that a branch is seldom taken.
#[cold]
#[inline]
fn cold_path() {}

/// Whether `WIDTH` bytes, a power of two, from the slice's start stay short of the page's end.
#[inline(always)]
fn fits_page<const WIDTH: usize>(bytes: &[u8]) -> bool {
    (bytes.as_ptr() as usize + WIDTH) & (PAGE_BYTES - WIDTH) != 0
}

/// For each length up to 16, a mask that keeps that many bytes.
static PREFIX_MASKS: [[u64; 2]; 17] = {
    let mut masks = [[u64::MAX; 2]; 17];
    let mut length = 0;
    while length < 16 {
        let mask = (1u128 << (8 * length)) - 1;
        masks[length] = [mask as u64, (mask >> 64) as u64];
        length += 1;
    }
    masks
};

/// For each byte, the positions of its set bits.
static BIT_POSITIONS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < table.len() {
        let mut rest = byte;
        let mut count = 0;
        while rest != 0 {
            table[byte][count] = rest.trailing_zeros() as u8;
            rest &= rest - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

/// The first 8 bytes as a little-endian word, filled up with zeros.
#[inline(always)]
pub fn first_eight(bytes: &[u8]) -> u64 {
    first_sixteen(bytes)[0]
}

/// The first 16 bytes as little-endian words, filled up with zeros.
#[inline(always)]
pub fn first_sixteen(bytes: &[u8]) -> [u64; 2] {
    // Two branches take fewer instructions than one on both conditions.
    if bytes.is_empty() {
        cold_path();
        return [0, 0];
    }
    if !fits_page::<16>(bytes) {
        return copy_sixteen(bytes);
    }
    let (low, high): (u64, u64);
    // SAFETY: all 16 bytes are in the page of the slice's first. Those past it are masked off.
    unsafe {
        asm!(
            "mov {}, [{}]",
            lateout(reg) low,
            in(reg) bytes.as_ptr(),
            options(pure, readonly, nostack, preserves_flags),
        );
        asm!(
            "mov {}, [{} + 8]",
            lateout(reg) high,
            in(reg) bytes.as_ptr(),
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    let keep = PREFIX_MASKS[bytes.len().min(16)];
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
        let is_usable = InstructionSet::Avx2.is_allowed()
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("popcnt");
        is_usable.then_some(Self(()))
    }

    /// Compiles `body`, and all that is inlined in it, with these instructions.
    #[inline(always)]
    pub fn enable<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,pclmulqdq,popcnt")]
        fn enabled<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` exists, so the CPU has the features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn short_lanes(self, bytes: &[u8]) -> __m128i {
        if bytes.is_empty() {
            cold_path();
            return bytemuck::Zeroable::zeroed();
        }
        if !fits_page::<16>(bytes) {
            return bytemuck::cast(copy_sixteen(bytes));
        }
        // SAFETY: the CPU has AVX2, and all 16 bytes are in the page of the slice's first.
        unsafe { load_sixteen(bytes.as_ptr()) }
    }

    #[inline(always)]
    fn mask(self, [low, high]: [__m256i; 2]) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        as_integer(unsafe {
            u64::from(_mm256_movemask_epi8(low) as u32)
                | u64::from(_mm256_movemask_epi8(high) as u32) << 32
        })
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

/// # Safety
/// The 16 bytes from `start` must be mapped.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_sixteen(start: *const u8) -> __m128i {
    let lanes;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "vmovdqu {}, [{}]",
            out(xmm_reg) lanes,
            in(reg) start,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    lanes
}

#[cold]
fn copy_window(bytes: &[u8]) -> [u8; WINDOW] {
    portable::padded(bytes)
}

impl Isa for Avx2 {
    type Lanes = [__m256i; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8]) -> Self::Lanes {
        if bytes.is_empty() {
            cold_path();
            return bytemuck::Zeroable::zeroed();
        }
        if !fits_page::<WINDOW>(bytes) {
            cold_path();
            if bytes.len() < WINDOW {
                return bytemuck::cast(copy_window(bytes));
            }
        }
        // SAFETY: the CPU has AVX2, and the window is within the slice or its first page.
        unsafe { load_window(bytes.as_ptr()) }
    }

    #[inline(always)]
    fn load_whole(self, bytes: &[u8; WINDOW]) -> Self::Lanes {
        // SAFETY: the CPU has AVX2, and the window is the array.
        unsafe { load_window(bytes.as_ptr()) }
    }

    #[inline(always)]
    fn any_of<const N: usize>(self, [low, high]: Self::Lanes, bytes: [u8; N]) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        self.mask(unsafe {
            let mut found = [_mm256_setzero_si256(); 2];
            for byte in bytes {
                let wanted = _mm256_set1_epi8(byte as i8);
                found[0] = _mm256_or_si256(found[0], _mm256_cmpeq_epi8(low, wanted));
                found[1] = _mm256_or_si256(found[1], _mm256_cmpeq_epi8(high, wanted));
            }
            found
        })
    }

    #[inline(always)]
    fn within(self, [low, high]: Self::Lanes, least: u8, most: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        let above_least = unsafe {
            let least = _mm256_set1_epi8(least as i8);
            [_mm256_sub_epi8(low, least), _mm256_sub_epi8(high, least)]
        };
        self.at_most(above_least, most - least)
    }

    #[inline(always)]
    fn high_bytes(self, lanes: Self::Lanes) -> u64 {
        self.mask(lanes)
    }

    #[inline(always)]
    fn load_short(self, bytes: &[u8]) -> Self::Lanes {
        // SAFETY: `self` exists, so the CPU has AVX2.
        unsafe {
            let low = _mm256_zextsi128_si256(self.short_lanes(bytes));
            [low, _mm256_setzero_si256()]
        }
    }

    #[inline(always)]
    fn sixteen(self, bytes: &[u8]) -> [u64; 2] {
        bytemuck::cast(self.short_lanes(bytes))
    }

    #[inline(always)]
    fn padded_sixteen(self, bytes: &[u8]) -> [u64; 2] {
        let keep = bytemuck::cast(PREFIX_MASKS[bytes.len().min(16)]);
        // SAFETY: every x86-64 CPU has SSE2.
        bytemuck::cast(unsafe { _mm_and_si128(self.short_lanes(bytes), keep) })
    }

    #[inline(always)]
    fn equal(self, [low, high]: Self::Lanes, byte: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        self.mask(unsafe {
            let wanted = _mm256_set1_epi8(byte as i8);
            [
                _mm256_cmpeq_epi8(low, wanted),
                _mm256_cmpeq_epi8(high, wanted),
            ]
        })
    }

    #[inline(always)]
    fn at_most(self, [low, high]: Self::Lanes, byte: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        self.mask(unsafe {
            let limit = _mm256_set1_epi8(byte as i8);
            [
                _mm256_cmpeq_epi8(_mm256_min_epu8(low, limit), low),
                _mm256_cmpeq_epi8(_mm256_min_epu8(high, limit), high),
            ]
        })
    }

    #[inline(always)]
    fn equal_numbers(self, numbers: &[u32; 8], wanted: u32) -> u32 {
        // SAFETY: `self` exists, so the CPU has AVX2.
        unsafe {
            let equal =
                _mm256_cmpeq_epi32(bytemuck::cast(*numbers), _mm256_set1_epi32(wanted as i32));
            _mm256_movemask_ps(_mm256_castsi256_ps(equal)) as u32
        }
    }

    #[inline(always)]
    fn differing_bytes<const WORDS: usize>(self, a: &[u64; WORDS], b: &[u64; WORDS]) -> u64 {
        let a = a.as_chunks::<4>().0;
        let b = b.as_chunks::<4>().0;
        let mut differing = 0;
        for half in 0..WORDS / 4 {
            // SAFETY: `self` exists, so the CPU has AVX2.
            let equal = unsafe {
                let equal = _mm256_cmpeq_epi8(bytemuck::cast(a[half]), bytemuck::cast(b[half]));
                _mm256_movemask_epi8(equal)
            };
            differing |= as_integer(u64::from(!equal as u32)) << (32 * half);
        }
        differing
    }

    #[inline(always)]
    fn fill_positions(self, mask: u64, base: u32, out: &mut [u32; WINDOW]) {
        const FEW_BITS: usize = 8;
        if mask.count_ones() as usize <= FEW_BITS {
            return fill_one_by_one(mask, base, &mut out[..FEW_BITS]);
        }
        self.fill_many_positions(mask, base, out);
    }

    #[inline(always)]
    fn fill_many_positions(self, mask: u64, base: u32, out: &mut [u32; WINDOW]) {
        // A byte of the mask at a time, which takes as long for any number of bits.
        let mut count = 0;
        // SAFETY: `self` exists, so the CPU has AVX2. Each of the 8 bytes moves `count` on by 8 at
        // most, so each store of 8 positions is within `out`.
        unsafe {
            let mut bases = _mm256_set1_epi32(base as i32);
            for byte in mask.to_le_bytes() {
                let bits = _mm_cvtsi64_si128(i64::from_le_bytes(BIT_POSITIONS[usize::from(byte)]));
                let positions = _mm256_add_epi32(_mm256_cvtepu8_epi32(bits), bases);
                _mm256_storeu_si256(out.as_mut_ptr().add(count).cast(), positions);
                bases = _mm256_add_epi32(bases, _mm256_set1_epi32(8));
                count += byte.count_ones() as usize;
            }
        }
    }

    #[inline(always)]
    fn extract_bits(self, value: u64, mask: u64) -> u64 {
        // SAFETY: `self` exists, so the CPU has BMI2.
        unsafe { _pext_u64(value, mask) }
    }

    #[inline(always)]
    fn running_parity(self, mask: u64) -> u64 {
        // SAFETY: `self` exists, so the CPU multiplies without carries.
        unsafe {
            let mask = _mm_cvtsi64_si128(mask as i64);
            _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(mask, _mm_set1_epi8(-1))) as u64
        }
    }

    #[inline(always)]
    fn low_bits(self, count: usize) -> u64 {
        // SAFETY: `self` exists, so the CPU has BMI2.
        unsafe { _bzhi_u64(u64::MAX, count.min(WINDOW) as u32) }
    }

    #[inline(always)]
    fn without_lowest_bits(self, mask: u64, count: u32) -> u64 {
        // SAFETY: `self` exists, so the CPU has BMI2.
        unsafe { _pdep_u64(u64::MAX << count, mask) }
    }

    #[inline(always)]
    fn bytes(self, lanes: Self::Lanes) -> [u8; WINDOW] {
        bytemuck::cast(lanes)
    }
}

/// Exists only if the CPU has AVX-512 with VBMI2. Older CPUs with AVX-512 slow their clock for it.
#[derive(Clone, Copy)]
pub struct Avx512(Avx2);

impl Avx512 {
    #[inline]
    pub fn detect() -> Option<Self> {
        let is_usable = InstructionSet::Avx512.is_allowed()
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vpopcntdq")
            && is_x86_feature_detected!("avx512vbmi2");
        if is_usable {
            Avx2::detect().map(Self)
        } else {
            None
        }
    }

    /// Compiles `body`, and all that is inlined in it, with these instructions.
    #[inline(always)]
    pub fn enable<T>(self, body: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vbmi2,avx512vpopcntdq")]
        #[target_feature(enable = "bmi1,bmi2,lzcnt,pclmulqdq,popcnt")]
        fn enabled<T>(body: impl FnOnce() -> T) -> T {
            body()
        }
        // SAFETY: `self` exists, so the CPU has the features.
        unsafe { enabled(body) }
    }
}

/// An empty slice may point nowhere, which a masked load allows but takes long over.
#[inline(always)]
fn mapped_start(bytes: &[u8]) -> *const i8 {
    let somewhere = PREFIX_MASKS.as_ptr().cast();
    std::hint::select_unpredictable(bytes.is_empty(), somewhere, bytes.as_ptr().cast())
}

/// Hides where a mask came from. The compiler would else move it back and forth between the vector
/// registers and the general ones for each step that is done with it, on AVX2 a bit at a time.
#[inline(always)]
fn as_integer(mut mask: u64) -> u64 {
    // SAFETY: there is no instruction.
    unsafe {
        asm!("/* {} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags));
    }
    mask
}

impl Isa for Avx512 {
    type Lanes = __m512i;

    const MOST_STEPS: u32 = 2;

    #[inline(always)]
    fn load(self, bytes: &[u8]) -> Self::Lanes {
        // SAFETY: the CPU has AVX-512, and the mask keeps the load within the slice.
        unsafe { _mm512_maskz_loadu_epi8(self.low_bits(bytes.len()), mapped_start(bytes)) }
    }

    #[inline(always)]
    fn padded<const WORDS: usize>(self, bytes: &[u8]) -> [u64; WORDS] {
        const { assert!(matches!(WORDS, 2 | 4 | 8)) };
        let mask = self.low_bits(bytes.len());
        let start = mapped_start(bytes);
        // SAFETY: as for `load`. Each vector has as many plain bytes as the words.
        unsafe {
            match WORDS {
                2 => transmute_copy(&_mm_maskz_loadu_epi8(mask as u16, start)),
                4 => transmute_copy(&_mm256_maskz_loadu_epi8(mask as u32, start)),
                _ => transmute_copy(&self.load(bytes)),
            }
        }
    }

    #[inline(always)]
    fn differing_bytes<const WORDS: usize>(self, a: &[u64; WORDS], b: &[u64; WORDS]) -> u64 {
        self.0.differing_bytes(a, b)
    }

    #[inline(always)]
    fn equal(self, lanes: Self::Lanes, byte: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX-512.
        as_integer(unsafe { _mm512_cmpeq_epi8_mask(lanes, _mm512_set1_epi8(byte as i8)) })
    }

    #[inline(always)]
    fn at_most(self, lanes: Self::Lanes, byte: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX-512.
        as_integer(unsafe { _mm512_cmple_epu8_mask(lanes, _mm512_set1_epi8(byte as i8)) })
    }

    #[inline(always)]
    fn within(self, lanes: Self::Lanes, least: u8, most: u8) -> u64 {
        // SAFETY: `self` exists, so the CPU has AVX-512.
        let above_least = unsafe { _mm512_sub_epi8(lanes, _mm512_set1_epi8(least as i8)) };
        self.at_most(above_least, most - least)
    }

    #[inline(always)]
    fn equal_numbers(self, numbers: &[u32; 8], wanted: u32) -> u32 {
        self.0.equal_numbers(numbers, wanted)
    }

    #[inline(always)]
    fn extract_bits(self, value: u64, mask: u64) -> u64 {
        self.0.extract_bits(value, mask)
    }

    #[inline(always)]
    fn running_parity(self, mask: u64) -> u64 {
        self.0.running_parity(mask)
    }

    #[inline(always)]
    fn low_bits(self, count: usize) -> u64 {
        self.0.low_bits(count)
    }

    #[inline(always)]
    fn without_lowest_bits(self, mask: u64, count: u32) -> u64 {
        self.0.without_lowest_bits(mask, count)
    }

    #[inline(always)]
    fn bytes(self, lanes: Self::Lanes) -> [u8; WINDOW] {
        // SAFETY: both are 64 plain bytes.
        unsafe { std::mem::transmute(lanes) }
    }

    #[inline(always)]
    fn fill_many_positions(self, mask: u64, base: u32, out: &mut [u32; WINDOW]) {
        const COUNTING: [u8; WINDOW] = {
            let mut bytes = [0; WINDOW];
            let mut at = 0;
            while at < WINDOW {
                bytes[at] = at as u8;
                at += 1;
            }
            bytes
        };
        // SAFETY: `self` exists, so the CPU has AVX-512 with VBMI2.
        // Each store covers one chunk of `out` exactly.
        unsafe {
            let counting = self.load(&COUNTING);
            // The form that fills up with zeros waits for the last result, on AMD's CPUs.
            let mut positions = _mm512_mask_compress_epi8(counting, mask, counting);
            for (done, sixteen) in (16..).step_by(16).zip(out.as_chunks_mut::<16>().0) {
                let wide = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(positions));
                _mm512_storeu_si512(
                    sixteen.as_mut_ptr().cast(),
                    _mm512_add_epi32(wide, _mm512_set1_epi32(base as i32)),
                );
                if mask.count_ones() <= done {
                    break;
                }
                positions = _mm512_alignr_epi32::<4>(positions, positions);
            }
        }
    }
}
