//! Finds a match's groups by backtracking, which on log lines beats an automaton.
//!
//! It gives up after work in proportion to the text, so the worst case is the general engine's.

use mrrun_core::simd::{Isa, WINDOW, starts_with};
use regex_automata::util::look::{Look, LookMatcher};

use super::bytecode::{Bytecode, CharClass, END, Instruction, Repeat};
use super::transitions::Transitions;

pub const UNSET: usize = usize::MAX;
/// Bounds the memory for ways not yet tried.
const MAX_FRAMES: usize = 100_000;
/// The work allowed for one match, in instructions. Usual patterns need less than one per byte.
const BUDGET_PER_BYTE: usize = 16;
const BASE_BUDGET: usize = 1000;

pub enum Outcome {
    /// It ends here.
    Match(usize),
    NoMatch,
    GaveUp,
}

/// A way to go on if the current one fails. `pc` indexes the instructions, and `at` the text.
#[derive(Clone)]
enum BacktrackFrame {
    Resume {
        pc: usize,
        at: usize,
    },
    Restore {
        slot: usize,
        previous: usize,
    },
    /// The repeat at `pc` may end anywhere from `at` to `limit`.
    OtherLength {
        pc: usize,
        at: usize,
        limit: usize,
    },
}

#[derive(Clone)]
pub struct Backtracker {
    bytecode: Bytecode,
    transitions: Transitions,
    looks: LookMatcher,
    stack: Vec<BacktrackFrame>,
}

/// The byte at `at`, or [`END`].
#[inline(always)]
pub fn symbol_at(text: &[u8], at: usize) -> usize {
    text.get(at).map_or(END, |&byte| byte.into())
}

#[inline(always)]
fn look_holds(looks: &LookMatcher, look: Look, text: &[u8], at: usize) -> bool {
    let before = symbol_at(text, at.wrapping_sub(1));
    let after = symbol_at(text, at);
    let is_word =
        |symbol: usize| (symbol as u8).is_ascii_alphanumeric() | (symbol == usize::from(b'_'));
    match look {
        Look::Start => at == 0,
        Look::End => at == text.len(),
        Look::WordAscii | Look::WordUnicode if (before | after) & 0x80 == 0 => {
            is_word(before) != is_word(after)
        }
        _ => looks.matches(look, text, at),
    }
}

impl CharClass {
    /// The length of the member of several bytes at the start of `text`.
    fn multibyte_length(&self, text: &[u8]) -> Option<usize> {
        let character = text[..text.len().min(4)]
            .utf8_chunks()
            .next()?
            .valid()
            .chars()
            .next()?;
        let (start, _) = self
            .multibyte
            .get(self.multibyte.partition_point(|(_, end)| *end < character))?;
        (*start <= character).then(|| character.len_utf8())
    }

    /// Where up to `max` members from `at` on end, and how many they are.
    ///
    /// It tests 64 bytes at a time, and decodes characters only where it meets some.
    #[inline(always)]
    pub fn span(&self, isa: impl Isa, text: &[u8], mut at: usize, max: usize) -> (usize, usize) {
        let mut count = 0;
        while count < max {
            let window = isa.window(&text[at..]);
            let mut members = 0;
            for &bound in &self.bounds {
                members ^= window.at_most(bound);
            }
            let length = (members.trailing_ones() as usize).min(max - count);
            at += length;
            count += length;
            if length < WINDOW && symbol_at(text, at) & 0x80 == 0 {
                break;
            }
            let before = count;
            while count < max
                && symbol_at(text, at) & 0x80 != 0
                && let Some(length) = self.multibyte_length(&text[at..])
            {
                at += length;
                count += 1;
            }
            if length < WINDOW && count == before {
                break;
            }
        }
        (at, count)
    }
}

impl Backtracker {
    pub fn new(bytecode: Bytecode) -> Self {
        Self {
            bytecode,
            transitions: Transitions::default(),
            looks: LookMatcher::new(),
            stack: Vec::new(),
        }
    }

    /// Tries for a match at `start`, and notes in `slots` where its groups start and end.
    ///
    /// This is the hot loop. It is one function so that `pc`, `at` and `budget` stay in registers.
    #[inline(always)]
    pub fn match_at(
        &mut self,
        isa: impl Isa,
        text: &[u8],
        start: usize,
        slots: &mut [usize],
    ) -> Outcome {
        let Self {
            bytecode,
            transitions,
            looks,
            stack,
        } = self;
        let Bytecode {
            instructions,
            next_bytes,
        } = &*bytecode;
        let mut budget = (BUDGET_PER_BYTE * (text.len() - start) + BASE_BUDGET) as isize;
        let mut pc = 0;
        let mut at = start;
        stack.clear();
        // The first of the ends from `at` to `limit` after which the text can go on.
        let choose_length = |repeat: &Repeat,
                             pc: usize,
                             mut at: usize,
                             limit: usize,
                             stack: &mut Vec<_>,
                             budget: &mut isize| {
            let from = at;
            let onward = if repeat.is_greedy { -1 } else { 1 };
            let fits = |at| {
                let next = symbol_at(text, at);
                let splits_character =
                    || next & 0xc0 == 0x80 && at != limit && !repeat.class.multibyte.is_empty();
                next_bytes[pc + 1].has(next) && !splits_character()
            };
            while at != limit && !fits(at) {
                at = at.wrapping_add_signed(onward);
            }
            *budget -= from.abs_diff(at) as isize / 4;
            if at != limit {
                stack.push(BacktrackFrame::OtherLength {
                    pc,
                    at: at.wrapping_add_signed(onward),
                    limit,
                });
            }
            at
        };
        loop {
            budget -= 1;
            let passed = match &instructions[pc] {
                Instruction::Byte(set) => set.has(symbol_at(text, at)).then_some(at + 1),
                Instruction::Literal(bytes) => {
                    starts_with(&text[at..], bytes).then_some(at + bytes.len())
                }
                Instruction::Repeat(repeat) => {
                    let (end, count) = repeat.class.span(isa, text, at, repeat.max);
                    let is_single_bytes = count == end - at;
                    let bytes_per_unit = if is_single_bytes {
                        WINDOW as isize / 4
                    } else {
                        2
                    };
                    budget -= (end - at) as isize / bytes_per_unit;
                    if count < repeat.min {
                        None
                    } else if !repeat.is_ambiguous || count == repeat.min {
                        Some(end)
                    } else {
                        let shortest = if is_single_bytes {
                            at + repeat.min
                        } else {
                            repeat.class.span(isa, text, at, repeat.min).0
                        };
                        let (first, limit) = if repeat.is_greedy {
                            (end, shortest)
                        } else {
                            (shortest, end)
                        };
                        Some(choose_length(repeat, pc, first, limit, stack, &mut budget))
                    }
                }
                &Instruction::Split(first, second) => {
                    let split_at = at;
                    let next = transitions.run(bytecode, text, pc, &mut at);
                    budget -= (at - split_at) as isize;
                    if next == pc {
                        // Both ways are open.
                        stack.push(BacktrackFrame::Resume { pc: second, at });
                        pc = first;
                    } else {
                        pc = next;
                    }
                    continue;
                }
                &Instruction::Jump(target) => {
                    if stack.len() > MAX_FRAMES || budget < 0 {
                        return Outcome::GaveUp;
                    }
                    pc = target;
                    continue;
                }
                &Instruction::Save(slot) => {
                    let previous = std::mem::replace(&mut slots[slot], at);
                    if !stack.is_empty() {
                        stack.push(BacktrackFrame::Restore { slot, previous });
                    }
                    Some(at)
                }
                &Instruction::Look(look) => look_holds(looks, look, text, at).then_some(at),
                &Instruction::Guard(guard) => guard.holds(text, at).then_some(at),
                Instruction::Match => return Outcome::Match(at),
            };
            (pc, at) = match passed {
                Some(at) => (pc + 1, at),
                None if budget < 0 => return Outcome::GaveUp,
                None => loop {
                    match stack.pop() {
                        None => return Outcome::NoMatch,
                        Some(BacktrackFrame::Restore { slot, previous }) => slots[slot] = previous,
                        Some(BacktrackFrame::Resume { pc, at }) => break (pc, at),
                        Some(BacktrackFrame::OtherLength { pc, at, limit }) => {
                            let Instruction::Repeat(repeat) = &instructions[pc] else {
                                unreachable!("only a repeat is resized")
                            };
                            break (
                                pc + 1,
                                choose_length(repeat, pc, at, limit, stack, &mut budget),
                            );
                        }
                    }
                },
            };
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use mrrun_core::simd::vectorized;

    use super::*;

    pub fn random_pattern(random: &mut fastrand::Rng, depth: usize) -> String {
        let atoms = [
            "a",
            "b",
            "é",
            "ab",
            " ",
            ".",
            "[ab]",
            "[^a]",
            r"\S",
            "[bé]",
            r"(?-u:[^b])",
            r"\b",
            "^",
            "$",
        ];
        let piece = |random: &mut fastrand::Rng| {
            let atom = match random.u8(..if depth == 0 { 4 } else { 6 }) {
                4 => format!("({})", random_pattern(random, depth - 1)),
                5 => format!(
                    "({}|{})",
                    random_pattern(random, depth - 1),
                    random_pattern(random, depth - 1)
                ),
                _ => random.choice(atoms).unwrap().into(),
            };
            atom + random
                .choice([
                    "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{2,6}?",
                ])
                .unwrap()
        };
        (0..random.u8(1..4)).map(|_| piece(random)).collect()
    }

    #[test]
    fn groups_agree_with_regex_automata() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut compared = 0;
        for _ in 0..1500 {
            let pattern = format!("^(?:{})", random_pattern(&mut random, 2));
            let regex = regex_automata::meta::Regex::builder()
                .syntax(regex_automata::util::syntax::Config::new().utf8(false))
                .configure(regex_automata::meta::Config::new().utf8_empty(false))
                .build(&pattern)
                .unwrap();
            let groups: Vec<_> = (1..regex.captures_len()).collect();
            let Some(bytecode) =
                Bytecode::new(&super::super::syntax_tree(&pattern).unwrap(), &groups)
            else {
                continue;
            };
            let mut backtracker = Backtracker::new(bytecode);
            for _ in 0..20 {
                let piece = |_| {
                    random
                        .choice([
                            "a",
                            "b",
                            "é",
                            " ",
                            "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
                        ])
                        .unwrap()
                };
                let text: String = (0..compared % 9).map(piece).collect();
                let mut slots = vec![UNSET; 2 * regex.captures_len()];
                let found = match vectorized!(|isa| backtracker.match_at(
                    isa,
                    text.as_bytes(),
                    0,
                    &mut slots
                )) {
                    Outcome::Match(_) => Some(slots[2..].to_vec()),
                    Outcome::NoMatch => None,
                    Outcome::GaveUp => continue,
                };
                let mut captures = regex.create_captures();
                regex.captures(&text, &mut captures);
                let ends = |group: Option<regex_automata::Span>| {
                    group.map_or([UNSET; 2], |span| [span.start, span.end])
                };
                let expected = captures
                    .is_match()
                    .then(|| captures.iter().skip(1).flat_map(ends).collect());
                assert_eq!(found, expected, "{pattern} on {text:?}");
                compared += 1;
            }
        }
        assert!(compared > 10_000);
    }
}
