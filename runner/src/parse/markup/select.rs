//! Finds the selected attributes and texts in one record.

use bumpalo::Bump;
use htmlize::{Context, unescape_bytes_in};

use super::document::Surroundings;
use super::entities::Entities;
use super::tokens::{Token, Tokens, Unfinished};
use super::{Dialect, MAX_NESTING, Markup};
use crate::error::Result;
use crate::parse::{Batch, Parsed, Parser, Rows, offset_in};
use crate::simd::{Isa, vectorized};
use crate::value::characters;

const CUT_OFF: &str = "the record is cut off inside a tag";
/// HTML elements that never have an end tag. `link` has one in feeds.
const VOID_ELEMENTS: [&str; 11] = ["area", "base", "br", "col", "embed", "hr", "img", "input", "meta", "source", "wbr"];

#[derive(Clone, Copy, Default)]
struct Cell<'a> {
    /// Not yet unescaped.
    raw: Option<&'a [u8]>,
    /// The element that gave it, as its index in `Selection::found`. An ancestor leaves this unset.
    source: Option<usize>,
}

struct Open<'a> {
    name: &'a [u8],
    content_start: usize,
    /// If selectors name it: its index among the wanted, and where its values start in `found`.
    wanted: Option<(usize, usize)>,
    /// If it is an `each` element: where its row starts in `cells`.
    row: Option<usize>,
}

struct Selection<'f, 'a> {
    format: &'f Markup,
    open: Vec<Open<'a>>,
    /// For each wanted element met, one raw value per column that it fills.
    found: Vec<Option<&'a [u8]>>,
    cells: Vec<Cell<'a>>,
    rows: usize,
    /// For each wanted element, once known, whether the record leaves any such element unclosed.
    left_open: Vec<Option<bool>>,
}

impl Parser for &Markup {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let surroundings = batch.context.and_then(|context| context.downcast_ref::<Surroundings>());
        let (open, found, cells, left_open) = Default::default();
        let mut selection = Selection { format: self, open, found, cells, rows: 0, left_open };
        Ok(vectorized!(|isa| Rows::collect(
            batch,
            #[inline(always)]
            |record, rows| {
                selection.reset();
                let ancestors = surroundings.map_or(&[][..], |around| {
                    let after = around.ancestors.partition_point(|(from, _)| *from <= offset_in(batch.block, record));
                    &around.ancestors[after - 1].1
                });
                for text in [ancestors, record] {
                    selection.read(isa, text)?;
                }
                selection.close_to(0, record);
                selection.emit(isa, record, surroundings.map(|around| &*around.entities), rows)
            }
        )))
    }
}

impl<'a> Selection<'_, 'a> {
    fn reset(&mut self) {
        self.open.clear();
        self.found.clear();
        self.cells.clear();
        self.left_open.clear();
        self.rows = 0;
    }

    #[inline(always)]
    fn read(&mut self, isa: impl Isa, text: &'a [u8]) -> Result<(), &'a str> {
        let dialect = self.format.dialect;
        let mut tokens = Tokens::new(isa, text);
        loop {
            let before = &text[..tokens.at];
            match tokens.next().or(Err(CUT_OFF))? {
                None => return Ok(()),
                Some(Token::Start(name)) => {
                    let wanted = self.format.wanted_index(name);
                    if let Some(wanted) = wanted.filter(|_| dialect == Dialect::Html) {
                        self.close_sibling(isa, wanted, text, before);
                    }
                    let closes_itself = self.start(name, wanted, &mut tokens).or(Err(CUT_OFF))?;
                    let is_void = || VOID_ELEMENTS.iter().any(|void| dialect.same_name(void.as_bytes(), name));
                    if closes_itself
                        || (dialect == Dialect::Html && is_void() && leaves_open(isa, name, &text[tokens.at..]))
                    {
                        self.close_to(self.open.len() - 1, &text[..tokens.at]);
                    } else if self.open.len() > MAX_NESTING {
                        return Err("elements are nested more than 1000 deep");
                    }
                }
                Some(Token::End(name)) => {
                    if let Some(depth) = self.open.iter().rposition(|open| dialect.same_name(open.name, name)) {
                        self.close_to(depth, before);
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// In `<li>a<li>b` the second element follows the first; it is not inside it.
    #[inline(always)]
    fn close_sibling(&mut self, isa: impl Isa, wanted: usize, text: &'a [u8], before: &'a [u8]) {
        let Some(depth) = self.open.iter().rposition(|open| open.wanted.is_some_and(|(each, _)| each == wanted)) else {
            return;
        };
        self.left_open.resize(self.format.wanted.len(), None);
        if *self.left_open[wanted].get_or_insert_with(|| has_unclosed(isa, self.open[depth].name, text)) {
            self.close_to(depth, before);
        }
    }

    #[inline(always)]
    fn start(
        &mut self,
        name: &'a [u8],
        wanted: Option<usize>,
        tokens: &mut Tokens<'a, impl Isa>,
    ) -> Result<bool, Unfinished> {
        let format = self.format;
        let columns = wanted.map_or(&[][..], |wanted| &format.wanted[wanted].columns);
        let first = self.found.len();
        self.found.resize(first + columns.len(), None);
        let values = &mut self.found[first..];
        let closes_itself = tokens.attributes(
            #[inline(always)]
            |name, value| {
                for ((_, attribute), slot) in columns.iter().zip(&mut *values) {
                    if attribute.as_ref().is_some_and(|wanted| format.dialect.same_name(wanted.as_bytes(), name)) {
                        slot.get_or_insert(value);
                    }
                }
            },
        )?;
        // An XML record is one element; those inside it are records of their own.
        let row = (wanted == Some(0) && (format.dialect == Dialect::Html || self.rows == 0)).then(|| self.new_row());
        self.open.push(Open { name, content_start: tokens.at, wanted: wanted.map(|wanted| (wanted, first)), row });
        if !columns.is_empty() {
            for row in self.open.iter().filter_map(|open| open.row) {
                for (index, (column, _)) in columns.iter().enumerate() {
                    self.cells[row + column].source.get_or_insert(first + index);
                }
            }
        }
        Ok(closes_itself)
    }

    /// Starts a row with its ancestors' attributes, the nearest last so that it wins.
    #[inline(always)]
    fn new_row(&mut self) -> usize {
        let row = self.cells.len();
        self.cells.resize(row + self.format.fields.requested.len(), Cell::default());
        for (wanted, first) in self.open.iter().filter_map(|open| open.wanted) {
            for ((column, _), raw) in self.format.wanted[wanted].columns.iter().zip(&self.found[first..]) {
                self.cells[row + column].raw = *raw;
            }
        }
        self.rows += 1;
        row
    }

    /// Closes the elements from `depth` on, whose content ends where `before` does.
    #[inline(always)]
    fn close_to(&mut self, depth: usize, before: &'a [u8]) {
        for open in self.open.drain(depth..) {
            let Some((wanted, first)) = open.wanted else { continue };
            for ((_, attribute), slot) in self.format.wanted[wanted].columns.iter().zip(&mut self.found[first..]) {
                if attribute.is_none() {
                    *slot = before.get(open.content_start..);
                }
            }
        }
    }

    #[inline(always)]
    fn emit(
        &self,
        isa: impl Isa,
        record: &[u8],
        entities: Option<&Entities>,
        rows: &mut Rows<'a>,
    ) -> Result<(), &'a str> {
        if self.rows == 0 {
            return Err(rows.reason(format_args!("the record has no <{}> element", self.format.wanted[0].name)));
        }
        let selectors = &self.format.fields.requested;
        let mut unescaper = Unescaper { entities, allowance: 16_384 + 10 * record.len(), arena: rows.arena };
        for row in 0..self.rows {
            for (column, (cell, selector)) in self.cells[row * selectors.len()..].iter().zip(selectors).enumerate() {
                let Some(raw) = cell.source.map_or(cell.raw, |source| self.found[source]) else { continue };
                let text = match selector.attribute {
                    Some(_) => unescaper.unescape(isa, raw, Context::Attribute)?,
                    None if self.format.trim => characters::trim(unescaper.content(isa, raw)?, char::is_whitespace),
                    None => unescaper.content(isa, raw)?,
                };
                rows.set(column, text);
            }
            rows.end_row();
        }
        Ok(())
    }
}

/// Whether the next tag after a void element's start is not its own end tag.
fn leaves_open(isa: impl Isa, name: &[u8], rest: &[u8]) -> bool {
    let mut tokens = Tokens::new(isa, rest);
    loop {
        match tokens.next() {
            Ok(Some(Token::Text(_) | Token::CData(_))) => {}
            Ok(Some(Token::End(end))) => return !end.eq_ignore_ascii_case(name),
            _ => return true,
        }
    }
}

fn has_unclosed(isa: impl Isa, name: &[u8], text: &[u8]) -> bool {
    let (mut tokens, mut open) = (Tokens::new(isa, text), 0);
    while let Ok(Some(token)) = tokens.next() {
        match token {
            Token::Start(start) => {
                open +=
                    i64::from(matches!(tokens.attributes(|_, _| {}), Ok(false)) && start.eq_ignore_ascii_case(name));
            }
            Token::End(end) => open -= i64::from(end.eq_ignore_ascii_case(name)),
            _ => {}
        }
    }
    open > 0
}

struct Unescaper<'e, 'a> {
    /// Present for XML.
    entities: Option<&'e Entities>,
    allowance: usize,
    arena: &'a Bump,
}

impl<'a> Unescaper<'_, 'a> {
    #[inline(always)]
    fn unescape(&mut self, isa: impl Isa, raw: &'a [u8], context: Context) -> Result<&'a [u8], &'static str> {
        if isa.position(raw, |window| window.equal(b'&') | window.line_breaks()).is_none() {
            return Ok(raw);
        }
        let Some(entities) = self.entities else {
            return Ok(self.arena.alloc_slice_copy(&unescape_bytes_in(raw, context)));
        };
        let mut text = Vec::new();
        let line_end = if context == Context::Attribute { b' ' } else { b'\n' };
        entities.resolve(raw, line_end, &mut self.allowance, &mut text)?;
        Ok(self.arena.alloc_slice_copy(&text))
    }

    /// The text of an element, given all that stands between its tags.
    #[inline(always)]
    fn content(&mut self, isa: impl Isa, raw: &'a [u8]) -> Result<&'a [u8], &'static str> {
        let (mut tokens, mut first, mut joined) = (Tokens::new(isa, raw), &[][..], Vec::new());
        while let Ok(Some(token)) = tokens.next() {
            let piece = match token {
                Token::Text(text) => self.unescape(isa, text, Context::General)?,
                Token::CData(text) if text.contains(&b'\r') => {
                    let text = String::from_utf8_lossy(text).replace("\r\n", "\n").replace('\r', "\n");
                    self.arena.alloc_slice_copy(text.as_bytes())
                }
                Token::CData(text) => text,
                Token::Start(_) => tokens.attributes(|_, _| {}).map(|_| &[][..]).or(Err(CUT_OFF))?,
                _ => continue,
            };
            if first.is_empty() { first = piece } else { joined.extend_from_slice(piece) }
        }
        Ok(if joined.is_empty() { first } else { self.arena.alloc_slice_copy(&[first, &joined].concat()) })
    }
}
