"""The drain list and each node's verdict, with which a run's card opens."""

from contextlib import suppress

import pandas as pd

from .._folder import NODES
from .._record import InputError
from .._summary import read_drain_command
from . import words
from .markup import Markup, folded, table, tag
from .shown import Shown
from .verdict import unjudged

#: The verdicts from the worst to the best, with their looks.
_LOOKS = {"drain": "bad", "suspect": "doubtful", "untested": "neutral", "good": "good"}
_MOST_NAMED = 32
_MOST_UNFOLDED = 20


def hosts_judged(shown: Shown, verdict: str) -> list[str]:
    nodes = shown.run.nodes
    return [] if nodes is None else list(nodes["node"][nodes["verdict"] == verdict])


def _named(hosts: list[str]) -> str:
    more = f" and {len(hosts) - _MOST_NAMED:,} more" * (len(hosts) > _MOST_NAMED)
    return ", ".join(hosts[:_MOST_NAMED]) + more


def answer(shown: Shown) -> list[Markup]:
    nodes = shown.run.nodes
    if nodes is None:
        older = f"There is no {NODES}; 'moebench report' gives each node a verdict."
        return [tag("p", older, class_="quiet")] * (shown.run.findings is not None)
    drained, every = hosts_judged(shown, "drain"), words.counted(len(nodes), "node")
    lead = f"Drain {len(drained):,} of {every}: " if drained else f"Drain none of {every}."
    parts = [tag("p", tag("strong", lead), _named(drained), class_="answer")]
    # A summary that cannot be read is among the run's problems already.
    with suppress(InputError):
        if drained and (command := read_drain_command(shown.run.path)):
            parts.append(tag("pre", command, class_="command"))
    for verdict in ("suspect", "untested"):
        if hosts := hosts_judged(shown, verdict):
            parts.append(tag("p", tag("strong", f"{verdict.capitalize()}: "), _named(hosts)))
    if count := int(unjudged(nodes).sum()):
        text = f"The speed of {words.counted(count, 'node')} was not judged; summary.md says why."
        parts.append(tag("p", text))
    return parts


def _table(nodes: pd.DataFrame) -> Markup:
    looks = nodes["verdict"].map(_LOOKS).fillna("neutral").mask(unjudged(nodes), "neutral")
    rows = [
        (node, tag("span", verdict, class_=f"verdict {look}"), reason)
        for (node, verdict, reason), look in zip(nodes.to_numpy(), looks, strict=True)
    ]
    return table(["node", "verdict", "reason"], rows)


def verdicts(shown: Shown) -> list[Markup]:
    """The worst first. Many good nodes are folded away."""
    nodes = shown.run.nodes
    if nodes is None or nodes.empty:
        return []
    places = {verdict: i for i, verdict in enumerate(_LOOKS)}
    nodes = nodes.sort_values("verdict", key=lambda own: own.map(places), kind="stable")
    good = nodes["verdict"] == "good"
    if good.sum() <= _MOST_UNFOLDED:
        return [_table(nodes)]
    rest = folded(words.counted(int(good.sum()), "good node"), _table(nodes[good]))
    return [rest] if good.all() else [_table(nodes[~good]), rest]
