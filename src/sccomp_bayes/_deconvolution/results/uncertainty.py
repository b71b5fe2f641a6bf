"""How far a sample's fractions may be off, by linearising the equation that they solve."""

from dataclasses import dataclass

import numpy as np

from ..estimate import Equation, Estimate
from ..inputs.library import Library
from ..inputs.sizes import CellSizes

_RIDGE = 1e-6
_FEWEST_CELLS, _MOST_CELLS = 1.0, 1e5
PLATFORM_ERROR, UNKNOWN_ERROR = 0.25, 0.4  # `benchmarks/deconvolution_accuracy.py intervals` judges the first


@dataclass(frozen=True)
class Uncertainty:
    """Standard errors of both kinds of fraction, and the pairs of types that trade off against each other.

    `effective_cells` is the number of counted cells that would be as precise as the genes make this sample.
    """

    rna_errors: np.ndarray
    cell_errors: np.ndarray
    effective_cells: float
    confused: np.ndarray


def assess(estimate: Estimate, read: float, gap: float, library: Library, sizes: CellSizes) -> Uncertainty:
    """Add up the scatter of genes, the differences between references, cell sizes, platforms and unknown cells."""
    amounts = library.by_type(estimate.weights)
    by_genes, by_references = _covariances(estimate.equation, read, library)
    total = by_genes + by_references
    rna, to_rna = _normalised(amounts, np.ones(len(amounts)))
    cells, to_cells = _normalised(amounts, sizes.values)
    rna_variances = np.maximum(((to_rna @ total) * to_rna).sum(axis=1), 0)
    cell_variances = ((to_cells @ (total + np.diag((sizes.spread * amounts) ** 2))) * to_cells).sum(axis=1)

    # Left out of this: what shifts a whole study alike, and what a regression learns as variation between samples.
    noise = ((to_cells @ by_genes) * to_cells).sum()
    effective = min(max(max(cells @ (1 - cells), 0.1) / max(noise, 1e-300), _FEWEST_CELLS), _MOST_CELLS)

    spread, together = np.sqrt(np.maximum(total.diagonal(), 0)), rna[:, None] + rna
    confused = total < -0.8 * spread[:, None] * spread
    confused &= (np.minimum.outer(rna_variances, rna_variances) > (0.2 * together) ** 2) & (together > 0.02)

    # A bias that a type's genes share leaves no trace in their scatter. It grows as the fit over all genes worsens.
    bias = PLATFORM_ERROR**2 * gap + (UNKNOWN_ERROR * estimate.unknown) ** 2
    rna_errors, cell_errors = (
        np.sqrt(np.maximum(variances + bias * fractions * (1 - fractions), 0))
        for variances, fractions in [(rna_variances, rna), (cell_variances, cells)]
    )
    return Uncertainty(rna_errors, cell_errors, float(effective), confused)


def _covariances(equation: Equation, read: float, library: Library) -> tuple[np.ndarray, np.ndarray]:
    """Of the types' amounts: from the genes' scatter (a sandwich), and from what genes do together in a reference."""
    types, shares, amounts = library.types, equation.shares, library.by_type(equation.weights)
    rows = equation.weights.nonzero()[0]
    blend = library.members(equation.weights / (amounts[types] + 1e-300))[:, rows] @ equation.profiles[rows]
    own = np.where(amounts[:, None] > 0, blend, equation.means).astype(np.float64)
    weighted = own * equation.leverage
    information = weighted @ own.T
    ridge = _RIDGE * information.diagonal() + 1e-30
    inverse = np.linalg.inv(information + np.diag(ridge))
    influence = inverse @ weighted

    hat = np.minimum(np.einsum("tg,tg->g", influence, own), 0.9)
    scatter = np.maximum((equation.residuals / (1 - hat)) ** 2, read * (amounts @ own))
    undecided = inverse * ridge  # projects onto the directions that no gene informs
    by_genes = (influence * scatter) @ influence.T + (undecided * (amounts**2 + 0.01)) @ undecided.T

    # How the amounts would move if a type's cells were like one of its references, and not like their mean.
    scales, rough = amounts**2 / np.maximum(1 - library.by_type(shares**2), 0.25), influence.astype(np.float32)
    shifts = (equation.profiles @ rough.T - (equation.means @ rough.T)[types]).astype(np.float64)
    gene_variances = np.maximum(scales.astype(np.float32) @ equation.variances, 0)
    # The sandwich already has the part that is independent between genes.
    together = (shifts.T * shares * scales[types]) @ shifts - (influence * gene_variances) @ influence.T
    values, axes = np.linalg.eigh(together)
    return by_genes, (axes * np.maximum(values, 0)) @ axes.T


def _normalised(amounts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fractions in proportion to `amounts / sizes`, and their derivatives in `amounts`."""
    total = (amounts / sizes).sum()
    fractions = amounts / sizes / total
    return fractions, (np.eye(len(sizes)) - fractions[:, None]) / (sizes * total)
