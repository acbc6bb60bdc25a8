//! The elements that are open at some point of a document. They outlive the block that opened them.

use super::ancestors::Ancestors;

#[derive(Default)]
pub struct OpenElements {
    /// One after the other, outermost first.
    names: Vec<u8>,
    /// The start tags that were kept, likewise.
    kept_tags: Vec<u8>,
    elements: Vec<Offsets>,
    /// For each kept tag, where it ends.
    kept_ends: Vec<usize>,
    /// For the first kept tags, their numbers among the ancestors of the current block.
    numbers: Vec<usize>,
}

/// Where one element's bytes start.
#[derive(Clone, Copy)]
struct Offsets {
    name: usize,
    /// How many tags were kept before its own.
    kept_tag: usize,
}

impl OpenElements {
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.elements.len()
    }

    #[inline(always)]
    pub fn push(&mut self, name: &[u8]) {
        self.elements.push(Offsets {
            name: self.names.len(),
            kept_tag: self.kept_ends.len(),
        });
        self.names.extend_from_slice(name);
    }

    /// Keeps the start tag of the innermost element for as long as that is open.
    pub fn keep_tag(&mut self, start_tag: &[u8]) {
        self.kept_tags.extend_from_slice(start_tag);
        self.kept_ends.push(self.kept_tags.len());
    }

    /// Comes before each block, whose ancestors are none yet.
    pub fn start_block(&mut self) {
        self.numbers.clear();
    }

    /// Adds the kept tags that `ancestors` lacks, and returns the number of the innermost.
    #[inline(always)]
    pub fn add_to(&mut self, ancestors: &mut Ancestors) -> Option<usize> {
        for index in self.numbers.len()..self.kept_ends.len() {
            let tag = &self.kept_tags[self.start_of_kept(index)..self.kept_ends[index]];
            self.numbers
                .push(ancestors.add(tag, self.numbers.last().copied()));
        }
        self.numbers.last().copied()
    }

    #[inline(always)]
    fn start_of_kept(&self, index: usize) -> usize {
        index
            .checked_sub(1)
            .map_or(0, |before| self.kept_ends[before])
    }

    #[inline(always)]
    pub fn innermost(&self) -> Option<&[u8]> {
        self.elements
            .last()
            .map(|offsets| &self.names[offsets.name..])
    }

    /// Closes the elements from `depth` on.
    #[inline(always)]
    pub fn close_to(&mut self, depth: usize) {
        if let Some(&offsets) = self.elements.get(depth) {
            self.names.truncate(offsets.name);
            if offsets.kept_tag < self.kept_ends.len() {
                self.kept_tags
                    .truncate(self.start_of_kept(offsets.kept_tag));
                self.kept_ends.truncate(offsets.kept_tag);
                self.numbers.truncate(offsets.kept_tag);
            }
            self.elements.truncate(depth);
        }
    }
}
