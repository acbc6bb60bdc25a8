//! Every key of a job file: its name, shape and meaning. Parsers list their own keys.

use mrrun_core::config::{Key, Shape, TEXTS, key, required};

const DAY: Shape = Shape::Either(&Shape::Date, &Shape::Text);

pub const JOB: &[Key] = &[
    key(
        "extends",
        Shape::Text,
        "Another file, whose keys the job takes where it has none of its own.",
    ),
    key("description", Shape::Text, "What the job does, for people."),
    key(
        "timezone",
        Shape::Text,
        "The IANA zone of times without an offset, and of all printed times. Default: UTC.",
    ),
    key(
        "plugins",
        TEXTS,
        "Shared libraries to load, by name or path.",
    ),
    key(
        "params",
        Shape::Named(&Shape::Any),
        "Defaults that --set overrides: $name in expressions, ${name} in paths.",
    ),
    key(
        "dates",
        Shape::Table(DATES),
        "Run once for each date of a range.",
    ),
    TABLES,
    required(
        "input",
        Shape::List(&Shape::Table(INPUT)),
        "The files to read.",
    ),
    key(
        "parser",
        Shape::Kinded,
        "How a record becomes fields. Default: one field, `line`.",
    ),
    key(
        "lookup",
        Shape::List(&Shape::Table(LOOKUP)),
        "Tables that records are joined to.",
    ),
    required("map", Shape::Table(MAP), "The rows that each record gives."),
    key(
        "reduce",
        Shape::Kinded,
        "What is done with the rows of each key. Default: nothing.",
    ),
    key(
        "step",
        Shape::List(&Shape::Table(STEP)),
        "Further steps, each over the rows of the one before.",
    ),
    key(
        "partition",
        Shape::Table(PARTITION),
        "Which part and folder each row goes to.",
    ),
    required("output", Shape::Table(OUTPUT), "The folder to publish."),
    key(
        "export",
        Shape::List(&Shape::Table(EXPORT)),
        "Files and tables that each published result is copied to.",
    ),
    key(
        "bad_records",
        Shape::Table(BAD_RECORDS),
        "How many bad records a run may meet.",
    ),
    key(
        "counter",
        Shape::List(&Shape::Table(COUNTER)),
        "Counters for the report.",
    ),
    key(
        "test",
        Shape::List(&Shape::Table(TEST)),
        "Cases that `mrrun test` runs.",
    ),
];

const DATES: &[Key] = &[
    required(
        "from",
        DAY,
        "The first date: a date, \"today\", \"yesterday\" or \"7 days ago\".",
    ),
    key(
        "to",
        DAY,
        "The last date. Default: \"yesterday\", or for hours \"today\".",
    ),
    key(
        "every",
        Shape::OneOf(&["hour", "day", "week", "month"]),
        "One run per hour, day, week (from Monday) or month. Default: day.",
    ),
    key(
        "by",
        Shape::Text,
        "An expression for a record's time. Each record then belongs to the period of its own.",
    ),
    key(
        "window",
        Shape::Count,
        "Each date gets the input of this many periods, which end with its own. Default: 1.",
    ),
    key(
        "skip",
        Shape::List(&DAY),
        "Days or hours known to have no input.",
    ),
];

pub const TABLES: Key = key(
    "tables",
    Shape::Named(&Shape::Table(TABLE)),
    "Files and their parsers, by name, for inputs and lookups to read.",
);

pub const TABLE: &[Key] = &[
    key("glob", TEXTS, "Patterns, files or folders."),
    key(
        "job",
        Shape::Text,
        "Instead of `glob`: another job file, run first, whose parts are the table.",
    ),
    key("parser", Shape::Kinded, "How to read them."),
    key("encoding", Shape::Text, "Their encoding. Default: utf-8."),
];

const TABLE_NAME: Key = key(
    "table",
    Shape::Text,
    "One of [tables], whose keys and name it takes where it has none of its own.",
);

const INPUT: &[Key] = &[
    TABLE_NAME,
    key(
        "name",
        Shape::Text,
        "What input_name() gives. Each of several inputs needs one.",
    ),
    key(
        "parser",
        Shape::Kinded,
        "How its records become fields. Default: the job's [parser].",
    ),
    key(
        "let",
        TEXTS,
        "`expression as name`, over its own fields: names that it shares with other inputs.",
    ),
    key("glob", TEXTS, "Patterns, files or folders."),
    key(
        "job",
        Shape::Text,
        "Instead of `glob`: another job file, run first, whose parts are the input.",
    ),
    key("allow_missing", Shape::Bool, "Let a pattern match no file."),
    key(
        "encoding",
        Shape::Text,
        "A WHATWG label such as gbk or latin1, or \"bytes\". Default: utf-8.",
    ),
    key(
        "skip_lines",
        Shape::Count,
        "Lines to skip at the top of each file.",
    ),
    key("comment", TEXTS, "A prefix that marks a line to skip."),
    key(
        "record_start",
        Shape::Text,
        "A pattern. A line that does not match it continues the record before.",
    ),
    key(
        "keep_blank",
        Shape::Bool,
        "Read empty and all-white-space lines as records.",
    ),
    key(
        "max_record",
        Shape::Either(&Shape::Text, &Shape::Count),
        "A longer record is bad. Default: \"16MiB\".",
    ),
];

const ASOF: &[Key] = &[
    required(
        "key",
        Shape::Text,
        "An expression over the table's fields, such as the time from which a price holds.",
    ),
    required("on", Shape::Text, "An expression over the record's fields."),
];

const LOOKUP: &[Key] = &[
    TABLE_NAME,
    key(
        "name",
        Shape::Text,
        "The table's fields are name.field. Default: the name in `table`.",
    ),
    key("glob", TEXTS, "The table's files."),
    key(
        "job",
        Shape::Text,
        "Instead of `glob`: another job file, run first, whose parts are the table.",
    ),
    key("parser", Shape::Kinded, "How to read them."),
    key("encoding", Shape::Text, "Their encoding. Default: utf-8."),
    key(
        "where",
        TEXTS,
        "Conditions over the table's fields. Its other rows match nothing.",
    ),
    key(
        "key",
        TEXTS,
        "Expressions over the table's fields. Default: none, so that every row matches.",
    ),
    key(
        "on",
        TEXTS,
        "Expressions over the record's fields, which must equal the key.",
    ),
    key(
        "asof",
        Shape::Table(ASOF),
        "Takes the row with the greatest asof.key at or below asof.on.",
    ),
    key(
        "matches",
        Shape::OneOf(&["one", "first", "all"]),
        "Which of the table's rows that share a key are taken. Default: one, and no two may.",
    ),
    key(
        "unmatched",
        Shape::OneOf(&["reject", "filter", "null"]),
        "What becomes of a row with no match. Default: reject.",
    ),
];

const MAP: &[Key] = &[
    key(
        "key",
        TEXTS,
        "Expressions, each with an optional `as name`: the row's first columns.",
    ),
    key(
        "value",
        TEXTS,
        "Expressions, each with an optional `as name`: the row's other columns.",
    ),
    key(
        "let",
        TEXTS,
        "`expression as name`: names for the rest of the job.",
    ),
    key("explode", TEXTS, "`list as name`: one row per item."),
    key(
        "where",
        TEXTS,
        "Rows for which this is not true are dropped.",
    ),
    key(
        "require",
        TEXTS,
        "A record for which this is not true is bad.",
    ),
];

pub const REDUCE: &[Key] = &[
    key("kind", Shape::Text, "The reducer's name. Default: none."),
    key(
        "columns",
        TEXTS,
        "For `aggregate`: expressions over aggregates. For `window`: over window functions too.",
    ),
    key(
        "order_by",
        TEXTS,
        "The order of the rows within a key, such as \"number(score) desc\".",
    ),
    key(
        "limit",
        Shape::Count,
        "For `top`: rows to keep per key. Default: 1.",
    ),
    key(
        "having",
        TEXTS,
        "Reduced rows for which this is not true are dropped.",
    ),
];

const STEP: &[Key] = &[
    key(
        "lookup",
        Shape::List(&Shape::Table(LOOKUP)),
        "Tables that the rows are joined to.",
    ),
    key(
        "map",
        Shape::Table(MAP),
        "The rows that each row gives. Default: the same row.",
    ),
    key(
        "reduce",
        Shape::Kinded,
        "What is done with the rows of each key. Default: nothing.",
    ),
];

const RULE: &[Key] = &[
    key(
        "prefix",
        TEXTS,
        "Takes rows whose partition key starts with one of these.",
    ),
    key("when", Shape::Text, "Takes rows for which this is true."),
    required("to", Shape::Count, "The part, from 0."),
];

const PARTITION: &[Key] = &[
    key("count", Shape::Count, "The number of parts. Default: 1."),
    key(
        "ordered",
        Shape::Bool,
        "Cut the sorted rows into parts of about equal size, in place of hashing.",
    ),
    key(
        "rules",
        Shape::List(&Shape::Table(RULE)),
        "The first rule that takes a row gives its part.",
    ),
    key(
        "default",
        Shape::Count,
        "The part for rows that no rule takes. Without it they are hashed.",
    ),
    key(
        "key",
        TEXTS,
        "The text that prefixes and the hash see. Default: the map key, joined by tabs.",
    ),
    key(
        "folders",
        TEXTS,
        "Expressions, each a level of name=value folders.",
    ),
];

const OUTPUT: &[Key] = &[
    required("dir", Shape::Text, "The folder to publish."),
    key("format", Shape::Text, "Default: text."),
    key(
        "separator",
        Shape::Text,
        "Between columns. Default: a tab for text, a comma for csv.",
    ),
    key(
        "select",
        TEXTS,
        "Expressions over the reduced row's columns. Default: all of them.",
    ),
    key(
        "require",
        TEXTS,
        "Conditions that every row must meet, or nothing is published.",
    ),
    key(
        "alert",
        TEXTS,
        "Rows that meet one of these conditions are printed, and the exit code is 6.",
    ),
    key(
        "min_rows",
        Shape::Count,
        "With fewer rows in all, the run fails.",
    ),
    key(
        "order_by",
        TEXTS,
        "The order of each part's rows, such as \"total desc\".",
    ),
    key("limit", Shape::Count, "The most rows in each part."),
    key(
        "types",
        Shape::Named(&Shape::Text),
        "For parquet and exports, the types of columns, such as \"int\" or \"decimal(18, 2)\".",
    ),
    key(
        "compression",
        Shape::Text,
        "Default: none, and zstd for parquet.",
    ),
    key("level", Shape::Count, "The codec's level."),
];

const EXPORT: &[Key] = &[
    key(
        "file",
        Shape::Text,
        "A file for all rows. Its extensions give the format and the codec.",
    ),
    key(
        "database",
        Shape::Text,
        "Instead of `file`: \"sqlite:PATH\", or a postgresql:// URL as \"${env.NAME}\".",
    ),
    key(
        "table",
        Shape::Text,
        "The database's table, which is made if it is not there.",
    ),
];

const BAD_RECORDS: &[Key] = &[
    key(
        "max",
        Shape::Either(&Shape::Count, &Shape::Text),
        "A count, or a share of the records read such as \"5%\". Default: 0.",
    ),
    key(
        "max_files",
        Shape::Count,
        "How many damaged files may be left out whole. Default: 0.",
    ),
];

const COUNTER: &[Key] = &[
    required("name", Shape::Text, "The counter's name."),
    key("group", Shape::Text, "Default: Job."),
    key(
        "records",
        Shape::OneOf(&["rejected", "filtered"]),
        "Count these records.",
    ),
    key(
        "when",
        Shape::Text,
        "Count the accepted rows for which this is true.",
    ),
    key(
        "add",
        Shape::Either(&Shape::Text, &Shape::Whole),
        "What each row adds. Default: 1.",
    ),
    key(
        "by",
        Shape::Text,
        "Keep one counter, name.value, per value of this expression.",
    ),
];

const FILES: Shape = Shape::Either(&Shape::Text, &Shape::Named(&Shape::Text));

const TEST: &[Key] = &[
    required("name", Shape::Text, "What the case shows."),
    required(
        "input",
        Shape::Either(&Shape::Text, &Shape::Named(&FILES)),
        "The input's text, or a table of file names to text. With several inputs, that for each name.",
    ),
    required("expect", Shape::Text, "The text of all parts, in order."),
    key(
        "counters",
        Shape::Named(&Shape::Any),
        "Counters and their values, by name or as group.name.",
    ),
    key(
        "params",
        Shape::Named(&Shape::Any),
        "Values for the job's [params].",
    ),
    key("date", DAY, "The date being run. Default: the job's last."),
    key(
        "lookups",
        Shape::Named(&FILES),
        "For each lookup's name, text that stands in for its table.",
    ),
];
