"""The results that each release stores for later ones to read, and the tables that they must keep giving.

Run it with a release installed, and the folder of its format as the argument. Never write a folder again.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import sccomp_bayes as scb

FITS = {
    "robust": {"formula": "~ arm * sex + age + (1|donor)", "adjust": "log(titre)", "tree": True},
    "published": {"formula": "~ arm * sex + age", "model": "published", "tree": True},
}
BLENDS = {"blend_robust": {}, "blend_published": {"model": "published"}}


def regression_tables(data):
    draws = scb.get.posterior(data)["posterior"].to_dataset().mean(["chain", "draw"])
    return {
        "effects": scb.get.effects(data),
        "node_effects": scb.get.node_effects(data),
        "contrast": scb.get.contrast(data, "arm", "C", "B", at={"sex": "f"}),
        "node_contrast": scb.get.contrast(data, "age", 70, 40, nodes=True),
        "predict": scb.get.predict(data, {"arm": ["A", "C"], "age": 50}, average_others=True),
        "predictive_check": scb.get.predictive_check(data),
        "outliers": scb.get.outliers(data),
        "tree": scb.get.cell_type_tree(data),
        "posterior": draws[["coef", "intercept"]].to_dataframe().reset_index(),
    }


def blend_tables(data):
    return {
        "fractions": scb.get.fractions(data).reset_index(drop=True),
        "rna_fractions": scb.get.fractions(data, kind="rna").reset_index(drop=True),
        "intervals": scb.get.fraction_intervals(data),
        "fit": scb.get.blend_fit(data).reset_index(drop=True),
        "weights": scb.get.reference_weights(data),
        "abundance": scb.get.abundance(data).to_df().reset_index(drop=True),
    }


def _study():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.uniform(20, 80, 24).round(1),
        "titre": rng.uniform(1, 500, 24),
        "sex": np.tile(["f", "m"], 12),
        "arm": np.repeat(["A", "B", "C"], 8),
        "donor": [f"d{i % 8}" for i in range(24)],
    }
    samples, types = pd.DataFrame(columns, [f"s{i}" for i in range(24)]), ["Epi (basal)", "CD4+ T", "NK/T", "B", "DC"]
    alpha = 60 * np.where(np.outer(samples["arm"] == "C", np.array(types) == "NK/T"), 0.25, 1)
    counts = pd.DataFrame([rng.multinomial(2000, rng.dirichlet(row)) for row in alpha], samples.index, types)
    table = scb.io.read_abundance(counts, samples)
    scb.tl.cell_type_tree(table, "(((CD4+ T, NK/T)T, B)lymphoid, DC, Epi (basal));")
    return table


def mixtures():
    """Six bulk samples, and two references of each of three cell types."""
    rng = np.random.default_rng(0)
    profiles = np.repeat(rng.lognormal(3, 1.5, (300, 3)), 2, axis=1) * rng.lognormal(0, 0.2, (300, 6))
    genes, names = [f"g{g}" for g in range(300)], [f"{kind}|{study}" for kind in ["B", "T", "NK"] for study in "xy"]
    bulk = rng.poisson(20 * profiles @ rng.dirichlet(np.ones(6), 6).T)
    return (
        scb.io.read_bulk(pd.DataFrame(bulk, genes, list("abcdef"))),
        scb.io.read_references(pd.DataFrame(profiles, genes, names)),
    )


def _save(folder, name, data, tables):
    data.write_h5ad(folder / f"{name}.h5ad", compression="gzip")
    for what, table in tables.items():
        table.to_csv(folder / f"{name}.{what}.csv", index=False, float_format="%.7g")


if __name__ == "__main__":
    for name, options in FITS.items():
        fitted = scb.tl.dm_regression(_study(), n_chains=2, n_draws=40, copy=True, **options)
        _save(Path(sys.argv[1]), name, fitted, regression_tables(fitted))
    for name, options in BLENDS.items():
        blended = scb.tl.blend(*mixtures(), cell_sizes={"B": 1, "T": 0.8, "NK": 1.3}, copy=True, **options)
        _save(Path(sys.argv[1]), name, blended, blend_tables(blended))
