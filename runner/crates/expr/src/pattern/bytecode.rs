//! A pattern as instructions for [`super::backtrack`]. A repeated class is one instruction.

use regex_automata::util::look::Look;
use regex_syntax::hir::{self, Hir, HirKind};

use super::guard::Guard;

/// Bounds the bytecode's memory. Grok's `IP` takes hundreds of instructions, and a pattern that has
/// guards but no bytecode is left to the slow Pike VM.
const MAX_INSTRUCTIONS: usize = 50_000;
/// A class of single bytes that repeats no more than this is spelled out, for the transitions.
const MAX_UNROLLED: u32 = 3;
/// Stands for the end of the text in a [`ByteSet`].
pub const END: usize = 256;
const LAST_ASCII: usize = 0x7f;
const DIGITS: std::ops::RangeInclusive<usize> = b'0' as usize..=b'9' as usize;
const UTF8_LEAD_BYTES: std::ops::RangeInclusive<usize> = 0xc2..=0xf4;

/// Bytes, and [`END`].
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ByteSet([u64; 5]);

impl ByteSet {
    fn of(members: impl IntoIterator<Item = usize>) -> Self {
        let mut set = Self::default();
        for member in members {
            set.0[member / 64] |= 1 << (member % 64);
        }
        set
    }

    #[inline(always)]
    pub fn has(&self, member: usize) -> bool {
        self.0[member / 64] >> (member % 64) & 1 == 1
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    fn intersects(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(a, b)| a & b != 0)
    }
}

#[derive(Clone)]
pub struct CharClass {
    /// The members that are one byte long.
    pub bytes: ByteSet,
    /// The bytes after which membership changes. A member is at most an odd number of these.
    pub bounds: Vec<u8>,
    /// The ranges of longer members.
    pub multibyte: Vec<(char, char)>,
}

impl CharClass {
    pub fn new(class: &hir::Class) -> Self {
        let mut multibyte = Vec::new();
        let bytes = match class {
            hir::Class::Bytes(class) => ByteSet::of(
                class
                    .iter()
                    .flat_map(|range| range.start().into()..=range.end().into()),
            ),
            hir::Class::Unicode(class) => {
                let beyond_ascii = class.iter().filter(|range| !range.end().is_ascii());
                multibyte.extend(beyond_ascii.map(|range| (range.start(), range.end())));
                ByteSet::of(class.iter().flat_map(|range| {
                    range.start() as usize..=LAST_ASCII.min(range.end() as usize)
                }))
            }
        };
        let bounds = (0..=255)
            .filter(|&byte| bytes.has(byte.into()) != bytes.has(usize::from(byte) + 1))
            .collect();
        Self {
            bytes,
            bounds,
            multibyte,
        }
    }

    fn first_bytes(&self) -> ByteSet {
        if self.multibyte.is_empty() {
            self.bytes
        } else {
            self.bytes.union(ByteSet::of(UTF8_LEAD_BYTES))
        }
    }
}

/// From `min` to `max` members of a class.
#[derive(Clone)]
pub struct Repeat {
    pub class: CharClass,
    pub min: usize,
    pub max: usize,
    pub is_greedy: bool,
    /// Whether what follows can start with a member, so that more than one length may need trying.
    pub is_ambiguous: bool,
}

/// With a plain tag, choosing the instruction is one load and one jump.
#[derive(Clone)]
#[repr(u8)]
pub enum Instruction {
    Byte(ByteSet),
    Literal(Box<[u8]>),
    Repeat(Box<Repeat>),
    /// Tries the first, then the second.
    Split(usize, usize),
    Jump(usize),
    /// Notes the place in a slot.
    Save(usize),
    Look(Look),
    Guard(Guard),
    Match,
}

#[derive(Clone)]
pub struct Bytecode {
    pub instructions: Vec<Instruction>,
    /// What the text can go on with, at each instruction, if it is to match.
    pub next_bytes: Vec<ByteSet>,
}

impl Bytecode {
    /// Only `groups` are captured. `None` for a pattern that is better left to the general engine.
    pub fn new(pattern: &Hir, groups: &[usize]) -> Option<Self> {
        let mut bytecode = Self {
            instructions: Vec::new(),
            next_bytes: Vec::new(),
        };
        bytecode.add(pattern, groups)?;
        bytecode.instructions.push(Instruction::Match);
        bytecode.find_next_bytes();
        bytecode.mark_ambiguous_repeats();
        Some(bytecode)
    }

    /// What every match starts with. It may be empty.
    pub fn prefix(&self) -> Vec<u8> {
        match self
            .instructions
            .iter()
            .find(|each| !matches!(each, Instruction::Save(_)))
        {
            Some(Instruction::Literal(bytes)) => bytes.to_vec(),
            _ => Vec::new(),
        }
    }

    /// This and the functions below return `None` to give up on the pattern.
    fn push(&mut self, instruction: Instruction) -> Option<()> {
        if self.instructions.len() == MAX_INSTRUCTIONS {
            return None;
        }
        self.instructions.push(instruction);
        Some(())
    }

    /// Leaves room for a jump or split whose target is not known yet, and returns its index.
    fn push_placeholder(&mut self) -> Option<usize> {
        self.push(Instruction::Match)?;
        Some(self.instructions.len() - 1)
    }

    fn add(&mut self, pattern: &Hir, groups: &[usize]) -> Option<()> {
        match pattern.kind() {
            HirKind::Empty => Some(()),
            HirKind::Literal(literal) => match *literal.0 {
                [byte] => self.push(Instruction::Byte(ByteSet::of([byte.into()]))),
                _ => self.push(Instruction::Literal(literal.0.clone())),
            },
            HirKind::Class(class) => self.add_class(class, 1, 1, true),
            HirKind::Look(look) => self.push(Instruction::Look(Look::from_repr(look.as_repr())?)),
            HirKind::Concat(pieces) => pieces.iter().try_for_each(|piece| self.add(piece, groups)),
            HirKind::Capture(group) => self.add_group(group, groups),
            HirKind::Alternation(choices) => self.add_alternation(choices, groups),
            HirKind::Repetition(repetition) => self.add_repetition(repetition, groups),
        }
    }

    fn add_class(
        &mut self,
        class: &hir::Class,
        min: usize,
        max: usize,
        is_greedy: bool,
    ) -> Option<()> {
        let class = CharClass::new(class);
        if min == 1 && max == 1 && class.multibyte.is_empty() {
            return self.push(Instruction::Byte(class.bytes));
        }
        let repeat = Repeat {
            class,
            min,
            max,
            is_greedy,
            is_ambiguous: false,
        };
        self.push(Instruction::Repeat(Box::new(repeat)))
    }

    fn add_group(&mut self, group: &hir::Capture, groups: &[usize]) -> Option<()> {
        let index = group.index as usize;
        if groups.contains(&index) {
            self.push(Instruction::Save(2 * index))?;
            self.add(&group.sub, groups)?;
            return self.push(Instruction::Save(2 * index + 1));
        }
        match group.name.as_deref().and_then(Guard::of_group) {
            Some(guard) => self.push(Instruction::Guard(guard)),
            None => self.add(&group.sub, groups),
        }
    }

    fn add_alternation(&mut self, choices: &[Hir], groups: &[usize]) -> Option<()> {
        let (last, others) = choices.split_last()?;
        let mut exits = Vec::new();
        for choice in others {
            let split = self.push_placeholder()?;
            self.add(choice, groups)?;
            exits.push(self.push_placeholder()?);
            self.instructions[split] = Instruction::Split(split + 1, self.instructions.len());
        }
        self.add(last, groups)?;
        let end = self.instructions.len();
        for exit in exits {
            self.instructions[exit] = Instruction::Jump(end);
        }
        Some(())
    }

    fn add_repetition(&mut self, repetition: &hir::Repetition, groups: &[usize]) -> Option<()> {
        let &hir::Repetition {
            min,
            max,
            greedy,
            ref sub,
        } = repetition;
        let is_short = max.is_some_and(|max| max <= MAX_UNROLLED);
        if let HirKind::Class(class) = sub.kind()
            && !(is_short && class.maximum_len() == Some(1))
        {
            let max = max.map_or(usize::MAX, |max| max as usize);
            return self.add_class(class, min as usize, max, greedy);
        }
        // Engines differ on when a loop over nothing stops.
        if max != Some(1)
            && sub
                .properties()
                .minimum_len()
                .is_none_or(|length| length == 0)
        {
            return None;
        }
        for _ in 0..min {
            self.add(sub, groups)?;
        }
        // With no upper bound there is one optional copy, which loops.
        let optional_copies = max.map_or(1, |max| max - min);
        let mut splits = Vec::new();
        for _ in 0..optional_copies {
            splits.push(self.push_placeholder()?);
            self.add(sub, groups)?;
        }
        if max.is_none() {
            self.push(Instruction::Jump(splits[0]))?;
        }
        let end = self.instructions.len();
        for split in splits {
            self.instructions[split] = if greedy {
                Instruction::Split(split + 1, end)
            } else {
                Instruction::Split(end, split + 1)
            };
        }
        Some(())
    }

    fn find_next_bytes(&mut self) {
        let mut sets = vec![ByteSet::default(); self.instructions.len()];
        // A loop jumps back, so one pass from the end is not always enough.
        while self.next_bytes != sets {
            self.next_bytes.clone_from(&sets);
            for (index, instruction) in self.instructions.iter().enumerate().rev() {
                sets[index] = match instruction {
                    Instruction::Byte(set) => *set,
                    Instruction::Literal(bytes) => ByteSet::of([bytes[0].into()]),
                    Instruction::Repeat(repeat) if repeat.min > 0 => repeat.class.first_bytes(),
                    Instruction::Repeat(repeat) => {
                        repeat.class.first_bytes().union(sets[index + 1])
                    }
                    Instruction::Split(first, second) => sets[*first].union(sets[*second]),
                    Instruction::Jump(target) => sets[*target],
                    Instruction::Look(Look::End) => ByteSet::of([END]),
                    Instruction::Guard(Guard::NoDigitAfter) => {
                        sets[index + 1].without(ByteSet::of(DIGITS))
                    }
                    Instruction::Save(_) | Instruction::Look(_) | Instruction::Guard(_) => {
                        sets[index + 1]
                    }
                    Instruction::Match => ByteSet::of(0..=END),
                };
            }
        }
    }

    fn mark_ambiguous_repeats(&mut self) {
        for (instruction, after) in self.instructions.iter_mut().zip(&self.next_bytes[1..]) {
            if let Instruction::Repeat(repeat) = instruction {
                repeat.is_ambiguous =
                    repeat.min < repeat.max && repeat.class.first_bytes().intersects(*after);
            }
        }
    }
}
