"""Checks that two programs wrote the same rows."""

import json
import math
import subprocess
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import zip_longest
from pathlib import Path

from timing import Entrant
from workloads import Workload

CHUNK = 1 << 18
# How the engines write a result that is undefined, such as the deviation of one value.
UNDEFINED = ["", "nan", "-nan", "NaN", "\\N"]


def files(path: Path) -> list[Path]:
    """The file itself, or the data files under the folder."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and not file.name.startswith(("_", ".")))


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in files(path))


def inflate(file: Path) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    with file.open("rb") as packed:
        while data := stream.unused_data or packed.read(CHUNK):
            stream = zlib.decompressobj() if stream.eof else stream
            yield stream.decompress(data)


def chunks(path: Path, codec: str) -> Iterator[bytes]:
    for file in files(path):
        if codec == "deflate":
            yield from inflate(file)
        elif codec:
            with (
                file.open("rb") as packed,
                subprocess.Popen([codec, "-dc"], stdin=packed, stdout=subprocess.PIPE) as tool,
            ):
                assert tool.stdout
                while data := tool.stdout.read(CHUNK):
                    yield data
            if tool.returncode:
                raise OSError(f"{codec} cannot read {file.name}")
        else:
            with file.open("rb") as plain:
                while data := plain.read(CHUNK):
                    yield data


def line_batches(path: Path, codec: str) -> Iterator[list[bytes]]:
    rest = b""
    for data in chunks(path, codec):
        *lines, rest = (rest + data).split(b"\n")
        yield lines
    yield [rest]


def checksum(path: Path, workload: Workload, any_order: bool) -> int:
    if any_order:
        batches = line_batches(path, workload.codec)
        if workload.format == "csv":  # ClickHouse quotes all text.
            batches = ([line.replace(b'"', b"") for line in lines] for lines in batches)
        return sum(sum(map(hash, lines)) for lines in batches)
    total = 0
    for data in chunks(path, workload.codec):
        total = zlib.crc32(data, total)
    return total


def ask_duckdb(query: str, python: Path) -> list[float]:
    """The one row of numbers that the query gives."""
    script = (
        "import duckdb, json, sys; duckdb.sql('set timezone = UTC; set enable_progress_bar = false'); "
        "print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()[0]))"
    )
    return list(json.loads(subprocess.check_output([python, "-c", script, query])))


def parquet_digest(path: Path, python: Path) -> list[float]:
    """The count of the rows and the sum of their hashes, as DuckDB reads them."""
    names = [str(file) for file in files(path)]
    return ask_duckdb(f"select count(*), sum(hash(t::varchar)) from read_parquet({names}) t", python)


def column_sums(path: Path, python: Path) -> list[float]:
    """The count of the rows and a sum of each column, in which text counts as its hash.

    A row is weighted by its first cell, so that a value under the wrong key shows.
    """
    names = [str(file) for file in files(path)]
    rows = f"read_csv({names}, delim='\t', header=false, quote='', all_varchar=true, nullstr={UNDEFINED})"
    numbers = f"select coalesce(try_cast(columns(*) as double), hash(columns(*)) % 1000, 0) from {rows}"
    weighted = f"select columns(*) * (1 + hash(round(#1)) % 16) from ({numbers})"
    return ask_duckdb(f"select count(*), fsum(columns(*)) from ({weighted})", python)


def are_close(ours: Path, theirs: Path) -> bool:
    """Whether all cells are equal or, as numbers, nearly so: the peers compute some results in doubles."""
    cells = [
        (cell for lines in line_batches(path, "") for line in lines for cell in line.split(b"\t"))
        for path in (ours, theirs)
    ]
    try:
        return all(
            a == b or (not a and b.decode() in UNDEFINED) or math.isclose(float(a), float(b), rel_tol=1e-9)
            for a, b in zip_longest(*cells, fillvalue=b"end")
        )
    except ValueError:
        return False


def disagreements(workload: Workload, entrants: list[Entrant]) -> list[str]:
    """Compares each entrant's output with the first one's."""
    first, *others = entrants
    if first.error:
        return []
    expected: dict[bool, int] = {}
    sums = cache(column_sums)
    digest = cache(parquet_digest)

    def agrees(other: Entrant) -> bool:
        python = Path(other.command[0])
        if workload.format == "parquet":
            return digest(first.output, python) == digest(other.output, python)
        if workload.approximate and workload.any_order and python != first.command[0]:
            pairs = zip_longest(sums(first.output, python), sums(other.output, python), fillvalue=math.nan)
            return all(math.isclose(ours, theirs, rel_tol=1e-9) for ours, theirs in pairs)
        if workload.approximate:
            return are_close(first.output, other.output)
        is_unordered = other.name == "clickhouse" and "order by" not in workload.queries[other.name]
        any_order = workload.any_order or is_unordered
        if any_order not in expected:
            expected[any_order] = checksum(first.output, workload, any_order)
        return checksum(other.output, workload, any_order) == expected[any_order]

    return [f"{other.name} differs from {first.name}" for other in others if not other.error and not agrees(other)]
