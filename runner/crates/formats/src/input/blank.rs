//! Tells records that hold only white space, ASCII or not.

use mrrun_core::value::characters::trim;

/// For each byte, whether white space may start with it.
static MAY_START_BLANK: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = matches!(byte, 0x09..=0x0d | 0x20 | 0xc2 | 0xe1..=0xe3);
        byte += 1;
    }
    table
};

#[inline(always)]
pub fn may_start_blank(text: &[u8]) -> bool {
    text.first()
        .is_none_or(|&byte| MAY_START_BLANK[usize::from(byte)])
}

#[inline(always)]
pub fn may_end_blank(text: &[u8]) -> bool {
    !text.last().is_some_and(u8::is_ascii_graphic)
}

#[inline]
pub fn is_blank(record: &[u8]) -> bool {
    may_end_blank(record)
        && may_start_blank(record.trim_ascii_start())
        && trim(record, char::is_whitespace).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_white_space_is_told() {
        for letter in (char::MIN..=char::MAX).filter(|letter| letter.is_whitespace()) {
            let text = letter.to_string();
            assert!(is_blank(text.as_bytes()));
            assert!(!is_blank(format!("{text}é{text}").as_bytes()));
        }
        assert!(is_blank(b""));
    }
}
