"""As much of Spack as package.py uses, so that the recipe can be tried without it."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Callable
from unittest import SkipTest, mock


class Prefix(str):
    """A path whose attributes are what lies below it."""

    def join(self, name: str) -> Prefix:
        return Prefix(f"{self}/{name}")

    def __getattr__(self, name: str) -> Prefix:
        return self.join(name)


class Spec(dict):
    """Maps the names of dependencies to their descriptions."""

    def __init__(self, variants: dict[str, object], **dependencies: SimpleNamespace) -> None:
        super().__init__(dependencies)
        self.variants = {name: SimpleNamespace(value=value) for name, value in variants.items()}

    def satisfies(self, switch: str) -> bool:
        return self.variants[switch[1:]].value == (switch[0] == "+")


class CMakePackage:
    run_tests = False

    def __init__(self, spec: Spec, prefix: str = "") -> None:
        self.spec = spec
        self.prefix = Prefix(prefix)

    @staticmethod
    def define(name: str, value: object) -> str:
        if isinstance(value, bool):
            return f"-D{name}:BOOL={'ON' if value else 'OFF'}"
        return f"-D{name}:STRING={';'.join(value) if isinstance(value, tuple) else value}"

    def define_from_variant(self, name: str, variant: str) -> str:
        return self.define(name, self.spec.variants[variant].value)


class CudaPackage:
    cuda_arch_values = ("80", "90")


def executable(path: str) -> Callable[..., object]:
    return lambda *arguments: subprocess.run([path, *arguments], check=True)


def load_recipe(path: Path, major_version: int) -> type:
    """The recipe's class, with the base classes where that version of Spack keeps them."""
    variants = {"cuda", "cuda_arch"}
    api = {name: mock.Mock() for name in ("conflicts", "depends_on", "find_libraries", "version")}
    api["LibraryList"] = list
    api.update(Executable=executable, SkipTest=SkipTest, variant=lambda n, **_: variants.add(n))
    contents = {"spack": {}, "spack.package": api}
    if major_version == 0:
        api.update(CMakePackage=CMakePackage, CudaPackage=CudaPackage)
    else:
        contents["spack_repo.builtin.build_systems.cmake"] = {"CMakePackage": CMakePackage}
        contents["spack_repo.builtin.build_systems.cuda"] = {"CudaPackage": CudaPackage}
    modules = {name: ModuleType(name) for name in contents}
    for name, module in modules.items():
        vars(module).update(contents[name])
    source = importlib.util.spec_from_file_location("recipe", path)
    recipe = importlib.util.module_from_spec(source)
    with mock.patch.dict(sys.modules, modules):
        source.loader.exec_module(recipe)
    recipe.Moebench.declared_variants = variants
    return recipe.Moebench
