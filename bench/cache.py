"""What is made once and kept: the inputs and the peers' virtual environment."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from workloads import BENCH

# Shell commands that turn a generated input, on standard input, into the file or folder "$1".
FORMS = {
    "gz": 'gzip > "$1"',
    "zst": 'zstd -q > "$1"',
    "bz2": 'bzip2 > "$1"',
    "xz": 'xz -T1 > "$1"',
    "blocks.xz": 'xz -T2 > "$1"',
    "lz4": 'lz4 -q > "$1"',
    "deflate": "python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.compress(sys.stdin.buffer.read()))'"
    ' > "$1"',
    "crlf": "sed 's/$/\\r/' > \"$1\"",
    "sorted": 'LC_ALL=C sort > "$1"',
    "utf16": 'iconv -f UTF-8 -t UTF-16 > "$1"',
    "gbk": 'iconv -f UTF-8 -t GBK > "$1"',
    "array": "sed '1s/^/[/; $!s/$/,/; $s/$/]/' > \"$1\"",
    "wrapped": 'sed \'1s/^/{"Records":[/; $!s/$/,/; $s/$/]}/\' > "$1"',
    "joined": "tr -d '\\n' > \"$1\"",
    "w3c": "sed '1s/^/#Fields: /' > \"$1\"",
    "gzips": 'mkdir "$1" && split -n l/64 --filter \'gzip > "$FILE.gz"\' - "$1/"',
    "files": 'mkdir "$1" && split -n l/20000 -d -a 5 - "$1/"',
}
# These come from tpchgen, which has no seed.
TPCH_TABLES = ("lineitem", "orders", "customer", "part")
TPCH_MB_PER_SCALE_FACTOR = 500


@dataclass
class Cache:
    folder: Path
    scratch: Path
    seed: int

    @cached_property
    def python(self) -> Path:
        """The interpreter that has the peers."""
        venv, ready = self.folder / "venv", self.folder / "peers-ready"
        if not ready.exists():
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
            subprocess.run([venv / "bin/pip", "install", "--quiet", "duckdb", "chdb", "polars"], check=True)
            ready.touch()
        return venv / "bin/python"

    @cached_property
    def generator(self) -> Path:
        program = self.scratch / "generate"
        subprocess.run(["rustc", "-O", "--edition", "2021", BENCH / "generate.rs", "-o", program], check=True)
        return program

    @cached_property
    def tpchgen(self) -> Path:
        program = self.python.with_name("tpchgen-cli")
        if not program.exists():
            subprocess.run([self.python.with_name("pip"), "install", "--quiet", "tpchgen-cli"], check=True)
        return program

    def input(self, kind: str, mb: int, form: str = "") -> Path:
        path = self.folder / f"{kind}-{mb}-{self.seed}.txt{form and '.'}{form}"
        if not path.exists():
            unfinished = self.scratch / path.name
            if form == "parquet":
                source = f"read_csv('{self.input(kind, mb)}', types={{price: 'DECIMAL(18,2)'}})"
                write = [self.python, BENCH / "peers.py", "duckdb", f"from {source}", unfinished, form, "snappy"]
                subprocess.run([str(each) for each in write], stdout=subprocess.DEVNULL, check=True)
            elif form in ("snappy", "hadoop.lz4", "sequence", "avro"):
                convert = [self.python, BENCH / "hadoop_forms.py", form, self.input(kind, mb), unfinished]
                subprocess.run([str(each) for each in convert], stdout=subprocess.DEVNULL, check=True)
            elif form:
                with self.input(kind, mb).open("rb") as plain:
                    subprocess.run(["sh", "-c", FORMS[form], "sh", unfinished], stdin=plain, check=True)
            elif kind in TPCH_TABLES:
                options = ["-s", str(mb / TPCH_MB_PER_SCALE_FACTOR), f"--tables={kind}", f"--output-dir={self.scratch}"]
                subprocess.run([self.tpchgen, "csv", *options], check=True, capture_output=True)
                unfinished = self.scratch / f"{kind}.csv"
            else:
                with unfinished.open("wb") as out:
                    subprocess.run([self.generator, kind, str(mb), str(self.seed)], stdout=out, check=True)
            unfinished.rename(path)
        warm(path)
        return path


def warm(path: Path) -> None:
    """Reads an input into the page cache, or whoever runs first would pay for that."""
    subprocess.run(["find", path, "-type", "f", "-exec", "cat", "{}", "+"], stdout=subprocess.DEVNULL, check=True)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
