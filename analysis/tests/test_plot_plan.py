"""Pages about a stored plan."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pytest

from made_up import Case, write_rank
from moebench_analysis._plot import plan
from moebench_analysis._plot.inputs import read_inputs
from pages import badges, elements, plot, refusal, text_of
from programs import run_program

SHAPE = {"tokens": 8, "hidden": 64, "experts": 16, "topk": 2, "routing": "uniform"}
FLOORS = {"ranks": 2, "dtype": "fp32", "dispatch_floor_us": 1, "combine_floor_us": 2, **SHAPE}


def predicted(prefix: str, time_us: float) -> dict:
    name = f"{prefix}predicted_us"
    return {name: time_us, f"{name}_low": time_us / 2, f"{name}_high": 2 * time_us}


def store(folder: Path, objects: object, text: str = "") -> Path:
    folder.mkdir()
    (folder / "plan.json").write_text(json.dumps(objects))
    (folder / "plan.txt").write_text(text)
    return folder


def measure(run: Path, *cases: tuple[str, str, int, float, dict]) -> Path:
    made = [
        Case(benchmark, op, "mpi", size, 1, {"time_us": np.full(7, time_us)}, axes)
        for benchmark, op, size, time_us, shape in cases
        for axes in [{name: str(value) for name, value in shape.items()}]
    ]
    write_rank(run, 0, 1, made, {})
    return run


def drawn(*folders: Path) -> list:
    inputs = read_inputs(folders)
    return list(plan.charts(inputs.subject, inputs.runs))


@pytest.fixture
def moe_plan(tmp_path: Path) -> Path:
    objects = [
        FLOORS
        | {"ranks": ranks, "system": "<b>$x$", "fits": ranks > 2, "recommended": ranks == 4}
        | {"extrapolates": ranks == 8, "extrapolation": ["Too <many> ranks."] * (ranks == 8)}
        | {"tokens_per_second_per_gpu": 1000 / ranks}
        | predicted("dispatch_", 10.0 * ranks)
        | predicted("combine_", 20.0 * ranks)
        for ranks in (2, 4, 8)
    ]
    text = "ranks <i>\n\nLeft out: attention.\n\nRecommendation: 4 ranks,\nsince 2 do not fit.\n"
    return store(tmp_path / "plan", objects, text)


def test_a_plan_opens_with_its_recommendation(moe_plan: Path, tmp_path: Path) -> None:
    page = plot(tmp_path / "out", moe_plan)
    assert badges(page) == ["PREDICTED"]
    for words in ("Recommendation: 4 ranks, since 2 do", "<li>Left out: attention.", "&lt;many"):
        assert page.index(words) < page.index("<img")
    assert not {"b", "i"} & {tag for tag, _ in elements(page)}
    throughput = text_of(tmp_path / "out/plan-throughput-8-tokens.svg")
    for words in ("<b>$x$", "PREDICTED", "does not fit", "recommended", "extrapolated"):
        assert words in throughput


def test_only_cases_of_the_plans_shape_go_on_top(moe_plan: Path, tmp_path: Path) -> None:
    other = ("moe", "dispatch", 8, 99.0, SHAPE | {"hidden": 128})
    run = measure(tmp_path / "run", ("moe", "dispatch", 8, 33.0, SHAPE), other)
    note, throughput, times = drawn(moe_plan, run, measure(tmp_path / "other", other))
    assert note.startswith("No case of other matches the plan")
    unfit, chosen = (line.get_xydata().tolist() for line in throughput.figure.axes[0].lines[-2:])
    assert (unfit, chosen) == ([[2, 500]], [[4, 250]])
    dispatch, _ = times.figure.axes
    assert dispatch.lines[0].get_xydata().tolist() == [[2, 20], [4, 40], [8, 80]]
    assert dispatch.lines[-1].get_xydata().tolist() == [[1, 33]]


def test_a_plan_of_collectives(tmp_path: Path) -> None:
    objects = [
        {"op": "allreduce", "ranks": 1, "nodes": 1, "size_bytes": size, "busbw_GBs": size / 1e4}
        | predicted("", 10.0)
        for size in (1000, 2000)
    ]
    run = measure(tmp_path / "run", ("coll", "allreduce", 4000, 33.0, {}))
    (chart,) = drawn(store(tmp_path / "plan", objects), run)
    latency, rate = chart.figure.axes
    assert [list(line.get_ydata()) for line in latency.lines] == [[10, 10], [33]]
    np.testing.assert_allclose(rate.lines[0].get_ydata(), [0.1, 0.2])


def test_floors_are_not_called_predictions(tmp_path: Path) -> None:
    page = plot(tmp_path / "out", store(tmp_path / "plan", [FLOORS]))
    assert html.escape("Give 'moebench plan' a --system") in page
    figure = text_of(tmp_path / "out/plan-times-8-tokens.svg")
    assert "floor" in figure
    assert "predicted" not in figure


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        (
            "--model deepseek-v3 --tokens 16 --ranks 8,16",
            ["throughput-16-tokens", "times-16-tokens"],
        ),
        ("--op allreduce --sizes 8,1M --ranks 4", ["times-allreduce"]),
    ],
)
def test_the_plans_of_moebench(tmp_path: Path, options: str, figures: list[str]) -> None:
    folder = tmp_path / "plan"
    run_program("moebench", "plan", *options.split(), "--system", "h100-sxm", "--out", folder)
    page = plot(tmp_path / "out", folder)
    assert re.findall(r'data-file="plan-(.*?)\.svg"', page) == figures
    assert ('"answer">Recommendation' in page) == ("--model" in options)


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([], "not a list of objects"),
        ([FLOORS, {"ranks": 2}], "object 2 has no 'tokens'"),
        ([FLOORS | {"ranks": 0}], "object 1 has 0 as its 'ranks'"),
        ([FLOORS | {"layer_predicted_us": "1"}], """has "1" as its 'layer_predicted_us'"""),
    ],
)
def test_a_damaged_plan_is_refused(
    tmp_path: Path, capsys: pytest.CaptureFixture, objects: object, cause: str
) -> None:
    message = refusal(capsys, tmp_path / "out", store(tmp_path / "plan", objects))
    assert cause in message
    assert "'moebench plan --out' writes one" in message


def test_two_plans_are_refused(moe_plan: Path, capsys: pytest.CaptureFixture) -> None:
    other = store(moe_plan.with_name("other"), [FLOORS])
    assert "name one at a time" in refusal(capsys, moe_plan / "out", moe_plan, other)
