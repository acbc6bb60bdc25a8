//! How rows are laid out as records for one trip through the shuffle.

use mrrun_expr::NodeId;

use super::{CellOp, Slot, Summary, encoded_length};

pub struct Exchange {
    /// The row's destination and key. Every stream's key starts with these.
    pub group: Vec<Slot>,
    /// There is at least one.
    pub streams: Vec<Stream>,
    /// An input that the exchange fills with each row's place in the input, if a stream sorts by
    /// it.
    pub ordinal: Option<NodeId>,
    /// In a stream of rows: how many of the key's first slots are decoded, or passed over if they
    /// cannot be.
    pub decoded_slots: usize,
    /// If not, a later exchange sorts by the key itself, so the groups may come in any order.
    pub is_ordered: bool,
    /// Whether its one group exists even if no row came, as it does for totals with no key.
    pub has_empty_group: bool,
}

pub struct Stream {
    /// Rows in which this is null are left out.
    pub needs: Option<NodeId>,
    pub key: Vec<Slot>,
    pub keep: Keep,
}

/// What a stream's records carry, and how a thread may thin them out before the shuffle.
#[derive(Debug)]
pub enum Keep {
    All(Vec<Slot>),
    /// As `All`, for a payload that is a byte of count and that many values. The key ends in the
    /// row's place, so a group's neighbouring rows may be joined to one record.
    Joined(Vec<Slot>),
    /// Only this many of each group's first records matter.
    First(usize, Vec<Slot>),
    /// Records with equal keys combine.
    Cells(Vec<(CellOp, NodeId)>),
    /// The key is the bare group, and each summary makes records of its own. Such a stream comes
    /// right after the first.
    Summaries(Vec<Summary>),
}

impl Stream {
    #[inline]
    pub fn cells(&self) -> &[(CellOp, NodeId)] {
        match &self.keep {
            Keep::Cells(cells) => cells,
            Keep::All(_) | Keep::Joined(_) | Keep::First(..) | Keep::Summaries(_) => &[],
        }
    }

    /// In a stream that keeps each group's first rows: the slot that they go by first, if any.
    pub fn leading_slot(&self, exchange: &Exchange) -> Option<&Slot> {
        match self.keep {
            Keep::First(..) => self.key.get(exchange.group.len()),
            Keep::All(_) | Keep::Joined(_) | Keep::Cells(_) | Keep::Summaries(_) => None,
        }
    }

    #[inline]
    pub fn payload(&self) -> &[Slot] {
        match &self.keep {
            Keep::All(slots) | Keep::Joined(slots) | Keep::First(_, slots) => slots,
            Keep::Cells(_) | Keep::Summaries(_) => &[],
        }
    }
}

impl Exchange {
    /// Every node that the exchange reads from the rows it is given.
    pub fn inputs(&self) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        for stream in &self.streams {
            nodes.extend(stream.key.iter().map(|slot| slot.node));
            nodes.extend(stream.needs);
            nodes.extend(stream.payload().iter().map(|slot| slot.node));
            nodes.extend(stream.cells().iter().map(|&(_, node)| node));
            if let Keep::Summaries(summaries) = &stream.keep {
                nodes.extend(summaries.iter().flat_map(Summary::inputs));
            }
        }
        nodes.retain(|&node| Some(node) != self.ordinal);
        nodes
    }

    /// In an exchange of rows: how many of each group are kept, unless all are.
    #[inline]
    pub fn row_limit(&self) -> Option<usize> {
        match self.streams[0].keep {
            Keep::First(limit, _) => Some(limit),
            Keep::All(_) | Keep::Joined(_) | Keep::Cells(_) | Keep::Summaries(_) => None,
        }
    }

    /// Whether all streams combine their records by key.
    pub fn has_only_cells(&self) -> bool {
        self.streams
            .iter()
            .all(|stream| matches!(stream.keep, Keep::Cells(_)))
    }

    /// The stream that a record is from, if there are only cells: then tags count the streams.
    #[inline]
    pub fn stream_of(&self, key: &[u8]) -> usize {
        if self.streams.len() == 1 {
            return 0;
        }
        key[self.group_of(key).len()].into()
    }

    /// Whether records have nothing in their keys but the group.
    #[inline]
    pub(super) fn keys_are_groups(&self) -> bool {
        self.streams[0].key.len() == self.group.len()
    }

    #[inline(always)]
    pub fn group_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        if self.keys_are_groups() {
            key
        } else {
            &key[..encoded_length(&self.group, key)]
        }
    }
}
