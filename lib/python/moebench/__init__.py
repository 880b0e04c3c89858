"""MoE dispatch and combine, and collectives, on NumPy arrays and PyTorch tensors.

Arrays cross by DLPack, without a copy, and must be contiguous. NumPy has no BF16, so it carries
those values as uint16.
"""

from moebench._core import (
    Communicator,
    Dispatched,
    Moe,
    Refusal,
    __version__,
    has_cuda,
    routes,
)

__all__ = ["Communicator", "Dispatched", "Moe", "Refusal", "__version__", "has_cuda", "routes"]
