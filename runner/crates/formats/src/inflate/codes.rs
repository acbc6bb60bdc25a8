//! The two codes of a block, and the tables that decode several of their symbols in one step.

use std::io::{self, BufRead};

use super::InflateError;
use super::bits::{BitReader, low_bits};
use super::huffman::Code;

/// Larger tables take longer to build than they save in a usual block.
const STEP_BITS: u32 = 11;
const STEPS: usize = 1 << STEP_BITS;
const DISTANCES: usize = 1 << 9;

/// Below one match in this many steps, it is faster to branch on them, as in logs full of base64.
const FEW_MATCHES_DIVISOR: u32 = 3;

const END_OF_BLOCK: usize = 256;
const LITERAL_AND_LENGTH_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;
/// The order in which a header lists the lengths of the code for lengths.
const HEADER_ORDER: [usize; 19] = [
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
];

/// The numbers that a symbol stands for: `base` plus the next `extra_bits` bits.
#[derive(Clone, Copy)]
struct Span {
    base: u32,
    extra_bits: u32,
}

impl Span {
    /// The symbols for lengths and distances come in groups, and each group has one more extra bit.
    fn in_groups(index: u32, group: u32, least: u32) -> Self {
        let extra_bits = (index / group).saturating_sub(1);
        let base = least + ((index - extra_bits * group) << extra_bits);
        Self { base, extra_bits }
    }

    fn of_length(symbol: usize) -> Option<Self> {
        match symbol {
            257..285 => Some(Self::in_groups(symbol as u32 - 257, 4, 3)),
            285 => Some(Self::in_groups(0, 4, 258)),
            _ => None,
        }
    }

    fn of_distance(symbol: usize) -> Option<Self> {
        (symbol < DISTANCE_SYMBOLS).then(|| Self::in_groups(symbol as u32, 2, 1))
    }

    fn value(self, bits: u64) -> usize {
        self.base as usize + low_bits(bits, self.extra_bits) as usize
    }
}

pub enum Token {
    Literal(u8),
    Match { length: usize, distance: usize },
    EndOfBlock,
    Invalid,
}

/// What the next `STEP_BITS` bits hold: a literal, two literals, a match's length, or a literal
/// and then a length.
///
/// From its lowest bit: 6 bits for how many it uses, 2 for the count of literals, 16 for the
/// literals, 7 for the length, and 1 that says whether a distance follows.
#[derive(Clone, Copy, PartialEq)]
pub struct Step(u32);

impl Step {
    /// Stands for all else. A length with no distance fails the test that each match must pass.
    const RARE: Self = Self(1 << 24);
    const LONGEST_MATCH: u32 = 127;

    fn of_literal(byte: u8, used: u32) -> Self {
        Self(used | 1 << 6 | u32::from(byte) << 8)
    }

    fn of_length(length: u32, used: u32) -> Self {
        Self(used | length << 24 | 1 << 31)
    }

    /// What to add to a literal's step, to have this one follow it if that takes at most `room`.
    fn as_second(self, room: u32) -> u32 {
        let literal = self.0 & 0xff00;
        let fits = self != Self::RARE && self.0 & 63 <= room;
        if fits {
            self.0 ^ literal | literal << 8
        } else {
            0
        }
    }

    /// Modulo 64. Shifts ignore the rest, and masking it would lengthen each step.
    #[inline(always)]
    pub fn used(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub fn literal_count(self) -> usize {
        (self.0 >> 6 & 3) as usize
    }

    #[inline(always)]
    pub fn literals(self) -> [u8; 2] {
        ((self.0 >> 8) as u16).to_le_bytes()
    }

    /// Zero if there is no match.
    #[inline(always)]
    pub fn length(self) -> usize {
        (self.0 >> 24 & Self::LONGEST_MATCH) as usize
    }
}

/// A distance's code. From its lowest bit: 6 bits for how many it uses in all, 6 for how many are
/// its code, 4 for how many are extra, and 16 for its base. The default uses no bits, and gives the
/// distance 0.
#[derive(Clone, Copy, Default)]
pub struct Distance(u32);

impl Distance {
    /// Modulo 64, as for a step.
    #[inline(always)]
    pub fn used(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub fn value(self, bits: u64) -> usize {
        let extra = low_bits(bits.wrapping_shr(self.0 >> 6), self.0 >> 12 & 15);
        (self.0 >> 16) as usize + extra as usize
    }
}

pub struct Codes {
    literals: Code<STEPS>,
    distances: Code<DISTANCES>,
    steps: [Step; STEPS],
    /// For the steps that have no distance, and for those that have one.
    distances_after: [[Distance; DISTANCES]; 2],
    are_fixed: bool,
    /// Steps below this are taken in a run of literals. Zero, unless most steps are such.
    run_limit: u32,
}

impl Codes {
    pub fn new() -> Self {
        Self {
            literals: Code::new(),
            distances: Code::new(),
            steps: [Step::RARE; STEPS],
            distances_after: [[Distance::default(); DISTANCES]; 2],
            are_fixed: false,
            run_limit: 0,
        }
    }

    #[inline(always)]
    pub fn step(&self, bits: u64) -> Step {
        self.steps[bits as usize % STEPS]
    }

    /// True for a step with no match, but only in a block where a branch on that pays.
    #[inline(always)]
    pub fn is_in_run(&self, step: Step) -> bool {
        step.0 < self.run_limit
    }

    /// A code that is too long for the table gives the distance 0.
    #[inline(always)]
    pub fn distance_after(&self, step: Step, bits: u64) -> Distance {
        self.distances_after[(step.0 >> 31) as usize][bits as usize % DISTANCES]
    }

    /// The token that `bits` start with, however rare, and how many bits it has.
    #[inline(always)]
    pub fn token(&self, bits: u64) -> (Token, u32) {
        let (symbol, mut used) = self.literals.decode(bits);
        if let Ok(byte) = u8::try_from(symbol) {
            return (Token::Literal(byte), used);
        }
        if symbol == END_OF_BLOCK {
            return (Token::EndOfBlock, used);
        }
        let Some(span) = Span::of_length(symbol) else {
            return (Token::Invalid, used);
        };
        let length = span.value(bits >> used);
        used += span.extra_bits;

        let (symbol, code_bits) = self.distances.decode(bits >> used);
        used += code_bits;
        let Some(span) = Span::of_distance(symbol) else {
            return (Token::Invalid, used);
        };
        let distance = span.value(bits >> used);
        (Token::Match { length, distance }, used + span.extra_bits)
    }

    /// Takes the codes that the format itself defines.
    pub fn set_fixed(&mut self) -> Result<(), InflateError> {
        if !self.are_fixed {
            let mut lengths = [8; 288];
            lengths[144..256].fill(9);
            lengths[256..280].fill(7);
            self.set(&lengths, &[5; 32])?;
            self.are_fixed = true;
        }
        Ok(())
    }

    /// Takes the codes that a block's header lists.
    pub fn read(&mut self, input: &mut BitReader<impl BufRead>) -> io::Result<()> {
        let literal_count = 257 + input.take(5)? as usize;
        let distance_count = 1 + input.take(5)? as usize;
        let header_count = 4 + input.take(4)? as usize;
        if literal_count > LITERAL_AND_LENGTH_SYMBOLS || distance_count > DISTANCE_SYMBOLS {
            return Err(InflateError::BadCodes.into());
        }
        let mut header_lengths = [0; HEADER_ORDER.len()];
        for &symbol in &HEADER_ORDER[..header_count] {
            header_lengths[symbol] = input.take(3)? as u8;
        }
        let mut header_code = Code::<128>::new();
        header_code.set(&header_lengths)?;

        let mut lengths = [0; LITERAL_AND_LENGTH_SYMBOLS + DISTANCE_SYMBOLS];
        let lengths = &mut lengths[..literal_count + distance_count];
        let mut filled = 0;
        while filled < lengths.len() {
            let (length, times) = match input.decode(|bits| header_code.decode(bits))? {
                length @ 0..16 => (length as u8, 1),
                16 if filled > 0 => (lengths[filled - 1], 3 + input.take(2)?),
                17 => (0, 3 + input.take(3)?),
                18 => (0, 11 + input.take(7)?),
                _ => return Err(InflateError::BadCodes.into()),
            };
            let run = lengths.get_mut(filled..filled + times as usize);
            run.ok_or(InflateError::BadCodes)?.fill(length);
            filled += times as usize;
        }
        if lengths[END_OF_BLOCK] == 0 {
            return Err(InflateError::BadCodes.into());
        }
        let (literals, distances) = lengths.split_at(literal_count);
        Ok(self.set(literals, distances)?)
    }

    fn set(&mut self, literals: &[u8], distances: &[u8]) -> Result<(), InflateError> {
        self.are_fixed = false;
        self.literals.set(literals)?;
        self.distances.set(distances)?;
        self.fill_steps();
        // A step is about as common in the block as it is in the table.
        let matches = self.steps.iter().map(|step| step.0 >> 31).sum::<u32>();
        let has_few_matches = matches < STEPS as u32 / FEW_MATCHES_DIVISOR;
        self.run_limit = if has_few_matches { Step::RARE.0 } else { 0 };

        let table = &mut self.distances_after[1];
        table[0] = Distance::default();
        self.distances.fill(table, |table, short| {
            if let Some(span) = Span::of_distance(short.symbol) {
                let used = short.length + span.extra_bits;
                let counts = used | short.length << 6 | span.extra_bits << 12;
                table[short.code] = Distance(counts | span.base << 16);
            }
        });
        Ok(())
    }

    fn fill_steps(&mut self) {
        let mut literals = Vec::with_capacity(END_OF_BLOCK);
        let mut lengths = Vec::with_capacity(LITERAL_AND_LENGTH_SYMBOLS - END_OF_BLOCK);
        self.steps[0] = Step::RARE;
        self.literals.fill(&mut self.steps, |steps, short| {
            if let Ok(byte) = u8::try_from(short.symbol) {
                steps[short.code] = Step::of_literal(byte, short.length);
                literals.push(short);
            } else if let Some(span) = Span::of_length(short.symbol) {
                lengths.push((short, span));
            }
        });

        // A length's extra bits are part of its step.
        for (short, span) in lengths {
            let used = short.length + span.extra_bits;
            let longest = span.value(u64::MAX) as u32;
            if used > STEP_BITS || longest > Step::LONGEST_MATCH {
                continue;
            }
            for rest in 0..STEPS >> short.length {
                let length = span.value(rest as u64) as u32;
                self.steps[short.code | rest << short.length] = Step::of_length(length, used);
            }
        }

        // So is whatever fits after a literal.
        let singles = self.steps;
        let mut seconds = [0; STEPS / 2];
        for alike in literals.chunk_by(|a, b| a.length == b.length) {
            let used = alike[0].length;
            let seconds = &mut seconds[..STEPS >> used];
            for (second, single) in seconds.iter_mut().zip(&singles) {
                *second = single.as_second(STEP_BITS - used);
            }
            for literal in alike {
                let first = singles[literal.code].0;
                for (rest, second) in seconds.iter().enumerate() {
                    self.steps[(literal.code | rest << used) % STEPS] = Step(first + second);
                }
            }
        }
    }
}
