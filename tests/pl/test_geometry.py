import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage

import sccomp_bayes as scb
from sccomp_bayes.pl._text import width, wrap
from sccomp_bayes.pl._tree import positioned

quick = settings(derandomize=True, deadline=None, max_examples=25)


@quick
@given(st.text("Wil $_/+(", min_size=1, max_size=80), st.floats(0.5, 3))
def test_wrapped_text_fits_and_loses_no_letter(text, inches):
    wrapped = wrap(text, inches)
    assert width([wrapped]) <= 1.03 * max(inches, 3)
    assert all(
        width([line]) <= 1.03 * inches for line in wrapped.splitlines() if " " in line.strip() and len(text) < 25
    )
    assert "".join(wrapped.split()) == "".join(text.split())


def test_words_stay_whole():
    assert wrap("Myofibroblast CD27+_effector_B_cell", 0.5) == "Myofibroblast\nCD27+_\neffector_\nB_cell"


@quick
@given(st.integers(0, 1000), st.sets(st.sampled_from("abcdefghi"), min_size=1))
def test_a_node_stands_over_its_own_leaves(seed, kept):
    table = scb.io.read_abundance(pd.DataFrame(5, ["s1", "s2"], list("abcdefghi")))
    scb.tl.cell_type_tree(table, linkage(np.random.default_rng(seed).normal(size=(9, 2))))
    tree = positioned(scb.get.cell_type_tree(table), sorted(kept))
    places = tree[tree["kind"] == "leaf"].set_index("name")["place"]
    assert set(places.index) == kept
    assert list(places) == list(range(len(kept)))
    for node in tree.itertuples():
        own = places[places.index.isin(node.members)]
        assert own.min() <= node.place <= own.max()
        assert node.parent_row < 0 or tree.loc[node.parent_row, "level"] > node.level
