//! How a list travels in a text column: behind bytes that UTF-8 never uses.

use bumpalo::Bump;

use super::{Builder, Gap, List};

pub const LIST: u8 = 0xff;
pub const END_OF_ITEM: u8 = 0xfe;
pub const NULL_ITEM: u8 = 0xfd;

/// The list that `text` stands for, or `None` if it is plain text.
#[inline]
pub fn as_list<'a>(text: &'a [u8], arena: &'a Bump) -> Option<List<'a>> {
    let items = text.strip_prefix(&[LIST])?;
    let mut column = Builder::new(4, arena);
    for item in items.split_inclusive(|&byte| byte == END_OF_ITEM) {
        column.push(if item[0] == NULL_ITEM { Err(Gap::Null) } else { Ok(&item[..item.len() - 1]) });
    }
    Some(List::whole(column.finish(), arena))
}
