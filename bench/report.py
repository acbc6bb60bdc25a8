"""Markdown tables, printed a row at a time, and the lines that say where they were measured."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from entrants import Setup
from timing import Entrant

TITLES = {"duckdb": "DuckDB", "clickhouse": "ClickHouse", "polars": "Polars"}


class Table:
    """Each row is a name, figures, and a check: what went wrong, or else what was verified."""

    def __init__(self, name: str, *figures: str) -> None:
        self.has_failed = False
        self.widths = [20, *(max(len(title), 15) for title in figures), 5]
        self.print([name, *figures, "check"])
        self.print(["-" * 20, *("-" * (width - 1) + ":" for width in self.widths[1:-1]), "-----"])

    def print(self, cells: list[str]) -> None:
        name, *figures, check = (cell.replace("|", "\\|") for cell in cells)
        padded = (cell.rjust(width) for cell, width in zip(figures, self.widths[1:], strict=False))
        print("|", " | ".join([name.ljust(self.widths[0]), *padded, check]), "|", flush=True)

    def row(self, name: str, figures: list[str], problems: list[str], remark: str = "agree") -> None:
        self.has_failed |= bool(problems)
        blanks = [""] * (len(self.widths) - 2 - len(figures))
        self.print([name, *figures, *blanks, "**FAILED** " + "; ".join(problems) if problems else remark])

    @contextmanager
    def guard(self, name: str) -> Iterator[None]:
        """Reports a missing tool or an unreadable output as a failed row, so that the rest still run."""
        try:
            yield
        except (OSError, subprocess.CalledProcessError) as error:
            self.row(name, [], [str(error)])


def figure(entrant: Entrant) -> str:
    return "failed" if entrant.error else f"{entrant.seconds:.3f} ({entrant.peak_mib:.0f})"


def ratio(numerator: Entrant, denominator: Entrant) -> str:
    return "" if numerator.error or denominator.error else f"{numerator.seconds / denominator.seconds:.2f}x"


def print_conditions(setup: Setup, with_peer_versions: bool) -> None:
    versions = [subprocess.check_output([setup.mrrun, "--version"], text=True).strip()]
    if with_peer_versions:
        script = (
            "import chdb, duckdb, polars; print(f'DuckDB {duckdb.__version__}, "
            "ClickHouse {chdb.engine_version} (chdb {chdb.__version__}), Polars {polars.__version__}')"
        )
        versions.append(subprocess.check_output([setup.cache.python, "-c", script], text=True).strip())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(f"\n- Figures: median seconds (peak MiB), with --mb {setup.mb} --seed {setup.cache.seed} --runs {setup.runs}")
    print(f"- Versions: {', '.join(versions)}")
    print(f"- Hardware: {len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, ", end="")
    print(f"{gib:.0f} GiB, {platform.system()} {platform.release()}")
