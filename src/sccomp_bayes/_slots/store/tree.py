"""`uns["cell_type_tree"]`: the leaves, then the merges in order, with their names."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._tree.tree import Tree
from ..container import Data, read_slot, write_slot

KEY = "cell_type_tree"
MADE_BY = "tl.cell_type_tree"


def pack_tree(tree: Tree) -> dict[str, Any]:
    """A tree as plain data."""
    return {"names": json.dumps(tree.names), "parent": tree.parent, "height": tree.height}


def unpack_tree(packed: Mapping[str, Any]) -> Tree:
    """The inverse of `pack_tree`."""
    return Tree(json.loads(packed["names"]), np.asarray(packed["parent"]), np.asarray(packed["height"]))


def write_tree(data: Data, mod: str | None, key: str, tree: Tree, source: str, copy: bool) -> Data | None:
    """Store `tree`, and the kind of source that it came from."""
    return write_slot(data, mod, key, {**pack_tree(tree), "source": source}, made_by=MADE_BY, copy=copy)


def read_tree(data: Data, key: str) -> Tree:
    """The stored tree."""
    return unpack_tree(read_slot(data, key, MADE_BY)[1])
