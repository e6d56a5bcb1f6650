"""The lazy top-level names: their types, and the optional modules."""

import ast
from pathlib import Path

import pcfast


def test_the_stub_lists_exactly_the_lazy_names():
    tree = ast.parse(Path(pcfast.__file__).with_suffix(".pyi").read_text("utf-8"))
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    exported = {alias.asname: node.module for node in imports for alias in node.names}
    assert exported == pcfast._MODULES | dict.fromkeys(pcfast._EXTRAS)


def test_a_missing_library_names_its_extra(run_python):
    printed = run_python("""
        import inspect, sys
        sys.modules.update(torch=None, dask=None, matplotlib=None)
        import pcfast
        for extra in "dask", "torch":
            try:
                getattr(pcfast, extra)
            except ImportError as error:
                print(error)
        del sys.modules["torch"]  # SciPy takes any entry there for the library
        inspect.getmembers(pcfast)
        try:
            import pcfast.plot
        except ImportError as error:
            print(error)
    """)
    assert printed.splitlines() == [
        f"pcfast.{extra} needs {library}. Install it with: pip install 'pcfast[{extra}]'"
        for extra, library in [("dask", "dask"), ("torch", "torch"), ("plot", "matplotlib")]
    ]
