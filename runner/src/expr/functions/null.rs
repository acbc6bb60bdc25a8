//! Functions that deal with null and with faults.

use super::Function;
use crate::expr::Op;
use crate::value::{Column, Gap, Type};

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "coalesce(x, y, ..)",
        doc: "The first argument that is not null.",
        takes: &[],
        bind: |site| {
            let (args, mut signature) = site.binder.unify(&site.args)?;
            let is_list = matches!(signature.kind, Type::List(_));
            signature.nullable &= is_list || args.iter().all(|&arg| site.binder.signature(arg).nullable);
            Ok(site.binder.node(site.name, Op::Coalesce, &args, signature))
        },
    },
    Function {
        usage: "nullif(x, y)",
        doc: "Null where x equals y, and x elsewhere.",
        takes: &[],
        bind: |mut site| {
            site.args[1] = site.binder.compare("=", site.args[0], site.args[1])?;
            let signature = site.binder.signature(site.args[0]).clone().or_null();
            site.kernel(signature, |call| {
                let equal = call.arg::<bool>(1);
                let gaps = call.arena.alloc_slice_fill_with(call.rows, |row| match call.args[1].gap(row) {
                    Some(Gap::Null) => call.args[0].gap(row),
                    fault => fault.or(equal[row].then_some(Gap::Null)),
                });
                // Text under a gap must be empty, because `||` takes it as it is.
                Column { gaps: Some(gaps), ..call.args[0] }.with_placeholders(call.arena)
            })
        },
    },
    Function {
        usage: "try(x)",
        doc: "Null where x would make the record bad, and x elsewhere.",
        takes: &[],
        bind: |site| {
            let signature = site.binder.signature(site.args[0]).clone().or_null();
            site.kernel(signature, |call| {
                let nulls = |gaps: &[Option<Gap>]| {
                    &*call.arena.alloc_slice_fill_iter(gaps.iter().map(|gap| gap.and(Some(Gap::Null))))
                };
                Column { gaps: call.args[0].gaps.map(nulls), ..call.args[0] }
            })
        },
    },
];
