"""The folder that `moebench plan --out` writes."""

import json
import re
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

import pandas as pd

from ._record import InputError
from ._text import read_text

PLAN = "plan.json"
#: The parts of a layer that have predicted times.
PARTS = ("dispatch", "combine", "experts", "layer")

_MOE = "ranks tokens hidden experts topk dtype dispatch_floor_us combine_floor_us".split()
_COLLECTIVE = "op ranks size_bytes predicted_us".split()
_COUNTS = "ranks nodes tokens hidden experts topk redundant_experts size_bytes".split()
_TEXTS = "op model dtype routing route system library weight_dtype".split()
_FLAGS = ["fits", "recommended", "extrapolates"]
_NUMBERS = [
    *"dispatch_floor_us combine_floor_us weight_bytes step_predicted_us busbw_GBs".split(),
    "tokens_per_second_per_gpu",
    *(
        f"{part}predicted_us{end}"
        for part in ("", *(f"{part}_" for part in PARTS))
        for end in ("", "_low", "_high")
    ),
]


@dataclass
class Plan:
    name: str
    #: A row for each object. A key that it lacks gives a missing number or flag, or an empty text.
    rows: pd.DataFrame
    #: What the terminal showed; empty if it was not kept.
    text: str

    @property
    def collective(self) -> bool:
        return bool((self.rows["op"] != "").all())

    @property
    def recommendations(self) -> list[str]:
        return [text for text in self._paragraphs() if text.startswith("Recommendation")]

    @property
    def caveats(self) -> list[str]:
        """What the plan leaves out, and the surprises that it explains after that."""
        ending = dropwhile(lambda text: not text.startswith("Left out"), self._paragraphs())
        return [text for text in ending if not text.startswith("Recommendation")]

    def _paragraphs(self) -> list[str]:
        return [" ".join(part.split()) for part in re.split(r"\n\s*\n", self.text.strip())]


def _is_valid(name: str, value: object) -> bool:
    if name in _COUNTS:
        return type(value) is int and (name in ("ranks", "tokens")) <= value < 2**63
    if name in _NUMBERS:
        return value is None or (isinstance(value, int | float) and 0 <= value < 1e30)
    if name in _FLAGS:
        return value is None or isinstance(value, bool)
    if name == "extrapolation":
        return isinstance(value, list) and all(isinstance(reason, str) for reason in value)
    return name not in _TEXTS or value is None or isinstance(value, str)


def _rows(objects: object) -> pd.DataFrame:
    if not (isinstance(objects, list) and objects and all(isinstance(o, dict) for o in objects)):
        raise ValueError("it is not a list of objects")
    required = _COLLECTIVE if objects[0].get("op") else _MOE
    for number, one in enumerate(objects, 1):
        for name in required:
            if name not in one or (name in _TEXTS and not one[name]):
                raise ValueError(f"object {number} has no '{name}'")
        for name, value in one.items():
            if not _is_valid(name, value):
                raise ValueError(f"object {number} has {json.dumps(value)[:40]} as its '{name}'")
    kinds = {"Int64": _COUNTS, "float": _NUMBERS, "boolean": _FLAGS}
    columns = {
        name: pd.Series([one.get(name) for one in objects], dtype=kind)
        for kind, names in kinds.items()
        for name in names
    }
    texts = {name: [one.get(name) or "" for one in objects] for name in _TEXTS}
    reasons = [tuple(one.get("extrapolation", ())) for one in objects]
    return pd.DataFrame({**columns, **texts, "extrapolation": reasons})


def read_plan(path: Path) -> Plan:
    """`path` is the JSON file."""
    try:
        rows, text = _rows(json.loads(path.read_bytes())), read_text(path.with_suffix(".txt"))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or not a plan: {error}; 'moebench plan --out' writes one"
        ) from error
    return Plan(path.absolute().parent.name if path.name == PLAN else path.stem, rows, text)
