"""Ready references of human immune cells, from the files of GEDIT at a fixed commit."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import check_option
from ..io._expression import read_references
from ._download import fetch

_ADDRESS = "https://raw.githubusercontent.com/BNadel/GEDIT/be9b33f89842b860821a874b6cb2586bd0d2a050/ReferenceMatrices"
_FILES = {
    "BluePrintV1.0.csv": "e13e3a2553995c335a06c6ba5a7230fed30296be40b98e0337d1e446c4d82e7b",
    "HPCA_Recommended.csv": "b307f7da3aabe5b976e12adf1b7ad0df1e2cefd1d207adf53c6f21ec78170eb9",
}
# Each profile that is used, and its column in one of the files.
_PROFILES = {
    "B|Blueprint naive": "CD38.negative.naive.B.cell",
    "B|Blueprint memory": "memory.B.cell",
    "B|HPCA": "B_cells",
    "CD4 T|Blueprint": "CD4.positive..alpha.beta.T.cell",
    "CD4 T|Blueprint memory": "memory.CD4.positive.alpha.beta.T.cell",
    "CD4 T|HPCA": "T_cells_(CD4+)",
    "CD8 T|Blueprint memory": "memory.CD8.positive.alpha.beta.T.cell",
    "CD8 T|HPCA": "T_cells_(CD8+)",
    "NK|Blueprint": "cytotoxic.CD56.dim.natural.killer.cell",
    "NK|HPCA": "NK_cells",
    "Monocyte|Blueprint": "CD14.positive..CD16.negative.classical.monocyte",
    "Monocyte|HPCA": "Monocytes_CD14+CD16-",
    "Monocyte|HPCA non-classical": "Monocytes_CD16+CD14-",
    "Neutrophil|Blueprint": "mature.neutrophil",
    "Neutrophil|HPCA": "Neutrophils",
}
_IN_TUMOURS = {
    "Macrophage|Blueprint": "macrophage",
    "Macrophage|HPCA": "Macrophage",
    "Fibroblast|HPCA": "Fibroblasts",
    "Endothelial|HPCA": "Endothelial_cells",
}
# Racle et al. measured the leukocytes. Like them, we give macrophages a monocyte's size, and other cells 0.4.
_SIZES = {"B": 0.4016, "CD4 T": 0.3952, "CD8 T": 0.3952, "NK": 0.4396, "Monocyte": 1.4196, "Neutrophil": 0.13}
_SIZES |= {"Macrophage": 1.4196, "Fibroblast": 0.4, "Endothelial": 0.4}


def immune_references(tissue: Literal["blood", "pbmc", "tumour"] = "blood") -> AnnData:
    """References of human immune cells, for bulk samples of blood or tumours with no single cells of their own.

    They come from two platforms, as compiled by Nadel et al. (2021, GigaScience 10:giab002; MIT licence): RNA-seq of
    sorted cells from Blueprint, and the microarrays of the Human Primary Cell Atlas (Mabbott et al., 2013). The cell
    sizes are those of Racle et al. (2017, eLife 6:e26476).

    The two files, 6 MB in all, are downloaded once and checked against their hashes. If `SCCOMP_BAYES_DATA` names a
    folder, they are read from `downloads/immune` in it instead.

    Parameters
    ----------
    tissue
        `"blood"` has B, CD4 T, CD8 T and NK cells, monocytes and neutrophils. `"pbmc"` leaves out neutrophils, which
        hold so little RNA that a trace of their genes counts as many cells. `"tumour"` adds macrophages, fibroblasts
        and endothelial cells; the last two come from microarrays alone, and their sizes are assumed. Cancer cells have
        no reference: see `include_unknown` in :func:`~sccomp_bayes.get.fractions`.

    Returns
    -------
    Profiles × gene symbols, for :func:`~sccomp_bayes.tl.blend`, with `cell_type`, `reference` and `cell_size` in `obs`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> scb.tl.blend(bulk, scb.datasets.immune_references())  # doctest: +SKIP
    >>> scb.get.fractions(bulk)  # doctest: +SKIP
    """
    check_option("tissue", tissue, ["blood", "pbmc", "tumour"])
    columns = _PROFILES | (_IN_TUMOURS if tissue == "tumour" else {})
    if tissue == "pbmc":
        columns = {name: column for name, column in columns.items() if not name.startswith("Neutrophil")}
    table = pd.concat(map(_read, _FILES), axis=1, join="inner")[list(columns.values())]
    references = read_references((1e6 * table / table.sum()).set_axis(list(columns), axis=1))
    references.obs["cell_size"] = np.array([_SIZES[name] for name in references.obs["cell_type"]])
    return references


def _read(file: str) -> pd.DataFrame:
    path = fetch(f"{_ADDRESS}/{file}", _FILES[file], f"downloads/immune/{file}")
    table = pd.read_csv(path, index_col=0)
    return table[table.index.str.match(r"[A-Za-z]", na=False)].groupby(level=0).sum()
