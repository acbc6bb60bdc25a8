//! The job language: expressions, reducers, partitions and writers.

mod expressions;
mod functions;
mod limits;
mod lookups;
mod many_keys;
mod mapping;
mod memory;
mod partitions;
mod recipes;
mod reducers;
mod reference;
mod statistics;
mod steps;
mod windows;
mod writers;

use crate::support::{Published, Sandbox};

fn run(job: &str, input: &str) -> Published {
    Sandbox::with_job(job, &[input]).run()
}

/// A parser of these fields, split at `|`, followed by the rest of a job.
fn with_fields(names: &str, rest: &str) -> String {
    let fields: Vec<_> = names
        .split(' ')
        .zip(1..)
        .map(|(name, at)| format!("{name} = {at}"))
        .collect();
    let fields = fields.join(", ");
    format!(
        "[parser]\nkind = 'delimited'\ndelimiter = '|'\ntrim = false\nfields = {{ {fields} }}\n{rest}"
    )
}

/// One record, over which expressions are tried. Cases are lines of `expression => result`.
struct Example {
    top: String,
    fields: Vec<(&'static str, &'static str)>,
}

impl Example {
    fn of(fields: &[(&'static str, &'static str)]) -> Self {
        Self {
            top: String::new(),
            fields: fields.into(),
        }
    }

    fn in_zone(self, zone: &str) -> Self {
        Self {
            top: format!("timezone = '{zone}'\n"),
            ..self
        }
    }

    /// The field `absent` is null.
    fn sandbox(&self, values: &[String]) -> Sandbox {
        let (names, texts): (Vec<_>, Vec<_>) = self.fields.iter().copied().unzip();
        let rest =
            format!("optional = 'absent'\n[map]\nvalue = {values:?}\n[output]\nformat = 'jsonl'");
        let job = with_fields(&format!("{} absent", names.join(" ")), &rest);
        Sandbox::with_job(&format!("{}{job}", self.top), &[texts.join("|")])
    }

    /// Results are JSON, which shows their type.
    #[track_caller]
    fn gives(&self, cases: &str) -> &Self {
        let values: Vec<_> = split(cases)
            .zip(0..)
            .map(|((source, _), at)| format!("{source} as c{at}"))
            .collect();
        let row: serde_json::Value =
            serde_json::from_str(&self.sandbox(&values).run().text()).unwrap();
        let results = split(cases).zip(row.as_object().unwrap().values().map(ToString::to_string));
        let wrong = results.filter(|((_, expected), actual)| actual != expected);
        let wrong: Vec<_> = wrong
            .map(|((source, _), actual)| format!("{source} => {actual}"))
            .collect();
        assert!(
            wrong.is_empty(),
            "these gave something else:\n{}",
            wrong.join("\n")
        );
        self
    }

    /// Results are part of the reason why the record is bad.
    #[track_caller]
    fn rejects(&self, cases: &str) -> &Self {
        self.stops(4, cases)
    }

    /// Results are part of the error in the job.
    #[track_caller]
    fn refuses(&self, cases: &str) -> &Self {
        self.stops(2, cases)
    }

    #[track_caller]
    fn stops(&self, code: i32, cases: &str) -> &Self {
        let mut wrong = String::new();
        for (source, message) in split(cases) {
            let ran = self.sandbox(&[source.into()]).mrrun(&["job.toml"]);
            if ran.code != Some(code) || !ran.stderr.contains(message) {
                wrong += &format!("{source} => exit {:?}\n{}\n", ran.code, ran.stderr);
            }
        }
        assert!(wrong.is_empty(), "{wrong}");
        self
    }
}

fn split(cases: &str) -> impl Iterator<Item = (&str, &str)> {
    cases
        .trim()
        .lines()
        .map(|line| line.trim().rsplit_once(" => ").unwrap())
}
