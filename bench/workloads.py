"""The tables in workloads/, as objects. README.md describes their keys."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

BENCH = Path(__file__).resolve().parent
PEERS = ["duckdb", "clickhouse", "polars", "shell"]
# What DuckDB, ClickHouse and Polars call each type of a source's `columns`.
TYPES = {
    "": ("VARCHAR", "String", "String"),
    "int": ("BIGINT", "Int64", "Int64"),
    "float": ("DOUBLE", "Float64", "Float64"),
    "date": ("DATE", "Date", "Date"),
}


@dataclass(frozen=True)
class Workload:
    name: str
    suite: str
    job: str
    queries: dict[str, str]
    input: str
    form: str = ""
    share: float = 1
    lookup: str = ""
    lookup_mb: int = 1
    joins: Sequence[str] = ()
    ask: Sequence[str] = ()
    exit_code: int = 0
    format: str = "text"
    codec: str = ""
    pipe: bool = False
    any_order: bool = False
    approximate: bool = False
    baseline: str = ""


def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads((BENCH / "workloads" / f"{name}.toml").read_text(encoding="utf-8"))


def fill(text: str, **values: object) -> str:
    return Template(text).safe_substitute(values)


def csv_source(columns: str) -> dict[str, str]:
    """How each engine reads a CSV file with a header and these columns."""
    types = {name: TYPES[kind] for name, _, kind in (column.partition(":") for column in columns.split())}
    duckdb = {name: names[0] for name, names in types.items()}
    clickhouse = ", ".join(f"{name} {names[1]}" for name, names in types.items())
    polars = ", ".join(f"{name}=pl.{names[2]}" for name, names in types.items())
    return {
        "parser": 'parser.kind = "csv"',
        "duckdb": f"read_csv('$input', header=true, auto_detect=false, columns={duckdb})",
        "clickhouse": f"file('$input', CSVWithNames, '{clickhouse}')",
        "polars": f"pl.scan_csv('$input', schema=dict({polars}))",
    }


def load() -> dict[str, Workload]:
    sources = {name: csv_source(**own) if "columns" in own else own for name, own in read_table("sources").items()}
    rows: dict[str, dict[str, Any]] = {}
    workloads = {}
    for suite in ["main", "wide", "public"]:
        for name, own in read_table(suite).items():
            rows[name] = (rows[own.pop("like")] if "like" in own else {}) | own
            row = dict(rows[name])
            source_name = row.pop("source")
            source = sources[source_name]
            sql = row.pop("sql", "")
            row = {"input": source_name, "duckdb": sql, "clickhouse": sql} | row
            key = row.pop("key", "")
            queries = {}
            for peer in PEERS:
                if query := row.pop(peer, ""):
                    joined = {each: fill(sources[each][peer], input=f"${each}_file") for each in row.get("joins", [])}
                    queries[peer] = fill(query, table=source.get(peer), key=key, **joined)
            job = "\n".join([row.pop("parser", source.get("parser", "")), row.pop("job"), row.pop("also", "")])
            workloads[name] = Workload(name, suite, fill(job, key=key), queries, **row)
    return workloads


WORKLOADS = load()
