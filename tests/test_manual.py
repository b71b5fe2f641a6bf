"""The docstrings' examples run, and the manual's pages agree with the code."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sccomp_bayes as scb
from sccomp_bayes._limits import LIMITS

ROOT = Path(__file__).parents[1]
CALLS = [
    f"{module}.{name}" for module in ["tl", "get", "pl", "io", "datasets"] for name in getattr(scb, module).__all__
]
needs_manual = pytest.mark.skipif(not (ROOT / "docs").is_dir(), reason="the source distribution has no manual")


@pytest.mark.parametrize("call", CALLS)
def test_docstring_example(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, name = call.split(".")
    example = doctest.DocTestParser().get_doctest(getattr(getattr(scb, module), name).__doc__, {}, call, None, 0)
    assert any(f"scb.{call}(" in line.source for line in example.examples)
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert not outcome.failed


@needs_manual
@pytest.mark.parametrize("page", ["index", "results", "questions", "reporting", "designs", "tree"])
def test_guide_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
    plt.close("all")


@needs_manual
def test_api_page_lists_every_public_call():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^   (\w+\.\w+)$", page, re.MULTILINE)) == sorted(CALLS)


@needs_manual
def test_limits_page_gives_the_limits_in_force():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([\w ]+) \| ([\d,]+) \|", page, re.MULTILINE)
    assert {what.lower(): int(limit.replace(",", "")) for what, limit in rows} == LIMITS


def test_citation_has_this_version():
    assert f"\nversion: {scb.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
