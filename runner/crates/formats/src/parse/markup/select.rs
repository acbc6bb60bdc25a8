//! Finds the selected attributes and texts in one record.
//!
//! The steps are inlined into one loop, so that all of it is compiled for the processor's vectors.

use mrrun_core::error::Result;
use mrrun_core::simd::{Isa, vectorized};
use mrrun_core::value::{Fault, Gap, characters};

use super::ancestors::Ancestors;
use super::document::Surroundings;
use super::entities::Entities;
use super::html::{self, Category};
use super::names::{Likeness, Name, Namespaces};
use super::text::{Decoder, Written};
use super::tokens::{Token, Tokens};
use super::{CUT_OFF, Dialect, EACH, MAX_NESTING, Markup, Wanted};
use crate::parse::{Batch, Parsed, Parser, Rows, offset_in};

/// The rank of an ancestor's attribute, which any descendant's beats.
const ANCESTOR: usize = usize::MAX - 1;

/// What one element gives one column.
#[derive(Clone, Copy)]
enum Found<'a> {
    Nothing,
    Value(Written<'a>),
    /// The value is there, but the element has this name, which is only similar.
    SimilarElement(&'a [u8]),
    SimilarAttribute(&'a [u8]),
}

/// One column of one row. The indexes are into `Selection::found`.
#[derive(Clone, Copy)]
struct Cell {
    source: Option<usize>,
    /// Of the elements that could fill the cell, the first with the lowest rank does.
    rank: usize,
    /// An element with a similar name that could have filled it.
    similar: Option<usize>,
}

const EMPTY_CELL: Cell = Cell {
    source: None,
    rank: usize::MAX,
    similar: None,
};

struct OpenElement<'a> {
    name: &'a [u8],
    category: Category,
    content_start: usize,
}

/// An open element whose name is that of a selector, or similar to it.
struct Match<'f> {
    depth: usize,
    wanted: &'f Wanted,
    likeness: Likeness,
    /// Where its entries start in `Selection::found`.
    first_found: usize,
}

/// An `each` element that is open.
struct OpenRow {
    depth: usize,
    /// `None` for one inside an XML record: it is a record of its own, and its content is too.
    first_cell: Option<usize>,
}

struct Selection<'f, 'a> {
    format: &'f Markup,
    namespaces: &'f Namespaces,
    /// Those of an XML record, by their numbers in its block. They are the first of `open`.
    ancestors: Vec<usize>,
    inherited: Inherited,
    open: Vec<OpenElement<'a>>,
    matches: Vec<Match<'f>>,
    open_rows: Vec<OpenRow>,
    /// For each match so far, one entry per column of its selector.
    found: Vec<Found<'a>>,
    /// Row after row.
    cells: Vec<Cell>,
    rows: usize,
    similar_to_each: Option<&'a [u8]>,
    /// For the names asked about so far, whether the record leaves such an element unclosed.
    unclosed: Vec<(&'a [u8], bool)>,
}

/// The cells that a row gets from its ancestors. They change only as far as those do.
struct Inherited {
    cells: Vec<Cell>,
    /// Each column that a match has changed, with what it had before.
    changes: Vec<(usize, Cell)>,
    /// For each match that has been applied, where its changes start.
    applied: Vec<usize>,
    /// So many of those are still open.
    valid: usize,
}

impl Inherited {
    fn new(columns: usize) -> Self {
        Self {
            cells: vec![EMPTY_CELL; columns],
            changes: Vec::new(),
            applied: Vec::new(),
            valid: 0,
        }
    }

    /// The matches from this one on have been closed.
    #[inline(always)]
    fn forget_from(&mut self, matched: usize) {
        self.valid = self.valid.min(matched);
    }

    /// `matches` are outermost first, so that the nearest wins.
    #[inline(always)]
    fn cells_for(&mut self, matches: &[Match], found: &[Found]) -> &[Cell] {
        if let Some(&stale) = self.applied.get(self.valid) {
            for (column, before) in self.changes.drain(stale..).rev() {
                self.cells[column] = before;
            }
            self.applied.truncate(self.valid);
        }
        for ancestor in &matches[self.valid..] {
            self.apply(ancestor, found);
        }
        self.valid = matches.len();
        &self.cells
    }

    fn apply(&mut self, ancestor: &Match, found: &[Found]) {
        self.applied.push(self.changes.len());
        for (offset, target) in ancestor.wanted.targets.iter().enumerate() {
            if target.attribute.is_none() {
                continue;
            }
            let cell = &mut self.cells[target.column];
            self.changes.push((target.column, *cell));
            let index = ancestor.first_found + offset;
            if ancestor.likeness == Likeness::Same {
                cell.source = Some(index);
                cell.rank = ANCESTOR;
            } else if !matches!(found[index], Found::Nothing) {
                cell.similar = Some(index);
            }
        }
    }
}

impl Parser for &Markup {
    fn parse<'a>(&mut self, batch: &Batch<'a>) -> Result<Parsed<'a>> {
        let surroundings = batch
            .context
            .and_then(|context| context.downcast_ref::<Surroundings>());
        let entities = surroundings.map(|around| &*around.entities);
        let no_namespaces = Namespaces::default();
        let mut selection = Selection::new(self, &no_namespaces);
        Ok(vectorized!(|isa| Rows::collect(
            batch,
            #[inline(always)]
            |record, rows| {
                if let Some(around) = surroundings {
                    if around.lacks_records {
                        let each = &self.wanted[EACH].element;
                        return Err(
                            rows.reason(format_args!("the document has no <{each}> element"))
                        );
                    }
                    let start = offset_in(batch.block, record);
                    let namespaces = around.namespaces_before(start + record.len());
                    selection.enter_ancestors(isa, &around.ancestors, start, namespaces)?;
                } else {
                    selection.return_to(0);
                }
                selection.read(isa, record)?;
                selection.close_to(selection.ancestors.len(), record);
                selection.emit(isa, record, entities, rows)
            }
        )))
    }
}

impl<'f, 'a> Selection<'f, 'a> {
    fn new(format: &'f Markup, namespaces: &'f Namespaces) -> Self {
        Self {
            format,
            namespaces,
            ancestors: Vec::new(),
            inherited: Inherited::new(format.columns.len()),
            open: Vec::new(),
            matches: Vec::new(),
            open_rows: Vec::new(),
            found: Vec::new(),
            cells: Vec::new(),
            rows: 0,
            similar_to_each: None,
            unclosed: Vec::new(),
        }
    }

    /// Forgets the last record, and all but so many of its ancestors.
    #[inline(always)]
    fn return_to(&mut self, depth: usize) {
        self.open.truncate(depth);
        while self
            .matches
            .pop_if(|matched| matched.depth >= depth)
            .is_some()
        {}
        self.inherited.forget_from(self.matches.len());
        let found = self.matches.last();
        self.found
            .truncate(found.map_or(0, |last| last.first_found + last.wanted.targets.len()));
        self.open_rows.clear();
        self.cells.clear();
        self.unclosed.clear();
        self.rows = 0;
        self.similar_to_each = None;
    }

    /// Opens the ancestors of the record at `offset`. Those of the last one are not read again.
    #[inline(always)]
    fn enter_ancestors(
        &mut self,
        isa: impl Isa,
        all: &'a Ancestors,
        offset: usize,
        namespaces: &'f Namespaces,
    ) -> Result<(), &'static str> {
        let mut shared = all.follow(offset, &mut self.ancestors).min(self.open.len());
        if !std::ptr::eq(self.namespaces, namespaces) {
            // They decide which similar names count.
            self.namespaces = namespaces;
            shared = 0;
        }
        self.return_to(shared);
        for depth in shared..self.ancestors.len() {
            self.read(isa, all.tag(self.ancestors[depth]))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn read(&mut self, isa: impl Isa, text: &'a [u8]) -> Result<(), &'static str> {
        let mut tokens = Tokens::new(isa, text);
        loop {
            let before = &text[..tokens.at];
            match tokens.next().or(Err(CUT_OFF))? {
                None => return Ok(()),
                Some(Token::Start(name)) => self.start_tag(name, &mut tokens, before, text)?,
                Some(Token::End(inside)) => self.end_tag(inside, before),
                Some(_) => {}
            }
        }
    }

    /// Reads the rest of a start tag. `before` is the part of `text` that comes before the tag.
    #[inline(always)]
    fn start_tag<I: Isa>(
        &mut self,
        name: &'a [u8],
        tokens: &mut Tokens<'a, I>,
        before: &'a [u8],
        text: &'a [u8],
    ) -> Result<(), &'static str> {
        let format = self.format;
        let category = if format.dialect == Dialect::Html {
            Category::of(name)
        } else {
            Category::Ordinary
        };
        let attributes_start = tokens.at;
        let mut closes_itself = None;
        for &index in format.elements.candidates(name) {
            let wanted = &format.wanted[index];
            let likeness = wanted.element.compare(name);
            if likeness == Likeness::Different {
                continue;
            }
            if closes_itself.is_none() && format.dialect == Dialect::Html {
                self.close_sibling(name, category, before, text);
            }
            if index == EACH {
                self.note_each(name, likeness);
            }
            // Two selectors, such as `a` and `*:a`, may name one element.
            tokens.at = attributes_start;
            closes_itself = Some(self.add_match(name, wanted, likeness, tokens)?);
        }
        let is_wanted = closes_itself.is_some();
        if !is_wanted && category.container().is_some() {
            self.close_sibling(name, category, before, text);
        }
        let closes_itself = match closes_itself {
            Some(closes_itself) => closes_itself,
            None => tokens.attributes(|_, _| {}).or(Err(CUT_OFF))?,
        };

        let depth = self.open.len();
        self.open.push(OpenElement {
            name,
            category,
            content_start: tokens.at,
        });
        let is_void =
            || category == Category::Void && !(is_wanted && html::has_end_tag(name, tokens.rest()));
        if closes_itself || is_void() {
            self.close_to(depth, &text[..tokens.at]);
        } else if depth == MAX_NESTING {
            return Err("elements are nested more than 1000 deep");
        } else if let Some(raw_text) = html::take_raw_text(tokens, name, category)? {
            self.close_innermost(Written::RawText(raw_text, category));
            // Its end tag is still to come, and must not close an outer element of that name.
            self.open.push(OpenElement {
                name,
                category,
                content_start: tokens.at,
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn end_tag(&mut self, inside: &[u8], before: &'a [u8]) {
        let dialect = self.format.dialect;
        let depth = match self.open.last() {
            Some(innermost) if dialect.same_name(innermost.name, inside) => {
                Some(self.open.len() - 1)
            }
            _ => {
                let name = html::end_tag_name(inside);
                self.open
                    .iter()
                    .rposition(|open| dialect.same_name(open.name, name))
            }
        };
        if let Some(depth) = depth {
            self.close_to(depth, before);
        }
    }

    /// In `<li>a<li>b` the second element follows the first; it is not inside it.
    #[inline(always)]
    fn close_sibling(&mut self, name: &[u8], category: Category, before: &'a [u8], text: &'a [u8]) {
        let sibling = match category.container() {
            Some(container) => {
                let nearest = self
                    .open
                    .iter()
                    .rposition(|open| open.category == category || open.category == container);
                nearest.filter(|&depth| self.open[depth].category == category)
            }
            None => self
                .open
                .iter()
                .rposition(|open| Dialect::Html.same_name(open.name, name)),
        };
        if let Some(depth) = sibling
            && self.leaves_unclosed(self.open[depth].name, text)
        {
            self.close_to(depth, before);
        }
    }

    fn leaves_unclosed(&mut self, name: &'a [u8], text: &[u8]) -> bool {
        // Names that differ only in their prefix share an answer, which keeps the list short.
        let key = name.rsplit(|&byte| byte == b':').next().unwrap_or(name);
        if let Some(&(_, answer)) = self
            .unclosed
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(key))
        {
            return answer;
        }
        let answer = html::has_unclosed(name, text);
        self.unclosed.push((key, answer));
        answer
    }

    #[inline(always)]
    fn note_each(&mut self, name: &'a [u8], likeness: Likeness) {
        let depth = self.open.len();
        if likeness == Likeness::Similar {
            self.similar_to_each = Some(name);
        } else if self.format.dialect == Dialect::Xml && self.rows > 0 {
            self.open_rows.push(OpenRow {
                depth,
                first_cell: None,
            });
        } else {
            let first_cell = Some(self.new_row());
            self.open_rows.push(OpenRow { depth, first_cell });
        }
    }

    /// Starts a row with its ancestors' attributes.
    #[inline(always)]
    fn new_row(&mut self) -> usize {
        let first_cell = self.cells.len();
        let inherited = self.inherited.cells_for(&self.matches, &self.found);
        self.cells.extend_from_slice(inherited);
        self.rows += 1;
        first_cell
    }

    /// Reads the attributes of an element that `wanted` matches. Returns whether it closes itself.
    #[inline(always)]
    fn add_match(
        &mut self,
        name: &'a [u8],
        wanted: &'f Wanted,
        likeness: Likeness,
        tokens: &mut Tokens<'a, impl Isa>,
    ) -> Result<bool, &'static str> {
        let namespaces = self.namespaces;
        let first_found = self.found.len();
        self.found
            .resize(first_found + wanted.targets.len(), Found::Nothing);
        let entries = &mut self.found[first_found..];
        let closes_itself = tokens.attributes(
            #[inline(always)]
            |attribute, value| {
                for &place in wanted.attributes.candidates(attribute) {
                    if let Some(selected) = &wanted.targets[place].attribute {
                        entries[place].take_attribute(selected, attribute, value, namespaces);
                    }
                }
            },
        );
        if likeness == Likeness::Similar {
            let may_be_meant = wanted.element.may_mean(name, namespaces);
            for (target, entry) in wanted.targets.iter().zip(entries) {
                let has_value = target.attribute.is_none() || !matches!(entry, Found::Nothing);
                *entry = if may_be_meant && has_value {
                    Found::SimilarElement(name)
                } else {
                    Found::Nothing
                };
            }
        }
        let matched = Match {
            depth: self.open.len(),
            wanted,
            likeness,
            first_found,
        };
        self.offer_to_open_rows(&matched);
        self.matches.push(matched);
        closes_itself.or(Err(CUT_OFF))
    }

    #[inline(always)]
    fn offer_to_open_rows(&mut self, matched: &Match) {
        // In XML, an item's own `name` beats its author's. In HTML, depth is a matter of layout.
        let rank = if self.format.dialect == Dialect::Xml {
            matched.depth
        } else {
            0
        };
        for row in self.open_rows.iter().rev() {
            let Some(first_cell) = row.first_cell else {
                return;
            };
            for (offset, target) in matched.wanted.targets.iter().enumerate() {
                let cell = &mut self.cells[first_cell + target.column];
                let index = matched.first_found + offset;
                if matched.likeness == Likeness::Similar {
                    if !matches!(self.found[index], Found::Nothing) {
                        cell.similar = Some(index);
                    }
                } else if rank < cell.rank {
                    cell.source = Some(index);
                    cell.rank = rank;
                }
            }
        }
    }

    /// Closes the elements from `depth` on, whose content ends where `before` does.
    #[inline(always)]
    fn close_to(&mut self, depth: usize, before: &'a [u8]) {
        while let Some(innermost) = self.open.get(depth..).and_then(<[_]>::last) {
            let content = before.get(innermost.content_start..).unwrap_or_default();
            self.close_innermost(Written::Content(content));
        }
    }

    #[inline(always)]
    fn close_innermost(&mut self, content: Written<'a>) {
        self.open.pop();
        let depth = self.open.len();
        self.open_rows.pop_if(|row| row.depth == depth);
        while let Some(matched) = self.matches.pop_if(|matched| matched.depth == depth) {
            self.inherited.forget_from(self.matches.len());
            for (target, entry) in matched
                .wanted
                .targets
                .iter()
                .zip(&mut self.found[matched.first_found..])
            {
                if target.attribute.is_none() && matched.likeness == Likeness::Same {
                    *entry = Found::Value(content);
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
            return Err(self.lack_of_rows(rows));
        }
        let width = self.format.columns.len();
        let mut decoder = Decoder::new(isa, record, entities, rows.arena);
        for row in 0..self.rows {
            for (column, cell) in self.cells[row * width..][..width].iter().enumerate() {
                match cell
                    .source
                    .map_or(Found::Nothing, |index| self.found[index])
                {
                    Found::Value(written) => {
                        let mut text = decoder.decode(isa, written)?;
                        if self.format.trim && !matches!(written, Written::Attribute(_)) {
                            text = characters::trim(text, char::is_whitespace);
                        }
                        rows.set(column, text);
                    }
                    Found::Nothing => {
                        if let Some(index) = cell.similar {
                            self.set_fault(column, self.found[index], rows);
                        }
                    }
                    similar => self.set_fault(column, similar, rows),
                }
            }
            rows.end_row();
        }
        Ok(())
    }

    #[cold]
    fn lack_of_rows(&self, rows: &Rows<'a>) -> &'a str {
        let each = &self.format.wanted[EACH].element;
        let advice = self
            .similar_to_each
            .map(|similar| format!(": {}", each.advice(similar)));
        rows.reason(format_args!(
            "the record has no <{each}> element{}",
            advice.unwrap_or_default()
        ))
    }

    /// A field that is there under a similar name is not absent, and so not null if it is optional.
    #[cold]
    fn set_fault(&self, column: usize, similar: Found, rows: &mut Rows<'a>) {
        let selector = &self.format.columns[column];
        let advice = match (similar, &selector.attribute) {
            (Found::SimilarElement(name), _) => selector.element.advice(name),
            (Found::SimilarAttribute(name), Some(attribute)) => attribute.advice(name),
            _ => return,
        };
        let fault = Fault {
            subject: rows.arena.alloc_str(&selector.field),
            value: None,
            problem: rows.reason(format_args!("in parser.fields, {advice}")),
        };
        rows.set_cell(column, Err(Gap::Fault(rows.arena.alloc(fault))));
    }
}

impl<'a> Found<'a> {
    /// Of a repeated attribute, the first counts.
    #[inline(always)]
    fn take_attribute(
        &mut self,
        selected: &Name,
        name: &'a [u8],
        value: &'a [u8],
        namespaces: &Namespaces,
    ) {
        match selected.compare(name) {
            Likeness::Different => {}
            _ if matches!(self, Self::Value(_)) => {}
            Likeness::Same => *self = Self::Value(Written::Attribute(value)),
            Likeness::Similar if selected.may_mean(name, namespaces) => {
                *self = Self::SimilarAttribute(name)
            }
            Likeness::Similar => {}
        }
    }
}
