"""Imports point one way, and importing the package costs next to nothing."""

import ast
import inspect
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sccomp_bayes as scb

PACKAGE = Path(scb.__file__).parent
CORES = {"_regression", "_deconvolution", "_tree"}
MAY_IMPORT = {
    "_compute": set(),
    "_tree": set(),
    "_regression": {"_compute", "_tree"},
    "_deconvolution": {"_compute"},
    "_slots": CORES,
    "io": {"_slots"},
    "datasets": {"_slots", "io"},
    "tl": {"_slots", "_compute", *CORES},
    "get": {"_slots", "_compute", *CORES},
    "pl": {"get"},
}


def imports_of(layer):
    for source in (PACKAGE / layer).rglob("*.py"):
        package = ".".join(source.parent.relative_to(PACKAGE.parent).parts)
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ([*module.split("."), alias.name] for alias in node.names)


def test_every_layer_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    imported = list(imports_of(layer))
    layers = {parts[1] for parts in imported if parts[0] == "sccomp_bayes"} & set(MAY_IMPORT)
    assert layers <= {layer, *MAY_IMPORT[layer]}
    if layer in {"_compute", *CORES}:
        assert not {parts[0] for parts in imported} & {"anndata", "mudata", "scanpy", "matplotlib"}


def test_importing_loads_nothing_heavy():
    script = "import sys, sccomp_bayes as scb; scb.get.effects, scb.io.read_abundance; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "sccomp_bayes.get._effects" in loaded
    assert not {"numba", "scanpy", "matplotlib.pyplot", "mudata"} & set(loaded)


@pytest.mark.parametrize("module", ["tl", "get", "pl", "io", "datasets"])
def test_public_calls_document_every_parameter(module):
    for name in getattr(scb, module).__all__:
        function = getattr(getattr(scb, module), name)
        parameters = inspect.signature(function).parameters
        entries = {word.strip() for line in function.__doc__.splitlines() for word in line.split(",")}
        assert set(parameters) <= entries, name
        assert not re.search(r"^ *\{\w+\}$", function.__doc__, re.MULTILINE), name
        assert ("mod" in parameters) == ("data" in parameters), name
