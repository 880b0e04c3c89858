"""Fits the planner's terms, writes ../fitted.inc, and prints the errors on unseen rows.

The errors are the median and the 90th percentile.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from collectives import fit_collectives
from exchange import fit_legs
from experts import fit_experts
from solver import Array, Fit, Terms

HEADER = """\
// Written by fit/fit.py. The times behind these terms were measured by NVIDIA
// (ai-dynamo/aiconfigurator, Apache-2.0). Those of several nodes come from nccl-tests logs in
// xxrjun/nccl-tests-cluster, eth-cscs/cscs-docs, odissei-benchmarks/nccl-tests and
// awslabs/awsome-distributed-ai.
"""

#: C++ wants designated members in the order of fits.hpp.
ORDER = """latency_us doubling_us expert_ns channel_ns node_GBs network_share row_ns token_GBs
block_GBs memory_share compute_share scan_ns GBs hop_us share
overlap""".split()


def members(terms: Terms) -> str:
    groups: dict[str, dict[str, float]] = {}
    for name, value in terms.items():
        if "." in name:
            group, member = name.split(".")
            groups.setdefault(group, {})[member] = value
    if groups:
        return f"{{.small = {members(groups['small'])},\n    .large = {members(groups['large'])}}}"
    items = [f".{name} = {float(f'{terms[name]:.3g}'):g}" for name in ORDER if name in terms]
    return "{" + ", ".join(items) + "}"


def ends(unseen: Array) -> str:
    low, high = np.percentile(unseen, [10, 90])
    return f"{{{min(low, 1):.2f}, {max(high, 1):.2f}}}"


def table(name: str, terms_type: str, fits: Iterable[Fit]) -> str:
    lines = []
    for fit in fits:
        systems = " ".join(fit.systems).replace("_", "-")
        spans = ", ".join(f".{key} = {{{a}, {b}}}" for key, (a, b) in fit.spans.items())
        large = "" if fit.unseen_large is None else f", {ends(fit.unseen_large)}"
        lines.append(f'  {{"{fit.kernel}", "{systems}", {ends(fit.unseen)}, {{{spans}}},\n')
        lines.append(f"   {members(fit.terms)}{large}}},\n")
    rows = "".join(lines)
    return f"\ninline constexpr auto {name} = std::to_array<Fitted<{terms_type}>>({{\n{rows}}});\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the optional test data, with measured/ and logs/")
    parser.add_argument("moebench", help="the program, which reads the logs")
    arguments = parser.parse_args()
    within, across = fit_collectives(arguments.data, arguments.moebench)
    text = (
        HEADER
        + table("leg_fits", "LegTerms", fit_legs(arguments.data / "measured"))
        + table("expert_fits", "ExpertTerms", fit_experts(arguments.data / "measured"))
        + table("collective_fits", "Protocols<NodeTerms>", within)
        + table("network_fits", "Protocols<NetworkTerms>", across)
    )
    (Path(__file__).parent.parent / "fitted.inc").write_text(text)


if __name__ == "__main__":
    main()
