//! The paths that a job asks for, as a tree.

use crate::expr::syntax::Step;
use crate::simd::first_eight;

#[derive(Default)]
pub struct Node {
    /// The columns that take this value.
    pub columns: Vec<usize>,
    /// The columns that take a value inside this one.
    pub columns_within: Vec<usize>,
    members: Vec<Member>,
    /// The bit of each member's digest. Most keys that are not wanted fail this one test.
    digests: u64,
    /// Counted from 1, or from the end if negative.
    pub items: Vec<(i64, Node)>,
}

struct Member {
    digest: u64,
    key: Vec<u8>,
    node: Node,
}

/// For a value in which nothing is wanted.
pub static NOTHING: Node =
    Node { columns: Vec::new(), columns_within: Vec::new(), members: Vec::new(), digests: 0, items: Vec::new() };

/// Differs for keys of one length unless their first eight bytes agree.
#[inline(always)]
fn digest(key: &[u8]) -> u64 {
    first_eight(key).wrapping_add(key.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Node {
    pub fn insert(&mut self, path: &[Step], column: usize) {
        let Some((step, rest)) = path.split_first() else { return self.columns.push(column) };
        self.columns_within.push(column);
        let child = match step {
            Step::Key(key) => {
                let (key, digest) = (key.as_bytes(), digest(key.as_bytes()));
                self.digests |= 1 << (digest >> 58);
                let place = self.members.iter().position(|member| member.key == key).unwrap_or_else(|| {
                    self.members.push(Member { digest, key: key.to_vec(), node: Node::default() });
                    self.members.len() - 1
                });
                &mut self.members[place].node
            }
            Step::Index(index) => {
                let place = self.items.iter().position(|(each, _)| each == index).unwrap_or_else(|| {
                    self.items.push((*index, Node::default()));
                    self.items.len() - 1
                });
                &mut self.items[place].1
            }
        };
        child.insert(rest, column);
    }

    #[inline(always)]
    pub fn member(&self, key: &[u8]) -> Option<&Node> {
        let digest = digest(key);
        if self.digests >> (digest >> 58) & 1 == 0 {
            return None;
        }
        let is_it = |member: &&Member| {
            member.digest == digest && member.key.len() == key.len() && (key.len() <= 8 || member.key[8..] == key[8..])
        };
        self.members.iter().find(is_it).map(|member| &member.node)
    }
}
