"""Finds the adapters that --backend names."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from moebench import adapters
from moebench.adapters import Adapter


class LoadError(Exception):
    """Its message names the cause and the fix."""


class Backend(NamedTuple):
    name: str
    # None for a route that is there already.
    adapter: type[Adapter] | None = None


def load(wanted: Sequence[str], routes: Sequence[str]) -> list[Backend]:
    """The back end for each item of --backend."""
    _keep_mpi4py_from_starting_mpi()
    modules = pkgutil.iter_modules(adapters.__path__)
    shipped = [module.name.replace("_", "-") for module in modules if module.name[0] != "_"]
    backends: list[Backend] = []
    for item in wanted:
        name = item.lower()
        taken = [backend.name for backend in backends]
        if name in routes or (name in shipped and name in taken):
            backends.append(Backend(name))
        elif name in shipped:
            backends.append(Backend(name, _adapter_in(_import(name, None), name)))
        elif item.endswith(".py"):
            name = _name_of_file(Path(item), [*routes, *shipped, *taken])
            backends.append(Backend(name, _adapter_in(_import(name, Path(item)), item)))
        else:
            raise LoadError(
                f"{item[:60]!r} is not known; choose from {', '.join([*routes, *shipped])}, "
                "or give an adapter's .py file"
            )
    return backends


def _keep_mpi4py_from_starting_mpi() -> None:
    """The harness starts MPI itself, after it has pinned the rank and started its watchdog."""
    if importlib.util.find_spec("mpi4py") is not None:
        importlib.import_module("mpi4py").rc(initialize=False, finalize=False)


def _name_of_file(path: Path, taken: Sequence[str]) -> str:
    if not path.is_file():
        raise LoadError(f"there is no file {path}; check the path, which every host must have")
    # The name goes into file names, tables and lists of options.
    name = re.sub(r"[^a-z0-9_-]+", "_", path.stem.lower()).lstrip("_-")[:32]
    if not name:
        raise LoadError(f"{path} gives no name; rename it with ASCII letters")
    if name in taken:
        raise LoadError(f"{path} would be a second back end called {name}; rename the file")
    return name


def _import(name: str, path: Path | None) -> ModuleType:
    try:
        if path is None:
            return importlib.import_module(f"{adapters.__name__}.{name.replace('-', '_')}")
        # As for a script, the modules beside it can be imported.
        sys.path.append(str(path.resolve().parent))
        spec = importlib.util.spec_from_file_location(f"moebench_adapter_{name}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    except ModuleNotFoundError as error:
        raise LoadError(
            f"{path or name} needs the Python module {error.name}; install it, or choose another"
        ) from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = (
            "" if isinstance(error, SyntaxError) else f" ({frames[-1][0]}, line {frames[-1][1]})"
        )
        raise LoadError(
            f"importing {path or name} raised {type(error).__name__}: {error}{place}"
        ) from error


def _adapter_in(module: ModuleType, source: str) -> type[Adapter]:
    found = {
        value
        for name, value in inspect.getmembers(module, inspect.isclass)
        if issubclass(value, Adapter) and value.__module__ == module.__name__ and name[0] != "_"
    }
    if len(found) != 1:
        raise LoadError(
            f"{source} defines {len(found)} public subclasses of moebench.adapters.Adapter; "
            "it needs one"
        )
    adapter: type[Adapter] = found.pop()
    rules = {
        "a dispatch() and a combine()": not inspect.isabstract(adapter),
        'arrays = "numpy" or "torch"': adapter.arrays in ("numpy", "torch"),
        'arrays = "torch" on a GPU': adapter.arrays == "torch" or not adapter.on_gpu,
        'dtypes such as ("bf16",)': isinstance(adapter.dtypes, tuple | list),
        'layouts among ("expert", "rank")': set(adapter.layouts) <= {"expert", "rank"},
        'id_dtype = "int32" or "int64"': adapter.id_dtype in ("int32", "int64"),
        "handles of at least 1": isinstance(adapter.handles, int) and adapter.handles >= 1,
        f"the Python module {adapter.arrays}": importlib.util.find_spec(adapter.arrays) is not None,
    }
    for rule, holds in rules.items():
        if not holds:
            raise LoadError(f"{adapter.__name__} in {source} needs {rule}")
    return adapter
