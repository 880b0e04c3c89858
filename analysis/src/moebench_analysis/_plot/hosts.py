"""Where each rank ran, and axes that name hosts in the colour of their verdict."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axis import Axis

from . import style, words
from .matrix import name_ticks
from .shown import Shown

_VERDICT_COLOURS = {"drain": style.ALARM, "suspect": style.DOUBT}


def natural(name: str) -> str:
    """A key that sorts n9 before n10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name)


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=natural)


def places_of(shown: Shown, ranks: Iterable[int] = ()) -> pd.DataFrame:
    """For the run's ranks and these: `host`, `numa`, `switches`, and the node's number and name.

    `name` is as in findings.csv, and `label` tells the rank from the others of its node.
    """
    columns = ["host", "node", "numa", "switches"]
    known = shown.run.environment.reindex(columns=columns, fill_value="")
    # The files of an import are not its ranks.
    every = {*ranks, *([] if shown.run.imported else known.index)}
    places = known.reindex(sorted(every), fill_value="")
    places = places.sort_values("switches", key=lambda paths: paths.map(natural), kind="stable")
    places["node"], nodes = pd.factorize(
        pd.Series(list(zip(places["node"], places["host"], strict=True)), dtype=object)
    )
    hosts = pd.Series([host for _, host in nodes]).value_counts()
    names = [f"{host} node {node}" if hosts[host] > 1 else host for node, host in nodes]
    places["name"] = [names[node] or "unknown" for node in places["node"]]
    shared = places["node"].duplicated(keep=False) | (places["host"] == "")
    places["label"] = [
        f"{host} rank {rank}".strip() if among_others else name
        for rank, host, name, among_others in zip(
            places.index, places["host"], places["name"], shared, strict=True
        )
    ]
    return places.sort_values("node", kind="stable")


def verdict_colours(shown: Shown, hosts: Iterable[str]) -> dict[int, str]:
    """By position, for the hosts that are to be drained or are suspects."""
    nodes = shown.run.nodes
    verdicts = {} if nodes is None else dict(zip(nodes["node"], nodes["verdict"], strict=True))
    found = {i: verdicts.get(host, "") for i, host in enumerate(hosts)}
    # Where not all names have room, the first ones get it.
    return {
        i: colour for name, colour in _VERDICT_COLOURS.items() for i in found if found[i] == name
    }


def colour_note(colours: dict[int, str]) -> str:
    meanings = {
        style.ALARM: " Hosts in red are to be drained.",
        style.DOUBT: " Amber is a suspect.",
    }
    return "".join(text for colour, text in meanings.items() if colour in colours.values())


def rank_ticks(axis: Axis, shown: Shown, ranks: Sequence[int], most: int, lead: str = "") -> None:
    """For an axis in rank numbers. Over several hosts, each is named where its ranks begin."""
    known = shown.run.environment.reindex(columns=["host"], fill_value="")["host"]
    hosts = known.reindex(list(ranks), fill_value="")
    if hosts.nunique() < 2:
        style.whole_ticks(axis)
        where = "".join(f" on {words.short(host, 32)}" for host in hosts.unique() if host)
        axis.set_label_text(f"{lead}rank{where}")
        return
    firsts = hosts[hosts != hosts.shift()]
    name_ticks(axis, list(firsts), most, places=np.asarray(firsts.index), room=40)
    axis.set_label_text(lead + ("host" if len(firsts) == len(hosts) else "ranks, by host"))
