"""Execute the notebooks in place, and keep the outputs that belong in the manual.

python tutorials/execute.py [NOTEBOOK ...]
"""

import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

# Of what goes to stderr, only this package's warnings are results. The rest is progress, or names local paths.
_WARNING = re.compile(r"(?:Data|Convergence)Warning: .*\n")


def execute(notebook: nbformat.NotebookNode) -> None:
    """Run `notebook` in an empty folder, and replace its outputs."""
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=folder)
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [tidied for output in cell.outputs if (tidied := _tidy(output))]


def _tidy(output: nbformat.NotebookNode) -> nbformat.NotebookNode | None:
    if output.get("name") == "stderr":
        output.text = "".join(_WARNING.findall(output.text))
        return output if output.text else None
    return None if "application/vnd.jupyter.widget-view+json" in output.get("data", {}) else output


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path, flush=True)
        notebook = nbformat.read(path, as_version=4)
        execute(notebook)
        nbformat.write(notebook, path)
