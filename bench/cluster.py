"""The spark suite: mrrun on Spark beside Spark SQL, each from spark-submit to its end."""

import os
import sys
from pathlib import Path

import outputs
from entrants import Setup
from report import Table, ratio
from timing import Entrant, race
from workloads import BENCH, WORKLOADS

NAMES = ["flow", "daily"]
# As mrrun has it, and as suits two cores.
SETTINGS = ["spark.ui.enabled=false", "spark.sql.shuffle.partitions=2", "spark.sql.files.maxPartitionBytes=256m"]


def run(setup: Setup, names: list[str]) -> bool:
    master = os.environ.get("MRRUN_TEST_SPARK_MASTER") or sys.exit("run: scripts/test-cluster bench/run.py spark")
    submit: list[str | Path] = [Path(os.environ["SPARK_HOME"]) / "bin/spark-submit", "--master", master]
    submit += [word for setting in SETTINGS for word in ["--conf", setting]]
    table = Table("workload", "mrrun, local", "mrrun on Spark", "Spark SQL", "Spark SQL / mrrun on Spark")
    for name in names:
        with table.guard(name):
            workload, output = WORKLOADS[name], setup.output("sql")
            local = setup.ours(workload, "local")
            ours = setup.ours(workload, "mrrun", "--engine", "spark", "--master", master)
            sql = Entrant("Spark SQL", [*submit, BENCH / "spark_sql.py", name, setup.input(workload), output], output)
            entrants = [local, ours, sql]
            problems = race(entrants, setup.runs) + outputs.disagreements(workload, entrants)
            seconds = ["failed" if each.error else f"{each.seconds:.1f}" for each in entrants]
            table.row(name, [*seconds, ratio(sql, ours)], problems)
    return not table.has_failed
