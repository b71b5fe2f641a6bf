"""What a release stored gives the same tables in every later one. Tables may gain columns."""

from io import StringIO
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest
from stored_results import BLENDS, FITS, blend_tables, regression_tables

FOLDERS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", [*FITS, *BLENDS])
def test_a_stored_result_gives_the_tables_that_it_gave(folder, name):
    data = ad.read_h5ad(folder / f"{name}.h5ad")
    for what, table in (regression_tables if name in FITS else blend_tables)(data).items():
        then, now = pd.read_csv(folder / f"{name}.{what}.csv"), pd.read_csv(StringIO(table.to_csv(index=False)))
        pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-4, atol=1e-6, check_dtype=False, obj=what)
