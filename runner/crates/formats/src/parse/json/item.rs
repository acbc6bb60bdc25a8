//! The fields of JSON that travels as text: an exploded item, or the argument of `json(..)`.

use std::sync::Arc;

use bumpalo::collections::Vec as ArenaVec;
use jiff::Timestamp;
use mrrun_core::value::{Column, Fault, Gap, Type};
use mrrun_expr::functions::check_arity;
use mrrun_expr::syntax::{FieldPath, PathSegment};
use mrrun_expr::{BindResult, Binder, Call, ExternalFunction, NodeId};

use super::{ABSENCE, Json, Subject, path};
use crate::parse::{Batch, Format, Parsed};

/// The node for `path`, whose first step is the name of `item`.
pub fn item_field(
    binder: &mut Binder,
    item: NodeId,
    path: &FieldPath,
    is_optional: bool,
) -> NodeId {
    let mut json = Json {
        subject: Subject::Item,
        ..Json::default()
    };
    let signature = json.request(path);
    let json = Arc::new(json);
    binder.labelled(&path.to_string(), |binder| {
        binder.apply(
            &format!("item field {path:?}"),
            &[item],
            signature,
            move |call| read_items(&json, is_optional, call),
        )
    })
}

fn read_items<'a>(json: &Json, is_optional: bool, call: &Call<'a>) -> Column<'a> {
    let absent = if is_optional {
        Gap::Null
    } else {
        Gap::Fault(call.arena.alloc(Fault {
            subject: call.label,
            value: None,
            problem: ABSENCE,
        }))
    };
    // Only a string that looks like JSON can be rejected here. Its fields are then absent.
    let has_fields = |item: &[u8]| matches!(item, [b'{' | b'[', ..]);
    read(json, absent, has_fields, call).columns[0]
}

/// `json(x, path)`. It is not with the other functions, as they do not know the parsers.
pub struct JsonFunction;

impl JsonFunction {
    pub const USAGE: &str = "json(x, path)";
    pub const DOC: &str = "The value at a path such as 'user.tags[1]' in the JSON text x; \
        null if there is none, or x is empty.";
}

impl ExternalFunction for JsonFunction {
    fn name(&self) -> &'static str {
        "json"
    }

    fn bind(&self, binder: &mut Binder, args: &[NodeId]) -> BindResult {
        check_arity(Self::USAGE, args.len())?;
        let text = binder.convert(args[0], &Type::Text)?;
        let written = binder.literal(args[1], "the path of json(..)")?;
        let mut steps = path::parse(&written).map_err(|error| error.to_string())?;
        steps.insert(0, PathSegment::Key("x".into()));
        let mut json = Json {
            subject: Subject::Argument,
            ..Json::default()
        };
        let signature = json.request(&FieldPath(steps));
        let json = Arc::new(json);
        Ok(binder.apply(
            &format!("json {written}"),
            &[text],
            signature,
            move |call| read_arguments(&json, call),
        ))
    }
}

fn read_arguments<'a>(json: &Json, call: &Call<'a>) -> Column<'a> {
    let parsed = read(json, Gap::Null, |text| !text.trim_ascii().is_empty(), call);
    let mut column = parsed.columns[0];
    // A row that is bad, or has no argument, has no value either.
    let Some(gaps) = column.gaps else {
        return column;
    };
    let gaps = call.arena.alloc_slice_copy(gaps);
    let fault = |row: usize, problem: &'a str| {
        Some(Gap::Fault(call.arena.alloc(Fault {
            subject: call.label,
            value: Some(call.texts(0)[row]),
            problem,
        })))
    };
    for (row, gap) in gaps.iter_mut().enumerate() {
        if let Some(Gap::Fault(mismatch)) = *gap {
            *gap = fault(row, mismatch.problem);
        }
        *gap = call.args[0].gap(row).or(*gap);
    }
    for (row, reason) in parsed.rejected {
        let problem = call.arena.alloc_str(&format!("cannot be read: {reason}"));
        gaps[row as usize] = fault(row as usize, problem);
    }
    column.gaps = Some(gaps);
    column
}

/// Makes a batch of the first argument, with `null` for each text that `is_json` does not pass.
fn read<'a>(
    json: &Json,
    absent: Gap<'a>,
    is_json: impl Fn(&[u8]) -> bool,
    call: &Call<'a>,
) -> Parsed<'a> {
    let texts = call.texts(0);
    let capacity = texts.iter().map(|text| text.len() + "null\n".len()).sum();
    let mut block = ArenaVec::with_capacity_in(capacity, call.arena);
    let mut ranges = Vec::with_capacity(call.rows);
    for (row, &text) in texts.iter().enumerate() {
        let is_json = call.args[0].gap(row).is_none() && is_json(text);
        let start = block.len();
        block.extend_from_slice_copy(if is_json { text } else { b"null" });
        ranges.push(start..block.len());
        // It keeps a number or an open string from running into the next text.
        block.push(b'\n');
    }
    let block = block.into_bump_slice();
    json.read(&Batch {
        records: call
            .arena
            .alloc_slice_fill_iter(ranges.into_iter().map(|range| &block[range])),
        arena: call.arena,
        absent: call.arena.alloc_slice_copy(&[absent]),
        block,
        context: None,
        separators: None,
        modified: Timestamp::UNIX_EPOCH,
    })
}
