import numpy as np

from sccomp_bayes._regression.problem import Effect
from sccomp_bayes._regression.results.layers import Share, pool


def test_pooling_by_hand():
    def share(units, draws, diagnostics, estimate):
        effect = Effect(
            np.array(draws, np.float32)[:, None], np.array(diagnostics), np.array(estimate), np.ones(len(units))
        )
        return Share(np.array(units), effect, np.zeros((len(units), 2)))

    # Node 7 is in both layers, with 2 and 4 draws; node 8 is in the second alone.
    both = [
        share([7], [[1, 3]], [[1.02], [100], [0.03]], [1.0]),
        share([8, 7], [[0, 2, -2, -6], [0, 0, 0, 8]], [[1.0, 1.01], [50, 400], [0.01, 0.04]], [-1.0, 3.0]),
    ]
    found = pool(both, 1.0, None)
    np.testing.assert_allclose(pool(both, 1.0, 0.0)["ppi"], [(1 + 1 / 4) / 2, 1 / 4])
    np.testing.assert_allclose(pool(both, 1.0, 2.5)["ppi"], [(1 / 2 + 1 / 4) / 2, 1 / 4])
    expected = {
        "ppi": [(1 + 1 / 4) / 2, 3 / 4],
        "coef": [(2 + 2) / 2, -1.5],
        "lower": [0, -6],
        "upper": [8, 2],
        "coef_included": [(1 / 4 + 3 / 4 + 8 / 8) / (5 / 8), -2],
        "lower_included": [1, -6],
        "estimate": [2, -1],
        "std_error": [np.sqrt(2), 1],
        "r_hat": [1.02, 1.0],
        "ess": [4 / (1 / 100 + 1 / 400), 50],
        "ppi_error": [0.05 / 2, 0.01],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, err_msg=name)
