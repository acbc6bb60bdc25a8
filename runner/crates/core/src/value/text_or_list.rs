//! How a list travels in a text column: behind bytes that UTF-8 never uses.

use bumpalo::Bump;

use super::{ColumnBuilder, Gap, List};

/// The first byte of a list.
pub const LIST: u8 = 0xff;
/// Follows every item.
pub const END_OF_ITEM: u8 = 0xfe;
/// Stands for the text of an item that is null.
pub const NULL_ITEM: u8 = 0xfd;

/// A guess, for reserving room.
const TYPICAL_ITEMS: usize = 4;

/// The list that `text` stands for, or `None` if it is plain text.
#[inline]
pub fn as_list<'a>(text: &'a [u8], arena: &'a Bump) -> Option<List<'a>> {
    let items = items(text)?;
    let mut column = ColumnBuilder::new(TYPICAL_ITEMS, arena);
    for item in items {
        column.push(item.ok_or(Gap::Null));
    }
    Some(List::whole(column.finish(), arena))
}

/// The items of that list. One that is null is `None`.
#[inline]
pub fn items(text: &[u8]) -> Option<impl Iterator<Item = Option<&[u8]>>> {
    let items = text.strip_prefix(&[LIST])?;
    let items = items.split_inclusive(|&byte| byte == END_OF_ITEM);
    Some(items.map(|item| (item[0] != NULL_ITEM).then(|| &item[..item.len() - 1])))
}
