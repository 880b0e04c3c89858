"""Each NIC's links, by host and rail: a slow rail is a column, and a slow node a row."""

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize

from . import dots, hosts, style
from .matrix import heat_map, name_ticks
from .shown import Shown, describe


def charts(shown: Shown, cases: pd.DataFrame) -> style.Charts:
    """`cases` are health's first tests of one back end and size."""
    places = hosts.places_of(shown)
    links = pd.DataFrame({"rate": cases["algbw_GBs"].where(cases["status"] == "ok")})
    ends = [
        links.assign(node=places["node"].reindex(cases[end]).to_numpy(), rail=shown.run.fact(rail))
        for end, rail in (("src", "src_rail"), ("dst", "dst_rail"))
    ]
    between = ends[0]["node"] != ends[1]["node"]
    ports = pd.concat([end[between].dropna() for end in ends])
    if ports["rail"].nunique() < 2:
        return
    nodes = places.groupby("node").first()
    cells = ports.pivot_table("rate", "node", "rail", "median").reindex(nodes.index)
    colours = hosts.verdict_colours(shown, nodes["host"])
    told = describe(cases.iloc[0], ["backend", "size_bytes"])
    chart = style.chart(
        shown.titled(f"rails {told}"),
        shown.titled(f"health copy by host and rail: {told}"),
        "The median of the links through each NIC. A rail is one NIC position across the hosts, "
        "and is named in red if it was found slow." + hosts.colour_note(colours),
        [shown],
        dots.height_for(len(nodes)) + 0.4,
    )
    axes = chart.figure.add_subplot()
    values = cells.to_numpy(float)
    image = heat_map(axes, values, Normalize(0, 1.1 * np.nanmax(values)), "YlGnBu")
    chart.figure.colorbar(image, ax=axes, label="bandwidth (GB/s)", pad=0.02)
    rails = [f"rail {rail:.0f}" for rail in cells.columns]
    slow = shown.blamed("slow_rail")
    name_ticks(
        axes.xaxis, rails, colours={i: style.ALARM for i, r in enumerate(rails) if r in slow}
    )
    name_ticks(axes.yaxis, list(nodes["name"]), dots.MOST_NAMED_ROWS, colours=colours)
    yield chart
