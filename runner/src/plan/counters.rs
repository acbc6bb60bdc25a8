//! `[[counter]]` and `[bad_records]`.

use super::clauses;
use crate::expr::{Binder, NodeId, Scope};
use crate::job::Section;
use crate::output::report::FRAMEWORK;
use crate::value::{Decimal, NumberMarks, Type};

pub struct Counter {
    pub group: String,
    pub name: String,
    pub counting: Counting,
}

pub enum Counting {
    Rejected,
    Filtered,
    /// Accepted rows. `add` and `by` are null in the rows that do not count.
    Rows {
        add: NodeId,
        by: Option<NodeId>,
    },
}

impl Counter {
    pub fn inputs(&self) -> Vec<NodeId> {
        if let Counting::Rows { add, by } = self.counting { by.into_iter().chain([add]).collect() } else { Vec::new() }
    }
}

pub fn bind(sections: &[Section], scope: &mut dyn Scope, binder: &mut Binder) -> Vec<Counter> {
    let mut counters: Vec<Counter> = Vec::new();
    for section in sections {
        let name = section.text("name").map_or("", |name| name.value).to_string();
        let group = section.text("group").map_or("Job", |group| group.value).to_string();
        if group == FRAMEWORK {
            section.error("group", "this group is for mrrun's own counters");
        }
        if counters.iter().any(|known| known.name == name && known.group == group) {
            section.error("name", format!("the group `{group}` already has a counter `{name}`"));
        }
        let counting = match section.text("records") {
            Some(records) => {
                for key in ["when", "add", "by"].into_iter().filter(|key| section.get(key).is_some()) {
                    section.error(key, format!("`{key}` is for rows, and this counter counts records"));
                }
                Some(if records.value == "rejected" { Counting::Rejected } else { Counting::Filtered })
            }
            None => of_rows(section, scope, binder),
        };
        counters.extend(counting.map(|counting| Counter { group, name, counting }));
    }
    counters
}

fn of_rows(section: &Section, scope: &mut dyn Scope, binder: &mut Binder) -> Option<Counting> {
    let mut bound = |key, kind| section.text(key).and_then(|text| clauses::typed(text, kind, scope, binder));
    let (when, add, by) = (bound("when", &Type::Bool), bound("add", &Type::Number), bound("by", &Type::Text));
    let add = add.unwrap_or_else(|| binder.whole(section.get("add").and_then(|add| add.whole()).unwrap_or(1)));
    let otherwise = binder.null(Type::Null);
    let mut only_when = |node| when.map_or(Some(node), |when| binder.case(vec![when, node, otherwise]).ok());
    Some(Counting::Rows { add: only_when(add)?, by: by.and_then(only_when) })
}

/// How many bad records a run may meet.
#[derive(Clone, Copy)]
pub enum Budget {
    Count(u64),
    Percent(Decimal),
}

impl Budget {
    pub(super) fn read(section: &Section) -> Self {
        let Some(text) = section.text("max") else { return Self::Count(section.count("max").unwrap_or(0)) };
        let percent =
            text.value.strip_suffix('%').and_then(|number| NumberMarks::default().parse(number.as_bytes()).ok());
        percent.filter(|percent| (Decimal::ZERO..=100.into()).contains(percent) && percent.scale <= 12).map_or_else(
            || {
                text.error("`max` is a count such as 10, or a share from \"0%\" to \"100%\"");
                Self::Count(0)
            },
            |percent| if percent.units == 0 { Self::Count(0) } else { Self::Percent(percent) },
        )
    }

    /// `read` is `None` while the input has not ended.
    pub fn is_exceeded(self, rejected: u64, read: Option<u64>) -> bool {
        match (self, read) {
            (Self::Count(most), _) => rejected > most,
            (Self::Percent(percent), Some(read)) => {
                percent.checked_mul(read.into()) < Some((i128::from(rejected) * 100).into())
            }
            (Self::Percent(_), None) => false,
        }
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Count(0) => formatter.write_str("none"),
            Self::Count(most) => write!(formatter, "{most}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}
