"""Holds _core.pyi to the extension, whose signatures mypy's stubtest cannot read."""

import ast
import re
from pathlib import Path

from moebench import _core


def parameters(function: ast.FunctionDef) -> list[tuple[str, str]]:
    """Each name, after a * if it is for keywords only, and its default. An empty one is `...`."""
    args = function.args
    names = [arg.arg for arg in args.posonlyargs + args.args]
    names += [f"*{arg.arg}" for arg in args.kwonlyargs]
    defaults = [*args.defaults, *args.kw_defaults]
    texts = [re.sub(r"^(\(\)|\{\})$", "...", ast.unparse(one)) if one else "" for one in defaults]
    return list(zip(names, [""] * (len(names) - len(texts)) + texts, strict=True))


def compare(declared: list[ast.stmt], bound: object) -> None:
    names = set()
    for node in declared:
        if isinstance(node, ast.AnnAssign):
            names.add(ast.unparse(node.target))
        elif isinstance(node, ast.ClassDef):
            names.add(node.name)
            compare(node.body, getattr(bound, node.name))
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
            member = getattr(bound, node.name)
            assert isinstance(member, property) == bool(node.decorator_list), node.name
            if not isinstance(member, property) and node.name != "__exit__":
                signature = ast.parse(f"def {member.__doc__}: ...").body[0]
                assert parameters(signature) == parameters(node), node.name
    assert {name for name in names if name[0] != "_"} == {
        name for name in vars(bound) if name[0] != "_"
    }


def test_the_stub_describes_the_extension() -> None:
    compare(ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text()).body, _core)
