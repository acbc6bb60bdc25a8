//! The paths that a job asks for, as a tree.

use foldhash::HashMap;
use mrrun_core::simd::first_eight;
use mrrun_expr::syntax::{FieldPath, PathSegment};

/// 2^64 divided by the golden ratio, the multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
/// Keeps the tree's size in proportion to the paths.
const MAX_JOINED_KEYS: usize = 8;
/// Up to this many members, comparing their digests beats hashing a key.
const MAX_SCANNED_MEMBERS: usize = 16;

/// A value of the record that some path leads to or through.
#[derive(Default)]
pub struct Node {
    /// The columns that take this value.
    pub columns: Vec<usize>,
    /// The columns that take a value inside this one.
    pub columns_within: Vec<usize>,
    /// The columns whose path has this key as several, as `a.b` has `"a.b"`.
    pub dotted: Vec<DottedKey>,
    /// How many steps lead here.
    pub steps: usize,
    members: Vec<Member>,
    /// Each key's place in `members`.
    positions: Option<HashMap<Vec<u8>, usize>>,
    /// The bit of each member's digest. Most keys that are not wanted fail this one test.
    filter: u64,
    /// Counted from 1, or from the end if negative.
    pub items: Vec<(i64, Node)>,
}

pub struct DottedKey {
    pub column: usize,
    /// How many steps of the column's path lead here.
    pub steps: usize,
    /// How many of them the key joins.
    pub keys: usize,
}

struct Member {
    digest: u64,
    key: Vec<u8>,
    node: Node,
}

/// For a value in which nothing is wanted.
pub static NOTHING: Node = Node {
    columns: Vec::new(),
    columns_within: Vec::new(),
    dotted: Vec::new(),
    steps: 0,
    members: Vec::new(),
    positions: None,
    filter: 0,
    items: Vec::new(),
};

/// Differs for keys of one length unless their first eight bytes agree.
#[inline(always)]
fn digest(key: &[u8]) -> u64 {
    first_eight(key)
        .wrapping_add(key.len() as u64)
        .wrapping_mul(GOLDEN_RATIO)
}

/// One bit of 64, chosen by the best mixed bits of `digest`.
#[inline(always)]
fn filter_bit(digest: u64) -> u64 {
    1 << (digest >> 58)
}

impl Node {
    pub fn insert(&mut self, path: &[PathSegment], column: usize) {
        let Some((step, rest)) = path.split_first() else {
            self.columns.push(column);
            return;
        };
        self.columns_within.push(column);
        self.child(step).insert(rest, column);
    }

    /// Notes the keys that join several steps of `path` with dots.
    pub fn insert_dotted(&mut self, path: &[PathSegment], column: usize) {
        let Some((step, rest)) = path.split_first() else {
            return;
        };
        let leading_keys = path
            .iter()
            .take_while(|step| matches!(step, PathSegment::Key(_)))
            .count();
        for keys in 2..=leading_keys.min(MAX_JOINED_KEYS) {
            let joined = PathSegment::Key(FieldPath(path[..keys].to_vec()).to_string());
            let steps = self.steps + keys;
            self.child(&joined).dotted.push(DottedKey {
                column,
                steps,
                keys,
            });
        }
        self.child(step).insert_dotted(rest, column);
    }

    /// The columns that take this value or one inside it.
    pub fn all_columns(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().chain(&self.columns_within).copied()
    }

    /// Whether all that is wanted of this value is reached by its keys.
    pub fn has_only_members(&self) -> bool {
        self.columns.is_empty() && self.dotted.is_empty() && self.items.is_empty()
    }

    /// The nodes that a key leads to.
    pub fn members(&self) -> impl Iterator<Item = &Node> {
        self.members.iter().map(|member| &member.node)
    }

    fn child(&mut self, step: &PathSegment) -> &mut Node {
        let steps = self.steps + 1;
        let child = match step {
            PathSegment::Key(key) => self.add_member(key.as_bytes()),
            PathSegment::Index(index) => self.add_item(*index),
        };
        child.steps = steps;
        child
    }

    fn add_member(&mut self, key: &[u8]) -> &mut Node {
        let positions = self.positions.get_or_insert_default();
        let position = *positions.entry(key.to_vec()).or_insert(self.members.len());
        if position == self.members.len() {
            let digest = digest(key);
            self.filter |= filter_bit(digest);
            self.members.push(Member {
                digest,
                key: key.to_vec(),
                node: Node::default(),
            });
        }
        &mut self.members[position].node
    }

    fn add_item(&mut self, index: i64) -> &mut Node {
        let known = self.items.iter().position(|(each, _)| *each == index);
        let position = known.unwrap_or(self.items.len());
        if known.is_none() {
            self.items.push((index, Node::default()));
        }
        &mut self.items[position].1
    }

    #[inline(never)]
    fn member_by_hash(&self, key: &[u8]) -> Option<&Node> {
        let position = *self.positions.as_ref()?.get(key)?;
        Some(&self.members[position].node)
    }

    /// Runs for every key of every record. Equal digests vouch for the first eight bytes.
    #[inline(always)]
    pub fn member(&self, key: &[u8]) -> Option<&Node> {
        let digest = digest(key);
        if self.filter & filter_bit(digest) == 0 {
            return None;
        }
        if self.members.len() > MAX_SCANNED_MEMBERS {
            return self.member_by_hash(key);
        }
        let is_it = |member: &&Member| {
            member.digest == digest
                && member.key.len() == key.len()
                && (key.len() <= 8 || member.key[8..] == key[8..])
        };
        self.members.iter().find(is_it).map(|member| &member.node)
    }
}
