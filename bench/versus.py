"""The main, wide and public suites: mrrun beside the peers."""

import statistics
from pathlib import Path

import chart
import outputs
from entrants import Setup
from report import TITLES, Table, figure, ratio
from timing import Entrant, race
from workloads import PEERS, WORKLOADS, Workload


def remarks(workload: Workload, ours: Entrant, peers: list[Entrant], baselines: list[Entrant]) -> str:
    notes = ["agree" if peers or baselines else "not compared"]
    notes += [f"{ratio(ours, baseline)} the time of {baseline.name}" for baseline in baselines]
    if workload.codec:
        sizes = (f"{TITLES.get(each.name, each.name)} {outputs.size(each.output) / 1e6:.2f}" for each in [ours, *peers])
        notes.append("MB written: " + ", ".join(sizes))
    return "; ".join(notes)


def run(setup: Setup, workloads: list[Workload], chart_file: Path | None) -> bool:
    columns = [peer for peer in PEERS if peer in setup.peer_names and any(peer in each.queries for each in workloads)]
    titles = [*(TITLES.get(peer, peer) for peer in columns), "fastest peer / mrrun"] if columns else []
    table = Table("workload", "MB/s", "mrrun", *titles)
    ratios: dict[str, float] = {}
    seconds: dict[str, dict[str, float]] = {}
    for workload in workloads:
        with table.guard(workload.name):
            ours, peers = setup.ours(workload), setup.peers(workload)
            baselines = [setup.ours(WORKLOADS[workload.baseline], workload.baseline)] if workload.baseline else []
            entrants = [ours, *baselines, *peers]
            problems = race(entrants, setup.runs) + outputs.disagreements(workload, entrants)
            figures = {peer.name: figure(peer) for peer in peers}
            cells = ["" if ours.error else f"{setup.megabytes(workload) / ours.seconds:.0f}", figure(ours)]
            cells += [figures.get(peer, "") for peer in columns]
            if peers and not problems:
                ratios[workload.name] = min(peer.seconds for peer in peers) / ours.seconds
                seconds[workload.name] = {each.name: each.seconds for each in [ours, *peers]}
                cells.append(f"{ratios[workload.name]:.2f}x")
            table.row(workload.name, cells, problems, "" if problems else remarks(workload, ours, peers, baselines))
    if ratios:
        lowest = ", ".join(f"{name} {ratios[name]:.2f}x" for name in sorted(ratios, key=ratios.__getitem__)[:5])
        print(
            f"\nGeometric mean of {len(ratios)}: {statistics.geometric_mean(ratios.values()):.2f}x. Lowest: {lowest}."
        )
    if chart_file and seconds:
        chart_file.write_text(chart.draw(seconds, setup.mb), encoding="utf-8")
    return not table.has_failed
