//! The start tags of the elements that may give attributes to the records of one block.
//!
//! Each is held once, with a link to the next one out, so records that share ancestors share them
//! here too.

use std::ops::Range;

#[derive(Default)]
pub struct Ancestors {
    tags: Vec<u8>,
    elements: Vec<Ancestor>,
    /// From each offset on, the nearest ancestor of the records.
    nearest: Vec<(usize, Option<usize>)>,
}

struct Ancestor {
    tag: Range<usize>,
    parent: Option<usize>,
    /// How many are outside it.
    depth: usize,
}

impl Ancestors {
    /// Returns its number.
    #[inline(always)]
    pub fn add(&mut self, start_tag: &[u8], parent: Option<usize>) -> usize {
        let start = self.tags.len();
        self.tags.extend_from_slice(start_tag);
        self.elements.push(Ancestor {
            tag: start..self.tags.len(),
            parent,
            depth: parent.map_or(0, |parent| self.elements[parent].depth + 1),
        });
        self.elements.len() - 1
    }

    /// For the record that starts at `offset`, which is after all earlier ones.
    #[inline(always)]
    pub fn set_nearest(&mut self, offset: usize, nearest: Option<usize>) {
        if self
            .nearest
            .last()
            .is_none_or(|(_, known)| *known != nearest)
        {
            self.nearest.push((offset, nearest));
        }
    }

    #[inline(always)]
    pub fn tag(&self, number: usize) -> &[u8] {
        &self.tags[self.elements[number].tag.clone()]
    }

    /// Changes `chain`, which is outermost first, to the ancestors of the record at `offset`.
    /// Returns how many of them it had already.
    #[inline(always)]
    pub fn follow(&self, offset: usize, chain: &mut Vec<usize>) -> usize {
        let after = self.nearest.partition_point(|(from, _)| *from <= offset);
        let (_, mut next) = self.nearest[after - 1];
        let length = next.map_or(0, |nearest| self.elements[nearest].depth + 1);
        chain.resize(length, usize::MAX);
        while let Some(number) = next {
            let Ancestor { parent, depth, .. } = self.elements[number];
            if chain[depth] == number {
                return depth + 1;
            }
            chain[depth] = number;
            next = parent;
        }
        0
    }
}
