"""Starts this Python on several ranks."""

import os
import subprocess
import sys

#: As in cmake/Testing.cmake.
LAUNCHER_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def python(*words: object, ranks: int = 0, status: int = 0) -> str:
    """All that it printed. Without `ranks` there is no launcher."""
    launcher = ["mpirun", "-np", ranks] if ranks else []
    # `timeout` asks the launcher to end its ranks, which killing it would leave spinning.
    job = subprocess.run(
        [str(word) for word in ("timeout", 300, *launcher, sys.executable, *words)],
        env=os.environ | LAUNCHER_SETTINGS,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert job.returncode == status, job.stdout
    return job.stdout
