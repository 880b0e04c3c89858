"""What the extension needs to know of each library of arrays."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Kind(NamedTuple):
    # A quicker way to a DLPack capsule than __dlpack__, if any. `wrap` then gets capsules too.
    to_capsule: Callable[[Any], object] | None
    wrap: Callable[[Any], object]
    empty_like: Callable[[Any], object]
    # The number of a GPU's current stream.
    current_stream: Callable[[int], int]
    # Without it, uint16 stands for BF16.
    has_bf16: bool


def kind_of(cls: type) -> Kind | None:
    """Never imports a library, since whoever has one of its arrays has done so."""
    for base in cls.__mro__:
        name = base.__module__.partition(".")[0]
        library: Any = sys.modules.get(name)
        if not hasattr(base, "__dlpack__") or not hasattr(library, "from_dlpack"):
            continue
        if name == "torch":
            return Kind(
                library.utils.dlpack.to_dlpack,
                library.from_dlpack,
                library.empty_like,
                lambda gpu: sys.modules["torch"].cuda.current_stream(gpu).cuda_stream,
                has_bf16=True,
            )
        # Older NumPys make a read-only array of anything that comes by DLPack.
        wrap = library.asarray if name == "numpy" else library.from_dlpack
        return Kind(None, wrap, library.empty_like, lambda gpu: 0, has_bf16=False)
    return None


def array_type(library: str) -> object:
    types = {"numpy": "ndarray", "torch": "Tensor"}
    if library not in types:
        raise ValueError(f"there are no arrays of kind {library!r}; choose numpy or torch")
    return getattr(importlib.import_module(library), types[library])
