#!/usr/bin/env python3
"""Compares shm with the best MPI at each size, on 2 ranks of this machine.

Make the builds first: test/run.sh or jobscripts/local.sh for the system's MPI, and
test/mpis.sh --build-only for the others. Every ratio is taken within one run.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# For each benchmark: its arguments, the op to compare, and the column that varies.
BENCHMARKS = {
    "all-reduce": ("coll --op allreduce --sizes 8:64M --case-time 0.1", "allreduce", "size_bytes"),
    "MoE roundtrip": (
        "moe --model deepseek-v3 --routing uniform --tokens 1,4,16,128,1024,4096 --case-time 0.1",
        "roundtrip",
        "tokens",
    ),
}
# Open MPI otherwise refuses root, as in a container.
ENVIRONMENT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

Rows = list[dict[str, str]]


def find_builds() -> dict[str, tuple[str, Path]]:
    """Each MPI's launcher and program."""
    builds = {"system": ("mpirun", ROOT / "build/bin/moebench")}
    for launcher in sorted(ROOT.glob("build-mpis/*/mpirun")):
        builds[launcher.parent.name] = (str(launcher), launcher.parent / "bin/moebench")
    return {name: build for name, build in builds.items() if build[1].exists()}


def run(launcher: str, program: Path, arguments: str) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        command = [launcher, "-np", "2", str(program), *arguments.split()]
        command += ["--backend", "mpi,shm", "--out", f"{folder}/run"]
        done = subprocess.run(
            command, env=os.environ | ENVIRONMENT, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        with Path(folder, "run/summary.csv").open(newline="", encoding="utf-8") as table:
            return list(csv.DictReader(table))


def print_table(runs: list[tuple[str, Rows]], op: str, axis: str) -> None:
    ratios: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    times: dict[int, list[float]] = defaultdict(list)
    limits: dict[int, list[float]] = defaultdict(list)
    for mpi, rows in runs:
        cases = {(row["backend"], int(row[axis])): row for row in rows if row["op"] == op}
        for (backend, size), row in cases.items():
            if backend == "shm":
                time = float(row["median_us"])
                ratios[size][mpi].append(float(cases["mpi", size]["median_us"]) / time)
                times[size].append(time)
                limits[size].append(float(row["limit_percent"]))
    print(f"| {axis} | best MPI | its time over shm's | shm, us | limit_percent | at most |")
    print("|--:|---|--:|--:|--:|--:|")
    least = []
    for size, by_mpi in ratios.items():
        ratio, mpi = min((statistics.median(values), mpi) for mpi, values in by_mpi.items())
        least.append(ratio)
        print(
            f"| {size} | {mpi} | {ratio:.2f} | {statistics.median(times[size]):.4g} "
            f"| {statistics.median(limits[size]):.0f} | {max(limits[size]):.0f} |"
        )
    print(f"\nGeometric mean {statistics.geometric_mean(least):.2f}, worst {min(least):.2f}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 10), help="of each build")
    count = parser.parse_args().runs
    builds = find_builds()
    if not builds:
        sys.exit("There is no build; run jobscripts/local.sh and test/mpis.sh --build-only first.")
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else "This processor"
    print(f"{processor}, with {', '.join(builds)}; medians of {count} runs.")
    for title, (arguments, op, axis) in BENCHMARKS.items():
        print(f"\n## {title}\n", flush=True)
        runs = [(mpi, run(*builds[mpi], arguments)) for _ in range(count) for mpi in builds]
        print_table(runs, op, axis)


if __name__ == "__main__":
    main()
