"""An adapter on mpi4py and NumPy.

mpirun -np 2 python -m moebench moe --backend shm,adapter.py --dtype fp32 --tokens 16
"""

from typing import Any

import numpy as np
from mpi4py import MPI

from moebench.adapters import Adapter, Array, Received


class Alltoallv(Adapter):
    dtypes = ("fp32",)

    def exchange(self, rows: Array, sent: Array, received: Array) -> Array:
        arrived = np.empty((received.sum(), self.case.hidden), rows.dtype)
        width = self.case.hidden
        source, target = (rows, sent * width, MPI.FLOAT), (arrived, received * width, MPI.FLOAT)
        self.case.comm.Alltoallv(source, target)
        return arrived

    def dispatch(self, tokens: Array, ids: Array, weights: Array) -> Any:
        case = self.case
        # The selections in the order of their experts, without those of no expert.
        chosen = np.argsort(ids, axis=None, kind="stable")[np.count_nonzero(ids < 0) :]
        counts = np.bincount(ids.flat[chosen], minlength=case.experts)
        counts_to = [counts[case.experts_of(rank)] for rank in range(case.ranks)]
        counts_from = np.array(case.comm.alltoall(counts_to))
        sent, received = np.array([part.sum() for part in counts_to]), counts_from.sum(axis=1)
        self.way_back = chosen, weights, sent, received
        return self.exchange(tokens[chosen // case.topk], sent, received), counts_from

    def received(self, handle: Any) -> Received:
        # The rows lie by rank and then by expert, and the checker reads them by expert.
        rows, counts_from = handle
        experts = np.repeat(np.indices(counts_from.shape)[1], counts_from.flatten())
        return Received(rows, counts_from.sum(axis=0), order=np.argsort(experts, kind="stable"))

    def combine(self, handle: Any, outputs: Array) -> Array:
        chosen, weights, sent, received = self.way_back
        terms = np.zeros((weights.size, self.case.hidden), outputs.dtype)
        terms[chosen] = self.exchange(outputs, received, sent)
        return np.einsum("tk,tkh->th", weights, terms.reshape(*weights.shape, self.case.hidden))
