"""The built programs, and the optional real data."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("MOEBENCH_BIN", ROOT / "build" / "bin"))
#: As in cmake/Testing.cmake.
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "ASAN_OPTIONS": "detect_leaks=0",
}


def program(name: str) -> Path:
    if not (BIN / name).exists():
        pytest.skip(f"{BIN / name} is not built; run test/run.sh or set MOEBENCH_BIN")
    return BIN / name


def data(relative: str) -> Path:
    folder = Path(os.environ.get("MOEBENCH_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the optional test data is absent; set MOEBENCH_TEST_DATA")
    return folder / relative


def execute(*words: object, status: int = 0) -> subprocess.CompletedProcess:
    result = subprocess.run(
        list(map(str, words)),
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_program(name: str, *words: object, status: int = 0) -> None:
    execute(program(name), *words, status=status)


def launch(ranks: int, *words: object, status: int = 0) -> None:
    execute("mpirun", "-np", ranks, program("moebench"), *words, status=status)


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
