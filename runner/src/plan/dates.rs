//! `timezone` and `[dates]`.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::job::{Item, Section, did_you_mean};

const MAX_DAYS: i32 = 36_600;

pub struct Dates {
    pub from: Date,
    pub to: Date,
    pub skip: Vec<Date>,
}

pub fn zone(root: &Section) -> TimeZone {
    let Some(name) = root.text("timezone").filter(|name| name.value != "UTC") else { return TimeZone::UTC };
    TimeZone::get(name.value).unwrap_or_else(|_| {
        let known = jiff::tz::db().available().map(|name| name.to_string());
        name.error(format!("unknown time zone `{}`{}", name.value, did_you_mean(name.value, known)));
        TimeZone::UTC
    })
}

impl Dates {
    pub(super) fn read(section: &Section, zone: &TimeZone) -> Option<Self> {
        let today = today(zone);
        let day = |item| day(item, today);
        let from = section.get("from").and_then(day).unwrap_or(today);
        let to = section.get("to").and_then(day).unwrap_or(today.saturating_sub(1.day()));
        let is_fixed = |key| section.get(key).is_some_and(|item| item.toml().is_datetime());
        if from > to && is_fixed("from") && is_fixed("to") {
            section.error("to", "`to` is before `from`");
        }
        if (to - from).get_days() > MAX_DAYS {
            section.error("from", "the dates span more than 100 years");
        }
        section.exists().then(|| Self { from, to, skip: section.items("skip").into_iter().filter_map(day).collect() })
    }

    pub fn days(&self) -> impl Iterator<Item = Date> {
        self.from.series(1.day()).take_while(|day| *day <= self.to).filter(|day| !self.skip.contains(day))
    }
}

/// The error is a message for the user.
pub fn parse_day(text: &str, today: Date) -> Result<Date, String> {
    let ago = |days: i64| today.checked_sub(jiff::Span::new().try_days(days).ok()?).ok();
    let day = match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["today"] => ago(0),
        ["yesterday"] => ago(1),
        [count, "day" | "days", "ago"] => count.parse::<u32>().ok().and_then(|count| ago(count.into())),
        [date] if date.len() <= 10 => {
            crate::value::time::Reading::parse(date.as_bytes()).ok().map(|reading| reading.clock.date())
        }
        _ => None,
    };
    day.ok_or_else(|| format!("`{text}` is not a date\nwrite 2016-01-02, \"today\", \"yesterday\" or \"7 days ago\""))
}

pub fn today(zone: &TimeZone) -> Date {
    zone.to_datetime(Timestamp::now()).date()
}

pub(super) fn day(item: Item, today: Date) -> Option<Date> {
    let text = item.toml().as_datetime().map(ToString::to_string).or(item.text().map(|text| text.value.into()))?;
    parse_day(&text, today).map_err(|message| item.error(message)).ok()
}
