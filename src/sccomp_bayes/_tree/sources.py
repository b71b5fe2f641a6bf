"""Each way of describing a tree, read into leaves and clades."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from .._labels import is_missing, labels
from .._messages import listing
from .tree import Clade

Outline = tuple[list[str], list[Clade]]


def from_linkage(linkage: np.ndarray, leaves: Sequence[str]) -> Outline:
    """A SciPy linkage whose leaf `i` is `leaves[i]`."""
    from scipy.cluster import hierarchy

    linkage = np.array(linkage, dtype=float)
    if linkage.shape != (len(leaves) - 1, 4):
        raise ValueError(
            f"A linkage of the {len(leaves)} cell types has the shape {(len(leaves) - 1, 4)}, not {linkage.shape}."
        )
    if not np.isfinite(linkage).all() or sorted(linkage[:, :2].ravel()) != list(range(2 * len(linkage))):
        raise ValueError("The linkage must be finite, and merge each cell type and each cluster exactly once.")
    hierarchy.is_valid_linkage(linkage, throw=True)
    clades = [Clade(None, frozenset([leaf]), 0.0) for leaf in leaves]
    for left, right, distance, _ in linkage:
        a, b = clades[int(left)], clades[int(right)]
        clades.append(Clade(None, a.members | b.members, max(distance, a.height, b.height)))
    return [leaves[k] for k in hierarchy.leaves_list(linkage)], clades


def from_abundance(counts: pd.DataFrame) -> Outline:
    """Average linkage on the correlation of centred log-ratios across samples."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import pdist

    if len(counts) < 3:
        raise ValueError(f"A tree from abundances needs three samples or more, not {len(counts)}.")
    logs = np.log(counts.to_numpy() + 0.5)
    logs -= logs.mean(axis=1, keepdims=True)
    distances = np.nan_to_num(pdist(logs.T, "correlation"), nan=1.0).clip(0)
    return from_linkage(hierarchy.linkage(distances, "average"), list(counts.columns))


def from_levels(table: pd.DataFrame) -> Outline:
    """A row per cell type and a column per level, coarse to fine. A blank leaves a type in its finer group."""
    leaves = list(labels(table.index.to_series()))
    levels = [(str(name), labels(column).mask(is_missing(column), "").to_list()) for name, column in table.items()]
    if not levels:
        raise ValueError("The table of levels has no columns. It needs one for each level, from coarse to fine.")
    try:
        return leaves, _nested(leaves, levels[::-1])
    except ValueError as error:
        # Nested levels have only one order, so a table from fine to coarse is not ambiguous.
        try:
            return leaves, _nested(leaves, levels)
        except ValueError:
            raise error from None


def _nested(leaves: list[str], levels: list[tuple[str, list[str]]]) -> list[Clade]:
    """The groups of each level, from fine to coarse."""
    groups: list[list[tuple[int, str]]] = [[(0, leaf) for leaf in leaves]]
    for height, (_, names) in enumerate(levels, 1):
        groups.append([(height, name) if name else finer for name, finer in zip(names, groups[-1], strict=True)])
    clades = []
    for (level, _), (fine, coarse) in zip(levels, pairwise(groups), strict=True):
        parents: dict[tuple[int, str], tuple[int, str]] = {}
        members: dict[tuple[int, str], set[str]] = {}
        for leaf, child, parent in zip(leaves, fine, coarse, strict=True):
            if parents.setdefault(child, parent) != parent:
                raise ValueError(
                    f"The levels are not nested: {child[1]!r} lies under both "
                    f"{listing([parents[child][1], parent[1]])} of {level!r}. Give it one parent, or two names."
                )
            members.setdefault(parent, set()).add(leaf)
        clades += [Clade(name, frozenset(group), height) for (height, name), group in members.items()]
    return clades


@dataclass
class _Branch:
    children: list["_Branch"] = field(default_factory=list)
    label: str = ""
    length: str | None = None


def from_newick(text: str, cell_types: Collection[str]) -> Outline:
    """Newick text. Cell types need no quotes, whatever their punctuation. Lengths count if every branch has one."""
    branches = _branches(_quote_leaves(text, cell_types))
    measured = all(branch.length is not None for branch in branches[:-1])
    leaves: list[str] = []
    clades: dict[int, Clade] = {}
    for branch in branches:
        name = branch.label.strip()
        name = name[1:-1].replace("''", "'") if name.startswith("'") else name
        if branch.children:
            below = [(clades[id(child)], _length(child) if measured else 1.0) for child in branch.children]
            members = frozenset().union(*(clade.members for clade, _ in below))
            clades[id(branch)] = Clade(name, members, max(clade.height + length for clade, length in below))
        else:
            # Newick writes a space as an underscore.
            leaves.append(next((form for form in (name, name.replace("_", " ")) if form in cell_types), name))
            clades[id(branch)] = Clade(None, frozenset(leaves[-1:]), 0.0)
    return leaves, list(clades.values())


def _quote_leaves(text: str, cell_types: Collection[str]) -> str:
    names = "|".join(re.escape(name) for name in sorted(cell_types, key=len, reverse=True))
    leaf = re.compile(rf"(?<=[(,])\s*({names})\s*(?=[:,)\[])|'(?:[^']|'')*'")
    return leaf.sub(lambda match: "'" + match[1].replace("'", "''") + "'" if match[1] else match[0], text)


def _branches(text: str) -> list[_Branch]:
    """Every branch after its children. The library's own tree builder recurses, which deep trees overflow."""
    from newick import NewickString, TokenType

    try:
        tokens = NewickString(text.strip().removesuffix(";"))
    except ValueError as error:
        raise ValueError(f"Cannot read the Newick text: {error}") from None
    path, finished = [_Branch()], []
    for token in tokens:
        branch = path[-1]
        closes = token.type in (TokenType.COMMA, TokenType.CBRACE)
        opens = token.type in (TokenType.COMMA, TokenType.OBRACE)
        if token.type == TokenType.SEMICOLON or (closes and len(path) == 1):
            raise ValueError("The Newick text must hold one tree, inside one pair of brackets.")
        if token.type == TokenType.OBRACE and (branch.label.strip() or branch.children):
            raise ValueError(f"The Newick text has a bracket after {branch.label.strip()!r}. Put that name in quotes.")
        if closes:
            finished.append(path.pop())
        if opens:
            path[-1].children.append(_Branch())
            path.append(path[-1].children[-1])
        if token.type == TokenType.COLON:
            branch.length = ""
        elif not (opens or closes or token.type == TokenType.COMMENT):
            if branch.length is None:
                branch.label += token.char
            else:
                branch.length += token.char
    if len(path) > 1:
        raise ValueError("The Newick text has a bracket that is never closed.")
    return finished + path


def _length(branch: _Branch) -> float:
    length = float(pd.to_numeric(str(branch.length).strip(), errors="coerce"))
    if not 0 <= length < np.inf:
        raise ValueError(f"The Newick text has the branch length {branch.length!r}, which is not a number from 0 up.")
    return length
