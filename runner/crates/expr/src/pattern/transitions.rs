//! Runs the stretches of bytecode in which each byte leaves only one way to go on.
//!
//! In an address or a date, which alternative applies cannot be predicted. A table has no branch
//! for that: it is the bytecode as an automaton, and is filled in as text comes.

use super::backtrack::symbol_at;
use super::bytecode::{Bytecode, END, Instruction};

const SYMBOLS: usize = END + 1;
/// Later instructions have no entries, which keeps the table within 4 MiB.
const MAX_STATES: usize = 4000;
const UNKNOWN: u32 = 0;
/// Marks an entry that takes no byte, and names the instruction that has to deal with it.
const EXIT: u32 = 1 << 31;

#[derive(Clone, Default)]
pub struct Transitions {
    /// For each instruction and symbol: where the entries of the instruction after that symbol
    /// start. It reaches as far as the instructions that were needed.
    entries: Vec<u32>,
}

impl Transitions {
    /// Moves `at` on for as long as there is no choice, and returns the instruction that is next.
    #[inline(always)]
    pub fn run(&mut self, bytecode: &Bytecode, text: &[u8], pc: usize, at: &mut usize) -> usize {
        let mut state = pc * SYMBOLS;
        loop {
            let index = state + symbol_at(text, *at);
            let entry = match self.entries.get(index) {
                None | Some(&UNKNOWN) => self.learn(bytecode, index),
                Some(&entry) => entry,
            };
            if entry & EXIT != 0 {
                return (entry & !EXIT) as usize;
            }
            state = entry as usize;
            *at += 1;
        }
    }

    #[cold]
    fn learn(&mut self, bytecode: &Bytecode, index: usize) -> u32 {
        let pc = index / SYMBOLS;
        let entry = follow(bytecode, pc, index % SYMBOLS);
        if pc < MAX_STATES {
            let length = self.entries.len().max(index + 1);
            self.entries.resize(length, UNKNOWN);
            self.entries[index] = entry;
        }
        entry
    }
}

fn follow(bytecode: &Bytecode, mut pc: usize, symbol: usize) -> u32 {
    let can_go_on = |pc: usize| bytecode.next_bytes[pc].has(symbol);
    loop {
        pc = match bytecode.instructions[pc] {
            Instruction::Byte(set) if set.has(symbol) => return ((pc + 1) * SYMBOLS) as u32,
            Instruction::Split(first, second) if !can_go_on(first) => second,
            Instruction::Split(first, second) if !can_go_on(second) => first,
            // A jump back is where the backtracker looks at its budget.
            Instruction::Jump(target) if target > pc => target,
            _ => return EXIT | pc as u32,
        };
    }
}
