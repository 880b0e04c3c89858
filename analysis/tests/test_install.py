"""The wheel holds everything that the command needs."""

import re
import sys
from pathlib import Path

import pytest

import programs
from programs import ROOT, execute


def test_wheel(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    pip, site = (sys.executable, "-m", "pip", "--disable-pip-version-check"), tmp_path / "site"
    execute(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT / "analysis")
    (wheel,) = tmp_path.glob("*.whl")
    version = re.search(r"project\(moebench VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert wheel.name == f"moebench_analysis-{version[1]}-py3-none-any.whl"
    execute(*pip, "install", "--no-deps", "--no-index", "--target", site, wheel)
    assert (site / "moebench_analysis" / "py.typed").exists()

    monkeypatch.setitem(programs.ENVIRONMENT, "PYTHONPATH", str(site))
    found = execute(sys.executable, "-c", "import moebench_analysis as m; print(m.__file__)")
    assert found.stdout.startswith(str(site))
    execute(site / "bin" / "moebench-plot", ROOT / "test/record/data/format1", "--out", tmp_path)
    assert "<img" in (tmp_path / "report.html").read_text("utf-8")
