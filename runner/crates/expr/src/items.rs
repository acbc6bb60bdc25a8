//! Gives the items of a list one by one, for lists that are too long to hold.
//!
//! A list of the words of a text takes up to eight times the memory of that text.

use mrrun_core::error::Result;
use mrrun_core::value::{Type, Value};

use crate::{Binder, Frame, NodeId, Program};

/// The list of a shorter text is simply made.
pub(super) const LONG_TEXT_BYTES: usize = 256 << 10;

/// The most that a list takes while it grows, for each byte of its text.
const LIST_BYTES_PER_BYTE: usize = 64;

/// Takes an item, which is `None` if it is null.
pub type TakeItem<'t> = dyn FnMut(Option<&[u8]>) + 't;

/// Gives the items of a list, or a text as one item.
pub(super) type GiveItems<'g> = dyn Fn(&mut TakeItem) + 'g;

/// Does for one row what the kernel of a list does for a batch. It is given the first argument, and
/// the values of the others. Where the kernel gives no list, it gives no item.
pub(super) type ItemFinder = dyn Fn(&GiveItems, &[Value], &mut TakeItem) + Send + Sync;

/// Calls `work` with the text that is the first argument of an [`ItemFinder`].
pub(super) fn with_text(first: &GiveItems, mut work: impl FnMut(&[u8])) {
    first(&mut |text| work(text.unwrap_or_default()));
}

impl Binder {
    pub(super) fn set_item_finder(
        &mut self,
        list: NodeId,
        finder: impl Fn(&GiveItems, &[Value], &mut TakeItem) + Send + Sync + 'static,
    ) -> NodeId {
        self.program.nodes[list.0].item_finder = Some(Box::new(finder));
        list
    }
}

impl Program {
    /// The text that the list is cut from, if its items can be given one by one.
    pub fn text_behind(&self, list: NodeId) -> Option<NodeId> {
        self[list].item_finder.as_ref()?;
        let first = *self[list].args.first()?;
        match self[first].signature.kind {
            Type::List(_) => self.text_behind(first),
            _ => Some(first),
        }
    }
}

impl<'a> Frame<'a> {
    /// Whether the list has yet to be made, and need not be.
    pub fn can_give_items(&self, list: NodeId) -> bool {
        self.program().text_behind(list).is_some() && !self.has(list)
    }

    /// Whether that is so, and one of its texts is long.
    pub fn has_long_list(&'a self, list: NodeId) -> Result<bool> {
        let text = match self.program().text_behind(list) {
            Some(text) if !self.has(list) => text,
            _ => return Ok(false),
        };
        let texts: &[&[u8]] = self.eval(text)?.slice(self.arena);
        // Where memory is ample, making the list is faster.
        let longest = LONG_TEXT_BYTES.max(self.memory().spare_bytes() / LIST_BYTES_PER_BYTE);
        Ok(texts.iter().any(|text| text.len() > longest))
    }

    /// For a list that has a text behind it. A row that has no list has no item.
    pub fn for_each_item(&'a self, list: NodeId, row: usize, take: &mut TakeItem) -> Result<()> {
        if let Some(give) = self.items_of(list, row)? {
            give(take);
        }
        Ok(())
    }

    /// `None` if an argument has a gap.
    fn items_of(&'a self, id: NodeId, row: usize) -> Result<Option<Box<GiveItems<'a>>>> {
        let node = &self.program()[id];
        let Some(finder) = &node.item_finder else {
            let Ok(Value::Text(text)) = self.eval(id)?.get(row) else {
                return Ok(None);
            };
            return Ok(Some(Box::new(move |take| take(Some(text)))));
        };
        let Some(first) = self.items_of(node.args[0], row)? else {
            return Ok(None);
        };
        let mut others = Vec::new();
        for &arg in &node.args[1..] {
            let Ok(value) = self.eval(arg)?.get(row) else {
                return Ok(None);
            };
            others.push(value);
        }
        Ok(Some(Box::new(move |take| finder(&*first, &others, take))))
    }
}
