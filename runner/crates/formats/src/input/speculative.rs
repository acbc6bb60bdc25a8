//! Lets threads find the records of one file side by side.
//!
//! A thread takes a range that is likely to start with a record, and frames it on that assumption.
//! Its work counts only if the range before turns out to end there. Otherwise it is done again from
//! the true start.

use super::block::{Block, Framed};
use super::file_range::FileRange;
use super::stray::StrayRules;
use crate::parse::{Fork, count_lines};

pub struct SpeculativeSplit {
    pub text: FileRange,
    pub fork: Box<dyn Fork>,
    pub stray_rules: Option<StrayRules>,
    /// The length of what `frame` found. If that is nothing, the range is left to be read in order.
    pub taken: u64,
}

impl SpeculativeSplit {
    /// Fills the block with the whole records at the front of the range.
    pub fn frame(&mut self, block: &mut Block) -> std::io::Result<()> {
        self.taken = 0;
        block.stray_rules = self.stray_rules;
        let dropped = block.load(self.text.clone())?;
        // Places in the block would not be places in the file.
        if dropped > 0 {
            return Ok(());
        }
        let (frames, taken) = self.fork.frame(&block.bytes);
        block.bytes.truncate(taken);
        let lines = frames.lines.unwrap_or_else(|| count_lines(&block.bytes));
        block.framed = Some(Framed { frames, lines });
        self.taken = taken as u64;
        Ok(())
    }
}
