//! The mistakes found in one job file, gathered so that they are shown together.

use std::cell::RefCell;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::error::Error;

pub type Span = std::ops::Range<usize>;

const MOST_SHOWN: usize = 50;

pub struct Diagnostics<'j> {
    path: String,
    source: &'j str,
    found: RefCell<Vec<(Span, String)>>,
}

impl<'j> Diagnostics<'j> {
    pub fn new(path: String, source: &'j str) -> Self {
        Self { path, source, found: RefCell::default() }
    }

    pub fn source(&self) -> &'j str {
        self.source
    }

    /// Lines of the message after the first are shown as help.
    pub fn error(&self, span: Span, message: impl Into<String>) {
        self.found.borrow_mut().push((span, message.into()));
    }

    pub fn finish(&self) -> Result<(), Error> {
        let mut found = self.found.take();
        found.sort_by_key(|(span, _)| span.start);
        found.dedup();
        let mut rendered: Vec<String> = found.iter().take(MOST_SHOWN).map(|(at, text)| self.render(at, text)).collect();
        if found.len() > MOST_SHOWN {
            rendered.push(format!("and {} more errors", found.len() - MOST_SHOWN));
        }
        if rendered.is_empty() { Ok(()) } else { Err(Error::Job(rendered.join("\n\n"))) }
    }

    fn render(&self, span: &Span, message: &str) -> String {
        let (title, help) = message.split_once('\n').map_or((message, None), |(title, help)| (title, Some(help)));
        let boundary = |at: usize| (0..=at).rfind(|&at| self.source.is_char_boundary(at)).unwrap_or(0);
        let annotation = AnnotationKind::Primary.span(boundary(span.start)..boundary(span.end));
        let snippet = Snippet::source(self.source).path(&self.path).annotation(annotation);
        let group = Level::ERROR.primary_title(title).element(snippet);
        Renderer::plain().render(&[group.elements(help.map(|help| Level::HELP.message(help)))])
    }
}

/// A help line, with its leading line break, that offers the nearest of `valid` or else lists them.
pub fn did_you_mean<S: AsRef<str>>(name: &str, valid: impl IntoIterator<Item = S>) -> String {
    let valid: Vec<S> = valid.into_iter().collect();
    let valid: Vec<&str> = valid.iter().map(S::as_ref).collect();
    let name: String = name.to_lowercase().chars().take(100).collect();
    let distance = |other: &str| strsim::osa_distance(&name, &other.to_lowercase());
    let listed = || if valid.len() <= 30 { format!(" (valid here: {})", valid.join(", ")) } else { String::new() };
    // As in `gz` for gzip and `bz2` for bzip2.
    let is_short_for = |other: &&&str| {
        let mut letters = other.chars();
        name.len() > 1
            && other.chars().next() == name.chars().next()
            && name.chars().all(|each| letters.any(|letter| letter == each))
    };
    if let Some(full) = valid
        .iter()
        .filter(is_short_for)
        .min_by_key(|other| distance(other))
        .filter(|full| name.len() <= 3 || distance(full) <= 1)
    {
        return format!("\ndid you mean `{full}`?");
    }
    match valid.iter().min_by_key(|other| distance(other)) {
        Some(nearest) if distance(nearest) <= name.len().div_ceil(3) => format!("\ndid you mean `{nearest}`?"),
        Some(nearest) => format!("\nthe nearest name is `{nearest}`{}", listed()),
        None => String::new(),
    }
}
