//! Byte scanning in 64-byte windows, with instructions chosen at run time.
//!
//! A hot loop is written once, generic over [`Isa`] and marked `#[inline(always)]`, and is entered
//! through [`vectorized!`]. [`Portable`] is the plain twin that tests compare the others with.

mod isa;
mod join;
mod limit;
mod portable;
mod positions;
mod search;
mod short;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use isa::{Bits, Isa, WINDOW, Window};
pub use join::RowJoiner;
pub use limit::InstructionSet;
pub use portable::Portable;
#[cfg(not(target_arch = "x86_64"))]
pub use portable::{first_eight, first_sixteen, prefetch};
pub use positions::{CHUNK_BYTES, CHUNK_WINDOWS, Positions};
pub use search::{fill_masks, find, for_each_piece, for_each_word, places_of_byte, places_of_true};
pub use short::{
    COPY_SLACK, copy_short, first_sixteen_as_stored, first_sixteen_in_order, is_less_from,
    same_bytes, sixteen_from, starts_with,
};
#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512, first_eight, first_sixteen, prefetch};

/// Evaluates the body with `$isa` bound to the best instructions that this CPU has.
#[cfg(target_arch = "x86_64")]
#[macro_export]
macro_rules! vectorized {
    (|$isa:ident| $body:expr) => {
        if let Some($isa) = $crate::simd::Avx512::detect() {
            $isa.enable(
                #[inline(always)]
                || $body,
            )
        } else if let Some($isa) = $crate::simd::Avx2::detect() {
            $isa.enable(
                #[inline(always)]
                || $body,
            )
        } else {
            let $isa = $crate::simd::Portable;
            $body
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
#[macro_export]
macro_rules! vectorized {
    (|$isa:ident| $body:expr) => {{
        let $isa = $crate::simd::Portable;
        $body
    }};
}

pub use crate::vectorized;

#[cfg(test)]
mod tests {
    use super::*;

    fn check_against_plain_loops(isa: impl Isa) {
        let mut random = fastrand::Rng::with_seed(1);
        // Three pages, so that slices end at every distance from a page's end.
        let bytes: Vec<u8> = (0..3 * 4096)
            .map(|_| random.u8(..) >> random.u8(..8))
            .collect();
        for start in 0..bytes.len() {
            let slice = &bytes[start..bytes.len().min(start + random.usize(..80))];
            let byte = random.u8(..) >> random.u8(..8);
            let mask = |test: &dyn Fn(u8) -> bool| {
                slice
                    .iter()
                    .take(WINDOW)
                    .enumerate()
                    .map(|(at, &b)| u64::from(test(b)) << at)
                    .sum::<u64>()
            };
            assert_eq!(isa.window(slice).equal(byte), mask(&|b| b == byte));
            assert_eq!(isa.window(slice).at_most(byte), mask(&|b| b <= byte));
            let range = byte / 2..=byte;
            let within = isa.window(slice).within(byte / 2, byte);
            assert_eq!(within, mask(&|b| range.contains(&b)));
            let either = isa.window(slice).any_of([byte, 1]);
            assert_eq!(either, mask(&|b| b == byte || b == 1));
            if let Some(whole) = slice.first_chunk() {
                let high_bytes = isa.high_bytes(isa.load_whole(whole));
                assert_eq!(high_bytes, mask(&|b| !b.is_ascii()));
            }
            assert_eq!(first_eight(slice), portable::first_eight(slice));
            assert_eq!(first_sixteen(slice), portable::first_sixteen(slice));
            let padded: [u64; 8] = bytemuck::cast(portable::padded::<WINDOW>(slice));
            assert_eq!(isa.padded::<2>(slice), padded[..2]);
            assert_eq!(isa.padded::<4>(slice), padded[..4]);
            assert_eq!(isa.padded::<8>(slice), padded);
            let short = &slice[..slice.len().min(16)];
            assert!(bytemuck::bytes_of(&isa.sixteen(slice)).starts_with(short));
            assert_eq!(
                isa.short_window(slice).at_most(byte),
                mask(&|b| b <= byte) & 0xffff
            );
            let mut words = padded;
            words[random.usize(..8)] ^= random.u64(..2) << random.u8(..64);
            let [before, after] = [padded, words].map(bytemuck::cast::<_, [u8; WINDOW]>);
            let differing = (0..WINDOW).map(|at| u64::from(before[at] != after[at]) << at);
            let differing = differing.sum::<u64>();
            assert_eq!(isa.differing_bytes(&padded, &words), differing);
            let [a, b] = [&padded, &words].map(|words| words.first_chunk::<4>().unwrap());
            assert_eq!(isa.differing_bytes(a, b), differing & 0xffff_ffff);
            let value = random.u64(..);
            let bits = random.u64(..) | random.u64(..) << random.u8(..64);
            let packed = Bits(bits)
                .enumerate()
                .map(|(to, from)| (value >> from & 1) << to)
                .sum::<u64>();
            assert_eq!(isa.extract_bits(value, bits), packed);
            let parity = (0..64).map(|at| u64::from((value << (63 - at)).count_ones() % 2) << at);
            assert_eq!(isa.running_parity(value), parity.sum::<u64>());
            let numbers = [(); 8].map(|()| random.u32(..3) << 30);
            let equal = (0..8)
                .map(|at| u32::from(numbers[at] == 1 << 31) << at)
                .sum::<u32>();
            assert_eq!(isa.equal_numbers(&numbers, 1 << 31), equal);
            let passed = random.u32(..64);
            let rest = Bits(isa.without_lowest_bits(bits, passed));
            assert!(rest.eq(Bits(bits).skip(passed as usize)));
            let mut copy = [0; 200];
            let length = isa.copy_over(slice, &mut copy);
            assert!(starts_with(&copy, slice) && copy[..length] == *slice);
            copy[random.usize(..90)] ^= 1;
            assert_eq!(
                starts_with(&copy[..70], slice),
                copy[..70].starts_with(slice)
            );
            assert_eq!(is_less_from(&copy[..70], slice, 0), copy[..70] < *slice);
            let mut places = [0; WINDOW];
            let marks = [bits, bits & random.u64(..) >> random.u8(..64), u64::MAX][start % 3];
            let count = isa.write_positions(marks, 7, &mut places);
            assert_eq!(count, Bits(marks).count());
            let mut many = [0; WINDOW];
            isa.fill_many_positions(marks, 7, &mut many);
            assert_eq!(many[..count], places[..count]);
            assert!(
                Bits(marks)
                    .zip(places)
                    .all(|(bit, place)| place == 7 + bit as u32)
            );
        }
    }

    #[test]
    fn vector_routines_agree_with_plain_loops() {
        check_against_plain_loops(Portable);
        #[cfg(target_arch = "x86_64")]
        {
            Avx2::detect()
                .into_iter()
                .for_each(check_against_plain_loops);
            Avx512::detect()
                .into_iter()
                .for_each(check_against_plain_loops);
        }
    }

    #[test]
    fn words_are_found_across_windows() {
        let mut random = fastrand::Rng::with_seed(2);
        for length in (0..300).cycle().take(3000) {
            let odds = random.u8(2..100);
            let text: String = (0..length)
                .map(|_| if random.u8(..odds) == 0 { ' ' } else { 'x' })
                .collect();
            let mut words = Vec::new();
            vectorized!(
                |isa| for_each_word(isa, text.as_bytes(), Window::white_space, |a, b| words
                    .push(&text[a..b]))
            );
            assert_eq!(words, text.split_whitespace().collect::<Vec<_>>());
        }
    }
}
