"""The tables in workloads/, as objects. README.md describes their keys."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

BENCH = Path(__file__).resolve().parent
PEERS = ["duckdb", "clickhouse", "polars", "shell"]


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


def load() -> dict[str, Workload]:
    sources = read_table("sources")
    rows: dict[str, dict[str, Any]] = {}
    workloads = {}
    for suite in ["main", "wide"]:
        for name, own in read_table(suite).items():
            rows[name] = (rows[own.pop("like")] if "like" in own else {}) | own
            row = dict(rows[name])
            source_name = row.pop("source")
            source = sources[source_name]
            sql = row.pop("sql", "")
            row = {"input": source_name, "duckdb": sql, "clickhouse": sql} | row
            queries = {peer: fill(row.pop(peer, ""), table=source.get(peer)) for peer in PEERS}
            job = "\n".join([row.pop("parser", source.get("parser", "")), row.pop("job"), row.pop("also", "")])
            workloads[name] = Workload(name, suite, job, {peer: text for peer, text in queries.items() if text}, **row)
    return workloads


WORKLOADS = load()
