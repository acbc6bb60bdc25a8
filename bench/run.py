#!/usr/bin/env python3
"""Times mrrun beside DuckDB, ClickHouse and Polars, checks that the outputs agree, and prints a Markdown table.

Exits with 1 if a workload fails or an output differs.
"""

import argparse
import fnmatch
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cluster
import limits
import scaling
import tpch
import versus
from cache import Cache
from entrants import Setup
from report import print_conditions
from workloads import BENCH, PEERS, WORKLOADS

# Each suite's default megabytes and runs.
SUITES = {
    "main": (500, 3),
    "wide": (500, 1),
    "public": (500, 3),
    "scaling": (500, 3),
    "limits": (500, 1),
    "spark": (2000, 1),
    "tpch": (1000, 1),
}


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="[SUITE] NAME", help=f"one of {', '.join(SUITES)}; workload names or patterns")
    add("--list", action="store_true", help="print the workloads' names and stop")
    add("--mrrun", type=Path, metavar="PATH", help="the binary to time (default: build a release one)")
    add("--mb", type=int, help="size of each input (default: 500, 1000 for tpch, 2000 for spark)")
    add("--runs", type=int, help="runs to take the median of (default: 3, or 1 for wide, limits, spark and tpch)")
    add("--seed", type=int, default=1, help="seed of the inputs")
    add("--peer", action="append", choices=PEERS, help="time only this peer; repeatable")
    add("--no-peers", action="store_true", help="time mrrun alone")
    add("--chart", type=Path, metavar="FILE", help="also write an SVG bar chart")
    cache = Path(tempfile.gettempdir()) / "mrrun-bench"
    add("--cache", type=Path, default=cache, metavar="DIR", help="where inputs and peers are kept (%(default)s)")
    return parser


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=BENCH.parent, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=BENCH.parent)
    return Path(json.loads(metadata)["target_directory"]) / "release/mrrun"


def choose(suite: str, patterns: list[str], parser: argparse.ArgumentParser) -> list[str]:
    own_names = {"limits": list(limits.CHECKS), "spark": cluster.NAMES, "tpch": tpch.NAMES}
    known = own_names.get(suite, list(WORKLOADS))
    if not patterns:
        table = suite if suite in ("wide", "public") else "main"
        return [name for name in known if suite in own_names or WORKLOADS[name].suite == table]
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no workload matches {pattern}; there are: {' '.join(known)}")
    return list(dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(known, pattern)))


def main() -> int:
    parser = command_line()
    args = parser.parse_intermixed_args()
    suite = args.names.pop(0) if args.names and args.names[0] in SUITES else "main"
    names = choose(suite, args.names, parser)
    if args.list:
        print(*names, sep="\n")
        return 0
    mb, runs = (
        default if given is None else given for given, default in zip((args.mb, args.runs), SUITES[suite], strict=True)
    )
    if mb < 1 or runs < 1:
        parser.error("--mb and --runs must be at least 1")
    uses_engines = suite in ("main", "wide", "public") and not args.no_peers
    if args.chart and not uses_engines:
        parser.error("--chart needs the main, wide or public suite, with peers")
    if args.mrrun and not args.mrrun.is_file():
        parser.error(f"{args.mrrun} is not a file")
    mrrun = args.mrrun.resolve() if args.mrrun else build()
    folder = args.cache.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=folder) as scratch:
        peers = [] if args.no_peers else args.peer or PEERS
        setup = Setup(mrrun, Cache(folder, Path(scratch), args.seed), mb, runs, peers)
        if suite == "limits":
            has_passed = limits.run(setup, names)
        elif suite == "spark":
            has_passed = cluster.run(setup, names)
        elif suite == "tpch":
            has_passed = tpch.run(setup, names)
        elif suite == "scaling":
            has_passed = scaling.run(setup, [WORKLOADS[name] for name in names])
        else:
            has_passed = versus.run(setup, [WORKLOADS[name] for name in names], args.chart)
        print_conditions(setup, uses_engines or suite == "tpch")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
