//! Functions on exact numbers and floats.

use super::{Function, Site, Takes};
use crate::expr::operators::{BY_ZERO, OVERFLOW, at_one_scale, finite, whole};
use crate::expr::{Bound, Signature};
use crate::value::{Decimal, Type, Values};

pub const FUNCTIONS: &[Function] = &[
    Function {
        usage: "number(x)",
        doc: "x as an exact number.",
        takes: &[Takes::Number],
        bind: |site| Ok(site.args[0]),
    },
    Function {
        usage: "float(x)",
        doc: "x as a double. Arithmetic with a float gives a float.",
        takes: &[Takes::Any],
        bind: |site| site.binder.convert(site.args[0], &Type::Float),
    },
    Function {
        usage: "abs(x)",
        doc: "x without its sign.",
        takes: &[Takes::Numeric],
        bind: |site| unary(site, |number| Decimal { units: number.units.abs(), ..number }, f64::abs),
    },
    Function {
        usage: "round(x[, places])",
        doc: "An exact number with that many decimals (default 0), rounded half away from zero.",
        takes: &[Takes::Numeric, Takes::Number],
        bind: round,
    },
    Function {
        usage: "floor(x)",
        doc: "The whole number at or below x.",
        takes: &[Takes::Numeric],
        bind: |site| unary(site, Decimal::floor, f64::floor),
    },
    Function {
        usage: "ceil(x)",
        doc: "The whole number at or above x.",
        takes: &[Takes::Numeric],
        bind: |site| unary(site, |number| number.negated().floor().negated(), f64::ceil),
    },
    Function {
        usage: "div(a, b)",
        doc: "The whole part of a / b.",
        takes: &[Takes::Number; 2],
        bind: |site| {
            site.kernel(Signature::of(Type::Number), |call| {
                if let Some((a, b, _)) = at_one_scale(call)
                    && let Ok(units) =
                        call.arena.alloc_slice_try_fill_with(call.rows, |row| a[row].checked_div(b[row]).ok_or(()))
                {
                    return call.spread(Values::Fixed(units, 0));
                }
                let (a, b) = (call.arg::<Decimal>(0), call.arg::<Decimal>(1));
                call.map(|row| a[row].checked_div_rem(b[row]).ok_or(BY_ZERO)?.0.ok_or(OVERFLOW))
            })
        },
    },
];

fn unary(site: Site, exact: fn(Decimal) -> Decimal, float: fn(f64) -> f64) -> Bound {
    match site.kind(0) {
        Type::Float => site.kernel(Signature::of(Type::Float), move |call| call.map_first(|x| finite(float(x)))),
        _ => site.kernel(Signature::of(Type::Number), move |call| call.map_first(|x| Ok(exact(x)))),
    }
}

fn round(mut site: Site) -> Bound {
    if site.args.len() == 1 {
        site.args.push(site.binder.whole(0));
    }
    if *site.kind(0) == Type::Float {
        // A tiny float has more decimals than an exact number holds, and rounds to 0 anyway.
        let floored = site.binder.apply("flush", &site.args[..1], Signature::of(Type::Float), |call| {
            call.map_first(|float: f64| Ok(if float.abs() < 1e-21 { 0.0 } else { float }))
        });
        site.args[0] = site.binder.convert(floored, &Type::Number)?;
    }
    site.kernel(Signature::of(Type::Number), |call| {
        let (numbers, places) = (call.arg::<Decimal>(0), call.arg::<Decimal>(1));
        call.map(|row| numbers[row].round(whole(places[row])?).ok_or(OVERFLOW))
    })
}
