"""Studies in which expression changes within cell types: false calls of abundance, and `get.differential_expression`.

The samples mix one donor's cells from `pbmc_kang_stimulated`, at rest and after interferon. The references are another
donor's cells at rest.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import options, quiet
from scipy import stats

import sccomp_bayes as scb

HALF = 16
RAISED = "B cells"


class Interferon:
    """Each type's profile at rest and stimulated, summing to 1, and the references."""

    def __init__(self, data: Path) -> None:
        folder = data / "deconvolution" / "pbmc_kang_stimulated"
        self.references = scb.io.read_references(folder / "references.csv.gz")
        self.types = self.references.obs["cell_type"].tolist()
        sums = pd.read_csv(folder / "cell_sums.csv.gz", index_col=0)
        states = (
            sums[[f"{name}|D101|{state}" for name in self.types]].set_axis(self.types, axis=1)
            for state in ["ctrl", "stim"]
        )
        self.rest, self.stimulated = (table / table.sum() for table in states)

    def study(self, treated: pd.DataFrame, fold: float, spread: float, rng: np.random.Generator, half: int) -> AnnData:
        """Two groups, deconvolved. Each sample's types, and each sample's genes, vary by 10% besides."""
        group = np.repeat([0, 1], half)
        shares = rng.lognormal(0, spread, (2 * half, len(self.types)))
        shares[:, self.types.index(RAISED)] *= fold**group
        profiles = np.array([self.rest, treated])[group] * rng.lognormal(0, 0.1, (2 * half, *self.rest.shape))
        expected = np.einsum("sgt,st->sg", profiles, shares / shares.sum(axis=1, keepdims=True))
        counts = rng.poisson(2e6 * expected * rng.lognormal(0, 0.1, expected.shape))
        bulk = AnnData(pd.DataFrame(counts.astype(float), columns=self.rest.index).rename(index=str))
        bulk.obs["group"] = group
        return scb.tl.blend(bulk, self.references, n_jobs=1, copy=True)


def abundance(source: Interferon, n_studies: int) -> None:
    """Calls of the regression, without and with a real change of B cells."""
    rows = []
    for response in [0, 0.1, 0.3, 1]:
        treated = source.rest + response * (source.stimulated - source.rest)
        for fold in [1, 1.5, 2]:
            for seed in range(n_studies):
                bulk = source.study(treated, fold, 0.25, np.random.default_rng(seed), HALF)
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    scb.tl.dm_regression(bulk, "~ group", n_jobs=1)
                called = set(scb.get.effects(bulk).query("selected")["cell_type"])
                logs = np.log(scb.get.fractions(bulk) + 1e-3)
                logs = logs.sub(logs.median(axis=1), axis=0)
                plain = set(
                    logs.columns[stats.false_discovery_control(stats.ttest_ind(logs[:HALF], logs[HALF:]).pvalue) < 0.05]
                )
                true = {RAISED} if fold > 1 else set()
                outcome = {"false call": bool(called - true), "found": bool(called & true)}
                outcome |= {"told": any("within the cell types" in str(one.message) for one in caught)}
                outcome["t-test's false call"] = bool(plain) if fold == 1 else np.nan
                rows.append({"response": response, "fold": fold, **outcome})
    print(pd.DataFrame(rows).groupby(["response", "fold"]).mean().round(2).to_string())


def genes(source: Interferon, n_studies: int) -> None:
    """A type responds in the genes that interferon changes at least twofold; its other genes stay as they are."""
    strong = np.abs(np.log2((source.stimulated + 2e-5) / (source.rest + 2e-5))) > 1
    monocytes = ["Monocytes" in name for name in source.types]
    scenarios = {
        "only abundance changes": (strong & False, 2),
        "only monocytes respond": (strong & monocytes, 1),
        "monocytes respond, B cells double": (strong & monocytes, 2),
        "all types respond": (strong, 1),
    }
    rows = []
    for name, (changed, fold) in scenarios.items():
        for spread, half in [(0.8, HALF), (0.8, 50), (0.25, HALF)]:
            for seed in range(n_studies):
                treated = source.rest.mask(changed, source.stimulated)
                bulk = source.study(treated, fold, spread, np.random.default_rng(seed), half)
                table = scb.get.differential_expression(bulk, source.references, "group")
                true = changed.stack().loc[list(zip(table["gene"], table["cell_type"], strict=True))].to_numpy()
                called = table["selected"].to_numpy()
                rates = {"calls": called.sum(), "true FDR": (called & ~true).sum() / max(called.sum(), 1)}
                rates["power"] = called[true].mean() if true.any() else np.nan
                rows.append({"scenario": name, "SD of log fractions": spread, "samples a group": half, **rates})
    by = ["scenario", "SD of log fractions", "samples a group"]
    print(pd.DataFrame(rows).groupby(by, sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    parts = {"abundance": abundance, "genes": genes}
    args = options(__doc__, data="required", parts=parts, studies=20).parse_args()
    quiet()
    for part in args.parts:
        parts[part](Interferon(args.data), args.studies)
