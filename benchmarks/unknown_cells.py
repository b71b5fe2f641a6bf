"""Cells with no reference: fits the constants that turn signs into a share, and judges them on tissues left out."""

import numpy as np
import pandas as pd
from harness import options, quiet
from mixtures import Case, complete, made_cases, read_cases, unknown_cases
from scipy import optimize

from sccomp_bayes._deconvolution.estimate import Sample
from sccomp_bayes._deconvolution.robust.model import Robust
from sccomp_bayes._deconvolution.robust.unknown import Calibration, Signs, Unknown
from sccomp_bayes._slots.read.bulk import match_bulk
from sccomp_bayes._slots.read.references import read_references

# How much each group of cases counts. Those without unknown cells count most: a false alarm distorts a good fit.
WEIGHTS = {"complete": 3, "complete, made": 1.5, "real": 0.5, "a type left out": 1.5, "foreign": 1.5}
WEIGHTS["subtypes of one type"] = 0.3


def signs_of(case: Case) -> list[Signs]:
    """What each sample shows, as the default model measures it."""
    bulk, seen = match_bulk(case.bulk, read_references(case.references, None), None, False, None), []
    model = Robust(bulk.library)
    model.survey.unknown_cells.calibration = lambda signs: seen.append(signs) or Unknown()
    for values in bulk.select(np.asarray(bulk.matrix, float)):
        model.estimate(Sample.of(values, (values % 1 == 0).all()), 0)
    return seen


def calibrated(table: pd.DataFrame) -> Calibration:
    """A logistic regression for whether there are unknown cells, and least squares for their share."""
    clear = table[(table["true"] == 0) | (table["true"] > 0.2)]
    x, side = np.column_stack([np.ones(len(clear)), clear[["diluted", "lopsided"]]]), np.sign(clear["true"] - 0.1)
    odds = optimize.minimize(lambda b: clear["weight"] @ np.logaddexp(0, -side * (x @ b)), np.zeros(3)).x
    seen = table[(table["true"] > 0) & (odds[0] + table[["diluted", "lopsided"]] @ odds[1:] > 0)]
    rows = [Signs(*row) for row in seen[list(Signs._fields)].to_numpy()]

    def loss(factors: np.ndarray) -> float:
        return seen["weight"] @ (list(map(Calibration(*odds, *factors).size, rows)) - seen["true"]) ** 2

    size = optimize.minimize(loss, [1, 3], method="Nelder-Mead").x
    return Calibration(*odds.round(1).tolist(), *size.round(1).tolist())


def shares(calibration: Calibration, table: pd.DataFrame) -> pd.Series:
    return pd.Series([calibration(Signs(*row)).share for row in table[list(Signs._fields)].to_numpy()], table.index)


def main() -> None:
    quiet()
    cases = read_cases(options(__doc__, data="required").parse_args().data)
    kinds = [("complete", case) for case in complete(cases)]
    kinds += [*(("complete, made", case) for _, case in made_cases(cases)), *unknown_cases(cases)]
    table = pd.concat(
        pd.DataFrame(signs_of(case)).assign(true=case.unknown.to_numpy(), kind=kind, case=case.name, tissue=case.tissue)
        for kind, case in kinds
    ).reset_index(drop=True)
    group = table["kind"].str.replace(r"\d+% ", "", regex=True)
    weight = 1 / table.groupby("case")["true"].transform("size")
    weight /= table.groupby([group, "tissue"])["case"].transform("nunique") ** 0.7
    table["weight"] = weight / weight.groupby(group).transform("sum") * group.map(WEIGHTS)

    print(f"Fitted on all tissues: {calibrated(table)}\nIn the package: {Calibration()}")
    held_out = [shares(calibrated(table.drop(own.index)), own) for _, own in table.groupby("tissue")]
    table["found"], table["in sample"] = pd.concat(held_out), shares(Calibration(), table)
    table["error, tissue left out"] = (table["found"] - table["true"]).abs()
    table["error, as shipped"] = (table["in sample"] - table["true"]).abs()
    table["above 0.2"] = table["found"] > 0.2
    columns = ["true", "found", "error, tissue left out", "error, as shipped", "above 0.2"]
    by_case = table.groupby(["kind", "case"], sort=False)[columns].mean()
    by_kind = by_case.groupby("kind", sort=False)
    print(by_kind.mean().assign(cases=by_kind.size()).round(2).to_string())
    print(by_case.loc[["complete", "real"]].round(2).to_string())


if __name__ == "__main__":
    main()
