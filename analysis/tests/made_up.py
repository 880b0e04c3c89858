"""Writes runs of invented numbers, for tests and for timing moebench-plot.

python analysis/tests/made_up.py RANKS DIR     a suite's cases on RANKS ranks, 8 to a node
python analysis/tests/made_up.py NODES DIR GPUS     health's, with GPUS ranks to a node
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

SLOW_RANK = 5
SLOW_PAIR = (0, 9)


@dataclass
class Case:
    benchmark: str
    op: str
    backend: str
    size_bytes: int
    participants: int
    series: dict
    axes: dict = field(default_factory=dict)
    facts: dict = field(default_factory=dict)
    order: int = 0
    dtype: str = "fp32"
    status: str = "ok"
    note: str = ""
    pooled: tuple = ()


def _table(file: h5py.File, name: str, layout: str, rows: list) -> None:
    """`layout` is such as "case:i name:s value:f"."""
    names, kinds = zip(*(column.split(":") for column in layout.split()), strict=True)
    columns = [
        np.array([row[i].encode() for row in rows], "S")
        if kind == "s"
        else np.array([row[i] for row in rows], f"<{kind}8")
        for i, kind in enumerate(kinds)
    ]
    file[name] = np.rec.fromarrays(columns, names=names)


def write_rank(run: Path, rank: int, ranks: int, cases: list[Case], environment: dict) -> None:
    series, samples, first = [], [np.empty(0)], 0
    for i, case in enumerate(cases):
        for name, values in case.series.items():
            fold = "each" if name in case.pooled else "slowest"
            series.append((i, name, fold, first, len(values)))
            samples.append(values)
            first += len(values)
    rows = [
        (c.order, c.benchmark, c.op, c.backend, ranks, -(-ranks // 8), c.dtype, c.size_bytes)
        + (c.participants, c.status, c.note)
        for c in cases
    ]
    (run / "raw").mkdir(parents=True, exist_ok=True)
    with h5py.File(run / "raw" / f"rank{rank:05}.h5", "w") as file:
        file.attrs.update(moebench_format=1, rank=rank, ranks=ranks)
        _table(file, "environment", "name:s value:s", list(environment.items()))
        _table(file, "attachments", "name:s value:s", [])
        key = "benchmark:s op:s backend:s ranks:i nodes:i dtype:s size_bytes:i"
        _table(file, "cases", f"order:i {key} participants:i status:s note:s", rows)
        for name, kind in (("axes", "s"), ("facts", "f")):
            pairs = [(i, *pair) for i, c in enumerate(cases) for pair in getattr(c, name).items()]
            _table(file, name, f"case:i name:s value:{kind}", pairs)
        _table(file, "series", "case:i name:s fold:s first:i count:i", series)
        file["samples"] = np.rec.fromarrays([np.concatenate(samples)], names="value")


def _suite(rank: int, ranks: int, sizes: int) -> Iterator[Case]:
    random = np.random.default_rng(rank)
    common = {"batch": 1, "warmup": 2, "memory_bytes": 1e6, "bus_factor": 1}

    def timed(time_us: float, count: int, **others: float) -> dict:
        shares = {"time_us": 1, "check_us": 0.3, **others}
        return {
            name: share * time_us * (1 + 0.1 * random.random(count))
            for name, share in shares.items()
        }

    backends = {"mpi": 1.4, "shm": 1.0}
    lag = 1.5 if rank == SLOW_RANK else 1
    for backend, cost in backends.items():
        for op in ("allreduce", "allgather", "reduce_scatter", "alltoall", "broadcast"):
            for size in (64 << i for i in range(sizes)):
                facts = common | {"floor_us": size / 25e3}
                series = timed(lag * cost * (20 + size / 15e3), 50)
                yield Case("coll", op, backend, size, ranks, series, {"redop": "sum"}, facts)
        for tokens in (1, 16, 128, 1024, 4096):
            axes = {"tokens": str(tokens), "hidden": "7168", "topk": "8", "routing": "gate"}
            axes |= {"experts": str(2 * ranks), "redundant_experts": "0"}
            weights = np.random.default_rng(0).lognormal(0, 0.5, (ranks, 2))
            weights *= 8 * tokens / weights.sum()
            by_node = ranks > 256
            sent = weights.reshape(-1, 16 if by_node else 2).sum(axis=1)
            loads = {
                "rows_to_node" if by_node else "rows_to_rank": random.poisson(8 * sent) / 8,
                "expert_rows": ranks * weights[rank],
            }
            for op in ("dispatch", "combine", "roundtrip"):
                series = timed(lag * cost * (60 + 5 * tokens), 50, comm_us=0.6)
                series |= loads if op == "dispatch" else {}
                facts = {"floor_us": 3 * tokens}
                size = 8 * 14336 * tokens
                yield Case("moe", op, backend, size, ranks, series, axes, facts, pooled=(*loads,))
        # As p2p's default: every pair up to 256 ranks, and beyond that about 65,536 of them.
        rounds = np.random.default_rng(0).permutation(np.arange(1, ranks))[: 65536 // ranks]
        for peer in {rank ^ int(mask) for mask in (*rounds[1:], rounds[0] if ranks <= 256 else 9)}:
            for src, dst in ((rank, peer), (peer, rank)):
                rate = 40e3 if src // 8 == dst // 8 else 12e3
                rate /= cost * (2 if (src, dst) == SLOW_PAIR else 1)
                axes = {"src": str(src), "dst": str(dst), "cache": "fresh"}
                for size in (8, 1 << 10, 1 << 16, 1 << 20, 1 << 24, 1 << 28):
                    op, series = "latency" if size == 8 else "copy", timed(2 + size / rate, 10)
                    facts = common | {"peer_access": 1, "floor_us": size / 50e3}
                    yield Case("p2p", op, backend, size, 2, series, axes, facts, dtype="uint8")


def write_suite(run: Path, ranks: int, sizes: int = 20) -> None:
    """`ranks` is a power of two, and at least 16."""
    for rank in range(ranks):
        environment = {"host": f"n{rank // 8}", "node": str(rank // 8), "run_id": "made up"}
        environment |= {f"env.OMPI_MCA_setting_{i}": "x" * 5 * i for i in range(40)}
        write_rank(run, rank, ranks, list(_suite(rank, ranks, sizes)), environment)


def _links(rank: int, nodes: int, gpus: int) -> Iterator[Case]:
    """Node 1, the uplink of leaf1 and rail 1 are slow. Four nodes share a leaf."""
    node, rail = divmod(rank, gpus)

    def link(op: str, other: int, size: int, time_us: float, count: int = 7, **axes: str) -> Case:
        ends = sorted((rank, other * gpus + rail))
        leaves = {node // 4, other // 4}
        time_us *= 4 if 1 in (node, other, rail) else 2 if 1 in leaves and len(leaves) > 1 else 1
        times = {"time_us": time_us * np.random.default_rng(ends).lognormal(0, 0.1, count)}
        axes |= {"src": str(ends[0]), "dst": str(ends[1])}
        facts = {"network": 1, "src_rail": rail, "dst_rail": rail, "batch": 1, "bus_factor": 1}
        return Case("health", op, "nccl", size, 2, times, axes, facts, order=1)

    yield from (link("copy", other, 10**7, 250) for other in range(nodes) if other != node)
    across = (node + nodes // 2) % nodes
    yield link("bisection", across, 10**7, 400, cut="halves")
    for op, time_us in (("latency_quiet", 2), ("latency_loaded", 9)):
        yield link(op, across, 8, time_us, 100, cut="halves")


def _parts(host: str, gpu: int) -> Iterator[Case]:
    """GPU 0 of n2 throttles in the burn-in, and that of n3 copies slowly from the host."""
    axes = {"node": host, "part": f"GPU {gpu}", "is.model": "H100"}
    for moment in ("before", "after"):
        state = axes | {"moment": moment, "is.driver": "1", "is.firmware": "1"}
        yield Case("node", "state", "host", 0, 1, {}, state, {f"reading.{i}": 0 for i in range(30)})
    for op, work in {"product": 7e11, "memory": 3e9, "to_gpu": 5e7, "from_gpu": 5e7}.items():
        times = np.full(12, 4000.0 if (host, gpu, op) == ("n3", 0, "to_gpu") else 1000.0)
        heat = np.linspace(1, 2 if (host, gpu, op) == ("n2", 0, "product") else 1.05, 12)
        series = {"time_us": times, "burn_in_us": heat * times}
        yield Case(
            "node", op, "gpu", 0, 1, series, axes, {"work": work, "nominal_rate": 1300 * work}
        )


def write_health(run: Path, nodes: int, gpus: int) -> None:
    """`nodes` is even and at least 8."""
    for rank in range(nodes * gpus):
        node, gpu = divmod(rank, gpus)
        place = {"host": f"n{node}", "node": str(node), "switches": f"top.leaf{node // 4}"}
        cases = [*_parts(place["host"], gpu), *_links(rank, nodes, gpus)]
        write_rank(run, rank, nodes * gpus, cases, place)
    (run / "health").mkdir()
    (run / "health/findings.csv").write_text(
        "kind,subject,peer,measured_GBs,expected_GBs,detail\n"
        "slow_switch,leaf1,,20,40,its links\nslow_rail,rail 1,,10,40,its links\n"
        "slow_node,n1,,10,40,its links\nslow_copy,n3 GPU 0,GPU 0,12.5,50,its copies\n"
        "throttled,n2 GPU 0,GPU 0,nan,nan,its products\nmismatch,n2,,nan,nan,its driver\n"
    )
    verdicts = {1: "drain,slow_node: <its links>", 2: "suspect,throttled", 3: "drain,slow_copy"}
    rows = (f"n{node},{verdicts.get(node, 'good,no fault found')}\n" for node in range(nodes))
    (run / "health/nodes.csv").write_text("node,verdict,reason\n" + "".join(rows))


if __name__ == "__main__":
    if len(sys.argv) > 3:
        write_health(Path(sys.argv[2]), int(sys.argv[1]), int(sys.argv[3]))
    else:
        write_suite(Path(sys.argv[2]), int(sys.argv[1]))
