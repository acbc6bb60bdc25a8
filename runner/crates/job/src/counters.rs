//! `[[counter]]` and `[bad_records]`.

use std::collections::BTreeSet;

use mrrun_core::config::{Item, Section};
use mrrun_core::counters::CounterName;
use mrrun_core::value::{Decimal, NumberMarks, Type};
use mrrun_engine::{Budget, Counter, Counting};
use mrrun_expr::{Binder, Scope};
use mrrun_storage::report::FRAMEWORK;

use crate::clauses;

const DEFAULT_GROUP: &str = "Job";
/// The keys that only a counter of rows may have.
const ROW_KEYS: [&str; 3] = ["when", "add", "by"];

pub fn bind(sections: &[Section], scope: &mut dyn Scope, binder: &mut Binder) -> Vec<Counter> {
    let mut counters: Vec<Counter> = Vec::new();
    let mut names = BTreeSet::new();
    for section in sections {
        let name = read_name(section);
        if !names.insert(name.clone()) {
            let CounterName { group, name } = &name;
            let message = format!("the group `{group}` already has a counter `{name}`");
            section.error("name", message);
        }
        let counting = match section.text("records") {
            Some(fate) => Some(of_records(section, fate.value)),
            None => of_rows(section, scope, binder),
        };
        if let Some(counting) = counting {
            counters.push(Counter { name, counting });
        }
    }
    counters
}

fn read_name(section: &Section) -> CounterName {
    let name = section.text("name").map_or("", |name| name.value);
    let group = section
        .text("group")
        .map_or(DEFAULT_GROUP, |text| text.value);
    if group == FRAMEWORK {
        section.error("group", "this group is for mrrun's own counters");
    }
    CounterName::new(group, name)
}

fn of_records(section: &Section, fate: &str) -> Counting {
    for key in ROW_KEYS {
        if let Some(item) = section.get(key) {
            item.error(format!(
                "`{key}` is for rows, and this counter counts records"
            ));
        }
    }
    match fate {
        "rejected" => Counting::RejectedRecords,
        _ => Counting::FilteredRecords,
    }
}

fn of_rows(section: &Section, scope: &mut dyn Scope, binder: &mut Binder) -> Option<Counting> {
    let mut bind_key = |key, kind| clauses::typed(section.text(key)?, kind, scope, binder);
    let when = bind_key("when", &Type::Bool);
    let add = bind_key("add", &Type::Number);
    let by = bind_key("by", &Type::Text);
    let add = match add {
        Some(expression) => expression,
        None => binder.whole(section.get("add").and_then(Item::whole).unwrap_or(1)),
    };
    let Some(when) = when else {
        return Some(Counting::Rows { add, by });
    };
    // Null adds nothing, and a row that is not counted need not have these values.
    let null = binder.null(Type::Null);
    let mut or_null = |node| binder.case(vec![when, node, null]).ok();
    Some(Counting::Rows {
        add: or_null(add)?,
        by: by.and_then(or_null),
    })
}

pub fn budget(section: &Section) -> Budget {
    let Some(text) = section.text("max") else {
        return Budget::Count(section.count("max").unwrap_or(0));
    };
    match percent(text.value) {
        Some(percent) if percent.units == 0 => Budget::Count(0),
        Some(percent) => Budget::Percent(percent),
        None => {
            text.error("`max` is a count such as 10, or a share from \"0%\" to \"100%\"");
            Budget::Count(0)
        }
    }
}

fn percent(text: &str) -> Option<Decimal> {
    /// With more, the product with a count of records could overflow.
    const MAX_DECIMALS: u8 = 12;
    let digits = text.strip_suffix('%')?;
    let percent = NumberMarks::default().parse(digits.as_bytes()).ok()?;
    let is_share = (Decimal::ZERO..=100.into()).contains(&percent);
    (is_share && percent.scale <= MAX_DECIMALS).then_some(percent)
}
