"""The tpch suite: the jobs in examples/tpch beside DuckDB, which runs the specification's SQL on the same files."""

import json
import re
import statistics
import subprocess
import tomllib
from pathlib import Path
from typing import Any

import outputs
from cache import Cache, warm
from entrants import Setup
from report import Table, figure, ratio
from timing import Entrant, race
from workloads import BENCH

JOBS = BENCH.parent / "examples/tpch"
# Of the generator, whose crate also has the SQL.
VERSION = "4.0.0"
MB_PER_SCALE_FACTOR = 1000
# The specification's validation parameters, for :1, :2 and so on.
PARAMETERS = {
    "q01": "90",
    "q02": "15,BRASS,EUROPE",
    "q03": "BUILDING,1995-03-15",
    "q04": "1993-07-01",
    "q05": "ASIA,1994-01-01",
    "q06": "1994-01-01,0.06,24",
    "q07": "FRANCE,GERMANY",
    "q08": "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
    "q09": "green",
    "q10": "1993-10-01",
    "q11": "GERMANY,0.0001",
    "q12": "MAIL,SHIP,1994-01-01",
    "q13": "special,requests",
    "q14": "1995-09-01",
    "q15": "1996-01-01",
    "q16": "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "q17": "Brand#23,MED BOX",
    "q18": "300",
    "q19": "Brand#12,Brand#23,Brand#34,1,10,20",
    "q20": "forest,1994-01-01,CANADA",
    "q21": "SAUDI ARABIA",
    "q22": "13,31,23,29,30,18,17",
}
NAMES = list(PARAMETERS)
# A column's type, by the end of its name. The rest are text.
ENDINGS = {
    "bigint": ("key", "linenumber", "size", "availqty", "shippriority"),
    "decimal(15, 2)": ("quantity", "price", "discount", "tax", "acctbal", "supplycost"),
    "date": ("date",),
}


def read_job(name: str) -> dict[str, Any]:
    return tomllib.loads((JOBS / f"{name}.toml").read_text(encoding="utf-8"))


def generate(cache: Cache, mb: int) -> Path:
    folder = cache.folder / f"tpch-{mb}"
    if not folder.exists():
        unfinished = cache.scratch / folder.name
        options = ["-s", str(mb / MB_PER_SCALE_FACTOR), f"--output-dir={unfinished}"]
        subprocess.run([cache.tpchgen, *options], check=True, capture_output=True)
        unfinished.rename(folder)
    warm(folder)
    return folder


def fetch_sql(cache: Cache) -> dict[str, str]:
    """Each query's text. Cargo fetches the crate, for a package that depends on nothing else."""
    package = cache.scratch / "tpch-sql"
    subprocess.run(["cargo", "new", "--quiet", "--vcs=none", package], check=True)
    subprocess.run(["cargo", "add", "--quiet", f"tpchgen@={VERSION}"], cwd=package, check=True)
    metadata = json.loads(subprocess.check_output(["cargo", "metadata", "-q", "--format-version=1"], cwd=package))
    [manifest] = (crate["manifest_path"] for crate in metadata["packages"] if crate["name"] == "tpchgen")
    source = (Path(manifest).parent / "src/q_and_a/queries.rs").read_text(encoding="utf-8")
    return {f"q{int(number):02}": text for number, text in re.findall(r'(?s)const Q(\d+):.*?#"(.*?)"#', source)}


def column_type(name: str) -> str:
    return next((kind for kind, endings in ENDINGS.items() if name.endswith(endings)), "varchar")


def views(data: Path) -> list[str]:
    """A view of each file, with the jobs' fields under the names that the SQL has for them."""
    statements = []
    for name, table in read_job("common/tables")["tables"].items():
        prefix = "ps" if name == "partsupp" else name[0]
        columns = {f"{prefix}_{field}": column_type(field) for field in table["parser"]["fields"]}
        options = f"columns = {columns}, sep = '|', quote = '', header = false, auto_detect = false"
        statements.append(f"create view {name} as from read_csv('{data / name}.tbl', {options})")
    return statements


def script(name: str, template: str, data: Path, output: Path) -> str:
    values = PARAMETERS[name].split(",")
    sql = re.sub(r":(\d+)", lambda place: values[int(place[1]) - 1], template)
    # DuckDB takes no precision for an interval, and `:s` is the number of a stream of queries.
    sql = sql.replace("day (3)", "day").replace(":s", "")
    limit = read_job(name)["output"].get("limit", "all")
    statements = views(data)
    for statement in filter(None, map(str.strip, sql.split(";"))):
        if statement.startswith("select"):
            statements.append(f"copy ({statement} limit {limit}) to '{output}' (sep '\t', header false, quote '')")
        else:
            statements.append(statement)
    return ";\n".join(statements)


def run(setup: Setup, names: list[str]) -> bool:
    data = generate(setup.cache, setup.mb)
    templates = fetch_sql(setup.cache)
    table = Table("query", "mrrun", "DuckDB", "DuckDB / mrrun")
    ratios = []
    for name in names:
        with table.guard(name):
            output = setup.output("mrrun")
            options = ["--quiet", "--set", f"data={data}", "--output", str(output)]
            ours = Entrant("mrrun", [setup.mrrun, JOBS / f"{name}.toml", *options], output)
            output = setup.output("duckdb")
            arguments = ["duckdb", script(name, templates[name], data, output), str(output), "text", ""]
            peer = Entrant("duckdb", [setup.cache.python, BENCH / "peers.py", *arguments], output, prints_seconds=True)
            problems = race([ours, peer], setup.runs)
            if not problems and not outputs.are_close(ours.output, peer.output):
                problems.append("duckdb differs from mrrun")
            if not problems:
                ratios.append(peer.seconds / ours.seconds)
            table.row(name, [figure(ours), figure(peer), ratio(peer, ours)], problems)
    if ratios:
        print(f"\nGeometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.2f}x.")
    return not table.has_failed
