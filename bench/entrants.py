"""Turns a workload into the commands that run it."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from cache import Cache
from timing import Entrant
from workloads import BENCH, Workload, fill


@dataclass(frozen=True)
class Setup:
    mrrun: Path
    cache: Cache
    mb: int
    runs: int
    peer_names: list[str]

    @property
    def with_peers(self) -> bool:
        return bool(self.peer_names)

    def megabytes(self, workload: Workload) -> int:
        return max(1, round(self.mb * workload.share))

    def input(self, workload: Workload) -> Path:
        return self.cache.input(workload.input, self.megabytes(workload), workload.form)

    def tables(self, workload: Workload) -> dict[str, Path]:
        """The files that the input is joined to, by the names that jobs and queries have for them."""
        files = {f"{kind}_file": self.cache.input(kind, self.megabytes(workload)) for kind in workload.joins}
        if workload.lookup:
            files["lookup"] = self.cache.input(workload.lookup, workload.lookup_mb)
        return files

    def output(self, name: str) -> Path:
        folder = self.cache.scratch / "outputs"
        folder.mkdir(exist_ok=True)
        return folder / name

    def job(self, name: str, text: str) -> Path:
        """Writes a job file. It stays in the cache, for use under a profiler."""
        path = self.cache.folder / "jobs" / f"{name}.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def ours(self, workload: Workload, name: str = "mrrun", *options: str) -> Entrant:
        source, output = self.input(workload), self.output(name)
        if workload.ask:
            return Entrant(name, [self.mrrun, "ask", source, *workload.ask, *options], output, prints_output=True)
        lines = [fill(workload.job, input=source, **self.tables(workload))]
        if "$input" not in workload.job:
            lines += [f"input.glob = {json.dumps(str(source))}"]
        lines += [f'output.dir = "../out/{workload.name}"', f'output.format = "{workload.format}"']
        lines += [f'output.compression = "{workload.codec or "none"}"', ""]
        command: list[str | Path] = [self.mrrun, self.job(workload.name, "\n".join(lines)), "--quiet", *options]
        if workload.pipe:
            return Entrant(name, [*command, "--input", "-", "--output", "-"], output, source, prints_output=True)
        return Entrant(name, [*command, "--output", output], output, exit_code=workload.exit_code)

    def peers(self, workload: Workload) -> list[Entrant]:
        return [self.peer(workload, name) for name in workload.queries if name in self.peer_names]

    def peer(self, workload: Workload, name: str) -> Entrant:
        source, output, query = self.input(workload), self.output(name), workload.queries[name]
        if name == "shell":
            script = "export LC_ALL=C; " + fill(query, input=shlex.quote(str(source)))
            return Entrant(name, ["bash", "-o", "pipefail", "-c", script], output, prints_output=True)
        pattern = "/dev/stdin" if workload.pipe else source / "*" if source.is_dir() else source
        query = fill(query, input=pattern, output=output, **self.tables(workload))
        arguments = [name, query, str(output), workload.format, workload.codec]
        command: list[str | Path] = [self.cache.python, BENCH / "peers.py", *arguments]
        return Entrant(name, command, output, source if workload.pipe else None, prints_seconds=True)
