"""Imports run one way."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pcfast

LAYERS = [
    {"_native"},
    {"_runtime"},
    {"_inputs"},
    {"_arrays", "kernels"},
    {"_steps"},
    {"metrics"},
    {"alignment", "combination"},
    {"references"},
    {"estimators"},
    {"storage"},
    {"torch", "dask", "plot", "__main__", "__init__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def test_no_module_imports_from_a_later_layer():
    root, edges = Path(pcfast.__file__).parent, set()
    for path in root.rglob("*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                edges |= {(parts[1], f"{module}.{name.name}".split(".")[1]) for name in node.names}
    assert not {(user, used) for user, used in edges if DEPTH.get(used, 0) > DEPTH[user]}
    assert not {("alignment", "combination"), ("combination", "alignment")} & edges


def test_no_two_classes_share_a_name():
    root = Path(pcfast.__file__).parent
    code = "".join(path.read_text("utf-8") for ending in ("*.py", "*.pyx") for path in root.rglob(ending))
    names = re.findall(r"(?m)^(?:cdef )?class (\w+)", code)
    assert not {name for name in names if names.count(name) > 1}
