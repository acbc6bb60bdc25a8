"""Runs programs in alternation and keeps their times and peak memory."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from cache import remove

TIME_LIMIT_SECONDS = 900


@dataclass
class Entrant:
    """A program to time, and what its runs have shown."""

    name: str
    command: list[str | Path]
    output: Path
    piped_input: Path | None = None
    prints_output: bool = False
    prints_seconds: bool = False
    keeps_output: bool = False
    exit_code: int = 0
    times: list[float] = field(default_factory=list)
    peak_mib: float = 0
    error: str = ""

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    def run(self) -> None:
        with (
            self.output.open("w+b") if self.prints_output else tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as errors,
            ExitStack() as stack,
        ):
            start = time.perf_counter()
            feeder = ["cat", str(self.piped_input)]
            pipe = self.piped_input and stack.enter_context(subprocess.Popen(feeder, stdout=subprocess.PIPE)).stdout
            process = subprocess.Popen(self.command, stdin=pipe or subprocess.DEVNULL, stdout=out, stderr=errors)
            watchdog = threading.Timer(TIME_LIMIT_SECONDS, process.kill)
            watchdog.start()
            stack.callback(watchdog.cancel)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            errors.seek(0)
            if process.returncode != self.exit_code:
                message = " ".join(errors.read(300).decode(errors="replace").split())
                self.error = f"{self.name} exited with {process.returncode}: {message}"
            else:
                self.times.append(float(out.read()) if self.prints_seconds else seconds)
                self.peak_mib = max(self.peak_mib, usage.ru_maxrss / 1024)


def race(entrants: list[Entrant], runs: int) -> list[str]:
    """Runs each entrant in turn, `runs` times over, and returns the errors. The last outputs stay."""
    for _ in range(runs):
        running = [entrant for entrant in entrants if not entrant.error]
        for entrant in running:
            if not entrant.keeps_output:
                remove(entrant.output)
        # mrrun syncs its output, and should not wait for anyone else's.
        os.sync()
        for entrant in running:
            entrant.run()
    return [entrant.error for entrant in entrants if entrant.error]
