"""Data frames from the runs of moebench.

>>> run = moebench_analysis.load("moebench-4711")
>>> run.cases.query("op == 'allreduce'")[["backend", "size_bytes", "busbw_GBs"]]

The names in `__all__` and the `moebench-plot` command are stable. Modules that begin with an
underscore are not.
"""

from ._record import InputError
from ._run import Run, load

__all__ = ["InputError", "Run", "load"]
