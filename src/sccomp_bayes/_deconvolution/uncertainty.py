"""How far a sample's fractions may be off, by linearising the equation that they solve."""

from dataclasses import dataclass

import numpy as np

from .estimate import Estimate
from .kernels.departures import add_departures
from .library import Library
from .sizes import CellSizes

_RIDGE = 1e-6
_FEWEST_CELLS, _MOST_CELLS = 1.0, 1e5


@dataclass(frozen=True)
class Uncertainty:
    """Standard errors of both kinds of fraction, and the pairs of types that trade off against each other.

    `effective_cells` is the number of counted cells that would be as precise as the genes make this sample.
    """

    rna_errors: np.ndarray
    cell_errors: np.ndarray
    effective_cells: float
    confused: np.ndarray


def assess(estimate: Estimate, library: Library, sizes: CellSizes) -> Uncertainty:
    """Add up the scatter of genes, the differences between references, and the variation in cell size."""
    amounts = library.by_type(estimate.weights)
    by_genes, by_references = _covariances(estimate, library, amounts)
    rna, to_rna = _normalised(amounts, np.ones(len(amounts)))
    cells, to_cells = _normalised(amounts, sizes.values)
    total = by_genes + by_references
    rna_covariance = to_rna @ total @ to_rna.T
    cell_variances = ((to_cells @ (total + np.diag((sizes.spread * amounts) ** 2))) * to_cells).sum(axis=1)

    # Left out of this: what shifts a whole study alike, and what a regression learns as variation between samples.
    noise = ((to_cells @ by_genes) * to_cells).sum()
    effective = np.clip(max(cells @ (1 - cells), 0.1) / max(noise, 1e-300), _FEWEST_CELLS, _MOST_CELLS)

    rna_errors = np.sqrt(np.maximum(np.diag(rna_covariance), 0))
    spread, together = np.sqrt(np.maximum(np.diag(total), 0)), rna[:, None] + rna
    confused = total < -0.8 * np.outer(spread, spread)
    confused &= (np.minimum.outer(rna_errors, rna_errors) > 0.2 * together) & (together > 0.02)
    return Uncertainty(rna_errors, np.sqrt(np.maximum(cell_variances, 0)), float(effective), confused)


def _covariances(estimate: Estimate, library: Library, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the types' amounts: from the genes' scatter (a sandwich), and from what genes do together in a reference."""
    types, trust = library.types, library.within_type(estimate.trust)
    blend = estimate.weights + 1e-9 * trust
    own = (library.members(library.within_type(blend)) @ estimate.profiles).astype(np.float64)
    weighted = own * estimate.leverage
    information = weighted @ own.T
    ridge = _RIDGE * np.diag(information) + 1e-30
    inverse = np.linalg.inv(information + np.diag(ridge))
    influence = inverse @ weighted

    hat = np.minimum(np.einsum("tg,tg->g", influence, own), 0.9)
    scatter = np.maximum((estimate.residuals / (1 - hat)) ** 2, estimate.read * (amounts @ own))
    undecided = inverse * ridge  # projects onto the directions that no gene informs
    by_genes = (influence * scatter) @ influence.T + (undecided * (amounts**2 + 0.01)) @ undecided.T

    # How the amounts would move if a type's cells were like one of its references, and not like their mean.
    shifts, gene_variances = np.zeros((len(types), len(amounts))), np.zeros(own.shape[1])
    shares = trust / np.maximum(1 - library.by_type(trust**2), 0.25)[types] * amounts[types] ** 2
    means = library.members(trust) @ estimate.profiles
    add_departures(estimate.profiles, means, types, shares, influence.astype(np.float32), shifts, gene_variances)
    # The sandwich already has the part that is independent between genes.
    values, axes = np.linalg.eigh((shifts.T * shares) @ shifts - (influence * gene_variances) @ influence.T)
    return by_genes, (axes * np.maximum(values, 0)) @ axes.T


def _normalised(amounts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fractions in proportion to `amounts / sizes`, and their derivatives in `amounts`."""
    total = (amounts / sizes).sum()
    fractions = amounts / sizes / total
    return fractions, (np.eye(len(sizes)) - fractions[:, None]) / (sizes * total)
