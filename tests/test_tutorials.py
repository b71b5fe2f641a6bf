"""The quickstart, the notebooks and the docstrings' examples run, and show what they say they show."""

import re
import runpy
from pathlib import Path

TUTORIALS = Path(__file__).parents[1] / "tutorials"


def test_quickstart_finds_the_truth(capsys):
    runpy.run_path(str(TUTORIALS / "quickstart.py"))
    printed = capsys.readouterr().out
    assert printed.count("Selected 5 of 5 real effects, and 0 of 25 absent ones.") == 2
    assert float(re.search(r"Mean absolute error ([\d.]+),", printed)[1]) < 0.015
