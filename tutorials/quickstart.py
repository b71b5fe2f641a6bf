"""Run the regression and the deconvolution on the simulated study, and print what they find beside the truth."""

import pandas as pd
from anndata import AnnData

import sccomp_bayes as scb


def show(table: pd.DataFrame, index: bool = True) -> None:
    """Print a table to three decimals."""
    print(table.to_string(index=index, float_format="{:.3f}".format), end="\n\n")


def show_effects(data: AnnData) -> None:
    """Print the effects that are selected or real, and count the hits and the false calls."""
    truth = data.uns["true_effects"].rename(columns={"coef": "true_coef"})
    effects = scb.get.effects(data, fdr=0.05).merge(truth, on=["covariate", "cell_type"])
    selected, real = effects["selected"], effects["true_coef"] != 0
    holds = effects["true_coef"].between(effects["lower"], effects["upper"])
    columns = ["covariate", "cell_type", "true_coef", "coef", "lower", "upper", "ppi", "selected"]
    show(effects.loc[selected | real, columns], index=False)
    print(
        f"Selected {(selected & real).sum()} of {real.sum()} real effects, "
        f"and {(selected & ~real).sum()} of {(~real).sum()} absent ones.\n"
        f"The 95% interval, from lower to upper, holds the truth for {(holds & real).sum()} of the real effects.\n"
    )


cells = scb.datasets.simulated_cells()
print(f"1. Which cell types change? {cells.n_obs:,} cells of {cells.obs['patient'].nunique()} patients.\n")
print("coef is the change in log abundance, so 0.69 is a doubling. ppi says how sure the model is, from 0 to 1.\n")
scb.tl.cell_abundance(cells, "patient", "cell_type")
scb.tl.dm_regression(cells, "~ age + sex + disease")
show_effects(cells)

bulk = scb.datasets.simulated_bulk()
print(f"2. What is in a bulk sample? {bulk.n_obs} further patients, with the cells above as references.\n")
references = scb.tl.reference_profiles(cells, "cell_type", "patient")
scb.tl.blend(bulk, references)
true_fractions = bulk.obsm["true_fractions"]
agreement = scb.get.concordance(bulk, true_fractions)[["mae", "ccc"]]
means = pd.DataFrame({"true_fraction": true_fractions.mean(), "estimate": scb.get.fractions(bulk).mean()})
show(means.join(agreement))
print("Mean absolute error {mae:.3f}, mean concordance {ccc:.3f}.\n".format(**agreement.loc["mean"]))

print("3. Which cell types change in the bulk samples?\n")
scb.tl.dm_regression(bulk, "~ age + sex + disease")
show_effects(bulk)
