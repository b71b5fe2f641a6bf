import numpy as np
import pandas as pd
import pytest

import sccomp_bayes as scb

TYPES = ["Epi (basal)", "CD4+ T", "NK/T", "B", "it's, odd: $x$", "NA"]


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.uniform(20, 80, 24).round(1),
        "titre": rng.uniform(1, 500, 24),
        "sex": np.tile(["f", "m"], 12),
        "arm": np.repeat(["A", "B", "C"], 8),
        "dose": np.tile([5, 5, 5, 15, 15, 15], 4),
        "smoker": rng.permutation(24) < 10,
        "donor": np.arange(24) % 8 + 101,
    }
    return pd.DataFrame(columns, [f"s{i}" for i in range(24)])


@pytest.fixture
def counts(samples):
    """NK/T is a quarter as abundant in arm C."""
    rng = np.random.default_rng(1)
    alpha = 40 * np.where(np.outer(samples["arm"] == "C", np.array(TYPES) == "NK/T"), 0.25, 1)
    return pd.DataFrame([rng.multinomial(2000, rng.dirichlet(row)) for row in alpha], samples.index, TYPES)


@pytest.fixture
def table(counts, samples):
    return scb.io.read_abundance(counts, samples)
