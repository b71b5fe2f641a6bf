"""The priors of stage 2."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainc

from ...priors import RobustPriors

_USUAL_TYPES = 35
_SHARE_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.165, 0.25, 0.36, 0.5, 0.7])


class Grid(NamedTuple):
    """The priors as the kernel takes them. A *pattern* is a breadth, a share, and whether there is a block."""

    breadths: np.ndarray
    """The variance of a broad change, as a multiple of the estimates' own. The first is 0."""
    shares: np.ndarray
    """Of the types that have a change of their own. The first is 0."""
    log_prior: np.ndarray
    """Breadths × shares × (no block, a block)."""
    size: float
    size_spread: float
    small_chance: float
    small_size: float
    size_variation: float
    wide_share: float
    wide_multiple: float


@dataclass(frozen=True)
class SelectionPriors:
    """A fit stores these, so that its later contrasts are made as its effects were."""

    inclusion: float
    effect_size: float
    unchanged: float = 0.015
    """The chance that nothing changes. The rest is shared as follows."""
    scattered: float = 0.46
    block: float = 0.04
    broad: float = 0.5
    inclusion_weight: float = 40.0
    """The prior on the share of types that change weighs as much as this many types."""
    few: float = 0.1
    """The chance that it is about a quarter of `inclusion` instead, as where one type is knocked out."""
    single_beside: float = 0.25
    """The chance that single types change too, beside a block or a broad change."""
    block_beside_broad: float = 0.15
    coarseness: float = 1.0
    """What the chance of a broad change with nothing beside it is multiplied by."""
    n_breadths: int = 13
    breadth_decay: float = 0.2
    """A broad change has 2, 4, 8 ... times the variance of the estimates, each less likely by this log ratio."""
    size_spread: float = 0.3
    """SD of the log of the typical effect."""
    small_chance: float = 0.15
    small_multiple: float = 0.35
    """With this chance it lies about this multiple of `effect_size` instead: large studies see small effects."""
    size_variation: float = 0.35
    """SD of effects about the typical one, as a share of it."""
    wide_share: float = 0.07
    wide_multiple: float = 3.0
    """This share of effects is normal about 0, with this many typical effects for an SD."""
    block_shares: tuple[float, ...] = (0.1, 0.25)
    block_certainty: float = 0.9
    """A block is about such a share of the types, those most like one of them. Each changes with this chance."""

    @classmethod
    def of(cls, user: RobustPriors, n_types: int) -> Self:
        """A user who expects fewer types to change also expects broad changes less, and no change more.

        The coarser the types, the likelier it is that a change touches all of them.
        """
        usual, hope = cls(user.inclusion, user.effect_size), min(user.inclusion / RobustPriors.inclusion, 1)
        unchanged = usual.unchanged / (usual.unchanged + (1 - usual.unchanged) * hope)
        coarseness = float(np.clip((_USUAL_TYPES / n_types) ** 1.5, 0.6, 4))
        block, broad = usual.block * hope, usual.broad * hope**2
        return replace(usual, unchanged=unchanged, block=block, broad=broad, coarseness=coarseness)

    def grid(self) -> Grid:
        """As arrays."""
        many, few = _chances(self.inclusion, self.inclusion_weight), _chances(self.inclusion / 4, 8)
        some = (1 - self.few) * many + self.few * few
        beside = self.single_beside * (few + many) / 2 + (1 - self.single_beside) * np.eye(len(some))[0]
        breadth = np.exp(-self.breadth_decay * np.arange(self.n_breadths))
        prior = np.zeros((1 + self.n_breadths, len(some), 2))
        prior[0] = np.column_stack([self.scattered * some, self.block * beside])
        blocks = [1 - self.block_beside_broad, self.block_beside_broad]
        prior[1:] = self.broad * np.einsum("g,s,b->gsb", breadth / breadth.sum(), beside, blocks)
        prior[1:, 0, 0] *= self.coarseness
        prior *= (1 - self.unchanged) / prior.sum()
        prior[0, 0, 0] = self.unchanged
        return Grid(
            np.r_[0, 2.0 ** np.arange(1, self.n_breadths + 1)],
            np.r_[0, (_SHARE_EDGES[1:] + _SHARE_EDGES[:-1]) / 2],
            np.log(prior + 1e-300),
            size=float(self.effect_size),
            size_spread=self.size_spread,
            small_chance=self.small_chance,
            small_size=self.small_multiple * self.effect_size,
            size_variation=self.size_variation,
            wide_share=self.wide_share,
            wide_multiple=self.wide_multiple,
        )


def _chances(mean: float, weight: float) -> np.ndarray:
    """Of each share on the grid, under a beta distribution."""
    return np.r_[0, np.diff(betainc(mean * weight, (1 - mean) * weight, np.r_[_SHARE_EDGES[:-1], 1]))]
