"""Runs one peer on one table, for `peers.py`. It is started with the Python of the peers' own environment.

python peer_programs.py sccoda|scanpro FOLDER   reads counts.csv and samples.csv there, and writes calls.json
"""

import json
import sys
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd


def sccoda(counts: pd.DataFrame, samples: pd.DataFrame) -> list[tuple[str, str]]:
    model = pertpy.tl.Sccoda()
    data = model.load(ad.AnnData(counts.astype(float), obs=samples), type="sample_level")
    data = model.prepare(data, formula=" + ".join(samples))
    model.run_nuts(data)
    credible = model.credible_effects(data, est_fdr=0.05)
    return [(covariate.replace("T.", ""), cell_type) for covariate, cell_type in credible.index[credible]]


def scanpro_calls(counts: pd.DataFrame, samples: pd.DataFrame) -> list[tuple[str, str]]:
    """It tests one categorical covariate, here the last, and takes a row per cell."""
    sample, cell_type = np.divmod(np.repeat(np.arange(counts.size), counts.to_numpy().ravel()), counts.shape[1])
    groups = samples.iloc[:, -1].astype(str).to_numpy()
    cells = pd.DataFrame({"sample": counts.index[sample], "type": counts.columns[cell_type], "group": groups[sample]})
    table = scanpro.scanpro(cells, clusters_col="type", conds_col="group", samples_col="sample", verbosity=0).results
    return [(samples.columns[-1], cell_type) for cell_type in table.index[table["adjusted_p_values"] <= 0.05]]


if __name__ == "__main__":
    peer, folder = sys.argv[1], Path(sys.argv[2])
    if peer == "sccoda":
        import pertpy

        pertpy.tl.Sccoda  # noqa: B018  (loads lazily, and imports are not timed)
    else:
        import scanpro
    tables = [pd.read_csv(folder / f"{name}.csv", index_col=0).rename_axis(None) for name in ["counts", "samples"]]
    processor, wall = time.process_time(), time.perf_counter()
    calls = (sccoda if peer == "sccoda" else scanpro_calls)(*tables)
    result = {"calls": calls, "processor": time.process_time() - processor, "wall": time.perf_counter() - wall}
    (folder / "calls.json").write_text(json.dumps(result))
