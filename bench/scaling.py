"""The scaling suite: mrrun on one thread, on two, and on many more than there may be cores."""

import outputs
from entrants import Setup
from report import Table, figure, ratio
from timing import race
from workloads import Workload


def run(setup: Setup, workloads: list[Workload]) -> bool:
    table = Table("workload", "1 thread", "2 threads", "16 threads", "1 / 2", "16 / 2", "serial share")
    for workload in workloads:
        with table.guard(workload.name):
            entrants = [setup.ours(workload, f"threads-{count}", "--threads", str(count)) for count in (1, 2, 16)]
            problems = race(entrants, setup.runs) + outputs.disagreements(workload, entrants)
            one, two, many = entrants
            cells = [*map(figure, entrants), ratio(one, two), ratio(many, two)]
            if not problems:
                # Amdahl's law: two = one * (serial + (1 - serial) / 2).
                cells.append(f"{min(1, max(0, 2 * two.seconds / one.seconds - 1)):.0%}")
            table.row(workload.name, cells, problems)
    return not table.has_failed
