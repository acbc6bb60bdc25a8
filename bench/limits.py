"""The limits suite: inputs far larger than memory, and the fixed costs of dates, files and a run."""

import datetime
import shutil
from dataclasses import dataclass, replace

import outputs
import rotation
from entrants import Setup
from nightly_reports import five_reports
from report import Table, figure, ratio
from timing import Entrant, race
from workloads import BENCH, WORKLOADS

MEMORY = ["--memory", "256MiB"]
SHORT_RUNS = 9
DATED_JOB = """
dates = { from = 2015-01-01, to = 2015-12-31 }
input.glob = "logs/${date}.txt"
map.key = "line"
reduce.kind = "count"
output.dir = "out/${date}"
"""
JOIN_SHARE = 0.4
EVENTS = '{ kind = "csv", delimiter = "\\t" }'
JOIN_JOB = f"""
parser = {EVENTS}
lookup = [{{ name = "t", glob = '$lookup', parser = {EVENTS}, key = "serial", on = "serial" }}]
map.value = ["buyer", "t.ts", "t.title", "t.url", "t.tags"]
"""
UNJOINED_JOB = f"""
parser = {EVENTS}
map.value = ["buyer", "ts", "title", "url", "tags"]
"""
WORDS = 'map = { explode = "split(line) as word", key = "word" }'


@dataclass
class Strain:
    """A count over input that outgrows a thread's buffers: `lines` lines, each `text` so many `times`."""

    name: str
    job: str
    text: str
    times: int
    lines: int
    mib: int
    result: str


STRAINS = [
    Strain("words of 14 MiB lines", WORDS, text="a ", times=7 << 20, lines=8, mib=128, result=f"a\t{56 << 20}\n"),
    Strain(
        "two explodes, 9 million rows a line",
        'map = { explode = ["split(line) as a", "split(line) as b"], key = "a || b" }',
        text="a ",
        times=3000,
        lines=4,
        mib=64,
        result="aa\t36000000\n",
    ),
    Strain(
        "copies of 8 MiB lines",
        "map.key = \"length(replace(lower(line), 'a', 'bb') || line)\"",
        text="Ab",
        times=4 << 20,
        lines=12,
        mib=256,
        result=f"{20 << 20}\t12\n",
    ),
    Strain(
        "2 million bad records",
        'map.key = "number(line)"\nbad_records.max = "100%"',
        text="x",
        times=1,
        lines=2 << 20,
        mib=64,
        result="",
    ),
]


def spilling(setup: Setup, table: Table, name: str) -> None:
    workload = WORKLOADS[name]
    sort_command = replace(workload, queries={"shell": "sort -u -S256M --parallel=2 $input"})
    smaller: Entrant | None = None
    for sized in [setup, replace(setup, mb=setup.mb * 10)]:
        ours = sized.ours(workload, "mrrun", *MEMORY)
        sorts = sized.peers(sort_command) if name == "dedup" else []
        unlimited = sized.ours(workload, "unlimited")
        problems = race([ours, *sorts], setup.runs) + race([unlimited], 1)
        problems += outputs.disagreements(workload, [ours, unlimited, *sorts])
        growth = [f"{ratio(ours, smaller)} the time of {setup.mb} MB"] if smaller else []
        table.row(f"{name}, {sized.mb} MB in 256 MiB", [figure(ours), *growth], problems)
        for sort in sorts:
            table.row(f"`sort -u`, {sized.mb} MB", [figure(sort), f"{ratio(sort, ours)} the time of mrrun"], [], "")
        smaller = ours


def join(setup: Setup, table: Table, name: str) -> None:
    """Joins a file to itself on a scrambled key, so the rows must be those of a job with no lookup."""
    plain = WORKLOADS["write_text"]
    joined = replace(plain, name=name, job=JOIN_JOB, lookup=plain.input)
    expected = replace(plain, name="join_expected", job=UNJOINED_JOB)
    smaller: Entrant | None = None
    first_mb = max(1, round(setup.mb * JOIN_SHARE))
    for mb in [first_mb, first_mb * 10]:
        sized = replace(setup, mb=mb)
        ours = sized.ours(replace(joined, lookup_mb=mb), "mrrun", *MEMORY)
        unjoined = sized.ours(expected, "unjoined")
        problems = race([ours], setup.runs) + race([unjoined], 1)
        problems += outputs.disagreements(joined, [ours, unjoined])
        growth = [f"{ratio(ours, smaller)} the time of {first_mb} MB"] if smaller else []
        table.row(f"{name}, twice {mb} MB in 256 MiB", [figure(ours), *growth], problems)
        smaller = ours


def memory(setup: Setup, table: Table, name: str) -> None:
    folder = setup.output(name)
    folder.mkdir(parents=True)
    for strain in STRAINS:
        line = strain.text.encode() * strain.times + b"\n"
        with (folder / "in.txt").open("wb") as file:
            file.writelines(line for _ in range(strain.lines))
        # A child's peak starts at what this process holds.
        del line
        job = f'input.glob = "in.txt"\n{strain.job}\nreduce.kind = "count"\noutput.dir = "out"\n'
        (folder / "job.toml").write_text(job)
        options = ["--quiet", "--threads", "16", "--memory", f"{strain.mib}MiB"]
        ours = Entrant("mrrun", [setup.mrrun, folder / "job.toml", *options], folder / "out")
        problems = race([ours], setup.runs)
        if not problems and "".join(part.read_text() for part in outputs.files(ours.output)) != strain.result:
            problems.append("the result is wrong")
        if ours.peak_mib > 1.1 * strain.mib:
            problems.append("it took too much memory")
        table.row(f"{strain.name}, in {strain.mib} MiB", [figure(ours)], problems, "within")


def dates(setup: Setup, table: Table, name: str) -> None:
    folder = setup.output(name)
    (folder / "logs").mkdir(parents=True)
    for day in range(365):
        (folder / "logs" / f"{datetime.date(2015, 1, 1) + datetime.timedelta(day)}.txt").write_text(f"day {day}\n")
    (folder / "job.toml").write_text(DATED_JOB)
    first, again = (
        Entrant("mrrun", [setup.mrrun, folder / "job.toml", "--quiet"], folder / "out", keeps_output=True)
        for _ in range(2)
    )

    def published() -> list[int]:
        return [part.stat().st_mtime_ns for part in outputs.files(folder / "out")]

    problems = race([first], 1)
    before = published()
    problems += race([again], SHORT_RUNS)
    if len(before) != 365 or published() != before:
        problems.append("the dates were not each published once")
    table.row("365 dates, up to date", [figure(again), f"first run {figure(first)}"], problems, "none ran again")


def small_files(setup: Setup, table: Table, name: str) -> None:
    workload = WORKLOADS[name]
    many, one = setup.ours(workload), setup.ours(WORKLOADS["flow"], "flow")
    cat = setup.peer(replace(workload, queries={"shell": "cd $input && cat * > /dev/null"}), "shell")
    problems = race([many, one, cat], setup.runs) + outputs.disagreements(workload, [many, one])
    share = [] if problems else [f"{many.seconds / (2 * one.seconds + cat.seconds):.2f}x of twice one file plus `cat`"]
    table.row("flow, 20,000 files", [figure(many), *share], problems)
    table.row("flow, one file", [figure(one)], [], "")
    table.row("`cat`, 20,000 files", [figure(cat)], [], "")


def tutorials(setup: Setup, table: Table, name: str) -> None:
    copy = setup.output(name)
    for folder in ["jobs.d", "examples/data"]:
        shutil.copytree(BENCH.parent / folder, copy / folder)
    for job in sorted((copy / "jobs.d").glob("*.toml")):
        ours = Entrant("mrrun", [setup.mrrun, job, "--quiet"], copy / "out")
        problems = race([ours], SHORT_RUNS)
        published = len(list(ours.output.rglob("_SUCCESS")))
        each = [f"{ours.seconds / published * 1000:.1f} ms an output"] if published and not problems else []
        table.row(f"jobs.d/{job.name}", [figure(ours), *each], problems, f"{published} published")


CHECKS = {
    "dedup": spilling,
    "sort": spilling,
    "flow_wide": spilling,
    "join": join,
    "memory": memory,
    "dates": dates,
    "rotation": rotation.night,
    "reports": five_reports,
    "small_files": small_files,
    "tutorials": tutorials,
}


def run(setup: Setup, names: list[str]) -> bool:
    table = Table("case", "time", "comparison")
    for name in names:
        with table.guard(name):
            CHECKS[name](setup, table, name)
    return not table.has_failed
