"""One made-up study of a tissue, with known effects: single cells of some patients, and bulk samples of others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import softmax

from .._labels import text_index
from .._slots.store.tables import annotation_table

_TYPES = pd.DataFrame(
    [
        ("CD4 T", "Lymphoid", "THL", 0.20, 0.20, 0.8),
        ("CD8 T", "Lymphoid", "CTX", 0.13, 0.25, 0.8),
        ("NK", "Lymphoid", "NKR", 0.08, 0.30, 0.9),
        ("B", "Lymphoid", "BLY", 0.09, 0.45, 0.9),
        ("Monocyte", "Myeloid", "MNC", 0.08, 0.30, 1.2),
        ("Macrophage", "Myeloid", "MPG", 0.06, 0.35, 1.7),
        ("Dendritic", "Myeloid", "DNC", 0.03, 0.30, 1.4),
        ("Fibroblast", "Stromal", "FBL", 0.16, 0.30, 1.5),
        ("Endothelial", "Stromal", "ENL", 0.12, 0.20, 1.2),
        ("Pericyte", "Stromal", "PRC", 0.05, 0.25, 1.0),
    ],
    columns=["cell_type", "lineage", "marker", "share", "noise", "size"],
).set_index("cell_type")
_LINEAGE_MARKERS = {"Lymphoid": "LYM", "Myeloid": "MYE", "Stromal": "STR"}
_LINEAGE_CODES = pd.factorize(_TYPES["lineage"])[0]
_EFFECTS = {
    "age": {"CD8 T": -0.03},
    "sex[male]": {},
    "disease[fibrosis]": {  # the median over all types is 0, as it is for `coef`
        **{"CD8 T": -0.2, "NK": -1.0},
        **{"Monocyte": 0.8, "Macrophage": 1.2, "Dendritic": 0.7},
        **{"Fibroblast": 0.5, "Endothelial": -0.5, "Pericyte": -0.3},
    },
}
_PAIRED_EFFECTS = {
    "age": _EFFECTS["age"],
    "sex[male]": {},
    "condition[treated]": {"B": -1.0, "Monocyte": 0.6},
    "condition[recovered]": {"B": -0.5},
}
_N_GENES, _MARKERS_A_GROUP, _CELLS_A_SAMPLE, _READS_A_CELL = 400, 12, 350, 350


def simulated_cells(*, paired: bool = False, rng: int | np.random.Generator | None = 0) -> AnnData:
    """Single cells of a made-up study: 36 patients, 10 cell types in 3 lineages, and 400 genes.

    Fibrosis remodels the tissue. It raises the myeloid types and fibroblasts, lowers NK and endothelial cells, and
    lowers pericytes and CD8 T cells a little. Age lowers CD8 T cells alone, and sex does nothing.

    Each type varies between patients by its own amount, the types of a lineage vary together, and every patient has
    their own expression profiles. Marker genes are named after their type or lineage; none of the names is meant as a
    real gene's.

    Parameters
    ----------
    paired
        Instead, 12 patients who each give a sample at `baseline`, when `treated` and when `recovered`. Patients differ
        by more than the treatment does, which lowers B cells and raises monocytes; B cells only half recover.
    rng
        Seed of the patients and their cells. The genes and the effects are always the same.

    Returns
    -------
    Cells × genes, with raw counts in `X`.

    `obs`
        `patient`, `cell_type` and `lineage`; if `paired`, also `sample` and `condition`.
    `var["marker_of"]`
        The cell type or lineage that a gene marks.
    `uns["patient_metadata"]`
        `age` in years, `sex` and, unless `paired`, `disease`, indexed by patient.
    `uns["true_effects"]`
        `cell_type`, `covariate` and `coef`, named and scaled as in :func:`~sccomp_bayes.get.effects`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> adata = scb.datasets.simulated_cells()
    >>> adata.uns["patient_metadata"].shape
    (36, 3)
    """
    generator = np.random.default_rng(rng)
    patients = _patients("P", 12 if paired else 36, generator)
    samples = patients.assign(patient=patients.index)
    if paired:
        patients, conditions = patients.drop(columns="disease"), ["baseline", "treated", "recovered"]
        samples = samples.loc[samples.index.repeat(len(conditions))]
        samples["condition"] = pd.Categorical(conditions * len(patients), conditions)
        samples["sample"] = samples["patient"] + "_" + samples["condition"].astype(str)
    patient_of_sample = patients.index.get_indexer(samples["patient"])
    effects = _PAIRED_EFFECTS if paired else _EFFECTS
    noise = _composition_noise(len(samples), generator)
    if paired:
        noise = 0.5 * noise + 1.8 * _composition_noise(len(patients), generator)[patient_of_sample]
    n_cells = generator.lognormal(np.log(_CELLS_A_SAMPLE), 0.3, len(samples)).astype(int)
    counts = generator.multinomial(n_cells, _fractions(samples, effects, noise))

    cells = generator.permutation(np.repeat(np.arange(counts.size), counts.ravel()))
    sample, cell_type = np.divmod(cells[np.argsort(cells // len(_TYPES), kind="stable")], len(_TYPES))
    genes = _genes()
    profiles = genes.of_patients(len(patients), generator)
    depth = _READS_A_CELL * _TYPES["size"].to_numpy()[cell_type] * generator.lognormal(0, 0.3, len(sample))
    depth *= generator.lognormal(0, 0.15, len(samples))[sample]
    rates = profiles[patient_of_sample[sample], cell_type] * depth[:, None]
    rates *= 0.5 + 0.5 * generator.standard_exponential(rates.shape, np.float32)  # transcription comes in bursts

    obs = samples[["sample", "patient", "condition"] if paired else ["patient"]].iloc[sample]
    obs = obs.set_axis(text_index(f"cell{number:05}" for number in range(len(obs)))).assign(
        cell_type=pd.Categorical.from_codes(cell_type, _TYPES.index),
        lineage=pd.Categorical.from_codes(_LINEAGE_CODES[cell_type], list(_LINEAGE_MARKERS)),
    )
    return AnnData(
        sparse.csr_matrix(generator.poisson(rates).astype(np.float32)),
        obs=annotation_table(obs),
        var=genes.var,
        uns={"patient_metadata": annotation_table(patients), "true_effects": _effects_table(effects)},
    )


def simulated_bulk(*, n_samples: int = 40, rng: int | np.random.Generator | None = 1) -> AnnData:
    """Bulk RNA-seq of further patients from the study of `simulated_cells`, with the same genes and effects.

    These patients have expression profiles of their own, and the bulk protocol captures each gene a little
    differently, so no reference from the single cells fits exactly.

    Parameters
    ----------
    n_samples
        The number of patients, each with one sample.
    rng
        Seed of the patients and their reads.

    Returns
    -------
    Samples × genes, with read counts in `X`.

    `obs`
        `age`, `sex` and `disease`.
    `obsm["true_fractions"]`
        A DataFrame of each sample's fractions of cells.
    `uns["true_effects"]`
        As in :func:`simulated_cells`.

    Examples
    --------
    >>> import sccomp_bayes as scb
    >>> scb.datasets.simulated_bulk().obsm["true_fractions"].shape
    (40, 10)
    """
    generator, genes = np.random.default_rng(rng), _genes()
    patients = _patients("B", n_samples, generator)
    fractions = _fractions(patients, _EFFECTS, _composition_noise(n_samples, generator))
    rna = np.einsum("st,stg->sg", fractions * _TYPES["size"].to_numpy(), genes.of_patients(n_samples, generator))
    rna *= genes.bulk_capture
    depth = generator.lognormal(np.log(500_000), 0.3, (n_samples, 1))
    bulk = AnnData(
        generator.poisson(depth * rna / rna.sum(axis=1, keepdims=True)).astype(np.float32),
        obs=annotation_table(patients),
        var=genes.var,
        uns={"true_effects": _effects_table(_EFFECTS)},
    )
    bulk.obsm["true_fractions"] = pd.DataFrame(fractions, bulk.obs_names, text_index(_TYPES.index))
    return bulk


@dataclass(frozen=True)
class _Genes:
    var: pd.DataFrame
    log_profiles: np.ndarray
    bulk_capture: np.ndarray

    def of_patients(self, n_patients: int, generator: np.random.Generator) -> np.ndarray:
        """Patients x types x genes, summing to 1: a patient shifts a gene in all types, and in each on its own."""
        everywhere = generator.normal(0, 0.12, (n_patients, 1, _N_GENES))
        by_type = generator.normal(0, 0.15, (n_patients, *self.log_profiles.shape))
        return softmax(self.log_profiles + everywhere + by_type, axis=-1)


def _genes() -> _Genes:
    generator = np.random.default_rng(2024)
    groups = {**_TYPES["marker"].to_dict(), **_LINEAGE_MARKERS}
    marker_of = np.repeat(list(groups), _MARKERS_A_GROUP)
    names = [f"{stem}{number + 1}" for stem in groups.values() for number in range(_MARKERS_A_GROUP)]
    n_markers = len(names)
    names += [f"HKG{number + 1}" for number in range(_N_GENES - n_markers)]

    log_profiles = generator.normal(0, 1.1, _N_GENES) + generator.normal(0, 0.2, (len(_TYPES), _N_GENES))
    log_profiles += generator.normal(0, 0.3, (len(_LINEAGE_MARKERS), _N_GENES))[_LINEAGE_CODES]
    is_marked = (_TYPES[["lineage"]].to_numpy() == marker_of) | (_TYPES.index.to_numpy()[:, None] == marker_of)
    log_profiles[:, :n_markers] = generator.normal(-1.3, 0.5, n_markers) + generator.normal(0, 0.3, is_marked.shape)
    log_profiles[:, :n_markers] += is_marked * generator.uniform(2, 3.5, n_markers)
    var = pd.DataFrame({"marker_of": [*marker_of.tolist(), *[None] * (_N_GENES - n_markers)]}, index=names)
    return _Genes(annotation_table(var), log_profiles, generator.lognormal(0, 0.15, _N_GENES))


def _patients(prefix: str, n_patients: int, generator: np.random.Generator) -> pd.DataFrame:
    number = np.arange(n_patients)
    columns = {
        "age": generator.integers(25, 81, n_patients),
        "sex": pd.Categorical.from_codes(number // 2 % 2, ["female", "male"]),
        "disease": pd.Categorical.from_codes(number % 2, ["control", "fibrosis"]),
    }
    return pd.DataFrame(columns, index=text_index(f"{prefix}{n + 1:02}" for n in number))


def _composition_noise(n_samples: int, generator: np.random.Generator) -> np.ndarray:
    by_lineage = generator.normal(0, 0.15, (n_samples, len(_LINEAGE_MARKERS)))[:, _LINEAGE_CODES]
    return by_lineage + generator.normal(0, _TYPES["noise"], (n_samples, len(_TYPES)))


def _fractions(samples: pd.DataFrame, effects: dict[str, dict[str, float]], noise: np.ndarray) -> np.ndarray:
    log_abundance = np.log(_TYPES["share"].to_numpy()) + noise
    for covariate, coefs in effects.items():
        column, _, level = covariate.rstrip("]").partition("[")
        values = samples[column] == level if level else samples[column] - 50
        log_abundance += np.outer(values, [coefs.get(name, 0.0) for name in _TYPES.index])
    return softmax(log_abundance, axis=1)


def _effects_table(effects: dict[str, dict[str, float]]) -> pd.DataFrame:
    rows = [(name, covariate, coefs.get(name, 0.0)) for covariate, coefs in effects.items() for name in _TYPES.index]
    return annotation_table(pd.DataFrame(rows, columns=["cell_type", "covariate", "coef"])).reset_index(drop=True)
