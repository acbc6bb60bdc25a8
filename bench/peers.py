"""Runs one query on one peer: peers.py ENGINE QUERY OUTPUT FORMAT CODEC.

Prints the query's seconds. Starting Python and loading the engine are left out, in the peer's favour.
A query that names OUTPUT writes it itself.
"""

import os
import sys
import time
from collections.abc import Callable

THREADS = len(os.sched_getaffinity(0))
# mrrun's default levels.
LEVELS = {"gzip": 6, "deflate": 6, "zstd": 3, "bzip2": 9, "xz": 6, "lz4": 1}

Run = Callable[[], object]


def duckdb(query: str, output: str, format: str, codec: str) -> Run:
    import duckdb

    options = {
        "text": "format csv, delimiter '\t', header false, quote ''",
        "csv": "format csv",
        "jsonl": "format json",
        "parquet": "format parquet",
    }
    if output not in query:
        query = f"copy ({query}) to '{output}' ({options[format]}, compression '{codec or 'none'}')"
    connection = duckdb.connect(config={"threads": THREADS, "autoinstall_known_extensions": False})
    connection.execute("set enable_progress_bar = false; set timezone = 'UTC'")
    # It takes a CSV file for a few rows, and would join `asof` by nested loops.
    connection.execute("set asof_loop_join_threshold = 0")
    return lambda: connection.execute(query)


def clickhouse(query: str, output: str, format: str, codec: str) -> Run:
    from chdb import session

    if output not in query:
        query, _, settings = query.partition(" settings ")
        compression = codec and f"compression '{codec.replace('bzip2', 'bz2')}' level {LEVELS[codec]}"
        if format == "parquet":  # Its pages are compressed, with zstd by default.
            compression = ""
        writer = {"text": "TSVRaw", "csv": "CSVWithNames", "jsonl": "JSONEachRow", "parquet": "Parquet"}[format]
        query += f" into outfile '{output}' truncate {compression} format {writer} {settings and 'settings'} {settings}"
    connection = session.Session()
    connection.query(f"set max_threads = {THREADS}, output_format_decimal_trailing_zeros = 1, session_timezone = 'UTC'")
    connection.query("select 1")
    return lambda: connection.query(query)


def polars(query: str, output: str, format: str, codec: str) -> Run:
    import polars as pl

    text = {"separator": "\t", "include_header": False, "quote_style": "never"}
    packed = {"compression": codec, "compression_level": LEVELS[codec], "check_extension": False} if codec else {}

    def table(path: str, separator: str, **schema: object) -> object:
        return pl.scan_csv(path, separator=separator, has_header=False, quote_char=None, schema=schema)

    def run() -> None:
        frame = eval(f"({query})", {"pl": pl, "c": pl.col, "table": table, "text": text})
        if format == "jsonl":
            frame.sink_ndjson(output)
        elif format == "parquet":
            frame.sink_parquet(output, compression=codec)
        elif output not in query:
            frame.sink_csv(output, **(text if format == "text" else {}), **packed)

    return run


def main() -> None:
    engine, *arguments = sys.argv[1:]
    try:
        run = {"duckdb": duckdb, "clickhouse": clickhouse, "polars": polars}[engine](*arguments)
        start = time.perf_counter()
        run()
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    print(time.perf_counter() - start, flush=True)
    # The engines are slow to shut down, and their work is done.
    os._exit(0)


if __name__ == "__main__":
    main()
