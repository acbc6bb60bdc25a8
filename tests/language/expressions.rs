//! Grammar, operators, numbers and conversions.

use super::{Example, run, with_fields};

fn numbers() -> Example {
    let big = "99999999999999999999999999999999999999";
    Example::of(&[
        ("a", "1.50"),
        ("b", "2"),
        ("code", "007"),
        ("empty", ""),
        ("word", "21st"),
        ("big", big),
    ])
}

#[test]
fn arithmetic_is_exact() {
    numbers().gives(
        r#"
        a + b => 3.50
        a - b => -0.50
        a * a => 2.2500
        -a => -1.50
        +2 - -b => 4
        a - a => 0.00
        0.1 + 0.2 => 0.3
        1 + b * 3 - 4 / b => 5
        (1 + b) * 3 => 9
        10 - b - 3 => 5
        7 % b => 1
        -7 % b => -1
        b % a => 0.50
        9223372036854775807 + b => 9223372036854775809
        9223372036854775807 * b => 18446744073709551614
        -9223372036854775808 % (1 - b) => 0
        9223372036854775807 + a => 9223372036854775808.50
        9223372036854775807 > a => true
        div(-9223372036854775808, 1 - b) => 9223372036854775808
        big - b => 99999999999999999999999999999999999997
        1e3 + b => 1002
        1.5E-3 * b => 0.0030
        .5 * b => 1.0
        "#,
    );
}

#[test]
fn quotients_have_fifteen_digits_and_keep_their_whole_part() {
    numbers().gives(
        r#"
        b / 3 => 0.666666666666667
        -b / 3 => -0.666666666666667
        200 / (b + 1) => 66.6666666666667
        b / 30000 => 0.0000666666666666667
        a / 3 => 0.5
        6 / b => 3
        1.00000000000001 / b => 0.500000000000005
        2.00000000000001 / b => 1.00000000000001
        123456789012345678901 / b => 61728394506172839451
        div(7, b) => 3
        div(-7, b) => -3
        div(7, a) => 4
        "#,
    );
}

#[test]
fn a_list_of_numbers_goes_by_value() {
    numbers().gives(
        r#"
        a in (1, 1.5, 2, 15) => true
        a in (1, 150, 2, 15) => false
        b in (-2, 2.00, 20) => true
        code in (5, 6, 7) => true
        code in ('5', '6', '7') => false
        b not in (1, 3, 4) => true
        big in (1, 2, 99999999999999999999999999999999999999) => true
        (empty in (0, 1, 2)) is null => true
        (b in (0, 1, 3, null)) is null => true
        try(word in (20, 21, 22)) is null => true
        "#,
    );
}

#[test]
fn nothing_wraps() {
    numbers().rejects(
        r#"
        big + 1 => more than 38 digits
        -big - 1 => more than 38 digits
        big * b => more than 38 digits
        big / 0.1 => more than 38 digits
        number(big || '0') => 38 digits
        round(big, 1) => more than 38 digits
        a / (b - 2) => a / (b - 2): division by zero
        a % 0 => division by zero
        div(a, 0) => division by zero
        float(a) / 0 => division by zero
        float(big || 'e270') * 10 => too large for a float
        "#,
    );
}

#[test]
fn text_converts_only_where_its_use_calls_for_it() {
    numbers()
        .gives(
            r#"
            code => "007"
            code + 0 => 7
            code = 7 => true
            code = '7' => false
            code in (6, 7) => true
            code in ('6', '7') => false
            code = b => false
            code > 10 => false
            b > '10' => true
            text(b) < code => false
            number(b) < code => true
            number(' +1.0e1 ') => 10
            number('-0.0') => 0.0
            empty + 1 => null
            empty = '' => true
            empty = 0 => null
            text(a + b) => "3.50"
            (b = 2) + 1 => 2
            float(a) * b => 3
            float('0.1') + 0.2 => 0.30000000000000004
            number(float(a)) => 1.5
            "#,
        )
        .rejects(
            r#"
            word + 1 => word: '21st' is not a number
            word > 5 => is not a number
            float(word) => is not a number
            number('1,' || code) => parser.decimal and parser.thousands
            not word => neither true nor false
            "#,
        )
        .refuses(
            r#"
            a < b => write number(a) or text(a)
            a between b and code => number(
            a + 'x' => 'x' is not a number
            timestamp(a) + 1 => add_days
            date(a) * 2 => + or - days
            date(a) > 20160102 => do not go together
            split(a) = split(b) => lists cannot be compared
            "#,
        );
}

#[test]
fn conditions_have_three_values() {
    numbers().gives(
        r#"
        a <> b and a != b => true
        a = 1.5 and b <= 2 and b >= 2 and not b < 2 => true
        b = 1 or b = 2 and b = 3 => false
        b between 2 and 3 => true
        b not between 1 and 2 => false
        b not in (1, 3) => true
        b in (1, null) => null
        b not in (2, null) => false
        absent in ('a') => null
        absent = absent => null
        not absent = 'a' => null
        absent = 'a' and b = 3 => false
        absent = 'a' and b = 2 => null
        absent = 'a' or b = 2 => true
        absent = 'a' or b = 3 => null
        absent is null and empty is not null => true
        number(empty) IS NULL => true
        absent + 1 => null
        a || absent || b + 1 => "1.503"
        absent || null => ""
        "#,
    );
}

#[test]
fn like_matches_whole_texts() {
    Example::of(&[("x", "naïve_50%.txt")]).gives(
        r#"
        x like 'na_ve%' => true
        x like 'NA%' => false
        x like 'naï%' => true
        x like '%50' => false
        x like '%\_50\%.t_t' => true
        x like 'naïve.%' => false
        x not like '%ve%' => false
        x like '%' => true
        x like '' => false
        absent like '%' => null
        "#,
    );
}

#[test]
fn only_the_branch_taken_can_make_a_record_bad() {
    numbers()
        .gives(
            r#"
            case when b = 2 then 'two' else word + 1 end => "two"
            case when b = 1 then 1 / 0 when b = 2 then a end => 1.50
            case when absent = 'x' then 1 end => null
            case code when '7' then 'text' when 7 then 'number' end => "number"
            b = 2 or word > 1 => true
            b = 3 and word > 1 => false
            coalesce(absent, number(empty), b, word + 1) => 2
            coalesce(absent, empty, 'x') => ""
            coalesce(number(empty), 'none') => "none"
            nullif(b, 2) => null
            nullif(code, '7') => "007"
            nullif(b, absent) => "2"
            nullif(b, '2') || 'x' => "x"
            try(word + 1) => null
            try(b + 1) => 3
            coalesce(try(a / 0), -1) => -1
            "#,
        )
        .rejects(
            r#"
            case when word > 1 then 'a' else 'b' end => is not a number
            coalesce(word + 1, 0) => is not a number
            number(word) is null => is not a number
            'x' || word + 1 => is not a number
            absent + number(word) => is not a number
            "#,
        );
}

#[test]
fn keywords_are_reserved_only_in_their_places() {
    let names = [
        "date",
        "end",
        "count",
        "user",
        "case",
        "in",
        "desc",
        "distinct",
        "\"odd name\"",
        "größe",
    ];
    let job = with_fields(
        &names
            .join(" ")
            .replace("odd name", "odd\\u0020name")
            .replace("größe", "'größe'"),
        r#"[map]
        value = ['date', 'case when end = 2 then end end', 'count || user', 'case as end', 'in in (6)', 'desc', 'lower(distinct)',
                 '"odd name"', 'größe', "'it''s'", "date '2016-1-2'"]"#,
    );
    assert_eq!(
        run(&job, "1|2|3|4|5|6|7|8|9|10").text(),
        "1\t2\t34\t5\ttrue\t7\t8\t9\t10\tit's\t2016-01-02\n"
    );
}

#[test]
fn habits_from_other_languages_get_advice() {
    numbers().refuses(
        r#"
        a = 1 && b = 2 => `and`, `or` and `not`
        cast(a as int) => convert with number(..)
        a::int => convert with number(..)
        a, b => as a list
        1 < b < 3 => between
        a ilike 'x' => lower(x) like
        b > ${least} => $name
        b = 1 ? 2 : 3 => case when
        5xx => needs quotes
        'open => never closed
        (a + 1 => expected `)`
        a + => expected a value
        case when b = 1 then 2 => expected `end`
        lenght(a) => length
        substr(a) => substr(x, start[, length])
        cdoe => code
        $least => [params]
        sum(a) => aggregate
        "#,
    );
}

/// Equal expressions are computed once, so these must not pass for equal.
#[test]
fn expressions_that_look_alike_keep_their_own_results() {
    numbers().gives(
        r#"
        1.5 => 1.5
        1.50 => 1.50
        '1.5' => "1.5"
        'Null' => "Null"
        null => null
        abs(a) => 1.50
        floor(a) => 1
        ceil(a) => 2
        text(a) => "1.50"
        b < 2 => false
        b <= 2 => true
        b + a => 3.50
        b * a => 3.00
        b in ('1', '2') => true
        b in ('1'', ''2') => false
        b = 2 and a = 1 => false
        b = 2 or a = 1 => true
        coalesce(b = 2, a = 1) => true
        word like '2%' => true
        word like '%2' => false
        "#,
    );
}

/// The planner adds kernels of its own, here for the parts, the key's scale and the counts, to the
/// arguments that the job's functions have.
#[test]
fn the_planners_kernels_are_not_taken_for_functions() {
    let job = with_fields(
        "n",
        "[map]\nkey = 'number(n) as k'
        [reduce]\nkind = 'aggregate'\ncolumns = ['count(number(n))', 'sum(abs(n))', 'max(floor(n))']
        [partition]\ncount = 2",
    );
    let text = run(&job, "-2.5\n-2.50\n7\n").text();
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    assert_eq!(lines, ["-2.50\t2\t5.00\t-3", "7\t1\t7\t7"]);
}

#[test]
fn in_lists_nest_to_any_allowed_depth() {
    let nested = format!("{}b in ('2'){}", "(".repeat(60), ") in ('true')".repeat(60));
    numbers().gives(&format!("{nested} => true"));
}
